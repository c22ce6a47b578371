"""`toolpane webhook`, which manages the URLs that are told of a site's asks."""

from typing import Annotated

from cyclopts import App, Parameter

from toolpane.cli.operator import SiteName, on_site, read_hidden
from toolpane.cli.output import AsJson, print_json, print_rows, say
from toolpane.errors import Refused
from toolpane.notify.events import EVENTS, Event
from toolpane.sites import webhooks
from toolpane.sites.authority import OPERATOR

commands = App(name="webhook")

WebhookId = Annotated[str, Parameter(name="ID", help="The webhook's id, from `webhook list`.")]


@commands.command
async def add(
    url: str | None = None,
    /,
    *,
    site: SiteName,
    group: str | None = None,
    event: Annotated[tuple[Event, ...], Parameter(consume_multiple=True, show_default=False)] = EVENTS,
    url_stdin: bool = False,
    as_json: AsJson = False,
) -> None:
    """Add a URL that is told of asks, and print its signing secret, once.

    Args:
        url: Where to post.
        group: Tell only of the asks that this group answers.
        event: The events to tell of. By default, all.
        url_stdin: Read the URL from standard input, for one that is itself a credential.
    """
    if url_stdin == (url is not None):
        raise Refused("Give either a URL or --url-stdin.")
    terms = read_hidden("URL") if url is None else url, group or "", event
    async with on_site(site) as (core, found):
        webhook_id, secret = await core.database.write(webhooks.add_webhook, OPERATOR, core.vault, found.id, *terms)
    say(f"Added the webhook {webhook_id}. Keep this signing secret: it is not shown again.")
    print_json({"id": webhook_id, "signing_secret": secret}) if as_json else print(secret)


@commands.command(name="list")
async def list_webhooks(*, site: SiteName, as_json: AsJson = False) -> None:
    """List a site's webhooks, each with only the host of its URL."""
    async with on_site(site) as (core, found):
        listed = await core.database.read(webhooks.list_webhooks, core.vault, found.id)
    print_rows(listed, as_json, f"There is no webhook yet. Add one: toolpane webhook add URL --site {site}")


@commands.command
async def test(webhook_id: WebhookId, /, *, site: SiteName) -> None:
    """Send a test message. Exits with 1 if it does not arrive."""
    async with on_site(site) as (core, found):
        await webhooks.send_test(OPERATOR, core.vault, core.egress, found, webhook_id)
    say("The test arrived.")


@commands.command
async def remove(webhook_id: WebhookId, /, *, site: SiteName) -> None:
    """Remove a webhook, with the messages that have yet to reach it."""
    async with on_site(site) as (core, found):
        await core.database.write(webhooks.remove_webhook, OPERATOR, core.vault, found.id, webhook_id)
    say(f"Removed the webhook {webhook_id}.")
