"""Finds the turns that can go on while nobody is reading them."""

import asyncio
import contextlib
import logging
import time

from sqlalchemy import Connection, bindparam, select

from toolpane.agents import transcript, turns
from toolpane.agents.remotes import Remotes
from toolpane.agents.transcript import Stored
from toolpane.calls.asks import loaders_of
from toolpane.calls.core import Core
from toolpane.calls.loaders import start_due_polls
from toolpane.store import asks
from toolpane.store.asks import Ask
from toolpane.store.database.outages import Outage
from toolpane.store.tables import asks as ask_rows
from toolpane.store.tables import conversations

SWEEP_SECONDS = 1
# After this, a Loader is polled only while someone looks at it.
POLL_UNWATCHED_SECONDS = 3600

_DUE = select(conversations.c.id).where(conversations.c.due_at <= bindparam("now")).limit(200)
_STILL_OPEN = select(ask_rows.c.id).where(
    ask_rows.c.id == conversations.c.waits_for, ask_rows.c.status.in_(["pending", "running"])
)
_ANSWERED = (
    select(conversations.c.id)
    .where(conversations.c.waits_for > "", ~conversations.c.waits_for.contains(":"), ~_STILL_OPEN.exists())
    .limit(200)
)

log = logging.getLogger("toolpane")


def start(core: Core) -> None:
    """Make this worker run agents, until its core closes. This is not async, and a second call does nothing."""
    if core.find_remote is None:
        core.find_remote = Remotes(core)
        core.closing.push_async_callback(_end, asyncio.create_task(_sweep_forever(core)))


async def catch_up(core: Core, stored: Stored) -> None:
    """Do what has become due for a conversation: the end of its wait or its lease, or a Loader's poll."""
    is_due = stored.due_at is not None and stored.due_at <= time.time()
    if stored.status == "running" and is_due:
        await turns.resume(core, stored.id, None)
    elif stored.waits_for and ":" not in stored.waits_for:
        ask = await core.database.read(asks.get, stored.waits_for)
        if ask is None or not ask.is_open:
            await turns.resume(core, stored.id, stored.waits_for)
        elif is_due:
            await core.database.write(_look_again, stored, await _poll(core, ask))


async def _poll(core: Core, ask: Ask) -> float | None:
    """Returns when to look again."""
    if ask.status != "pending" or time.time() > ask.created_at + POLL_UNWATCHED_SECONDS:
        return None
    # A poll that is under way says when the next is due only once it has ended.
    latest = [time.time() + each.interval for each in loaders_of(ask.surface, ask.answered_by) if each.poll]
    return min([await start_due_polls(core, ask), *latest])


def _look_again(connection: Connection, stored: Stored, due_at: float | None) -> None:
    if (current := transcript.lock(connection, stored.id)) and current.waits_for == stored.waits_for:
        transcript.change(connection, current, due_at=due_at)


async def _sweep_forever(core: Core) -> None:
    while not core.stopping:
        seconds = 0.0
        try:
            found, seconds = await core.database.scan(_due)
            for conversation_id in found:
                if stored := await core.database.read(transcript.get, conversation_id):
                    await catch_up(core, stored)
        except Outage as outage:
            outage.report()
        except Exception:
            log.exception("Could not look for turns to resume, and will try again")
        # The search grows with the number of paused turns, and is held to a fiftieth of one core.
        await asyncio.sleep(max(SWEEP_SECONDS, min(seconds * 50, 30)))


def _due(connection: Connection) -> tuple[set[str], float]:
    started = time.thread_time()
    found = {*connection.scalars(_DUE, {"now": time.time()}), *connection.scalars(_ANSWERED)}
    return found, time.thread_time() - started


async def _end(task: asyncio.Task[None]) -> None:
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
