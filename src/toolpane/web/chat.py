"""The chat at `/`, for a site's members."""

from urllib.parse import urlsplit

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import agents
from toolpane.access import Caller
from toolpane.accounts.tokens import hashed
from toolpane.errors import NotFound, Refused
from toolpane.sites.members import sites_of
from toolpane.upstream.model import CALLBACK_PATH
from toolpane.web.chat_api import HANDLERS, Handler
from toolpane.web.inputs import json_body
from toolpane.web.pages import core_of, json_reply, own_path, page, redirect
from toolpane.web.sessions import SESSION, signed_in


class Remote(Struct):
    app: str
    back: str = "/"


async def memberships(request: Request) -> list[Caller]:
    """The person in each of their sites."""
    core, user_id = core_of(request), (await signed_in(request)).id
    found = [await agents.caller_in(core.access, site, user_id) for site in await core.database.read(sites_of, user_id)]
    return sorted(found, key=lambda caller: caller.site.slug)


def chosen(request: Request, callers: list[Caller]) -> Caller:
    """The one for the site that the address names, or else the first."""
    slug = request.path_params.get("site") or request.query_params.get("site")
    for caller in callers:
        if slug in (None, caller.site.slug):
            return caller
    raise NotFound("You are not a member of this site. Check the link, or ask its admin for an invitation.")


def member_route(method: str, path: str, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        reply = await handler(request, chosen(request, await memberships(request)))
        return reply if isinstance(reply, Response) else json_reply(reply)

    return Route(path, endpoint, methods=[method], name=handler.__name__)


async def show(request: Request) -> Response:
    if not (callers := await memberships(request)):
        return page(request, "no_site.html", title="Chat")
    sites = [each.site.slug for each in callers]
    return page(request, "chat.html", data={"site": chosen(request, callers).site.slug, "sites": sites})


async def connect(request: Request, caller: Caller) -> object:
    wanted = await json_body(request, Remote)
    return {"url": await sign_in_url(request, caller, wanted.app, own_path(wanted.back))}


async def sign_in_url(request: Request, caller: Caller, app: str, back: str) -> str:
    url = await agents.begin_connect(core_of(request), caller, app, session_id(request), back)
    if urlsplit(url).scheme not in ("http", "https"):
        raise Refused("This server's sign-in page is not a web address, so it was not opened.")
    return url


def callback_url(request: Request) -> str:
    return f"{core_of(request).public_url}{request.scope['raw_path'].decode('latin-1')}?{request.url.query}"


async def come_back(request: Request) -> Response:
    core, person = core_of(request), await signed_in(request)
    url = callback_url(request)
    back = await agents.finish_connect(core, person.id, request.path_params["app"], session_id(request), url)
    return redirect(own_path(back))


async def disconnect(request: Request, caller: Caller) -> None:
    await agents.disconnect(core_of(request), caller, (await json_body(request, Remote)).app)


def session_id(request: Request) -> str:
    return hashed(SESSION.get(request))


_OWN: list[tuple[str, str, Handler]] = [("POST", "/chat/connect", connect), ("POST", "/chat/disconnect", disconnect)]

routes = [
    Route("/", show),
    Route(CALLBACK_PATH, come_back),
    *(member_route(method, "/sites/{site}" + path, handler) for method, path, handler in HANDLERS + _OWN),
]
