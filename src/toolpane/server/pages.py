"""The pages of a server, as one Starlette app."""

from collections.abc import Collection, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from toolpane import browser
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.store.encryption.signing import Signer
from toolpane.web import asks, connect, inbox, standing
from toolpane.web.forgery import RefuseForgery
from toolpane.web.pages import json_reply, show_error
from toolpane.web.sessions import SignInFirst, ask_to_sign_in, show_not_found

_FOR_VISITORS: dict[Any, Any] = {SignInFirst: ask_to_sign_in, 404: show_not_found}


class _BrowserCode(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        # The files' names carry no hash, so a browser must ask whether its copy is still good.
        response.headers["cache-control"] = "no-cache"
        # The widget loads this code, which is public, as modules of another origin's page.
        response.headers["access-control-allow-origin"] = "*"
        return response


def pages_app(
    core: Core, routes: Sequence[BaseRoute], links: Sequence[tuple[str, str]], cookieless: Collection[str] = ()
) -> Starlette:
    """The pages that every server has, with those that are given. The first link is the start page."""

    async def start(request: Request) -> Response:
        return RedirectResponse(links[0][1], 303)

    async def health(request: Request) -> Response:
        return json_reply({"status": "stopping" if core.jobs.stopping else "ok"}, 503 if core.jobs.stopping else 200)

    async def signing_keys(request: Request) -> Response:
        return json_reply(await Signer(core.vault).public_keys())

    app = Starlette(
        routes=[
            *routes,
            *inbox.routes,
            *asks.routes,
            *standing.routes,
            *connect.routes,
            *([] if links[0][1] == "/" else [Route("/", start)]),
            Route("/healthz", health),
            Route("/.well-known/jwks.json", signing_keys),
            Mount("/static", _BrowserCode(directory=browser.FOLDER)),
        ],
        middleware=[Middleware(RefuseForgery, cookieless)],
        exception_handlers=dict.fromkeys([Refused, HTTPException, Exception], show_error) | _FOR_VISITORS,
    )
    app.state.core, app.state.links = core, list(links)
    return app
