"""Connected apps: a site's list of them, and each one's page."""

from typing import Any

import msgspec
from starlette.responses import Response

from toolpane.apps.model import APP_NAME
from toolpane.errors import NotFound, Refused
from toolpane.sites import configuration, connections, directory, installations, library, members, switches
from toolpane.sites.stored import serving
from toolpane.sites.withdrawals import switchable
from toolpane.web.admin.clients import configurations
from toolpane.web.admin.visit import Visit, require_typed, route
from toolpane.web.inputs import form_body
from toolpane.web.listings import listing


async def show_site(visit: Visit) -> Response:
    return visit.go("/apps")


async def show_apps(visit: Visit) -> Response:
    scan, site_id = visit.core.database.scan, visit.site.id
    return visit.show(
        "apps",
        installed=await scan(installations.list_installed, site_id),
        exposed=await scan(switches.count_exposed, site_id),
        leftovers=await scan(installations.list_leftovers, site_id),
        library=await scan(library.list_apps),
        products=await scan(directory.list_products, site_id),
    )


async def install(visit: Visit) -> Response:
    core, fields = visit.core, await visit.fields()
    app, product = fields["app"], fields["product"] or directory.DEFAULT_PRODUCT
    change = await installations.install(
        core.database, core.versions, visit.actor, visit.site.id, app, product, fields["version"]
    )
    return visit.go(f"/apps/{app}" + (f"?cancelled={change.cancelled}" if change.cancelled else ""))


async def purge(visit: Visit) -> Response:
    fields = await visit.fields()
    require_typed(fields["typed"], fields["app"])
    await visit.change(installations.purge, visit.site.id, fields["app"])
    return visit.go("/apps")


async def show_app(visit: Visit) -> Response:
    core, site, app = visit.core, visit.site, _app(visit)
    installed = await core.database.read(installations.installations_of, site, app)
    connected = await listing(
        visit.request, "connections", connections.KEY, connections.list_connections, site_id=site.id, app=app
    )
    return visit.show(
        "app",
        name=app,
        cancelled=visit.request.query_params.get("cancelled", "")[:9],
        installed=installed,
        versions=await core.database.scan(library.list_versions, app),
        secrets=await core.database.scan(configuration.list_secrets, core.vault, site.id, app),
        connections=connected,
        configurations=configurations(app, f"{core.public_url}/mcp/{app}"),
        **await _tools(visit),
    )


async def set_exposure(visit: Visit) -> Response:
    form = await form_body(visit.request)
    try:
        # A switch that is off sends nothing.
        exposure: switches.Exposure = msgspec.convert(form.get("exposure", "hidden"), switches.Exposure)
    except msgspec.ValidationError:
        raise Refused("The exposure is `hidden`, `exposed` or `public`.") from None
    await visit.change(switches.set_exposure, await _served(visit), list(map(str, form.getlist("name"))), exposure)
    return _back(visit)


async def set_approval(visit: Visit) -> Response:
    fields = await visit.fields()
    await visit.change(switches.set_approval, await _served(visit), [fields["name"]], fields["approver"] or None)
    return _back(visit)


async def uninstall(visit: Visit) -> Response:
    core, site_id, app, product = visit.core, visit.site.id, _app(visit), (await visit.fields())["product"]
    await installations.uninstall(core.database, core.versions, visit.actor, site_id, app, product or None)
    return _back(visit) if await core.database.read(serving, site_id, app) else visit.go("/apps")


async def set_secret(visit: Visit) -> Response:
    fields = await visit.fields()
    # Browsers send every line ending of a text area as CRLF.
    name, value = fields["name"].strip(), fields["value"].replace("\r\n", "\n")
    await visit.change(configuration.set_secret, visit.core.vault, visit.site.id, _app(visit), name, value)
    return _back(visit)


async def remove_secret(visit: Visit) -> Response:
    name = (await visit.fields())["name"]
    await visit.change(configuration.remove_secret, visit.core.vault, visit.site.id, _app(visit), name)
    return _back(visit)


async def revoke(visit: Visit) -> Response:
    await visit.change(connections.revoke, (await visit.fields())["id"])
    return _back(visit)


async def _tools(visit: Visit) -> dict[str, Any]:
    """A version that no longer loads must still have its page, which is where it can be replaced."""
    try:
        served = await _served(visit)
    except Refused as error:
        return {"app": None, "fault": str(error)}
    listed = await visit.core.database.read(switches.list_switches, served)
    groups = await visit.core.database.scan(members.list_groups, visit.site.id)
    return {
        "app": served.app,
        "declared": switchable(served.app),
        "tools": [each for each in listed if not each.name.startswith("/")],
        "endpoints": [each for each in listed if each.name.startswith("/")],
        "gone": await visit.core.database.read(switches.list_gone, served),
        "groups": [f"group:{group}" for group in groups],
    }


def _app(visit: Visit) -> str:
    app: str = visit.request.path_params["app"]
    if not APP_NAME.fullmatch(app):
        raise NotFound("No app has such a name. Check the link.")
    return app


async def _served(visit: Visit) -> switches.Served:
    return await switches.find_served(visit.core.database, visit.core.versions, visit.site, _app(visit))


def _back(visit: Visit) -> Response:
    return visit.go(f"/apps/{_app(visit)}")


routes = [
    route("GET", "/sites/{site}", show_site),
    route("GET", "/sites/{site}/apps", show_apps),
    route("POST", "/sites/{site}/install", install),
    route("POST", "/sites/{site}/purge", purge),
    route("GET", "/sites/{site}/apps/{app}", show_app),
    route("POST", "/sites/{site}/apps/{app}/exposure", set_exposure),
    route("POST", "/sites/{site}/apps/{app}/approval", set_approval),
    route("POST", "/sites/{site}/apps/{app}/uninstall", uninstall),
    route("POST", "/sites/{site}/apps/{app}/secrets/set", set_secret),
    route("POST", "/sites/{site}/apps/{app}/secrets/remove", remove_secret),
    route("POST", "/sites/{site}/apps/{app}/revoke", revoke),
]
