"""The chat on other sites' pages. A visitor token is the only credential here, and no cookie is read or set."""

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import agents, jsontext
from toolpane.access import Caller
from toolpane.errors import Refused, Unauthorized
from toolpane.people import Visitor
from toolpane.web import asks, chat_api
from toolpane.web.inputs import SMALL_BYTES, json_body
from toolpane.web.pages import core_of, json_reply

PREFIX = "/widget/"

_PREFLIGHT = {"access-control-allow-headers": f"authorization, {chat_api.USER_HEADER}", "access-control-max-age": "600"}


class TokenRequest(Struct):
    visitor: str


async def script(request: Request) -> Response:
    """It works in a classic script tag and in a module's."""
    source = f"import({jsontext.dumps(core_of(request).public_url + '/static/chat/widget.js')});\n"
    return Response(source, 200, {"access-control-allow-origin": "*", "cache-control": "no-cache"}, "text/javascript")


async def token(request: Request) -> Response:
    """For the host's back end. It has no CORS headers, so a page that gave its key away could not even use it."""
    key, wanted = _bearer(request, "the widget's key"), await json_body(request, TokenRequest, SMALL_BYTES)
    made = await agents.visitor_token(core_of(request).vault, key, wanted.visitor)
    return json_reply({"token": made, "expiresIn": agents.VISITOR_SECONDS})


def _route(method: str, path: str, handler: chat_api.Handler) -> Route:
    async def reply(request: Request) -> Response:
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=_PREFLIGHT)
        try:
            return json_reply(await handler(request, await _visitor(request)))
        except Refused as error:
            return json_reply({"error": str(error), **error.details}, error.status)

    async def endpoint(request: Request) -> Response:
        # Read first, so that a page whose widget is turned off while it waits can still be told so.
        listed = await agents.widget_origins(core_of(request).database, request.path_params["agent"])
        response = await reply(request)
        response.headers["vary"] = "origin"
        if (origin := request.headers.get("origin", "")) in listed:
            response.headers["access-control-allow-origin"] = origin
        return response

    return Route(PREFIX + "{agent}" + path, endpoint, methods=[method, "OPTIONS"])


def _ask_route(method: str, path: str, handler: asks.Handler) -> Route:
    return _route(method, path, lambda request, caller: handler(request, caller.user.id))


async def _visitor(request: Request) -> Caller:
    given = _bearer(request, "a visitor token")
    caller = await agents.visitor_of(core_of(request), given, request.headers.get("origin"))
    if not isinstance(caller.user, Visitor) or caller.user.agent_id != request.path_params["agent"]:
        raise Unauthorized("This visitor token is for another agent.")
    return caller


def _bearer(request: Request, what: str) -> str:
    scheme, _, credential = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not credential:
        raise Unauthorized(f"Send {what} in the header `Authorization: Bearer ...`.")
    return credential


routes = [
    Route("/widget.js", script),
    Route(PREFIX + "token", token, methods=["POST"]),
    *(_route(*each) for each in chat_api.HANDLERS),
    *(_ask_route(*each) for each in asks.HANDLERS),
]
