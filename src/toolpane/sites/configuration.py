"""A site's own settings: its image hosts and its webhook."""

from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec
from sqlalchemy import Connection, delete, select, update

from toolpane import jsontext
from toolpane.apps.model import HOST
from toolpane.egress.paths import web_url
from toolpane.errors import NotFound, Refused
from toolpane.notify import webhooks
from toolpane.sites.authority import Actor, administer, record_change
from toolpane.store.encryption.vault import Vault
from toolpane.store.tables import deliveries, sites

MAX_IMAGE_HOSTS = 100


def image_hosts(connection: Connection, site_id: str) -> list[str]:
    return connection.scalar(select(sites.c.image_hosts).where(sites.c.id == site_id)) or []


def set_image_hosts(connection: Connection, actor: Actor, site_id: str, hosts: Iterable[str]) -> None:
    administer(connection, actor, site_id)
    names = sorted({host.lower() for host in hosts})
    if bad := next((name for name in names if len(name) > 255 or not HOST.fullmatch(name)), None):
        raise Refused(f"`{bad[:100]}` is not a host. Write `example.com` or `*.example.com`, with no scheme or path.")
    if len(names) > MAX_IMAGE_HOSTS:
        raise Refused(f"A site can list up to {MAX_IMAGE_HOSTS} image hosts. `*.example.com` stands for many.")
    connection.execute(update(sites).where(sites.c.id == site_id).values(image_hosts=names))
    record_change(connection, actor, "set image hosts", site_id, detail=", ".join(names) or "none")


def webhook_host(connection: Connection, vault: Vault, site_id: str) -> str | None:
    """Return the webhook's host, which is all that is ever shown: the rest of its URL may be a credential."""
    stored = vault.of(site_id, webhooks.HOLDER).read(connection, webhooks.NAME)
    return stored and _host(msgspec.json.decode(stored, type=webhooks.Webhook).url)


def set_webhook(connection: Connection, actor: Actor, vault: Vault, site_id: str, url: str) -> str:
    """Set the site's webhook, and return its new signing secret."""
    administer(connection, actor, site_id)
    if not (usual := web_url(url)):
        raise Refused("A webhook needs a whole URL, starting with https:// or http://.")
    webhook = webhooks.Webhook(usual, webhooks.new_signing_secret())
    vault.of(site_id, webhooks.HOLDER).write(connection, webhooks.NAME, jsontext.dumps(webhook))
    record_change(connection, actor, "set webhook", site_id, target=_host(usual))
    return webhook.signing_secret


def remove_webhook(connection: Connection, actor: Actor, vault: Vault, site_id: str) -> None:
    site = administer(connection, actor, site_id)
    if not vault.of(site_id, webhooks.HOLDER).remove(connection, webhooks.NAME):
        raise NotFound(f"The site `{site.slug}` has no webhook.")
    connection.execute(delete(deliveries).filter_by(site_id=site_id))
    record_change(connection, actor, "remove webhook", site_id)


def _host(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]
