import os
import shutil
from contextlib import contextmanager

import pytest

from tests.agents.model import model_server
from tests.agents.workers import worker
from tests.servers import APPS
from tests.sites.setup import Setup
from toolpane import bundled


@contextmanager
def arranged(data):
    setup = Setup(data)
    for site in ("acme", "other"):
        setup.site(site)
    for name, role in {"admin": "admin", "member": "member", "colleague": "member", "viewer": "viewer"}.items():
        setup.user(f"{name}@example.com", "acme", role)
    setup.user("manager@example.com", "acme", groups=["finance"])
    setup.user("outsider@example.com", "other", "admin")
    setup.install(APPS / "office", "acme")
    setup.install(bundled.SURFACES, "acme")
    yield data


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    with arranged(tmp_path_factory.mktemp("template")) as data:
        yield data


@pytest.fixture
def data(template, tmp_path):
    return shutil.copytree(template, tmp_path / "data")


@pytest.fixture
def data_in_each_database(new_data, once):
    return new_data(like=once(arranged))


@pytest.fixture(scope="session")
def _model_server():
    with model_server() as server:
        yield server


@pytest.fixture(autouse=True)
def model(_model_server, monkeypatch):
    """No test here can reach a real provider, whatever keys its environment has."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_", "TOOLPANE_MODEL")):
            monkeypatch.delenv(name)
    for name, value in {**_model_server.environment, "NO_PROXY": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    _model_server.reset()
    return _model_server


@pytest.fixture
async def core(data, model):
    async with worker(data) as core:
        yield core


@pytest.fixture
def ledger(tmp_path):
    """The file in which the office app notes each run."""
    (path := tmp_path / "ledger").touch()
    return path
