"""Adds, lists and removes a site's webhooks. Only a URL's host is ever shown: the rest may be a credential."""

import secrets
from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import Connection

from toolpane.egress import Egress
from toolpane.egress.paths import web_url
from toolpane.errors import NotFound, Refused
from toolpane.notify import webhooks
from toolpane.notify.events import EVENTS
from toolpane.notify.webhooks import Webhook
from toolpane.people import Site
from toolpane.sites.authority import Actor, administer, record, record_change
from toolpane.sites.members import checked_groups
from toolpane.store.encryption.vault import Vault

MAX_WEBHOOKS = 20


class Listed(Struct, frozen=True):
    id: str
    host: str
    group: str | None
    events: tuple[str, ...]


def list_webhooks(connection: Connection, vault: Vault, site_id: str) -> list[Listed]:
    found = webhooks.of_site(connection, vault, site_id).items()
    listed = [Listed(name, each.host, each.group, each.events) for name, each in found]
    return sorted(listed, key=lambda each: (each.host, each.group or "", each.id))


def add_webhook(
    connection: Connection, actor: Actor, vault: Vault, site_id: str, url: str, group: str, events: Collection[str]
) -> tuple[str, str]:
    """Add a webhook for one group's asks, or with no group for all. Returns its id and its signing secret."""
    administer(connection, actor, site_id)
    if not events or set(events) - set(EVENTS):
        raise Refused(f"Choose one or more of the events {', '.join(EVENTS)}.")
    chosen, named = tuple(each for each in EVENTS if each in events), checked_groups([group])
    webhook = Webhook(_checked(url), webhooks.new_signing_secret(), group=named[0] if named else None, events=chosen)
    others = webhooks.of_site(connection, vault, site_id)
    for name, other in others.items():
        if (other.url, other.group) == (webhook.url, webhook.group) and set(other.events) & set(chosen):
            raise Refused(f"The webhook `{name}` already sends such messages to this URL. Remove it first.")
    if len(others) >= MAX_WEBHOOKS:
        raise Refused(f"A site can have up to {MAX_WEBHOOKS} webhooks. Remove one first.")
    webhooks.store(connection, vault, site_id, webhook_id := secrets.token_hex(4), webhook)
    detail = ", ".join(chosen) + (f", for {webhook.group}" if webhook.group else "")
    record_change(connection, actor, "add webhook", site_id, target=webhook.host, detail=detail)
    return webhook_id, webhook.signing_secret


def set_webhook(connection: Connection, actor: Actor, vault: Vault, site_id: str, url: str) -> str:
    """Set or replace the site's default webhook, and return its new signing secret."""
    administer(connection, actor, site_id)
    webhook = Webhook(_checked(url), webhooks.new_signing_secret())
    webhooks.store(connection, vault, site_id, webhooks.DEFAULT_ID, webhook)
    record_change(connection, actor, "set webhook", site_id, target=webhook.host)
    return webhook.signing_secret


def webhook_host(connection: Connection, vault: Vault, site_id: str) -> str | None:
    """Return the host of the site's default webhook."""
    webhook = webhooks.find(connection, vault, site_id, webhooks.DEFAULT_ID)
    return webhook.host if webhook else None


def remove_webhook(connection: Connection, actor: Actor, vault: Vault, site_id: str, webhook_id: str) -> None:
    webhook = _required(connection, vault, administer(connection, actor, site_id), webhook_id)
    webhooks.remove(connection, vault, site_id, webhook_id)
    record_change(connection, actor, "remove webhook", site_id, target=webhook.host)


async def send_test(actor: Actor, vault: Vault, egress: Egress, site: Site, webhook_id: str) -> None:
    """Post one message now, with no retry. Raises `Refused`, with the cause, if it does not arrive."""

    def begin(connection: Connection) -> Webhook:
        webhook = _required(connection, vault, administer(connection, actor, site.id), webhook_id)
        record(connection, actor, "test webhook", site.id, target=webhook.host)
        return webhook

    if failure := await webhooks.post_test(egress, await vault.database.write(begin), site.slug):
        raise Refused(f"The test did not arrive. {failure.cause}")


def _required(connection: Connection, vault: Vault, site: Site, webhook_id: str) -> Webhook:
    if webhook := webhook_id.isalnum() and webhooks.find(connection, vault, site.id, webhook_id):
        return webhook
    which = "" if webhook_id == webhooks.DEFAULT_ID else f" `{webhook_id[:100]}`"
    raise NotFound(f"The site `{site.slug}` has no webhook{which}.")


def _checked(url: str) -> str:
    if not (usual := web_url(url)):
        raise Refused("A webhook needs a whole URL, starting with https:// or http://.")
    return usual
