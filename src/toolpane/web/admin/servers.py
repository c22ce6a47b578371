"""Apps that are other MCP servers: adding one by its URL, its state, and the review of what it has changed."""

from typing import Any

from starlette.responses import Response

from toolpane.apps.model import APP_NAME
from toolpane.errors import Refused
from toolpane.installs import server_status
from toolpane.installs.switches import Served
from toolpane.sites.authority import require_org_admin
from toolpane.upstream.model import CONNECT_PATH
from toolpane.web.admin.organization import show_library
from toolpane.web.admin.requests import AdminRequest, route

_SIGN_INS: dict[str, dict[str, Any]] = {
    "none": {},
    "token": {"headers": {"Authorization": "Bearer ${secret.token}"}},
    "user": {"auth": "user"},
}


async def server_facts(admin: AdminRequest, served: Served) -> dict[str, Any] | None:
    """Give what an app's page says of its server, if it has one."""
    if not (server := served.app.server):
        return None
    read, where = admin.core.database.read, (served.site.id, served.app.name)
    return {
        "status": await read(server_status.status_of, *where),
        "withheld": sorted(await read(server_status.withheld_tools, *where, served.version)),
        "connect": server.has_accounts and CONNECT_PATH.format(site=served.site.slug, app=served.app.name),
    }


async def add_server(admin: AdminRequest) -> Response:
    require_org_admin(admin.actor, "add an MCP server")
    fields = await admin.fields()
    if not APP_NAME.fullmatch(name := fields["name"].strip()):
        raise Refused("The name goes into URLs. Use up to 100 letters, digits, `_`, `-` and `.`.")
    if (sign_in := _SIGN_INS.get(fields["sign_in"] or "none")) is None:
        raise Refused("Choose how Toolpane signs in at the server.")
    added = await admin.core.pins.add_server(admin.actor, {"name": name, "url": fields["url"].strip(), **sign_in})
    return await show_library(admin, added)


async def show_changes(admin: AdminRequest) -> Response:
    review = await admin.core.pins.review(admin.actor, admin.site, app := admin.request.path_params["app"])
    return admin.show("server_changes", name=app, review=review, is_outdated=False)


async def accept_changes(admin: AdminRequest) -> Response:
    review = await admin.core.pins.review(admin.actor, admin.site, app := admin.request.path_params["app"])
    if review.is_news and review.digest != (await admin.fields())["digest"]:
        return admin.show("server_changes", name=app, review=review, is_outdated=True)
    if review.is_news:
        await admin.core.pins.accept(admin.actor, review)
    return admin.go(f"/apps/{app}")


routes = [
    route("POST", "/library/server", add_server),
    route("GET", "/sites/{site}/apps/{app}/changes", show_changes),
    route("POST", "/sites/{site}/apps/{app}/changes", accept_changes),
]
