"""Runs a worker's background work: stored jobs under their leases, chores, and tasks that outlive a request."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from sqlalchemy import Connection

from toolpane.store import jobs
from toolpane.store.database import Database
from toolpane.store.database.outages import Outage
from toolpane.store.database.signals import until
from toolpane.store.jobs import Job, Kind, Lease, LeaseLost

T = TypeVar("T")

# The longest time between two looks for due jobs. No signal tells of a lease that has lapsed.
LOOK_SECONDS = 1.0

# Does a job, and then finishes or reschedules its lease. Otherwise the lease lapses, and the job is tried again.
JobHandler = Callable[[Lease], Awaitable[object]]

log = logging.getLogger("toolpane")


class Scheduler:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        # The work that a stop waits for.
        self.tasks: set[asyncio.Task[Any]] = set()
        # The leases that this worker keeps renewing.
        self.held: set[Lease] = set()
        self.stopping = False
        self._database, self._lease_seconds = database, lease_seconds
        self._handlers: dict[Kind, JobHandler] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._closed = threading.Event()
        # A thread renews the leases, so that a handler which blocks the event loop does not pass for a dead worker.
        threading.Thread(target=self._renew_forever, name="toolpane-leases", daemon=True).start()

    def handle(self, kind: Kind, handler: JobHandler) -> None:
        """Take on the jobs of a kind as they fall due, whichever worker scheduled them."""
        if not self._handlers:
            self.forever(self._start_due_jobs())
        self._handlers[kind] = handler
        self._database.signals.deliver([jobs.SCHEDULED])

    def take(self, connection: Connection, job: Job) -> Lease:
        """Lease a job in the transaction that makes it necessary. Run that transaction through `commit`."""
        return jobs.take(connection, job, self._lease_seconds)

    def _start(self, lease: Lease, handler: JobHandler | None = None) -> None:
        """Do a job in the background, renewing its lease until the handler ends."""

        async def run() -> None:
            with logged(f"The job `{lease.job.kind}`"), contextlib.suppress(LeaseLost):
                await (handler or self._handlers[lease.job.kind])(lease)

        self.held.add(lease)
        self.spawn(run()).add_done_callback(lambda _: self.held.discard(lease))

    async def commit(
        self, change: Callable[[Connection], tuple[T, Lease | None]], handler: JobHandler | None = None
    ) -> T:
        """Write a change, and start the job whose lease it has taken, if any."""

        async def commit() -> T:
            value, lease = await self._database.write(change)
            if lease:
                self._start(lease, handler)
            return value

        # A request that is dropped between the two would leave the job to wait out its lease.
        return await asyncio.shield(commit())

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run work that must go on after its request has ended."""
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)
        return task

    def forever(self, work: Coroutine[Any, Any, None]) -> None:
        """Run work that may have no end. The worker cancels it when it closes."""
        self._chores.add(task := asyncio.create_task(work))
        task.add_done_callback(self._chores.discard)

    def every(self, seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
        async def repeat() -> None:
            while True:
                await asyncio.sleep(seconds)
                with logged("A chore"):
                    await chore()

        self.forever(repeat())

    async def close(self, drain_seconds: float) -> None:
        """Give the work under way time to end, and cancel what is left."""
        self.stopping, deadline = True, time.monotonic() + drain_seconds
        while self.tasks and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self.tasks, timeout=left)
        for task in (leftovers := [*self._chores, *self.tasks]):
            task.cancel()
        await asyncio.gather(*leftovers, return_exceptions=True)
        self._closed.set()

    async def _start_due_jobs(self) -> None:
        def claim(connection: Connection, due: list[Job]) -> list[Lease]:
            # In one order on every node, so that two which claim at once cannot deadlock.
            ordered = sorted(due, key=lambda job: (job.kind, job.subject, job.part))
            return [lease for job in ordered if (lease := jobs.claim(connection, job, self._lease_seconds))]

        with self._database.signals.watch(jobs.SCHEDULED) as scheduled:
            while not self.stopping:
                pause = LOOK_SECONDS
                with logged("The search for due jobs"):
                    upcoming = await self._database.read(jobs.upcoming, self._handlers)
                    if due := [job for job, seconds in upcoming.items() if seconds <= 0]:
                        for lease in await self._database.write(claim, due):
                            self._start(lease)
                    pause = min([pause, *upcoming.values()])
                await until(scheduled, pause + 0.002)

    def _renew_forever(self) -> None:
        while not self._closed.wait(self._lease_seconds / 3):
            if held := self.held.copy():
                with logged("The renewal of leases"):
                    self._database.write_blocking(jobs.renew, held, self._lease_seconds)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled():
            with logged("Background work"):
                task.result()


@contextlib.contextmanager
def logged(work: str) -> Iterator[None]:
    """Log a failure of background work, and go on."""
    try:
        yield
    except Outage as outage:
        outage.report()
    except Exception:
        log.exception("%s failed", work)
