"""A site's webhooks, on its settings page."""

from starlette.responses import Response

from toolpane.notify.events import EVENTS
from toolpane.sites import webhooks
from toolpane.web.admin.requests import AdminRequest, ShownOnce, route
from toolpane.web.admin.settings import show_settings


async def add(admin: AdminRequest) -> Response:
    form = await admin.fields()
    terms = form["url"], form["group"], [each for each in EVENTS if form[each]]
    _, secret = await admin.change(webhooks.add_webhook, admin.core.vault, admin.site.id, *terms)
    advice = "Give it to the receiver, to check each message's signature. It is not shown again."
    return await show_settings(admin, ShownOnce("Signing secret", secret, advice))


async def test(admin: AdminRequest) -> Response:
    await webhooks.send_test(admin.actor, admin.core.vault, admin.core.egress, admin.site, (await admin.fields())["id"])
    return admin.go("/settings")


async def remove(admin: AdminRequest) -> Response:
    await admin.change(webhooks.remove_webhook, admin.core.vault, admin.site.id, (await admin.fields())["id"])
    return admin.go("/settings")


routes = [route("POST", f"/sites/{{site}}/webhooks/{action.__name__}", action) for action in (add, test, remove)]
