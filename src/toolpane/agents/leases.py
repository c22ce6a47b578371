"""A worker's hold on a conversation. Only the holder writes its entries, and a holder that goes silent loses it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Coroutine
from typing import Any, Self, TypeVar

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane.agents import transcript
from toolpane.agents.transcript import Entry, EntryRow, Stored
from toolpane.calls.core import Core
from toolpane.store.database.outages import Outage
from toolpane.store.database.signals import ORDER, announce, until

T = TypeVar("T")

# How far back a turn reads, whatever the model's context could take.
MAX_ENTRIES = 400
# How long streamed text gathers before it is written.
STREAM_SECONDS = 0.15
RETRY_SECONDS = 0.5

log = logging.getLogger("toolpane")


class Lost(Exception):
    """Another worker has taken the conversation, or it has been deleted."""


def taken(core: Core) -> dict[str, Any]:
    """The changes that put a conversation in this worker's hands."""
    lease = {"lease": secrets.token_hex(8), "due_at": time.time() + core.settings.lease_seconds}
    return {"status": "running", "waits_for": None, **lease}


def interrupt(connection: Connection, stored: Stored) -> None:
    if stored.lease:
        announce(connection, _stop_topic(stored))


class Lease:
    def __init__(self, core: Core, stored: Stored) -> None:
        self.id, self.site_id, self.agent_id, self.user_id = stored.id, stored.site_id, stored.agent_id, stored.user_id
        self.turn = replace(stored.turn)
        self.entries: list[EntryRow] = []
        self.stopped = stored.stopped
        self._core, self._stored, self._length = core, stored, stored.length
        self._unsaved: dict[int, EntryRow] = {}
        self._saving = asyncio.Lock()
        self._streamed = asyncio.Event()
        self._stoppable: asyncio.Task[Any] | None = None

    async def __aenter__(self) -> Self:
        await self.reload()
        self._core.database.signals.listen(_stop_topic(self._stored), self._stop)
        self._renewing = asyncio.create_task(self._renew())
        return self

    async def __aexit__(self, *error: object) -> None:
        self._core.database.signals.ignore(_stop_topic(self._stored), self._stop)
        self._renewing.cancel()

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    async def reload(self) -> None:
        """Forget what has not been saved."""
        self._unsaved.clear()
        self.entries = await self._core.database.read(transcript.entries_from, self.id, self._length - MAX_ENTRIES)

    def add(self, entry: Entry) -> EntryRow:
        entry.number, self._length = self._length, self._length + 1
        self.entries.append(kept := EntryRow(entry))
        self.set(kept)
        return kept

    def set(self, kept: EntryRow, **changes: Any) -> None:
        """The next save writes it. The entry is replaced, since a save under way may be reading the old one."""
        kept.entry = replace(kept.entry, **changes)
        self._unsaved[kept.entry.number] = kept

    def stream(self, kept: EntryRow, text: str) -> None:
        self.set(kept, text=kept.entry.text + text)
        self._streamed.set()
        if self.stopped and self._stoppable:
            self._stoppable.cancel()  # anyio swallows a cancellation that comes just as it connects

    async def save(self) -> None:
        """Return once all changes are on disk. It renews the lease."""
        await self._save()

    async def pause(self, waits_for: str, due_at: float | None = None, *, even_if_stopped: bool = False) -> bool:
        """Let go until that ask or connection is there. Returns false if the person has said stop meanwhile."""
        return await self._save(even_if_stopped, status="waiting", waits_for=waits_for, lease=None, due_at=due_at)

    async def finish(self) -> None:
        await self._save(status="idle", lease=None, due_at=None)

    async def hand_over(self) -> None:
        await self._save(lease=None, due_at=time.time())

    async def unless_stopped(self, work: Coroutine[Any, Any, T]) -> T | None:
        self._stoppable = task = asyncio.create_task(work)
        if self.stopped:
            task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            if not self.stopped or ((current := asyncio.current_task()) and current.cancelling()):
                raise
            return None

    def _stop(self) -> None:
        if self._stoppable and not self.stopped:
            self._stoppable.cancel()
        self.stopped = True

    async def _save(self, even_if_stopped: bool = False, /, **changes: Any) -> bool:
        async with self._saving:
            written = [replace(each) for each in self._unsaved.values()]
            changes["turn"] = replace(self.turn)
            stored = await self._write(even_if_stopped, written, changes)
            for each in written:
                if self._unsaved.get(each.entry.number) == each:
                    del self._unsaved[each.entry.number]
        if stored is None or stored.stopped:
            self._stop()
        if stored is None:
            raise Lost
        return stored.lease is None

    async def _write(self, even_if_stopped: bool, written: list[EntryRow], changes: dict[str, Any]) -> Stored | None:
        """It outwaits an outage, since the result of a call that has run cannot be had again."""
        while True:
            renewed = {"due_at": time.time() + self._core.settings.lease_seconds} | changes
            try:
                return await self._core.database.write(_if_held, self._stored, even_if_stopped, written, renewed)
            except Outage as outage:
                outage.report()
            await asyncio.sleep(RETRY_SECONDS)

    async def _renew(self) -> None:
        while True:
            if await until(self._streamed, self._core.settings.lease_seconds / 3):
                await asyncio.sleep(min(STREAM_SECONDS, self._core.settings.lease_seconds / 3))
            try:
                await self.save()
            except Lost:
                return
            except Exception:
                log.exception("Could not renew the lease of conversation %s", self.id)


def _if_held(
    connection: Connection, ours: Stored, even_if_stopped: bool, written: list[EntryRow], changes: dict[str, Any]
) -> Stored | None:
    current = transcript.lock(connection, ours.id)
    if current is None or current.lease != ours.lease:
        return None
    if changes.get("status") == "waiting" and current.stopped and not even_if_stopped:
        changes = {"turn": changes["turn"]}
    return transcript.change(connection, current, written, **changes)


def _stop_topic(stored: Stored) -> str:
    return f"{ORDER}stop:{stored.lease}"
