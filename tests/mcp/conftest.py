import uuid

import pytest

from tests.mcp.wire import PROTOCOL
from tests.servers import APPS, Server

FOLDERS = [APPS / "conformance", *(PROTOCOL / name for name in ("booking", "garden", "pantry", "probe"))]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "dev", *FOLDERS) as started:
        yield started
        assert "Exception in ASGI application" not in started.log
        assert "Could not answer" not in started.log


@pytest.fixture(scope="session")
def twin(server):
    """A second process on the same data, which holds no call for longer than two seconds."""
    with Server(server.data, "dev", PROTOCOL / "booking", PROTOCOL / "probe", call_seconds=2) as started:
        yield started


@pytest.fixture
def probe(server):
    return server.client("probe")


@pytest.fixture
def tag():
    return uuid.uuid4().hex


@pytest.fixture
def runs(server, tag):
    """A function that lists the booking app's handlers that have run in this test."""
    return lambda: server.client("booking").call("runs", tag=tag)["structuredContent"]["result"]
