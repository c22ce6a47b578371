"""Subscriptions to a 2025 server's resources. A client's stream may be on another worker than its session."""

import time
from typing import Any

from toolpane.apps.upstream import MODERN
from toolpane.errors import TooMany
from toolpane.jobs.scheduler import Scheduler
from toolpane.store.database import Database
from toolpane.store.database.signals import announce
from toolpane.store.storage import Storage
from toolpane.upstream.connection import Connection
from toolpane.upstream.model import Relayed
from toolpane.upstream.relay import Relay
from toolpane.upstream.sessions import Session

METHODS = ("resources/subscribe", "resources/unsubscribe")
# Its name among a server's pinned capabilities.
SUBSCRIBE = "subscribe"
MAX_SUBSCRIPTIONS = 100
KEEP_SECONDS = 60

# The updates that are being written. One more of the same would tell nobody anything.
_writing: set[tuple[Session, str]] = set()


def capabilities(connection: Connection) -> tuple[str, ...]:
    declared = connection.about["capabilities"]["resources"] if connection.has("resources") else None
    can = connection.version != MODERN and isinstance(declared, dict) and declared.get("subscribe") is True
    return (SUBSCRIBE,) if can else ()


def topic_of(site_id: str, app: str, user_id: str) -> str:
    """Name the signal, and the storage key, of one person's updates."""
    return f"updated {site_id} {app} {user_id}"


async def subscribe(relay: Relay, method: str, uri: str) -> Any:
    subscribers, user_id = relay.session.subscribers, relay.listener.user_id
    if method == "resources/unsubscribe":
        if others := subscribers.pop(uri, set()) - {user_id}:
            subscribers[uri] = others
            return Relayed(method, {})
        return await relay.request(method, {"uri": uri})
    if sum(user_id in each for each in subscribers.values()) >= MAX_SUBSCRIPTIONS:
        raise TooMany(f"You have {MAX_SUBSCRIPTIONS} subscriptions to this app's resources, which is the limit.")
    result = await relay.request(method, {"uri": uri})
    subscribers.setdefault(uri, set()).add(user_id)
    return result


def note(database: Database, jobs: Scheduler, session: Session, uri: str) -> None:
    """Tell the subscribers of a resource that it has changed."""
    route = session.route

    def with_this(known: dict[str, float]) -> dict[str, float]:
        return {each: at for each, at in known.items() if at > time.time() - KEEP_SECONDS} | {uri: time.time()}

    async def write() -> None:
        try:
            for user_id in list(session.subscribers.get(uri, ())):
                topic = topic_of(route.site_id, route.app, user_id)
                await Storage(database, route.site_id, route.app).update(
                    topic, with_this, {}, ttl=lambda _: KEEP_SECONDS
                )
                await database.write(announce, topic)
        finally:
            _writing.discard((session, uri))

    if uri in session.subscribers and (session, uri) not in _writing:
        _writing.add((session, uri))
        jobs.spawn(write())


async def updated_at(database: Database, site_id: str, app: str, user_id: str) -> dict[str, float]:
    """Give the time of each resource's latest change, of those that a person has lately been told of."""
    found: dict[str, float] = await Storage(database, site_id, app).get(topic_of(site_id, app, user_id), {})
    return found
