"""A worker of `toolpane serve`: the real server, where everything needs sign-in."""

import gc
import socket

from starlette.applications import Starlette

from toolpane import agents
from toolpane.core import Core
from toolpane.mcp.http import Endpoint
from toolpane.oauth import api, consent
from toolpane.server import metrics
from toolpane.server.data import open_server_core
from toolpane.server.front import Front, addressed_to
from toolpane.server.logs import LogRequests, log_as_json
from toolpane.server.pages import pages_app
from toolpane.server.process import on_parent_exit, on_stop_signal
from toolpane.server.protocol import serve_http
from toolpane.server.unloading import unload_forever
from toolpane.server.watchdog import Pulse, Watchdog
from toolpane.settings import Settings
from toolpane.web import account, admin, chat, connecting, endpoints, links, login, sso, studio, widget

_LINKS = [("Chat", "/"), ("Studio", "/studio"), ("Inbox", "/asks"), ("Tools", "/tools")]


def server_pages(core: Core) -> Starlette:
    people = [*login.routes, *sso.routes, *links.routes, *account.routes, *connecting.routes]
    oauth = [*api.metadata_routes, *consent.routes, *api.routes]
    return pages_app(
        core,
        [
            *endpoints.routes,
            *people,
            *chat.routes,
            *studio.routes,
            *widget.routes,
            *admin.routes,
            *metrics.routes,
            *oauth,
        ],
        _LINKS,
        [widget.PREFIX, *(route.path for route in api.routes)],
    )


async def work(settings: Settings, listener: socket.socket, pulse: Pulse) -> None:
    async with open_server_core(settings, takes_jobs=True) as core:
        agents.start(core)
        log_as_json(core.vault.opened)
        pages = server_pages(core)
        pages.state.metrics = metrics.Metrics(core)
        core.jobs.every(1, pages.state.metrics.count)
        front = Front(addressed_to(core.public_url), LogRequests(pages), Endpoint(core))
        on_stop_signal(core.begin_stop)
        on_parent_exit(core.begin_stop)
        core.jobs.forever(unload_forever(core))
        Watchdog(core, pulse).start()
        gc.freeze()  # what start-up made will stay, so later collections need not walk it
        await serve_http(core, front, listener)
