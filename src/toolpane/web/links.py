"""The pages of one-time links. Opening one changes nothing, since chat apps fetch links to preview them."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.accounts import links
from toolpane.accounts.passwords import hash_password, off_the_loop
from toolpane.errors import Refused
from toolpane.web.inputs import form_fields
from toolpane.web.pages import core_of, page, redirect
from toolpane.web.sessions import admit, login_path, visitor
from toolpane.web.submissions import once

Fields = dict[str, str]
Redeem = Callable[[Request, str, Fields], Awaitable[Response]]


async def _set_up(request: Request, token: str, form: Fields) -> Response:
    given = form["email"], await off_the_loop(hash_password, form["password"]), form["site"].strip()
    session = await core_of(request).database.write(links.make_first_admin, token, *given)
    return await admit(request, session, "/admin")


async def _accept(request: Request, token: str, form: Fields) -> Response:
    database = core_of(request).database
    if "password" not in form:
        if not (person := await visitor(request)):
            return redirect(login_path(request, posts_to_itself=True))
        await database.write(links.join, token, person)
        return redirect("/")
    password_hash = await off_the_loop(hash_password, form["password"])
    return await admit(request, await database.write(links.join_as_new, token, password_hash), "/")


async def _reset(request: Request, token: str, form: Fields) -> Response:
    password_hash = await off_the_loop(hash_password, form["password"])
    session = await core_of(request).database.write(links.reset_password, token, password_hash)
    return await admit(request, session, "/")


def _route(kind: links.Kind, redeem: Redeem) -> Route:
    async def respond(request: Request) -> Response:
        core, token = core_of(request), request.path_params["token"]
        link = await core.database.read(links.find, kind, token)
        form: Fields = {}
        status, problem = 200, ""
        if request.method == "POST":
            try:
                return await redeem(request, token, form := await form_fields(request))
            except Refused as refusal:
                status, problem = refusal.status, str(refusal)
        values = {"link": link, "form": form, "problem": problem, "sso": bool(core.settings.oidc_issuer)}
        return page(request, f"{kind}.html", status, person=await visitor(request), **values)

    return Route(f"/{kind}/{{token}}", once(respond), methods=["GET", "POST"])


routes = [_route("setup", _set_up), _route("invitation", _accept), _route("reset", _reset)]
