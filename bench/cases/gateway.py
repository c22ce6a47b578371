"""A call to the reference server `everything`. Only each gateway's own process is counted."""

import json
import shlex
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from bench.cases.calls import against
from bench.client import LEGACY, check
from bench.servers import PEERS, ROOT, install_node_packages, started, toolpane

EVERYTHING = str(ROOT / "node_modules/.bin/mcp-server-everything")


async def echo(session, connection, spare):
    check(await session.call(connection, "echo", message="Spring release"), b"Echo: Spring release")


@contextmanager
def in_front_of(**keys):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "server.yml").write_text(json.dumps({"name": "echo", **keys}))
        with toolpane(folder, TOOLPANE_ALLOW_HOSTS="127.0.0.1") as target:
            yield alone(target)


def alone(target):
    target.behind = EVERYTHING
    return target


async def gateway():
    with started("sh", "-c", 'PORT=$1 exec "$0" streamableHttp', EVERYTHING) as behind:
        url = f"http://127.0.0.1:{behind.port}/mcp"
        with in_front_of(url=url) as ours, started(sys.executable, PEERS / "fastmcp_proxy.py", url) as proxy:
            peer = "FastMCP's proxy, shared client"
            yield await against("call to a server over HTTP", echo, ours, peer, alone(proxy), 8)
    install_node_packages()
    options = ["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port"]
    with (
        in_front_of(command=EVERYTHING) as ours,
        started("supergateway", "--stdio", shlex.quote(EVERYTHING), *options) as theirs,
    ):
        theirs.cold_calls = 3000
        peer = "supergateway, stateful"
        yield await against("call to a server over stdio", echo, ours, peer, alone(theirs), 3, [LEGACY])
