"""Messages to a site's webhooks: signed as Standard Webhooks describes, and retried until they arrive."""

import base64
import hmac
import html
import random
import secrets
import time
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, delete, insert, select, update

from toolpane import jsontext
from toolpane.approval import CALLER, Approver
from toolpane.egress import Egress, FetchFailed
from toolpane.notify.events import Event, in_words, outcome_of
from toolpane.store import asks, audit
from toolpane.store.asks import Ask
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Job, Lease, schedule
from toolpane.store.tables import deliveries, sites

# Each `Webhook` is a secret of this holder, under its id, since a Slack URL is itself a credential.
HOLDER = "site:"
# The id of the one that `toolpane site webhook` sets.
DEFAULT_ID = "webhook"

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
    # With one, it hears only of the asks that this group answers.
    group: str | None = None
    events: tuple[Event, ...] = ("ask.opened", "ask.reminder")

    @property
    def host(self) -> str:
        """All of its URL that is ever shown."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def wants(self, ask: Ask, event: Event) -> bool:
        earlier = [stage.by for stage in ask.stages[: ask.stage]] if event == "ask.closed" else []
        return event in self.events and (not self.group or Approver("group", self.group) in ask.answerers + earlier)


class Failure(Struct, frozen=True):
    """Why a message did not arrive, and what its receiver wants done about all messages."""

    cause: str
    pause_seconds: float = 0
    is_gone: bool = False


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def find(connection: Connection, vault: Vault, site_id: str, webhook_id: str) -> Webhook | None:
    stored = vault.of(site_id, HOLDER).read(connection, webhook_id)
    return msgspec.json.decode(stored, type=Webhook) if stored else None


def of_site(connection: Connection, vault: Vault, site_id: str) -> dict[str, Webhook]:
    ids = vault.of(site_id, HOLDER).names(connection)
    return {each: webhook for each in ids if (webhook := find(connection, vault, site_id, each))}


def store(connection: Connection, vault: Vault, site_id: str, webhook_id: str, webhook: Webhook) -> None:
    vault.of(site_id, HOLDER).write(connection, webhook_id, jsontext.dumps(webhook))


def remove(connection: Connection, vault: Vault, site_id: str, webhook_id: str) -> None:
    vault.of(site_id, HOLDER).remove(connection, webhook_id)
    connection.execute(delete(deliveries).filter_by(site_id=site_id, webhook_id=webhook_id))


def queue(connection: Connection, hooks: dict[str, Webhook], ask: Ask, event: Event, public_url: str) -> None:
    """Queue a message for each webhook that wants it. Whoever reads a channel may not see the ask's arguments."""
    if not (wanting := [name for name, each in hooks.items() if each.wants(ask, event)]):
        return
    slug, url = connection.scalar(select(sites.c.slug).filter_by(id=ask.site_id)), ask.url(public_url)
    about = {"id": ask.id, "url": url, "site": slug, "app": ask.app, "tool": ask.tool}
    people = {"caller": ask.caller_email, "answeredBy": str(ask.answered_by or CALLER), "approval": ask.is_approval}
    ending = {"outcome": outcome_of(ask)} if event == "ask.closed" else {}
    # Slack reads `<...>` as a link or a mention.
    text = f"{html.escape(in_words(ask, event), quote=False)}: <{url}>"
    body = jsontext.dumps({"text": text, "type": event, "ask": about | people | ending})
    for webhook_id in wanting:
        row = {"id": secrets.token_hex(12), "site_id": ask.site_id, "webhook_id": webhook_id, "ask_id": ask.id}
        connection.execute(insert(deliveries).values(body=body, tries=0, **row))
        schedule(connection, Job("delivery", row["id"]))


async def post_test(egress: Egress, webhook: Webhook, slug: str) -> Failure | None:
    message = {"text": f"This is a test of a webhook of the Toolpane site {slug}.", "type": "webhook.test"}
    return await _post(egress, webhook, secrets.token_hex(12), jsontext.dumps(message))


async def deliver(vault: Vault, egress: Egress, lease: Lease) -> None:
    """Do the job `delivery`: try once to send a queued message."""
    query = select(deliveries).filter_by(id=lease.job.subject)
    delivery = await vault.database.read(lambda connection: connection.execute(query).first())
    webhook = await vault.database.read(find, vault, delivery.site_id, delivery.webhook_id) if delivery else None
    if webhook and (pause := webhook.paused_until - time.time()) > 0:
        # Spread out, so that the messages which have waited do not all arrive at once.
        await vault.database.write(lease.reschedule, pause + random.uniform(0, min(pause, 60)))
    elif webhook and delivery and (failure := await _post(egress, webhook, delivery.id, delivery.body)):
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


async def _post(egress: Egress, webhook: Webhook, message_id: str, body: str) -> Failure | None:
    """Send a message. Returns why it did not arrive, if it did not."""
    sent_at, key = str(int(time.time())), base64.b64decode(webhook.signing_secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{message_id}.{sent_at}.{body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": sent_at,
        "webhook-signature": "v1," + base64.b64encode(signature).decode(),
    }
    try:
        response = await egress.fetch("POST", webhook.url, seconds=TIMEOUT_SECONDS, headers=headers, content=body)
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
    address = (vault, delivery.site_id, delivery.webhook_id)
    webhook = find(connection, *address)
    if not webhook or webhook.signing_secret != tried.signing_secret:
        failure = Failure(failure.cause)
    elif (until := time.time() + failure.pause_seconds) > webhook.paused_until and failure.pause_seconds:
        store(connection, *address, replace(webhook, paused_until=until))
    if failure.is_gone:
        remove(connection, *address)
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
        detail = f"To {tried.host}: {failure.cause} {sequel}"
        audit.append(connection, ask.record("Toolpane", "clock", "webhook", "error", detail))
