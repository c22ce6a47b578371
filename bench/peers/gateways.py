"""The server behind every gateway, and FastMCP's proxy. `stdio`, `http PORT` or `proxy URL PORT`."""

import asyncio
import sys

from fastmcp import Client, FastMCP
from fastmcp.server import create_proxy

server = FastMCP("echo")


@server.tool(annotations={"readOnlyHint": True})
async def echo(text: str) -> str:
    """Say the text again."""
    return text


async def proxy(url, port):
    # A client that is already connected is shared by all requests, which is the proxy at its cheapest.
    async with Client(url) as client:
        await create_proxy(client).run_async("http", port=int(port), show_banner=False, log_level="warning")


match sys.argv[1:]:
    case ["stdio"]:
        server.run(show_banner=False, log_level="warning")
    case ["http", port]:
        server.run("http", port=int(port), show_banner=False, log_level="warning")
    case ["proxy", url, port]:
        asyncio.run(proxy(url, port))
