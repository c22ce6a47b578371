from contextlib import contextmanager

import pytest

from tests.calls.office import Office, arrange_office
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


@contextmanager
def two_servers(data):
    setup = arrange_office(data)
    with (
        Server(setup.data, "serve", allow_hosts="127.0.0.1") as first,
        Server(setup.data, "serve", allow_hosts="127.0.0.1") as second,
    ):
        yield Office(setup, first, second)


@pytest.fixture(scope="module")
def office(once):
    """Two `serve` processes on one database."""
    return once(two_servers)
