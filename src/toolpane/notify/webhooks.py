"""A site's webhook: signed as Standard Webhooks describes, and retried until it arrives."""

import base64
import hmac
import secrets
import time
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from toolpane import jsontext
from toolpane.apps.context import Services
from toolpane.egress import FetchFailed
from toolpane.store import audit
from toolpane.store.database import Database
from toolpane.store.tables import deliveries

# Where in the site's secrets its `Webhook` is kept. A Slack URL is itself a credential.
HOLDER, NAME = "site:", "webhook"

# The wait after each failed try. They add up to about a day.
RETRY_SECONDS = (2, 10, 60, 300, 1800, 7200, 28_800, 43_200)
TIMEOUT_SECONDS = 15

_DUE = select(deliveries).where(deliveries.c.due_at <= bindparam("now")).order_by(deliveries.c.due_at).limit(50)


class Webhook(Struct, frozen=True):
    url: str
    signing_secret: str


class Delivery(Struct, frozen=True):
    id: str
    site_id: str
    body: str
    tries: int
    due_at: float


def new_signing_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def enqueue(connection: Connection, site_id: str, message_id: str, message: dict[str, Any]) -> None:
    body = jsontext.dumps(message)
    connection.execute(insert(deliveries).values(id=message_id, site_id=site_id, body=body, tries=0, due_at=0))


async def claim_due(database: Database) -> list[Delivery]:
    rows = await database.read(lambda connection: connection.execute(_DUE, {"now": time.time()}).all())
    due = [Delivery(*row) for row in rows]
    return await database.write(lambda connection: [each for each in due if _claim(connection, each)]) if due else []


async def deliver(services: Services, delivery: Delivery) -> None:
    stored = await services.vault.of(delivery.site_id, HOLDER).get(NAME)
    fault = stored and await _post(services, msgspec.json.decode(stored, type=Webhook), delivery)
    await services.database.write(_settle, delivery, fault)


def _claim(connection: Connection, delivery: Delivery) -> bool:
    """One worker gets each try. If it dies, the claim runs out."""
    unclaimed = update(deliveries).where(deliveries.c.id == delivery.id, deliveries.c.due_at == delivery.due_at)
    return connection.execute(unclaimed.values(due_at=time.time() + 2 * TIMEOUT_SECONDS)).rowcount == 1


async def _post(services: Services, webhook: Webhook, delivery: Delivery) -> str | None:
    """Returns why the message did not arrive."""
    sent_at, key = str(int(time.time())), base64.b64decode(webhook.signing_secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{delivery.id}.{sent_at}.{delivery.body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": sent_at,
        "webhook-signature": "v1," + base64.b64encode(signature).decode(),
    }
    try:
        response = await services.egress.fetch(
            "POST", webhook.url, seconds=TIMEOUT_SECONDS, headers=headers, content=delivery.body
        )
    except FetchFailed as error:
        return str(error)
    return None if response.is_success else f"It answered with HTTP status {response.status_code}."


def _settle(connection: Connection, delivery: Delivery, fault: str | None) -> None:
    this = deliveries.c.id == delivery.id
    if retries := bool(fault) and delivery.tries < len(RETRY_SECONDS):
        due_at = time.time() + RETRY_SECONDS[delivery.tries]
        connection.execute(update(deliveries).where(this).values(tries=delivery.tries + 1, due_at=due_at))
    else:
        connection.execute(delete(deliveries).where(this))
    if fault:
        record = audit.Record(time.time(), delivery.site_id, "Toolpane", "clock", "webhook", ask_id=delivery.id)
        record.outcome, record.detail = "error", f"{fault} {'It will be retried.' if retries else 'Giving up.'}"
        audit.append(connection, record)
