"""A site's products, image hosts and webhook, and its removal."""

from starlette.responses import Response

from toolpane.sites import configuration, directory, products
from toolpane.sites.authority import require_org_admin
from toolpane.web.admin.visit import ShownOnce, Visit, require_typed, route
from toolpane.web.pages import redirect


async def show_settings(visit: Visit, once: ShownOnce | None = None) -> Response:
    read, site_id = visit.core.database.read, visit.site.id
    return visit.show(
        "settings",
        once,
        products=await read(directory.list_products, site_id),
        image_hosts=await read(configuration.image_hosts, site_id),
        webhook=await read(configuration.webhook_host, visit.core.vault, site_id),
    )


async def add_product(visit: Visit) -> Response:
    await visit.change(directory.add_product, visit.site.id, (await visit.fields())["name"].strip())
    return visit.go("/settings")


async def remove_product(visit: Visit) -> Response:
    await visit.change(directory.remove_product, visit.site.id, (await visit.fields())["name"])
    return visit.go("/settings")


async def connect_product(visit: Visit) -> Response:
    form = await visit.fields()
    await visit.change(products.connect, visit.core.vault, visit.site.id, form["name"], form["url"], form["credential"])
    return visit.go("/settings")


async def disconnect_product(visit: Visit) -> Response:
    await visit.change(products.disconnect, visit.site.id, (await visit.fields())["name"])
    return visit.go("/settings")


async def set_image_hosts(visit: Visit) -> Response:
    hosts = (await visit.fields())["hosts"].replace(",", " ").split()
    await visit.change(configuration.set_image_hosts, visit.site.id, hosts)
    return visit.go("/settings")


async def set_webhook(visit: Visit) -> Response:
    url = (await visit.fields())["url"]
    secret = await visit.change(configuration.set_webhook, visit.core.vault, visit.site.id, url)
    advice = "Give it to the receiver, to check each message's signature. It is not shown again."
    return await show_settings(visit, ShownOnce("Signing secret", secret, advice))


async def remove_webhook(visit: Visit) -> Response:
    await visit.change(configuration.remove_webhook, visit.core.vault, visit.site.id)
    return visit.go("/settings")


async def remove_site(visit: Visit) -> Response:
    require_org_admin(visit.actor, "remove a site")
    require_typed((await visit.fields())["typed"], visit.site.slug)
    await visit.change(directory.remove_site, visit.site.id)
    return redirect("/admin")


routes = [
    route("GET", "/sites/{site}/settings", show_settings),
    route("POST", "/sites/{site}/products/add", add_product),
    route("POST", "/sites/{site}/products/remove", remove_product),
    route("POST", "/sites/{site}/products/connect", connect_product),
    route("POST", "/sites/{site}/products/disconnect", disconnect_product),
    route("POST", "/sites/{site}/image-hosts", set_image_hosts),
    route("POST", "/sites/{site}/webhook/set", set_webhook),
    route("POST", "/sites/{site}/webhook/remove", remove_webhook),
    route("POST", "/sites/{site}/remove", remove_site),
]
