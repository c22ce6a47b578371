"""A call to another MCP server. Only each gateway's own process is counted."""

import json
import shlex
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from bench.cases.calls import against
from bench.client import LEGACY, check
from bench.servers import PEERS, install_node_packages, started, toolpane

ECHO = [sys.executable, str(PEERS / "gateways.py")]


async def echo(session, connection, spare):
    check(await session.call(connection, "echo", text="Spring release"), b'"text":"Spring release"')


@contextmanager
def in_front_of(**keys):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "server.yml").write_text(json.dumps({"name": "echo", **keys}))
        with toolpane(folder, TOOLPANE_ALLOW_HOSTS="127.0.0.1") as target:
            yield alone(target)


def alone(target):
    target.counts_children = False
    return target


async def gateway():
    with started(*ECHO, "http") as behind:
        url = f"http://127.0.0.1:{behind.port}/mcp"
        with in_front_of(url=url) as ours, started(*ECHO, "proxy", url) as proxy:
            peer = "FastMCP's proxy, shared client"
            yield await against("call to a server over HTTP", echo, ours, peer, alone(proxy), 8)
    install_node_packages()
    options = ["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port"]
    with (
        in_front_of(command=ECHO[0], args=[ECHO[1], "stdio"]) as ours,
        started("supergateway", "--stdio", shlex.join([*ECHO, "stdio"]), *options) as theirs,
    ):
        theirs.cold_calls = 3000
        peer = "supergateway, stateful"
        yield await against("call to a server over stdio", echo, ours, peer, alone(theirs), 3, [LEGACY])
