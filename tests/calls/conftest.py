import pytest

from tests.servers import APPS, Server


@pytest.fixture(scope="session")
def dev(tmp_path_factory):
    apps = [APPS / name for name in ("office", "office-forge", "office-workspace")]
    with Server(tmp_path_factory.mktemp("data"), "dev", *apps, call_seconds=4) as server:
        yield server


@pytest.fixture
def ledger(tmp_path):
    """The file in which the office app notes each run."""
    (path := tmp_path / "ledger").touch()
    return path
