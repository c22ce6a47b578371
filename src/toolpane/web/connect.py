"""The page on which a person connects their own account at an installed app's MCP server."""

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response

from toolpane.access import Caller
from toolpane.agents import connect
from toolpane.errors import NotFound
from toolpane.upstream.model import CONNECT_PATH
from toolpane.web.chat import callback_url, member_route, session_id, sign_in_url
from toolpane.web.pages import core_of, own_path, page, redirect


async def show(request: Request, caller: Caller) -> Response:
    core, app = core_of(request), request.path_params["app"]
    installation = await core.access.installation(caller.site.id, app)
    if not (installation and (server := installation.app.server) and server.has_accounts):
        raise NotFound("This site has no such app at which you could connect an account. Check the link.")
    is_connected = await connect.is_connected(core, caller, app)
    host = urlsplit(server.url).hostname
    return page(request, "connect.html", app=installation.app, caller=caller, host=host, is_connected=is_connected)


async def begin(request: Request, caller: Caller) -> Response:
    return redirect(await sign_in_url(request, caller, request.path_params["app"], _path(request)))


async def come_back(request: Request, caller: Caller) -> Response:
    app = request.path_params["app"]
    back = await connect.finish_for(core_of(request), caller, app, session_id(request), callback_url(request))
    return redirect(own_path(back))


async def disconnect(request: Request, caller: Caller) -> Response:
    await connect.disconnect(core_of(request), caller, request.path_params["app"])
    return redirect(_path(request))


def _path(request: Request) -> str:
    return CONNECT_PATH.format_map(request.path_params)


routes = [
    member_route("GET", CONNECT_PATH, show),
    member_route("POST", CONNECT_PATH, begin),
    member_route("POST", CONNECT_PATH + "/end", disconnect),
    member_route("GET", CONNECT_PATH + "/{issuer_hash}", come_back),
]
