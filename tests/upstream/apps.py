"""Folders with a `server.yml`, and the servers behind them."""

import contextlib
import json
import socket
import subprocess
import sys

from tests.servers import APPS, eventually, free_port

SERVERS = APPS / "servers"
READS = {"readOnlyHint": True}
LOOK = {"name": "look", "description": "Looks.", "inputSchema": {"type": "object"}, "annotations": READS}
CHANGE = {"name": "change", "description": "Changes.", "inputSchema": {"type": "object"}}


def server_app(folder, **keys):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "server.yml").write_text(json.dumps(keys, default=str))
    return folder


class Odd:
    """The app `name` over fixtures/servers/odd.py."""

    def __init__(self, home, name="odd", listed=(LOOK, CHANGE), **keys):
        self._tools = home / f"{name}.json"
        self.list(*listed)
        self.command = [sys.executable, str(SERVERS / "odd.py"), str(self._tools)]
        self.folder = server_app(home / name, command=self.command[0], args=self.command[1:], **keys)

    def list(self, *tools):
        (draft := self._tools.with_suffix(".new")).write_text(json.dumps(tools))
        draft.replace(self._tools)

    @property
    def ran(self):
        log = self._tools.with_suffix(".ran")
        return log.read_text().split() if log.exists() else []


@contextlib.contextmanager
def listening(*command, env=None):
    """Runs a server that takes its port as `{port}` in an argument, or in `$PORT`. Gives its origin."""
    port, quiet = free_port(), subprocess.DEVNULL
    command = [str(each).format(port=port) for each in command]

    def is_up():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=env and env | {"PORT": str(port)}, stdout=quiet, stderr=quiet) as process:
        try:
            eventually(is_up, 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
