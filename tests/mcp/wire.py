"""Bare clients for what `BareClient` does not speak: the 2025 revisions, event streams and stdio."""

import contextlib
import itertools
import json
import subprocess

from tests.servers import APPS, MODERN, TOOLPANE, environment, mcp_path

PROTOCOL = APPS / "protocol"
LEGACY = ["2025-11-25", "2025-06-18", "2025-03-26"]
# The official Python client's name for each era, and the revision that it must arrive at.
ERAS = {"auto": MODERN, "legacy": LEGACY[0]}
BOTH = "application/json, text/event-stream"
APPS_CLIENT = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}

_ids = itertools.count(1)


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def request(method, **params):
    return notification(method, **params) | {"id": next(_ids)}


def call(tool, /, **arguments):
    return request("tools/call", name=tool, arguments=arguments)


def greeting(version=LEGACY[0], **capabilities):
    info = {"name": "bare", "version": "1"}
    return request("initialize", protocolVersion=version, capabilities=capabilities, clientInfo=info)


def messages(response):
    """The messages of a reply, as they arrive."""
    if response.headers.get("content-type") == "text/event-stream":
        yield from (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
    elif body := response.read():
        yield json.loads(body)


class Session:
    """A 2025 client over HTTP. `via` sends one request to another server."""

    def __init__(self, server, app, version=LEGACY[0], token=None, **capabilities):
        self.server, self.path, self.headers = server, mcp_path(app), {"accept": BOTH}
        self.headers |= {"authorization": f"Bearer {token}"} if token else {}
        reply = self.post(greeting(version, **capabilities))
        self.greeted = reply.json()["result"]
        self.headers["mcp-session-id"] = reply.headers["mcp-session-id"]
        if self.greeted["protocolVersion"] != "2025-03-26":
            self.headers["mcp-protocol-version"] = self.greeted["protocolVersion"]

    def post(self, message, via=None):
        return (via or self.server).http.post(self.path, json=message, headers=self.headers)

    def result(self, message, via=None):
        return list(messages(self.post(message, via)))[-1]["result"]

    @contextlib.contextmanager
    def stream(self, message=None):
        method = "POST" if message else "GET"
        with self.server.http.stream(method, self.path, json=message, headers=self.headers) as response:
            yield messages(response)


class Stdio:
    """A `toolpane stdio` process."""

    def __init__(self, data, folder):
        self._log, pipe = data / "stderr.log", subprocess.PIPE
        with self._log.open("w") as log:
            command = [*TOOLPANE, "stdio", folder]
            self.process = subprocess.Popen(command, env=environment(data), stdin=pipe, stdout=pipe, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self.process:
            self.process.kill()

    @property
    def log(self):
        return self._log.read_text()

    def send(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, message):
        """Send a message, and return the very next one that comes back."""
        self.send(message)
        return self.read()
