"""Refuses a request that a page of another origin made a browser send with our cookie (CSRF)."""

from collections.abc import Collection

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from toolpane.errors import Forbidden
from toolpane.web.pages import show_error


class RefuseForgery:
    def __init__(self, app: ASGIApp, cookieless: Collection[str]) -> None:
        """The `cookieless` paths neither read nor set a cookie, so any origin may call them.

        One that ends in a slash stands for all below it.
        """
        self._app = app
        self._cookieless = cookieless
        self._prefixes = tuple(path for path in cookieless if path.endswith("/"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if (
            request.method in ("GET", "HEAD", "OPTIONS")
            or scope["path"] in self._cookieless
            or scope["path"].startswith(self._prefixes)
            or not is_cross_origin(request)
        ):
            return await self._app(scope, receive, send)
        refusal = await show_error(request, Forbidden("This request came from another site's page, so it was refused."))
        return await refusal(scope, receive, send)


def is_cross_origin(request: Request) -> bool:
    """Browsers set both headers, and no page can change them. A request with neither is not a browser's."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    own = (request.app.state.core.public_url, f"http://{request.headers.get('host')}")
    return origin is not None and origin not in (own if request.app.state.core.access.author else own[:1])
