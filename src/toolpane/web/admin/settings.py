"""A site's products, image hosts and need of passkeys, and its removal."""

from starlette.responses import Response

from toolpane.accounts import passkeys
from toolpane.sites import configuration, directory, products, webhooks
from toolpane.sites.authority import require_org_admin
from toolpane.web.admin.requests import AdminRequest, ShownOnce, require_typed, route
from toolpane.web.pages import redirect


async def show_settings(admin: AdminRequest, once: ShownOnce | None = None) -> Response:
    read, site_id = admin.core.database.read, admin.site.id
    return admin.show(
        "settings",
        once,
        products=await read(directory.list_products, site_id),
        image_hosts=await read(configuration.image_hosts, site_id),
        webhooks=await read(webhooks.list_webhooks, admin.core.vault, site_id),
        requires_passkey=await read(passkeys.is_required, site_id),
    )


async def add_product(admin: AdminRequest) -> Response:
    await admin.change(directory.add_product, admin.site.id, (await admin.fields())["name"].strip())
    return admin.go("/settings")


async def remove_product(admin: AdminRequest) -> Response:
    await admin.change(directory.remove_product, admin.site.id, (await admin.fields())["name"])
    return admin.go("/settings")


async def connect_product(admin: AdminRequest) -> Response:
    form = await admin.fields()
    await admin.change(products.connect, admin.core.vault, admin.site.id, form["name"], form["url"], form["credential"])
    return admin.go("/settings")


async def disconnect_product(admin: AdminRequest) -> Response:
    await admin.change(products.disconnect, admin.site.id, (await admin.fields())["name"])
    return admin.go("/settings")


async def set_image_hosts(admin: AdminRequest) -> Response:
    hosts = (await admin.fields())["hosts"].replace(",", " ").split()
    await admin.change(configuration.set_image_hosts, admin.site.id, hosts)
    return admin.go("/settings")


async def require_passkeys(admin: AdminRequest) -> Response:
    is_on = bool((await admin.fields())["on"])
    await admin.change(passkeys.set_required, admin.site.id, admin.core.relying_party, is_on)
    return admin.go("/settings")


async def remove_site(admin: AdminRequest) -> Response:
    require_org_admin(admin.actor, "remove a site")
    require_typed((await admin.fields())["typed"], admin.site.slug)
    await admin.change(directory.remove_site, admin.site.id)
    return redirect("/admin")


routes = [
    route("GET", "/sites/{site}/settings", show_settings),
    route("POST", "/sites/{site}/products/add", add_product),
    route("POST", "/sites/{site}/products/remove", remove_product),
    route("POST", "/sites/{site}/products/connect", connect_product),
    route("POST", "/sites/{site}/products/disconnect", disconnect_product),
    route("POST", "/sites/{site}/image-hosts", set_image_hosts),
    route("POST", "/sites/{site}/passkeys", require_passkeys),
    route("POST", "/sites/{site}/remove", remove_site),
]
