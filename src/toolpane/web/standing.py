"""The page of the standing approvals that a person has given, has, or administers."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.calls.opening import is_in_force
from toolpane.installs import standing
from toolpane.web.pages import core_of, page, redirect
from toolpane.web.sessions import signed_in
from toolpane.web.submissions import once


async def show(request: Request) -> Response:
    core, actor = core_of(request), await signed_in(request)
    listed = await core.database.scan(standing.list_standing, actor)
    rows = [
        (each, member[1], await is_in_force(core.access, each))
        for each in listed
        if (member := await core.access.member(each.site_id, each.caller_id))
    ]
    return page(request, "standing.html", rows=rows)


async def revoke(request: Request) -> Response:
    await core_of(request).database.write(standing.revoke, await signed_in(request), request.path_params["id"])
    return redirect("/standing")


routes = [Route("/standing", show), Route("/standing/{id}/revoke", once(revoke), methods=["POST"])]
