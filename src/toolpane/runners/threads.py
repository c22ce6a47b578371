"""The threads of sync handlers.

A thread cannot be stopped, so one whose call has timed out is left to finish unheard, and counts against its app until
it does. The standard executor would wait for it at exit, and anyio's is slow to hand over to.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

from msgspec import Struct, field

from toolpane.errors import ToolError

THREADS_PER_APP = 32

# What the work returned, and what it raised.
_Outcome = tuple[Any, BaseException | None]


class _Share(Struct):
    """The threads of one version of an app."""

    free: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(THREADS_PER_APP))
    # For each thread in use, its outcome. That is cancelled if the call has ended before its work.
    taken: set[asyncio.Future[_Outcome]] = set()


class Threads:
    """Each version of an app has its own share, so a slow one holds up only itself, and a fixed one starts afresh."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._shares: defaultdict[str, _Share] = defaultdict(_Share)
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = 0

    async def run(self, version: str, work: Callable[..., Any], *arguments: Any) -> Any:
        share = self._shares[version]
        if len(share.taken) == THREADS_PER_APP and all(each.cancelled() for each in share.taken):
            raise ToolError(
                f"The app's code was not started: all {THREADS_PER_APP} of its threads are stuck in earlier calls. "
                "An admin can install a version that does not hang, or restart the server."
            )
        await share.free.acquire()
        if self._idle:
            self._idle -= 1
        else:
            self._start_thread(share)
        share.taken.add(outcome := self._loop.create_future())
        self._jobs.put(partial(contextvars.copy_context().run, self._do, share, outcome, work, arguments))
        value, error = await outcome
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        self._jobs.put(None)

    def _start_thread(self, share: _Share) -> None:
        try:
            threading.Thread(target=self._take_jobs, name="toolpane-handler", daemon=True).start()
        except RuntimeError:  # the system has no more
            share.free.release()
            raise

    def _take_jobs(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # an idle thread must not keep a call's data
        self.close()  # for the next thread

    def _do(
        self, share: _Share, outcome: asyncio.Future[_Outcome], work: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> None:
        try:
            ended: _Outcome = (None if outcome.cancelled() else work(*arguments)), None
        except BaseException as error:
            ended = None, error
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._settle, share, outcome, ended)

    def _settle(self, share: _Share, outcome: asyncio.Future[_Outcome], ended: _Outcome) -> None:
        self._idle += 1
        share.taken.remove(outcome)
        share.free.release()
        if not outcome.cancelled():
            outcome.set_result(ended)
