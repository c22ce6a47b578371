"""A site's webhook: signed as Standard Webhooks describes, and retried until it arrives."""

import base64
import hmac
import html
import secrets
import time
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select, update

from toolpane import jsontext
from toolpane.approval import CALLER
from toolpane.egress import Egress, FetchFailed
from toolpane.store import asks, audit, tables
from toolpane.store.asks import Ask
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Job, Lease, schedule
from toolpane.store.tables import deliveries, sites

# Where in the site's secrets its `Webhook` is kept. A Slack URL is itself a credential.
HOLDER, NAME = "site:", "webhook"

# The wait after each failed try. They add up to about a day.
RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 28_800, 43_200)
TIMEOUT_SECONDS = 15


class Webhook(Struct, frozen=True):
    url: str
    signing_secret: str


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def tell_of(connection: Connection, ask: Ask, public_url: str, event: str = "ask.opened") -> None:
    """Queue the message that an ask waits for someone, or with `ask.reminder` that it still does.

    Whoever reads the channel may not see the ask, so the message holds nothing of its arguments or surface.
    """
    if not connection.scalar(select(tables.secrets.c.name).filter_by(site_id=ask.site_id, holder=HOLDER, name=NAME)):
        return
    waits = "still waits" if event == "ask.reminder" else "waits"
    kind, url = "approval" if ask.is_approval else "answer", ask.url(public_url)
    text = f"{ask.caller_email} called {ask.tool} in {ask.app}. It {waits} for the {kind} of {ask.answerer_in_words}"
    slug = connection.scalar(select(sites.c.slug).filter_by(id=ask.site_id))
    about = {"id": ask.id, "url": url, "site": slug, "app": ask.app, "tool": ask.tool}
    people = {"caller": ask.caller_email, "answeredBy": str(ask.answered_by or CALLER), "approval": ask.is_approval}
    # Slack reads `<...>` as a link or a mention.
    message = {"text": f"{html.escape(text, quote=False)}: <{url}>", "type": event, "ask": about | people}
    row = {"id": secrets.token_hex(12), "site_id": ask.site_id, "ask_id": ask.id, "tries": 0}
    connection.execute(insert(deliveries).values(body=jsontext.dumps(message), **row))
    schedule(connection, Job("delivery", str(row["id"])))


async def deliver(vault: Vault, egress: Egress, lease: Lease) -> None:
    """Do the job `delivery`: try once to send a queued message."""
    query = select(deliveries).filter_by(id=lease.job.subject)
    delivery = await vault.database.read(lambda connection: connection.execute(query).first())
    stored = delivery and await vault.of(delivery.site_id, HOLDER).get(NAME)
    fault = await _post(egress, msgspec.json.decode(stored, type=Webhook), delivery) if stored else None
    await vault.database.write(_settle, lease, delivery, fault)


async def _post(egress: Egress, webhook: Webhook, delivery: Any) -> str | None:
    """Send a message. Returns why it did not arrive, if it did not."""
    sent_at, key = str(int(time.time())), base64.b64decode(webhook.signing_secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{delivery.id}.{sent_at}.{delivery.body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": sent_at,
        "webhook-signature": "v1," + base64.b64encode(signature).decode(),
    }
    try:
        response = await egress.fetch(
            "POST", webhook.url, seconds=TIMEOUT_SECONDS, headers=headers, content=delivery.body
        )
    except FetchFailed as error:
        return str(error)
    return None if response.is_success else f"It answered with HTTP status {response.status_code}."


def _settle(connection: Connection, lease: Lease, delivery: Any, fault: str | None) -> None:
    this = deliveries.c.id == lease.job.subject
    if retries := bool(fault) and delivery.tries < len(RETRY_SECONDS):
        lease.reschedule(connection, RETRY_SECONDS[delivery.tries])
        connection.execute(update(deliveries).where(this).values(tries=delivery.tries + 1))
    else:
        lease.finish(connection)
        connection.execute(delete(deliveries).where(this))
    if fault and (ask := asks.get(connection, delivery.ask_id)):
        detail = f"{fault} {'It will be retried.' if retries else 'Giving up.'}"
        audit.append(connection, ask.record("Toolpane", "clock", "webhook", "error", detail))
