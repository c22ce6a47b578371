"""`toolpane stdio`: MCP over the standard streams, and ask pages on loopback."""

import asyncio
import contextlib
import socket
import zlib
from pathlib import Path

from toolpane.access import Caller, local
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.mcp.stdio import Connection, take_standard_streams
from toolpane.server.folders import open_folders
from toolpane.server.process import listen, on_stop_signal
from toolpane.settings import Settings


async def run_stdio(settings: Settings, folder: Path, *, is_wrapping: bool = False) -> None:
    source, output = take_standard_streams()
    with _listen_for(folder) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with open_folders(settings, [folder], url, is_wrapping=is_wrapping) as served:
            core = served.core
            connection = Connection(core, Caller(local.USER, local.SITE, "stdio"), served.names[folder], output)
            on_stop_signal(connection.close)
            core.jobs.forever(served.follow_saves())
            visit = asyncio.create_task(_first_visit(listener))
            pages = asyncio.create_task(_serve_pages(core, listener, visit))
            await connection.serve(source)
            # A page server that has started ends by itself, once its requests have let go of the database.
            core.begin_stop()
            visit.cancel()
            await asyncio.wait([visit, pages])


def _listen_for(folder: Path) -> socket.socket:
    """The same port each time, if it is free, so that an ask's link outlives a restart."""
    try:
        return listen("127.0.0.1", 20_000 + zlib.crc32(bytes(folder.resolve())) % 10_000)
    except Refused:
        return listen("127.0.0.1", 0)


async def _serve_pages(core: Core, listener: socket.socket, first_visit: asyncio.Task[None]) -> None:
    """Most clients never open a page, so the web server is not even imported until one does."""
    with contextlib.suppress(NotImplementedError):  # Windows' loop cannot watch a socket, so it starts at once
        await first_visit
    from toolpane.server.front import Front, loopback_only
    from toolpane.server.pages import pages_app
    from toolpane.server.protocol import serve_http

    await serve_http(core, Front(loopback_only, pages_app(core, [], [("Inbox", "/asks")]), None), listener)


async def _first_visit(listener: socket.socket) -> None:
    loop, knocked = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(listener.fileno(), knocked.set)
    try:
        await knocked.wait()
    finally:
        loop.remove_reader(listener.fileno())
