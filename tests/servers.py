"""Real Toolpane processes, and a bare MCP client for looking at the wire."""

import contextlib
import itertools
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import httpx2
import psutil

from tests.postgres import settings_of

APPS = Path(__file__).parent / "fixtures"
TOOLPANE = [sys.executable, "-m", "toolpane"]
MODERN = "2026-07-28"


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder


def environment(data, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TOOLPANE_")}
    settings = {"data": data} | settings_of(data) | settings
    return inherited | {f"TOOLPANE_{name.upper()}": str(value) for name, value in settings.items()}


def toolpane(data, *arguments, input=None, **settings):
    command = [*TOOLPANE, *map(str, arguments)]
    return subprocess.run(command, env=environment(data, **settings), input=input, capture_output=True, text=True)


def eventually(probe, seconds=20):
    """The first truthy value of `probe()`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def mcp_path(app):
    """With None, the site's."""
    return f"/mcp/{app}" if app else "/mcp"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """`toolpane ARGUMENTS --port N`, on the data folder given. It keeps its port across restarts."""

    def __init__(self, data, *arguments, **settings):
        self.data, self.settings, self.port = Path(data), settings, free_port()
        self.command = [*TOOLPANE, *map(str, arguments), "--port", str(self.port)]
        self.url = f"http://127.0.0.1:{self.port}"
        self.data.mkdir(parents=True, exist_ok=True)
        self._log = self.data / f"{self.port}.log"

    def __enter__(self):
        self.http = httpx2.Client(base_url=self.url, timeout=40, trust_env=False, verify=False)
        self.start()
        return self

    def __exit__(self, *error):
        self.http.close()
        self.stop()

    @property
    def log(self):
        return self._log.read_text()

    def patch(self, code):
        """Run some Python first, in the supervisor and in each worker, which imports the script again."""
        script = self.data / f"patched_{self.port}.py"
        script.write_text(f"{code}\nif __name__ == '__main__':\n    import toolpane.__main__\n")
        self.command = [sys.executable, script, *self.command[len(TOOLPANE) :]]
        return self

    def workers(self):
        """The processes of `serve` that answer requests."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                found += [child] * ("--multiprocessing-fork" in child.cmdline())
        return found

    def start(self):
        with self._log.open("a") as log:
            env = environment(self.data, **self.settings)
            self.process = subprocess.Popen(self.command, env=env, stdout=log, stderr=log, start_new_session=True)
        eventually(self._is_ready, 60)

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def kill(self):
        os.killpg(self.process.pid, 9)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def client(self, app, token=None, **capabilities):
        return BareClient(self.http, mcp_path(app), token, capabilities)

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/healthz").status_code == 200
        except httpx2.TransportError:
            return False


class BareClient:
    """Speaks 2026-07-28, and hides nothing of a reply."""

    def __init__(self, http, path, token, capabilities):
        self.http, self.path, self.token, self.capabilities = http, path, token, capabilities
        self._ids = itertools.count(1)

    def request(self, method, **params):
        """The JSON body and the headers of a request."""
        meta = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": self.capabilities,
        }
        params["_meta"] = meta | params.get("_meta", {})
        headers = {"mcp-protocol-version": MODERN, "mcp-method": method, "accept": "application/json"}
        if name := params.get("name") or params.get("uri"):
            headers["mcp-name"] = name
        if self.token:
            headers["authorization"] = f"Bearer {self.token}"
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}, headers

    def send(self, method, **params):
        body, headers = self.request(method, **params)
        return self.http.post(self.path, json=body, headers=headers)

    def result(self, method, **params):
        reply = self.send(method, **params).json()
        assert "result" in reply, reply
        return reply["result"]

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def ask(self, tool, /, **arguments):
        """The `{id, url, status}` of the ask that a call opens."""
        result = self.call(tool, **arguments)
        assert "toolpane/ask" in result["_meta"], result
        return result["_meta"]["toolpane/ask"]

    def wait(self, ask, seconds=20):
        return self.call("wait_for_answer", id=ask["id"], seconds=seconds)["structuredContent"]


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")
