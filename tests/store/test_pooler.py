"""PostgreSQL behind a real PgBouncer."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess

import pytest

from tests.conftest import missing
from tests.postgres import PASSWORD, settings_of
from tests.servers import eventually, free_port
from toolpane.errors import Refused
from toolpane.store.database import postgres as backend
from toolpane.store.database.signals import announce, until

pytestmark = pytest.mark.anyio


class Pooler:
    def __init__(self, data, postgres):
        self._file, self._target, self._port = postgres.folder / f"{data.name}.ini", postgres.port, free_port()
        self.url = settings_of(data)["database_url"].replace(f":{postgres.port}/", f":{self._port}/")
        self.process = None

    def start(self, mode):
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or missing("pgbouncer")
        (users := self._file.with_suffix(".users")).write_text(f'"toolpane" "{PASSWORD}"\n')
        self._file.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._target}\n[pgbouncer]\npool_mode = {mode}\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self._port}\nunix_socket_dir =\n"
            f"auth_type = md5\nauth_file = {users}\ndefault_pool_size = 50\n"
        )
        # Like PostgreSQL, it refuses to run as root.
        self.process = subprocess.Popen([program, "-q", self._file], user=self._file.parent.owner())
        eventually(self._is_ready)

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()

    def _is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


@pytest.fixture
def data(postgres, tmp_path):
    return postgres.attach(tmp_path)


@pytest.fixture
def pooler(data, postgres):
    yield (pooler := Pooler(data, postgres))
    pooler.stop()


async def test_transaction_mode_stops_the_start_with_the_cause(pooler, connect, monkeypatch):
    monkeypatch.setattr(backend, "DEAF_SECONDS", 0.3)
    pooler.start("transaction")
    for _ in range(3):  # a pool that has been used behaves differently
        with pytest.raises(Refused, match="set its `pool_mode` to `session`"):
            connect(pooler.url)


async def test_session_mode_works_and_a_node_that_then_goes_deaf_trusts_no_cache(pooler, connect, caplog, monkeypatch):
    pooler.start("session")
    node, other = connect(pooler.url), connect()
    with node.signals.watch("!order") as heard:
        await other.write(announce, "!order")
        assert await until(heard, 10)

    monkeypatch.setattr(backend, "DEAF_SECONDS", 2)
    monkeypatch.setattr("toolpane.store.database.outages.LOG_EVERY_SECONDS", 0)
    pooler.stop()
    pooler.start("transaction")
    with node.signals.watch("cache") as dropped:
        async with asyncio.timeout(20):
            while "`pool_mode`" not in caplog.text:
                await until(dropped, 1)
        assert [await until(dropped, 10) for _ in range(2)] == [True, True]
