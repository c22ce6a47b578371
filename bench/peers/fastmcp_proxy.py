"""FastMCP's proxy. It takes the URL of the server behind it, and its own port."""

import asyncio
import sys

from fastmcp import Client
from fastmcp.server import create_proxy


async def serve(url, port):
    # A client that is already connected is shared by all requests, which is the proxy at its cheapest.
    async with Client(url) as client:
        await create_proxy(client).run_async("http", port=int(port), show_banner=False, log_level="warning")


asyncio.run(serve(*sys.argv[1:]))
