"""Puts a call that may change data on disk before it starts, so that the audit shows it even after a crash.

Its record waits in `started_calls` until the call ends. While a worker has any there, it holds the lease of its own job
`calls`. Whoever finds that job due moves what is left into the audit, as interrupted.
"""

import asyncio
import itertools
import logging
import math
import secrets
import time

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete

from toolpane.jobs.scheduler import Scheduler
from toolpane.store import audit, jobs
from toolpane.store.audit import Record
from toolpane.store.database import Database
from toolpane.store.database.outages import Outage, Unconfirmed, Unrecorded, Unwritable
from toolpane.store.jobs import Job, Lease
from toolpane.store.tables import started_calls

_COLUMNS = tuple(started_calls.c.keys())
_OF_WORKER = delete(started_calls).where(started_calls.c.worker == bindparam("worker"))
_ENDED = _OF_WORKER.where(started_calls.c.number.between(bindparam("first"), bindparam("last")))
_INTERRUPTED = "The server stopped while this ran, so it may have taken effect."

log = logging.getLogger("toolpane")


class _Batch(Struct):
    """The starts and the ends that one change writes, by the numbers of their calls."""

    started: dict[int, Record] = {}
    # None for a call that was given up before it ran.
    ended: dict[int, Record | None] = {}
    written: asyncio.Event = field(default_factory=asyncio.Event)
    outage: Outage | None = None


class Journal:
    """One worker's calls under way. All that begin or end while one batch is being written share the next."""

    def __init__(self, database: Database, scheduler: Scheduler, lease_seconds: float) -> None:
        self._database, self._scheduler, self._lease_seconds = database, scheduler, lease_seconds
        self._worker = secrets.token_hex(8)
        self._lease, self._leased_at = Lease(Job("calls", self._worker), self._worker), -math.inf
        self._numbers = itertools.count(1)
        self._on_disk: set[int] = set()
        # The ends that an outage has kept from being written.
        self._unsaved: dict[int, Record | None] = {}
        self._next = _Batch()
        self._writing: asyncio.Task[None] | None = None
        scheduler.every(1, self._retry)

    async def begin(self, record: Record) -> int:
        """Return the call's number once its start is on disk. After an `Outage`, the call must not run."""
        number, batch = next(self._numbers), self._batch()
        batch.started[number] = record
        try:
            await batch.written.wait()
        except asyncio.CancelledError:
            self._batch().ended[number] = None
            raise
        if batch.outage:
            raise type(batch.outage)(batch.outage.cause)
        return number

    async def end(self, number: int, record: Record) -> None:
        """Return once the call's record is in the audit."""
        batch = self._batch()
        batch.ended[number] = record
        await batch.written.wait()
        if batch.outage:
            raise Unrecorded(batch.outage.cause)

    async def interrupt(self, lease: Lease) -> None:
        """Do the job `calls`, of a worker that has died or has no call under way."""
        await self._database.write(_interrupt, lease)

    async def close(self) -> None:
        await self._retry()
        if self._writing:
            await self._writing

    async def _retry(self) -> None:
        if self._unsaved:
            self._batch().ended |= self._unsaved
            self._unsaved = {}

    def _batch(self) -> _Batch:
        """Return the next batch, and see that it gets written."""
        if not self._writing:
            self._writing = asyncio.create_task(self._write_batches())
        return self._next

    async def _write_batches(self) -> None:
        while self._next.started or self._next.ended:
            batch, self._next = self._next, _Batch()
            try:
                await self._write(batch)
            except Outage as outage:
                batch.outage = outage
            except Exception as error:
                log.exception("Could not write the records of calls")
                batch.outage = Unwritable(error)
            self._on_disk.update(() if batch.outage else batch.started)
            if batch.outage and not isinstance(batch.outage, Unconfirmed):
                self._unsaved |= batch.ended
            else:
                self._on_disk.difference_update(batch.ended)
            if self._on_disk:
                self._scheduler.held.add(self._lease)
            else:
                self._scheduler.held.discard(self._lease)
            batch.written.set()
        self._writing = None

    async def _write(self, batch: _Batch) -> None:
        # Between calls nothing renews the lease, so a batch does if it has not just been done.
        now = time.monotonic()
        renews = bool(batch.started) and now - self._leased_at > self._lease_seconds / 5
        await self._database.write(self._save, batch, renews)
        if renews:
            self._leased_at = now

    def _save(self, connection: Connection, batch: _Batch, renews: bool) -> None:
        if renews:
            jobs.hold(connection, self._lease, self._lease_seconds)
        rows = [(self._worker, number, msgspec.json.encode(each).decode()) for number, each in batch.started.items()]
        audit.insert_rows(connection, started_calls, _COLUMNS, rows)
        if batch.ended:
            # Calls that began together mostly end together, and a range costs less than a list of numbers.
            firsts = sorted(number for number in batch.ended if number - 1 not in batch.ended)
            lasts = sorted(number for number in batch.ended if number + 1 not in batch.ended)
            ranges = zip(firsts, lasts, strict=True)
            connection.execute(_ENDED, [{"worker": self._worker, "first": a, "last": b} for a, b in ranges])
            audit.append(connection, *filter(None, batch.ended.values()))


def _interrupt(connection: Connection, lease: Lease) -> None:
    if lease.finish(connection):
        left = connection.scalars(_OF_WORKER.returning(started_calls.c.record), {"worker": lease.job.subject})
        records = [msgspec.json.decode(each, type=Record) for each in left]
        audit.append(connection, *(replace(each, outcome="interrupted", detail=_INTERRUPTED) for each in records))
