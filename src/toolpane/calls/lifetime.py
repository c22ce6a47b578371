"""Starts and stops a worker's core, with the chores that it does in between."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from toolpane.access import Access
from toolpane.calls.core import Core
from toolpane.calls.waiting import add_wait_tool, catch_up
from toolpane.installs.versions import Versions
from toolpane.notify import webhooks
from toolpane.settings import Settings
from toolpane.store import asks as stored
from toolpane.store.database import Database
from toolpane.store.database.outages import Outage
from toolpane.store.encryption.keys import Keys

DRAIN_SECONDS = 10

log = logging.getLogger("toolpane")


@asynccontextmanager
async def open_core(
    settings: Settings,
    folder: Path,
    make_access: Callable[[Database, Versions], Access],
    *,
    chores: bool = True,
    database_url: str = "",
) -> AsyncIterator[Core]:
    database = Database(folder, database_url)
    versions = Versions(database, folder / "versions")
    keys = Keys(folder, settings.secret_key, settings.next_secret_key)
    core = Core(settings, database, versions, make_access(database, versions), keys)
    add_wait_tool(core)
    tasks = [asyncio.create_task(core.audit.flush_forever())]
    if chores:
        tasks += [every(1, lambda: _sweep(core)), every(60, lambda: _tidy(core))]
    if chores and not core.local:
        tasks.append(every(1, lambda: _send_webhooks(core)))
    try:
        yield core
    finally:
        core.begin_stop()
        await _drain(core)
        for task in (leftovers := [*tasks, *core.detached]):
            task.cancel()
        await asyncio.wait(leftovers)
        await core.closing.aclose()
        await core.runners.close()
        await core.audit.close()
        await core.egress.close()
        database.close()


def every(seconds: float, chore: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
            except Outage as outage:
                outage.report()
            except Exception:
                log.exception("A chore failed, and will be tried again")

    return asyncio.create_task(repeat())


async def _drain(core: Core) -> None:
    """A server gives a follow-up as long as any call may take, since cutting it off needs a person to repair."""
    deadline = time.monotonic() + (DRAIN_SECONDS if core.local else core.settings.call_seconds + 5)
    while core.detached and (left := deadline - time.monotonic()) > 0:
        await asyncio.wait(core.detached, timeout=left)


async def _send_webhooks(core: Core) -> None:
    for delivery in await webhooks.claim_due(core.database):
        core.detach(webhooks.deliver(core.services, delivery))


async def _tidy(core: Core) -> None:
    core.rate.forget_idle(time.time())


async def _sweep(core: Core) -> None:
    """Asks that nobody watches still expire, time out and get taken over."""
    for ask_id in [] if core.stopping else await core.database.read(stored.due, time.time()):
        if ask := await core.database.read(stored.get, ask_id):
            await catch_up(core, ask)
