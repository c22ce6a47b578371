"""A turn's entries while a worker runs it. Only the holder of the turn's lease can save them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane.agents import deferrals, transcript
from toolpane.agents.transcript import EntryRow, Stored
from toolpane.store import asks
from toolpane.store.database.outages import Outage
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Lease, LeaseLost

T = TypeVar("T")

# How far back a turn reads, whatever the model's context could take.
MAX_ENTRIES = 400
# How long streamed text gathers before it is written.
STREAM_SECONDS = 0.15
RETRY_SECONDS = 0.5

# Runs in a save's transaction. If it lets go of the lease, it returns the changes to the conversation.
_Release = Callable[[Connection, Stored], dict[str, Any] | None]


def stop_topic(conversation_id: str) -> str:
    return f"stop:{conversation_id}"


@contextlib.asynccontextmanager
async def open_log(vault: Vault, lease: Lease) -> AsyncIterator["TurnLog"]:
    def wake(connection: Connection) -> Stored | None:
        stored = transcript.lock(connection, lease.job.subject)
        if stored and lease.is_held(connection) and (resumed := deferrals.resume(connection, vault, stored)):
            return resumed
        lease.finish(connection)
        return None

    with vault.database.signals.watch(stop_topic(lease.job.subject)) as wants_save:
        stored = await vault.database.read(transcript.get, lease.job.subject)
        if (stored is None or stored.status == "idle") and (stored := await vault.database.write(wake)) is None:
            raise LeaseLost
        log = TurnLog(vault, lease, stored, wants_save)
        await log.reload()
        saving = asyncio.create_task(log.keep_saving())
        try:
            yield log
        finally:
            saving.cancel()


class TurnLog:
    def __init__(self, vault: Vault, lease: Lease, stored: Stored, wants_save: asyncio.Event) -> None:
        self.id, self.site_id, self.agent_id, self.user_id = stored.id, stored.site_id, stored.agent_id, stored.user_id
        self.turn = replace(stored.turn)
        self.deferred = dict(stored.deferred or {})
        self.entries: list[EntryRow] = []
        self.stopped = stored.stopped
        self._vault, self._database = vault, vault.database
        self._lease, self._length, self._wants_save = lease, stored.length, wants_save
        self._unsaved: dict[int, EntryRow] = {}
        self._saving = asyncio.Lock()
        self._stoppable: asyncio.Task[Any] | None = None

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    async def reload(self) -> None:
        """Forget what has not been saved."""
        self._unsaved.clear()
        latest = self._length - MAX_ENTRIES, self._length
        self.entries = await self._database.read(transcript.entries_between, self._vault, self.id, *latest)

    def add(self, row: EntryRow) -> EntryRow:
        self.set(row, number=self._length)
        self._length += 1
        self.entries.append(row)
        return row

    def set(self, row: EntryRow, **changes: Any) -> None:
        """Change an entry, for the next save to write. It is replaced, since a save may be reading the old one."""
        row.entry = replace(row.entry, **changes)
        self._unsaved[row.entry.number] = row

    def stream(self, row: EntryRow, text: str, delay: str = "") -> None:
        self.set(row, text=row.entry.text + text, delay=delay)
        self._wants_save.set()
        if self.stopped and self._stoppable:
            self._stoppable.cancel()  # anyio swallows a cancellation that comes just as it connects

    async def keep_saving(self) -> None:
        """Save streamed text as it comes. A save is also how a turn learns that the person has said stop."""
        with contextlib.suppress(LeaseLost):
            while await self._wants_save.wait():
                self._wants_save.clear()
                await self.save()
                await asyncio.sleep(STREAM_SECONDS)

    async def pause(self, *, ask_id: str | None = None, connect_to: str | None = None) -> bool:
        """Let go until an ask has ended or an account is connected. Returns false if there is no cause to wait."""

        def release(connection: Connection, stored: Stored) -> dict[str, Any] | None:
            # The lock makes the ask's end, which schedules this turn again, come before this look or after the pause.
            ask = asks.lock(connection, ask_id) if ask_id else None
            # A follow-up that is running is waited for even by a turn that has been stopped.
            is_wanted = not stored.stopped or (ask and ask.status == "running")
            if is_wanted and (connect_to or (ask and ask.is_open)) and self._lease.finish(connection):
                return {"status": "waiting", "connect_to": connect_to}
            return None

        return await self.save(release)

    async def finish(self) -> None:
        def release(connection: Connection, stored: Stored) -> dict[str, Any] | None:
            # An ask that ended during this turn could not schedule another.
            is_due = deferrals.first_decided(connection, self.deferred)
            has_let_go = self._lease.reschedule(connection, 0) if is_due else self._lease.finish(connection)
            return {"status": "idle"} if has_let_go else None

        await self.save(release)

    async def hand_over(self) -> None:
        await self.save(lambda connection, _: {} if self._lease.reschedule(connection, 0) else None)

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

    async def save(self, release: _Release | None = None) -> bool:
        """Return once all changes are on disk, with whether the lease has been let go of."""

        def write(connection: Connection) -> tuple[Stored | None, bool]:
            if (current := transcript.lock(connection, self.id)) is None or not self._lease.is_held(connection):
                return None, False
            released = release(connection, current) if release else None
            changes = {"turn": turn, "deferred": deferred, "status": "running"} | (released or {})
            return transcript.write(connection, self._vault, current, written, **changes), released is not None

        async with self._saving:
            written, turn = [replace(each) for each in self._unsaved.values()], replace(self.turn)
            deferred = dict(self.deferred)
            stored, has_let_go = await self._outwait_outage(write)
            for each in written:
                if self._unsaved.get(each.entry.number) == each:
                    del self._unsaved[each.entry.number]
        if (stored is None or stored.stopped) and not self.stopped:
            self.stopped = True
            if self._stoppable:
                self._stoppable.cancel()
        if stored is None:
            raise LeaseLost
        return has_let_go

    async def _outwait_outage(self, change: Callable[[Connection], T]) -> T:
        """Write, trying until the database is back, since the result of a call that has run cannot be had again."""
        while True:
            try:
                return await self._database.write(change)
            except Outage as outage:
                outage.report()
            await asyncio.sleep(RETRY_SECONDS)
