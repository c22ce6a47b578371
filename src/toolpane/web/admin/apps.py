"""Connected apps: a site's list of them, and each one's page."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from starlette.responses import Response

from toolpane.accounts import connections
from toolpane.apps.model import APP_NAME
from toolpane.calls.trial import try_rules
from toolpane.errors import NotFound, Refused
from toolpane.installs import allowed, installations, library, switches, upgrades
from toolpane.installs import secrets as app_secrets
from toolpane.installs.installations import switchable
from toolpane.installs.versions import serving
from toolpane.sites import directory, members
from toolpane.sites.authority import audited
from toolpane.web.admin.requests import AdminRequest, require_typed, route
from toolpane.web.admin.rules import rows_of, rule_from
from toolpane.web.admin.servers import server_facts
from toolpane.web.connecting import configurations
from toolpane.web.inputs import form_body
from toolpane.web.listings import listing
from toolpane.web.pages import with_query


async def show_site(admin: AdminRequest) -> Response:
    return admin.go("/approvals" if admin.only_audits else "/apps")


async def show_apps(admin: AdminRequest) -> Response:
    scan, site_id = admin.core.database.scan, admin.site.id
    return admin.show(
        "apps",
        installed=await scan(installations.list_installed, site_id),
        exposed=await scan(switches.count_exposed, site_id),
        leftovers=await scan(installations.list_leftovers, site_id),
        library=await scan(library.list_apps),
        products=await scan(directory.list_products, site_id),
    )


async def install(admin: AdminRequest) -> Response:
    core, fields = admin.core, await admin.fields()
    app, product = fields["app"], fields["product"] or directory.DEFAULT_PRODUCT
    version = await core.pins.version_for(admin.actor, admin.site, app, fields["version"])
    where = admin.site.id, app, product, version
    try:
        change = await installations.install(
            core.database, core.versions, admin.actor, *where, replaces=[fields["replaces"]]
        )
    except installations.Unreviewed:
        if fields["replaces"]:
            raise
        return admin.go(with_query(f"/apps/{app}/upgrade", {"product": product, "version": version}))
    return admin.go(f"/apps/{app}" + (f"?cancelled={change.cancelled}" if change.cancelled else ""))


async def show_upgrade(admin: AdminRequest) -> Response:
    core, app, query = admin.core, _app(admin), admin.request.query_params
    product = query.get("product") or directory.DEFAULT_PRODUCT
    version = await core.database.read(library.version_named, app, query.get("version"))
    upgrade = await upgrades.preview(core.database, core.versions, admin.site.id, app, product, version)
    broken = await core.database.scan(connections.list_broken, admin.site.id, upgrade.app) if upgrade else []
    return admin.show("upgrade", name=app, product=product, version=version, upgrade=upgrade, broken=broken)


async def purge(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    require_typed(fields["typed"], fields["app"])
    await admin.change(installations.purge, admin.site.id, fields["app"])
    return admin.go("/apps")


async def show_app(admin: AdminRequest, sample: Mapping[str, str] = {}, tried: Sequence[str] = ()) -> Response:
    core, site, app = admin.core, admin.site, _app(admin)
    installed = await core.database.read(installations.installations_of, site, app)
    connected = await listing(
        admin.request, "connections", connections.KEY, connections.list_connections, site_id=site.id, app=app
    )
    return admin.show(
        "app",
        name=app,
        sample=sample,
        tried=tried,
        cancelled=admin.request.query_params.get("cancelled", "")[:9],
        reload_at=f"{admin.base}/apps/{app}" if tried or "cancelled" in admin.request.query_params else None,
        installed=installed,
        versions=await core.database.scan(library.list_versions, app),
        secrets=await core.database.scan(app_secrets.list_secrets, core.vault, site.id, app),
        connections=connected,
        configurations=configurations(app, f"{core.public_url}/mcp/{app}"),
        **await _tools(admin),
    )


async def set_exposure(admin: AdminRequest) -> Response:
    form = await form_body(admin.request)
    try:
        # A switch that is off sends nothing.
        exposure: switches.Exposure = msgspec.convert(form.get("exposure", "hidden"), switches.Exposure)
    except msgspec.ValidationError:
        raise Refused("The exposure is `hidden`, `exposed` or `public`.") from None
    await admin.change(switches.set_exposure, await _served(admin), list(map(str, form.getlist("name"))), exposure)
    return _back(admin)


async def set_approval(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    await admin.change(switches.choose_approver, await _served(admin), fields["name"], fields["approver"] or None)
    return _back(admin)


async def set_allowed(admin: AdminRequest) -> Response:
    form = await form_body(admin.request)
    name, groups = str(form.get("name", "")), None if "everyone" in form else list(map(str, form.getlist("group")))
    await admin.change(switches.set_allowed, await _served(admin), None if name == "*" else [name], groups)
    return _back(admin)


async def add_rule(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    await admin.change(switches.set_approval, await _served(admin), [fields["tool"]], rule_from(fields), True)
    return _back(admin)


async def remove_rule(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    await admin.change(switches.remove_rule, await _served(admin), fields["tool"], fields["rule"])
    return _back(admin)


async def try_sample(admin: AdminRequest) -> Response:
    core, fields = admin.core, await admin.fields()
    await core.database.hear_others()
    sample = (fields["tool"], fields["arguments"], fields["caller"].strip())
    return await show_app(admin, fields, await try_rules(core.database, core.access, await _served(admin), *sample))


async def uninstall(admin: AdminRequest) -> Response:
    core, site_id, app, product = admin.core, admin.site.id, _app(admin), (await admin.fields())["product"]
    await installations.uninstall(core.database, core.versions, admin.actor, site_id, app, product or None)
    return _back(admin) if await core.database.read(serving, site_id, app) else admin.go("/apps")


async def set_secret(admin: AdminRequest) -> Response:
    fields = await admin.fields()
    # Browsers send every line ending of a text area as CRLF.
    name, value = fields["name"].strip(), fields["value"].replace("\r\n", "\n")
    # The field hides a line ending that came with a pasted token. A key of several lines may need its last one.
    if "\n" not in (line := value.strip("\n")):
        value = line
    await admin.change(app_secrets.set_secret, admin.core.vault, admin.site.id, _app(admin), name, value)
    return _back(admin)


async def remove_secret(admin: AdminRequest) -> Response:
    name = (await admin.fields())["name"]
    await admin.change(app_secrets.remove_secret, admin.core.vault, admin.site.id, _app(admin), name)
    return _back(admin)


async def revoke(admin: AdminRequest) -> Response:
    await admin.change(connections.revoke, (await admin.fields())["id"])
    return _back(admin)


async def _tools(admin: AdminRequest) -> dict[str, Any]:
    """A version that no longer loads must still have its page, which is where it can be replaced."""
    try:
        served = await _served(admin)
    except Refused as error:
        return {"app": None, "fault": str(error)}
    listed = await admin.core.database.read(switches.list_switches, served)
    groups = await admin.core.database.scan(members.list_groups, admin.site.id)
    rules = await admin.core.database.read(switches.site_rules, served)
    return {
        "app": served.app,
        "rules": rows_of(served, rules),
        "ruled": [name for name, each in rules.items() if not switches.is_plain(each)],
        "declared": switchable(served.app),
        "tools": [each for each in listed if "/" not in each.name],
        "features": [each for each in listed if each.name in served.app.features],
        "server": await server_facts(admin, served),
        "endpoints": [each for each in listed if each.name.startswith("/")],
        "gone": await admin.core.database.read(switches.list_gone, served),
        "allowed": await admin.core.database.read(allowed.read_allowed, admin.site.id, served.app.name),
        "site_groups": groups,
        "shortages": await admin.core.database.scan(switches.list_shortages, served),
        "groups": [f"group:{group}" for group in groups],
    }


def _app(admin: AdminRequest) -> str:
    app: str = admin.request.path_params["app"]
    if not APP_NAME.fullmatch(app):
        raise NotFound("No app has such a name. Check the link.")
    return app


async def _served(admin: AdminRequest) -> switches.Served:
    return await switches.find_served(admin.core.database, admin.core.versions, admin.site, _app(admin))


def _back(admin: AdminRequest) -> Response:
    return admin.go(f"/apps/{_app(admin)}")


routes = [
    route("GET", "/sites/{site}", show_site, audited),
    route("GET", "/sites/{site}/apps", show_apps),
    route("POST", "/sites/{site}/install", install),
    route("POST", "/sites/{site}/purge", purge),
    route("GET", "/sites/{site}/apps/{app}", show_app),
    route("GET", "/sites/{site}/apps/{app}/upgrade", show_upgrade),
    route("POST", "/sites/{site}/apps/{app}/exposure", set_exposure),
    route("POST", "/sites/{site}/apps/{app}/approval", set_approval),
    route("POST", "/sites/{site}/apps/{app}/allow", set_allowed),
    route("POST", "/sites/{site}/apps/{app}/rules/add", add_rule),
    route("POST", "/sites/{site}/apps/{app}/rules/remove", remove_rule),
    route("POST", "/sites/{site}/apps/{app}/rules/try", try_sample),
    route("POST", "/sites/{site}/apps/{app}/uninstall", uninstall),
    route("POST", "/sites/{site}/apps/{app}/secrets/set", set_secret),
    route("POST", "/sites/{site}/apps/{app}/secrets/remove", remove_secret),
    route("POST", "/sites/{site}/apps/{app}/revoke", revoke),
]
