"""Keeps Node processes warm, each of which runs one job at a time.

Calls that ran together would share one fate: nothing can stop one loop in a process and spare the others. So calls
wait their turn, and a tenant gets another process once slow calls have held others up.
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
        self._waiting[tenant].append(job)
        self._offer(tenant)
        try:
            return await job.outcome
        except asyncio.CancelledError:
            if job.process:
                job.process.abandon(job)
            raise

    async def close(self) -> None:
        while self._processes:
            next(iter(self._processes)).stop()
        self._waiting.clear()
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

    def put_back(self, tenant: Tenant, latest_first: list[Job]) -> None:
        self._waiting[tenant].extendleft(latest_first)
        self._offer(tenant)

    def on_free(self, process: Process) -> None:
        if self._is_crowded and process.has_worked:
            self._is_crowded = False
            process.stop()
        else:
            self._idle[process.tenant].append(process)
            self._offer(process.tenant)

    def on_exit(self, process: Process) -> None:
        tenant = process.tenant
        self._processes.remove(process)
        if process in self._idle[tenant]:
            self._idle[tenant].remove(process)
        if not any(each.tenant == tenant for each in self._processes):
            del self._idle[tenant]
        if not process.is_ready:
            self._fail_next(tenant, NodeStopped(f"{process.epitaph} as it started"))
        if self._waiting:
            self._review_in(0)

    def _offer(self, tenant: Tenant) -> None:
        idle = self._idle.get(tenant)
        while idle and (queue := self._queue_of(tenant)):
            idle.pop().take(queue)
        if idle is None or not self._next_review:
            self._review_in(0 if idle is None else PATIENCE_SECONDS)

    def _queue_of(self, tenant: Tenant) -> deque[Job] | None:
        queue = self._waiting.get(tenant)
        while queue and queue[0].outcome.done():
            queue.popleft()
        return queue

    def _fail_next(self, tenant: Tenant, error: Exception) -> None:
        if queue := self._queue_of(tenant):
            queue.popleft().fail(error)

    def _review_in(self, seconds: float) -> None:
        if self._next_review:
            self._next_review.cancel()
        self._next_review = asyncio.get_running_loop().call_later(seconds, self._review)

    def _review(self) -> None:
        """Start what is needed. Those with the fewest processes go first, and none may have over half."""
        self._next_review, self._is_crowded = None, False
        for process in [each for each in self._processes if len(each.jobs) > 1 and _is_held_up(each)]:
            process.recall()
        for tenant in [each for each in self._waiting if not self._queue_of(each)]:
            del self._waiting[tenant]
        held = Counter(each.tenant for each in self._processes)
        # One that is starting, or racing through its batches, would gain nothing from another.
        coping = {each.tenant for each in self._processes if not each.is_ready or not _is_held_up(each)}
        waits = {tenant: monotonic() - queue[0].queued_at for tenant, queue in self._waiting.items()}
        for tenant in sorted(waits.keys() - coping, key=lambda each: (held[each], -waits[each])):
            if held[tenant] and (waits[tenant] < PATIENCE_SECONDS or held[tenant] >= self._limit // 2):
                continue
            if self._make_room():
                self._start(tenant)
            elif not held[tenant]:
                self._is_crowded = True
        if self._waiting or any(len(each.jobs) > 1 for each in self._processes):
            self._review_in(PATIENCE_SECONDS)

    def _make_room(self) -> bool:
        if len(self._processes) >= self._limit and (idle := self._all_idle()):
            min(idle, key=lambda each: each.active_at).stop()
        return len(self._processes) < self._limit

    def _start(self, tenant: Tenant) -> None:
        try:
            process = Process(self, tenant, find_node(), self._guard.pid)
        except (OSError, NoNode) as error:
            self._fail_next(tenant, error)
            return
        self._processes.add(process)
        self._idle.setdefault(tenant, [])
        if not self._next_trim:
            self._trim()

    def _trim(self) -> None:
        for process in self._all_idle():
            if monotonic() - process.active_at > IDLE_SECONDS:
                process.stop()
        later = asyncio.get_running_loop().call_later
        self._next_trim = later(IDLE_SECONDS / 10, self._trim) if self._processes else None

    def _all_idle(self) -> list[Process]:
        return [process for idle in self._idle.values() for process in idle]

    def detach(self, work: Awaitable[Any]) -> asyncio.Task[Any]:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _is_held_up(process: Process) -> bool:
    is_stalled = monotonic() - process.active_at > PATIENCE_SECONDS
    return not process.is_quick or is_stalled or bool(process.jobs and process.jobs[0].requests)
