"""`toolpane serve`: the real server, where everything needs sign-in."""

import gc
import socket

from msgspec.structs import replace
from starlette.applications import Starlette

from toolpane import agents
from toolpane.accounts.links import setup
from toolpane.core import Core
from toolpane.mcp.http import Endpoint
from toolpane.oauth import api, consent
from toolpane.server import metrics
from toolpane.server.data import open_server_core
from toolpane.server.front import Front, addressed_to
from toolpane.server.logs import LogRequests, log_as_json
from toolpane.server.pages import pages_app
from toolpane.server.process import listen, on_parent_exit, on_stop_signal, run
from toolpane.server.protocol import serve_http
from toolpane.server.workers import supervise
from toolpane.settings import Settings
from toolpane.store import server_metadata
from toolpane.web import account, admin, chat, connecting, endpoints, links, login, sso, studio, widget

_LINKS = [("Chat", "/"), ("Studio", "/studio"), ("Inbox", "/asks"), ("Tools", "/tools")]


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    with listen(host, port) as listener, metrics.shared_counts():
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        settings = replace(settings, public_url=settings.public_url or f"http://{shown}:{listener.getsockname()[1]}")
        run(_prepare(settings))
        if workers == 1:
            work(settings, listener)
        else:
            log_as_json(())
            supervise(workers, work, settings, listener)


def work(settings: Settings, listener: socket.socket) -> None:
    run(_work(settings, listener))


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


async def _prepare(settings: Settings) -> None:
    """What is done once, however many workers follow."""
    async with open_server_core(settings) as core:
        await core.database.write(server_metadata.set_metadata, server_metadata.PUBLIC_URL, core.public_url)
        print(f"Toolpane is at {core.public_url}", flush=True)
        if path := await core.database.write(setup):
            print(f"Make the first admin with this one-time link: {core.public_url}{path}", flush=True)


async def _work(settings: Settings, listener: socket.socket) -> None:
    async with open_server_core(settings, takes_jobs=True) as core:
        agents.start(core)
        log_as_json(core.vault.opened)
        pages = server_pages(core)
        pages.state.metrics = metrics.Metrics(core)
        core.jobs.every(1, pages.state.metrics.count)
        front = Front(addressed_to(core.public_url), LogRequests(pages), Endpoint(core))
        on_stop_signal(core.begin_stop)
        on_parent_exit(core.begin_stop)
        gc.freeze()  # what start-up made will stay, so later collections need not walk it
        await serve_http(core, front, listener)
