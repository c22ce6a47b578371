"""Sends an automation's request through the guarded client."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from toolpane.egress import Egress, FetchFailed

if TYPE_CHECKING:
    import httpx2

    from toolpane.automations.host import Request

MAX_REDIRECTS = 10


async def send(egress: Egress, request: Request, check: Callable[[str], None] | None = None) -> httpx2.Response:
    """Redirects are followed here, since the client would take a header such as `x-api-key` to another host."""
    deadline = monotonic() + request.seconds
    for _ in range(MAX_REDIRECTS + 1):
        if check:
            check(request.url)
        body: dict[str, Any] = {"files": request.parts} if request.parts else {"content": request.content}
        seconds = round(deadline - monotonic(), 2)
        response = await egress.fetch(request.method, request.url, seconds=seconds, headers=request.headers, **body)
        if not response.has_redirect_location:
            return response
        request = _redirected(request, response)
    raise FetchFailed(f"{response.url.host} redirected more than {MAX_REDIRECTS} times.")


def _redirected(request: Request, response: httpx2.Response) -> Request:
    # The client has already parsed the location, and has failed if it is not valid.
    here, there = response.url, response.url.join(response.headers["location"])
    request = replace(request, url=str(there))
    if response.status_code == 303 or (response.status_code < 303 and request.method == "POST"):
        request = replace(request, method="GET", content=None, parts=None)
    if here.netloc == there.netloc and there.scheme in (here.scheme, "https"):
        return request
    return replace(request, headers={k: v for k, v in request.headers.items() if k in ("accept", "content-type")})
