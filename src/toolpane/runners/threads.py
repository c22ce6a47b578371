"""The threads of sync handlers.

A thread cannot be stopped, so one whose call has timed out is left to finish unheard. The standard executor would wait
for it at exit, and anyio's is slow to hand over to.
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

THREADS_PER_APP = 32

# What the work returned, and what it raised.
_Outcome = tuple[Any, BaseException | None]


class Threads:
    """Each app has its own share, so a slow one holds up only itself."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._shares: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(THREADS_PER_APP))
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = 0

    async def run(self, app: str, work: Callable[..., Any], *arguments: Any) -> Any:
        async with self._shares[app]:
            if self._idle:
                self._idle -= 1
            else:
                threading.Thread(target=self._take_jobs, name="toolpane-handler", daemon=True).start()
            outcome: asyncio.Future[_Outcome] = self._loop.create_future()
            self._jobs.put(partial(contextvars.copy_context().run, self._do, outcome, work, arguments))
            value, error = await outcome
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        self._jobs.put(None)

    def _take_jobs(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # an idle thread must not keep a call's data
        self.close()  # for the next thread

    def _do(self, outcome: asyncio.Future[_Outcome], work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        try:
            ended: _Outcome = (None if outcome.cancelled() else work(*arguments)), None
        except BaseException as error:
            ended = None, error
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._settle, outcome, ended)

    def _settle(self, outcome: asyncio.Future[_Outcome], ended: _Outcome) -> None:
        self._idle += 1
        if not outcome.cancelled():
            outcome.set_result(ended)
