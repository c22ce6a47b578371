"""The one thread of a worker that writes. Changes that wait together share one commit."""

import asyncio
import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct, field
from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError, SQLAlchemyError

from toolpane.store.database.backend import Backend
from toolpane.store.database.outages import Deadlock, Outage, Restoring, Unconfirmed, Unreachable
from toolpane.store.database.signals import Signals

MAX_GROUP = 256
# For a change that has lost a race with another node's.
MAX_TRIES = 5
# How long a change waits for a database that is away, so that work under way outlasts a restart.
PATIENCE_SECONDS = 5
# How much of a restore changes wait out. One that is small, or is refused, then fails none of them.
RESTORE_PATIENCE_SECONDS = 2

# The signal that a restore is about to lock the database.
RESTORE = "restore"


class _Job(Struct):
    change: Callable[[Connection], Any]
    future: asyncio.Future[Any]
    queued_at: float = field(default_factory=time.monotonic)


class Writer:
    def __init__(self, backend: Backend, signals: Signals) -> None:
        self._backend = backend
        self._signals = signals
        self._announced: set[str] = set()
        self._connection = backend.engine.connect().execution_options(announced=self._announced)
        self._jobs: deque[_Job] = deque()
        # Wakes the thread, and says whether it is to go on afterwards.
        self._wakeup: queue.SimpleQueue[bool] = queue.SimpleQueue()
        # Set while another process may be restoring. Only then is the database asked whether one is.
        self._restore_suspected = threading.Event()
        self._restore_suspected.set()
        self._restore_seen_at: float | None = None
        self._is_restorer = False
        signals.listen(RESTORE, self._restore_suspected.set)
        self._thread = threading.Thread(target=self._write_forever, name="toolpane-writer", daemon=True)
        self._thread.start()

    def submit(self, change: Callable[[Connection], Any]) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        self._jobs.append(job := _Job(change, loop.create_future()))
        # At the loop's next turn, so that the changes of this one share a commit.
        loop.call_soon(self._wakeup.put, True)
        return job.future

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """Let changes through although the restore lock is held, since this process holds it."""
        self._is_restorer = True
        try:
            yield
        finally:
            self._is_restorer = False

    def close(self) -> None:
        self._wakeup.put(False)
        self._thread.join()
        self._connection.close()

    def _write_forever(self) -> None:
        goes_on = True
        while goes_on:
            goes_on = self._wakeup.get()
            while self._jobs:
                self._commit([self._jobs.popleft() for _ in range(min(len(self._jobs), MAX_GROUP))])

    def _commit(self, jobs: list[_Job], tries: int = 1) -> None:
        try:
            values = self._transact(jobs)
        except Exception as error:
            with contextlib.suppress(Outage, SQLAlchemyError):  # a lost connection has nothing to roll back
                self._connection.rollback()
            self._recover(jobs, error, tries)
            return
        # Listeners hear first, so that whoever made a change never reads a cache from before it.
        self._tell_listeners()
        for job, value in zip(jobs, values, strict=True):
            _settle(job.future, partial(job.future.set_result, value))

    def _transact(self, jobs: list[_Job]) -> list[Any]:
        self._announced.clear()
        if self._restore_suspected.is_set() and not self._is_restorer:
            self._wait_out_restore()
        self._backend.begin(self._connection, is_group=len(jobs) > 1)
        values = [job.change(self._connection) for job in jobs]
        if self._announced:
            self._backend.publish(self._connection, self._signals.sender, self._announced)
        self._backend.commit(self._connection)
        return values

    def _wait_out_restore(self) -> None:
        # Cleared first, so that a signal which comes during the last look is not lost.
        self._restore_suspected.clear()
        while self._backend.is_restoring(self._connection):
            self._restore_seen_at = self._restore_seen_at or time.monotonic()
            if time.monotonic() - self._restore_seen_at > RESTORE_PATIENCE_SECONDS:
                self._restore_suspected.set()
                raise Restoring("`toolpane restore` is running")
            time.sleep(0.05)
        self._restore_seen_at = None

    def _recover(self, jobs: list[_Job], error: Exception, tries: int) -> None:
        has_waited = time.monotonic() - jobs[-1].queued_at > PATIENCE_SECONDS
        if isinstance(error, Unconfirmed):
            # It must not run again. It may yet take effect, and then its signals must not pass for ones heard already.
            self._signals.change_sender()
            self._tell_listeners()
            _fail(jobs, error)
        elif isinstance(error, Restoring) or (isinstance(error, Unreachable) and has_waited):
            _fail(jobs, error)
        elif isinstance(error, Unreachable):
            time.sleep(0.2)
            self._commit(jobs, tries)
        elif len(jobs) > 1:
            for job in jobs:
                self._commit([job])
        elif isinstance(error, Deadlock | IntegrityError) and tries < MAX_TRIES:
            # Between a change's check and its insert, another node's can commit. The next try's check sees that.
            self._commit(jobs, tries + 1)
        else:
            _fail(jobs, error)

    def _tell_listeners(self) -> None:
        if self._announced:
            self._signals.deliver_soon(list(self._announced))


def _fail(jobs: list[_Job], error: Exception) -> None:
    if isinstance(error, Outage):
        error.report()
    for job in jobs:
        # A shared exception would gather the frames of every task that it passed through.
        own = type(error)(error.cause) if isinstance(error, Outage) else error
        _settle(job.future, partial(job.future.set_exception, own))


def _settle(future: asyncio.Future[Any], outcome: Callable[[], None]) -> None:
    with contextlib.suppress(RuntimeError):  # its loop has closed
        future.get_loop().call_soon_threadsafe(lambda: None if future.done() else outcome())
