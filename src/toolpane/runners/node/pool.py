"""Keeps Node processes warm, and gives each one job at a time.

Calls that shared a process would share its fate: nothing can stop one loop in it and spare the others. So calls
wait here, where nothing has begun, and a tenant gets another process once its calls have had to wait.
"""

import asyncio
import subprocess
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable
from functools import cached_property
from time import monotonic
from typing import Any

from toolpane.apps.javascript import NoNode, find_node
from toolpane.runners.node.process import Job, NodeStopped, Process, Tenant

# About what it takes to start a process.
PATIENCE_SECONDS = 0.025
IDLE_SECONDS = 300


class Pool:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._processes: set[Process] = set()
        self._idle: dict[Tenant, list[Process]] = {}
        self._waiting: defaultdict[Tenant, deque[Job]] = defaultdict(deque)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._next_review: asyncio.TimerHandle | None = None
        self._next_trim: asyncio.TimerHandle | None = None
        # Whether a tenant with no process is waiting for room.
        self._is_crowded = False

    async def run(self, tenant: Tenant, job: Job) -> bytes:
        self._submit(tenant, job)
        try:
            return await job.outcome
        except asyncio.CancelledError:
            job.abandon()
            raise

    async def close(self) -> None:
        self._waiting.clear()
        for process in list(self._processes):
            process.stop()
        for timer in filter(None, [self._next_review, self._next_trim]):
            timer.cancel()
        if self._tasks:
            for task in (await asyncio.wait(self._tasks, timeout=1))[1]:
                task.cancel()
        if "_guard" in vars(self):
            self._guard.communicate()

    @cached_property
    def _guard(self) -> subprocess.Popen[bytes]:
        """Leads the processes' group, and kills it when our end of its pipe closes, however we die.

        Node could not see to that itself, since a handler may be in a loop.
        """
        return subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, env={}, process_group=0)

    def _submit(self, tenant: Tenant, job: Job) -> None:
        if idle := self._idle.get(tenant):
            idle.pop().begin(job)
            return
        job.queued_at = monotonic()
        self._waiting[tenant].append(job)
        if idle is None or not self._next_review:
            self._review_in(0 if idle is None else PATIENCE_SECONDS)

    def _on_free(self, process: Process) -> None:
        if self._is_crowded and process.has_worked:
            self._is_crowded = False
            process.stop()
        elif queue := self._queue_of(process.tenant):
            process.begin(queue.popleft())
        else:
            process.idle_since = monotonic()
            self._idle[process.tenant].append(process)

    def _on_exit(self, process: Process, unread: Job | None) -> None:
        tenant = process.tenant
        self._processes.remove(process)
        if process in self._idle[tenant]:
            self._idle[tenant].remove(process)
        if not any(each.tenant == tenant for each in self._processes):
            del self._idle[tenant]
        if not process.is_ready:
            self._fail_next(tenant, NodeStopped(f"{process.epitaph} as it started"))
        if unread and not unread.outcome.done():
            unread.was_resent = True
            self._submit(tenant, unread)
        if self._waiting:
            self._review_in(0)

    def _queue_of(self, tenant: Tenant) -> deque[Job] | None:
        queue = self._waiting.get(tenant)
        while queue and queue[0].outcome.done():
            queue.popleft()
        return queue

    def _fail_next(self, tenant: Tenant, error: Exception) -> None:
        if queue := self._queue_of(tenant):
            queue.popleft().outcome.set_exception(error)

    def _review_in(self, seconds: float) -> None:
        if self._next_review:
            self._next_review.cancel()
        self._next_review = asyncio.get_running_loop().call_later(seconds, self._review)

    def _review(self) -> None:
        """Start what is needed. Those with the fewest processes go first, and none may have over half."""
        self._next_review, self._is_crowded = None, False
        for tenant in [each for each in self._waiting if not self._queue_of(each)]:
            del self._waiting[tenant]
        held = Counter(each.tenant for each in self._processes)
        starting = {each.tenant for each in self._processes if not each.is_ready}
        waits = {tenant: monotonic() - queue[0].queued_at for tenant, queue in self._waiting.items()}
        for tenant in sorted(waits.keys() - starting, key=lambda each: (held[each], -waits[each])):
            if held[tenant] and (waits[tenant] < PATIENCE_SECONDS or held[tenant] >= self._limit // 2):
                continue
            if self._make_room():
                self._start(tenant)
            elif not held[tenant]:
                self._is_crowded = True
        if self._waiting:
            self._review_in(PATIENCE_SECONDS)

    def _make_room(self) -> bool:
        if len(self._processes) >= self._limit and (idle := self._all_idle()):
            min(idle, key=lambda each: each.idle_since).stop()
        return len(self._processes) < self._limit

    def _start(self, tenant: Tenant) -> None:
        try:
            process = Process(tenant, find_node(), self._guard.pid, self._on_free, self._on_exit, self._detach)
        except (OSError, NoNode) as error:
            self._fail_next(tenant, error)
            return
        self._processes.add(process)
        self._idle.setdefault(tenant, [])
        if not self._next_trim:
            self._trim()

    def _trim(self) -> None:
        for process in self._all_idle():
            if monotonic() - process.idle_since > IDLE_SECONDS:
                process.stop()
        later = asyncio.get_running_loop().call_later
        self._next_trim = later(IDLE_SECONDS / 10, self._trim) if self._processes else None

    def _all_idle(self) -> list[Process]:
        return [process for idle in self._idle.values() for process in idle]

    def _detach(self, work: Awaitable[Any]) -> asyncio.Task[Any]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
