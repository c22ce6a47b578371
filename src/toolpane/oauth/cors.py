"""Routes that clients call, from any origin. None of them reads or sets a cookie."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.errors import Refused, Unavailable
from toolpane.oauth.errors import OAuthError, TooManyFailures
from toolpane.web.pages import json_reply


def open_route(path: str, method: str, answer: Callable[[Request], Awaitable[Any]], status: int = 200) -> Route:
    async def respond(request: Request) -> Response:
        response = _preflight(request, method) if request.method == "OPTIONS" else await reply(request)
        response.headers["access-control-allow-origin"] = "*"
        return response

    async def reply(request: Request) -> Response:
        try:
            return json_reply(await answer(request), status)
        except Refused as refusal:
            # A client that is told of a fault in its request gives up its tokens.
            code = "temporarily_unavailable" if isinstance(refusal, Unavailable) else "invalid_request"
            error = refusal if isinstance(refusal, OAuthError) else OAuthError(code, str(refusal))
            response = json_reply(error.fields, refusal.status)
            if isinstance(error, TooManyFailures):
                response.headers["retry-after"] = str(error.seconds)
        # RFC 6749, 5.2. Without the condition, a browser would ask its user for a password.
        if response.status_code == 401 and "authorization" in request.headers:
            response.headers["www-authenticate"] = 'Basic realm="Toolpane"'
        return response

    return Route(path, respond, methods=[method, "OPTIONS"])


def _preflight(request: Request, method: str) -> Response:
    headers = {
        "access-control-allow-methods": method,
        "access-control-allow-headers": request.headers.get("access-control-request-headers", "*"),
        "access-control-max-age": "7200",
    }
    return Response(status_code=204, headers=headers)
