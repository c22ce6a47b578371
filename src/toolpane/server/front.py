"""The first stop of every HTTP request: checks whom it is addressed to, and hands it to a door."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from toolpane.mcp.headers import Headers
from toolpane.mcp.http import ENDPOINT, Endpoint
from toolpane.server.logs import request_id, request_numbers

_LOOPBACK = rb"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?"
_LOOPBACK_HOST = re.compile(_LOOPBACK, re.IGNORECASE).fullmatch
_LOOPBACK_ORIGIN = re.compile(rb"https?://" + _LOOPBACK).fullmatch
_PROXIED = {b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip"}

# Says why a request is refused, if it is.
Guard = Callable[[Headers, str], str | None]


class Front:
    def __init__(self, guard: Guard, pages: ASGIApp, mcp: Endpoint | None) -> None:
        self._guard = guard
        self._pages = pages
        self._mcp = mcp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = dict(scope["headers"]), scope["path"]
        request_id.set(headers.get(b"x-request-id") or next(request_numbers))
        if refusal := self._guard(headers, path):
            await PlainTextResponse(refusal + "\n", 403)(scope, receive, send)
        elif self._mcp and (url := ENDPOINT.fullmatch(path)):
            await self._mcp.serve(scope, receive, send, headers, url)
        else:
            scope["path"] = path.rstrip("/") or "/"  # the same answer, never a redirect
            await self._pages(scope, receive, send)


def addressed_to(public_url: str) -> Guard:
    """Tokens and cookies guard the real server. This only keeps it from answering under a stranger's name."""
    public = urlsplit(public_url.lower())
    bare = public.netloc.removesuffix(":443").removesuffix(":80")
    names = {name.encode() for name in (public.netloc, bare, f"{bare}:{443 if public.scheme == 'https' else 80}")}
    refusal = (
        f"This server answers at {public_url}, and the Host header names another address. "
        "If that address is right, set TOOLPANE_PUBLIC_URL (--public-url) to it."
    )

    def guard(headers: Headers, path: str) -> str | None:
        host = headers.get(b"host", b"")
        # Probes address a node by its IP.
        return None if host.lower() in names or _LOOPBACK_HOST(host) or path in ("/healthz", "/metrics") else refusal

    return guard


def loopback_only(headers: Headers, path: str) -> str | None:
    """A local server has no sign-in, so it must be out of reach of proxies and of pages on the web."""
    if not _LOOPBACK_HOST(headers.get(b"host", b"")):
        cause = "The Host header names another machine"
    elif b"origin" in headers and not _LOOPBACK_ORIGIN(headers[b"origin"]):
        cause = "The Origin header names another site"
    elif not _PROXIED.isdisjoint(headers):
        cause = "The request came through a proxy"
    else:
        return None
    fix = "To serve others, run `toolpane serve` and set TOOLPANE_PUBLIC_URL (--public-url)"
    return f"{cause}. This server has no sign-in, so it answers only on this machine. {fix}."
