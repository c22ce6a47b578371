"""`toolpane dev`: the pages and the MCP endpoint, for the one local user."""

import asyncio
import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path

from toolpane import agents
from toolpane.mcp.http import Endpoint
from toolpane.server.folders import open_folders
from toolpane.server.front import Front, loopback_only
from toolpane.server.pages import pages_app
from toolpane.server.process import listen, on_stop_signal
from toolpane.server.protocol import serve_http
from toolpane.settings import Settings
from toolpane.web import chat, endpoints, gallery, studio, workbench

_LINKS = [
    ("Chat", "/"),
    ("Workbench", "/workbench"),
    ("Inbox", "/asks"),
    ("Studio", "/studio"),
    ("Gallery", "/gallery"),
]


async def run_dev(settings: Settings, folders: Sequence[Path], port: int) -> None:
    with listen("127.0.0.1", port) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with open_folders(settings, folders, url) as served:
            core = served.core
            agents.start(core)
            routes = [*chat.routes, *studio.routes, *workbench.routes, *gallery.routes, *endpoints.routes]
            pages = pages_app(core, routes, _LINKS)
            core.jobs.forever(served.follow_saves())
            on_stop_signal(core.begin_stop)
            print(
                f"Toolpane is at {url}",
                *(f"  MCP: {url}/mcp/{name}" for name in served.names.values()),
                f"  All apps: {url}/mcp",
                sep="\n",
            )
            sys.stdout.flush()
            if sys.stdout.isatty():
                core.jobs.spawn(asyncio.to_thread(webbrowser.open, url))
            await serve_http(core, Front(loopback_only, pages, Endpoint(core)), listener)
