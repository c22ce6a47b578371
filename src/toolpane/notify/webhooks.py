"""A site's webhook: signed as Standard Webhooks describes, and retried until it arrives."""

import base64
import hmac
import html
import random
import secrets
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, delete, insert, select, update

from toolpane import jsontext
from toolpane.approval import CALLER
from toolpane.egress import Egress, FetchFailed
from toolpane.store import asks, audit, tables
from toolpane.store.asks import Ask
from toolpane.store.encryption.vault import Secrets, Vault
from toolpane.store.jobs import Job, Lease, schedule
from toolpane.store.tables import deliveries, sites

# Where in the site's secrets its `Webhook` is kept. A Slack URL is itself a credential.
HOLDER, NAME = "site:", "webhook"

# The wait after each failed try. They add up to about a day.
RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 28_800, 43_200)
TIMEOUT_SECONDS = 15
# The longest `Retry-After` that is heeded.
MAX_PAUSE_SECONDS = 86_400


class Webhook(Struct, frozen=True):
    url: str
    signing_secret: str
    # Its receiver has asked to be sent nothing before this time.
    paused_until: float = 0


class Failure(Struct, frozen=True):
    """Why a message did not arrive, and what its receiver wants done about all messages."""

    cause: str
    pause_seconds: float = 0
    is_gone: bool = False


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
    webhook = await vault.database.read(_stored, vault.of(delivery.site_id, HOLDER)) if delivery else None
    if webhook and (pause := webhook.paused_until - time.time()) > 0:
        # Spread out, so that the messages which have waited do not all arrive at once.
        await vault.database.write(lease.reschedule, pause + random.uniform(0, min(pause, 60)))
    elif webhook and (failure := await _post(egress, webhook, delivery)):
        await vault.database.write(_fail, vault, lease, delivery, webhook, failure)
    else:
        await vault.database.write(_finish, lease)


def retry_after(header: str) -> float:
    """Return the seconds that a `Retry-After` header asks for (RFC 9110, 10.2.3), or 0 if it is unreadable."""
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else int(header)
    except (ValueError, OverflowError):
        return 0
    return max(0, min(seconds, MAX_PAUSE_SECONDS))


def _stored(connection: Connection, site_secrets: Secrets) -> Webhook | None:
    stored = site_secrets.read(connection, NAME)
    return msgspec.json.decode(stored, type=Webhook) if stored else None


async def _post(egress: Egress, webhook: Webhook, delivery: Any) -> Failure | None:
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
        return Failure(str(error))
    if response.is_success:
        return None
    status, pause = response.status_code, retry_after(response.headers.get("retry-after", ""))
    if status == HTTPStatus.TOO_MANY_REQUESTS and not pause:
        pause = RETRY_SECONDS[1]
    return Failure(f"It answered with HTTP status {status}.", pause, is_gone=status == HTTPStatus.GONE)


def _finish(connection: Connection, lease: Lease) -> None:
    lease.finish(connection)
    connection.execute(delete(deliveries).filter_by(id=lease.job.subject))


def _fail(connection: Connection, vault: Vault, lease: Lease, delivery: Any, tried: Webhook, failure: Failure) -> None:
    # An admin may have replaced the webhook meanwhile, under this lock. The old receiver has no say over the new one.
    connection.execute(select(sites.c.id).filter_by(id=delivery.site_id).with_for_update(key_share=True)).close()
    site_secrets = vault.of(delivery.site_id, HOLDER)
    webhook = _stored(connection, site_secrets)
    if not webhook or webhook.signing_secret != tried.signing_secret:
        failure = Failure(failure.cause)
    elif (until := time.time() + failure.pause_seconds) > webhook.paused_until and failure.pause_seconds:
        site_secrets.write(connection, NAME, jsontext.dumps(replace(webhook, paused_until=until)))
    if failure.is_gone:
        site_secrets.remove(connection, NAME)
        connection.execute(delete(deliveries).filter_by(site_id=delivery.site_id))
        lease.finish(connection)
        sequel = "The webhook is gone for good, so it was removed. Set a new one."
    elif delivery.tries < len(RETRY_SECONDS):
        lease.reschedule(connection, max(RETRY_SECONDS[delivery.tries], failure.pause_seconds))
        connection.execute(update(deliveries).filter_by(id=delivery.id).values(tries=delivery.tries + 1))
        sequel = "It will be retried."
    else:
        _finish(connection, lease)
        sequel = "Giving up."
    if ask := asks.get(connection, delivery.ask_id):
        audit.append(connection, ask.record("Toolpane", "clock", "webhook", "error", f"{failure.cause} {sequel}"))
