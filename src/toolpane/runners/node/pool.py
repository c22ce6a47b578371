"""Warm Node processes, each of which runs one job at a time, and the pool that hands them jobs.

Calls that ran together would share one fate: nothing can stop one loop in a process and spare the others. So calls
wait their turn, and a tenant gets another process once slow calls have held others up. No user gets another
while they have as many as are left for everyone else.
"""

import asyncio
import contextlib
import os
import socket
import subprocess
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any, cast

from msgspec import Struct, field

from toolpane.apps.javascript import NoNode, find_node
from toolpane.errors import ToolError

MAX_LINE_BYTES = 40_000_000
HEAP_MEGABYTES = 512
# A batch fits the socket's buffer, so that no write is left to fail while results wait to be read.
MAX_BATCH, MAX_BATCH_BYTES = 64, 8000

_WORKER = str(Path(__file__).with_name("worker.mjs"))
_READY, _REQUEST, _LONG, _SPENT = b"rqls"
_TICKET_BYTES = 6

# What a process is told when it starts: its site's setup, and the code. It never serves another tenant.
Tenant = tuple[bytes, bytes]

# About what it takes to start a process.
PATIENCE_SECONDS = 0.025
IDLE_SECONDS = 300


class NodeStopped(Exception):
    pass


class Job(Struct, eq=False):
    line: bytes
    user_id: str
    # Answers a request that the running code makes of the server.
    serve: Callable[[bytes], Awaitable[bytes]]
    # Its last message.
    outcome: asyncio.Future[bytes]
    queued_at: float = field(default_factory=monotonic)
    process: "Process | None" = None
    requests: list[asyncio.Task[None]] = field(default_factory=list)

    def fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)


class Process(asyncio.Protocol):
    """One Node process, and the socket to it. A message is a line: a letter for its kind, then JSON.

    Jobs are sent in batches, and run one after another. To begin one, Node must first take its ticket out of a pipe
    that we can read too. Each ticket is read once, so a job whose ticket we take back has not begun and never will.
    """

    def __init__(self, pool: "Pool", tenant: Tenant, node: str, group: int) -> None:
        self.tenant = tenant
        # Those that were sent, and whose outcome has yet to arrive.
        self.jobs: deque[Job] = deque()
        self.is_ready = self.has_worked = False
        # Whether its last job took next to no time.
        self.is_quick = False
        self.active_at = 0.0
        self._pool = pool
        self._took_long = self._is_spent = self._has_stopped = False
        self._sent = 0
        self._transport: asyncio.Transport | None = None
        self._partial = bytearray()
        with contextlib.ExitStack() as opened:
            ours, theirs = map(opened.enter_context, socket.socketpair())
            self._tickets_out, self._tickets_in = os.pipe()
            opened.callback(os.close, self._tickets_out)
            opened.callback(os.close, self._tickets_in)
            os.set_blocking(self._tickets_out, False)
            shared = [theirs.fileno(), self._tickets_out]
            command = [node, f"--max-old-space-size={HEAP_MEGABYTES}", _WORKER, *map(str, shared)]
            # Under `stdio`, standard output is the client's.
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=2, env={}, pass_fds=shared, process_group=group
            )
            opened.pop_all()
        theirs.close()
        pool.detach(asyncio.get_running_loop().create_connection(lambda: self, sock=ours))

    def take(self, queue: deque[Job]) -> None:
        """Send the next job, and those after it if they are likely to be quick."""
        batch = [queue.popleft()]
        room = MAX_BATCH_BYTES - len(batch[0].line) if self.is_quick else 0
        while queue and len(batch) < MAX_BATCH and (room := room - len(queue[0].line)) > 0:
            if not (job := queue.popleft()).outcome.done():
                batch.append(job)
        numbers = range(self._sent + 1, self._sent + 1 + len(batch))
        os.write(self._tickets_in, b"".join([number.to_bytes(_TICKET_BYTES) for number in numbers]))
        self._sent, self.active_at = numbers[-1], monotonic()
        for job in batch:
            job.process = self
        self.jobs += batch
        self._send(b"".join([job.line for job in batch]))

    def recall(self) -> None:
        """Give the jobs that have not begun back to the pool. Of those that stay, only the last can be running."""
        try:
            count = len(os.read(self._tickets_out, MAX_BATCH * _TICKET_BYTES)) // _TICKET_BYTES
        except BlockingIOError:
            return
        self._pool.put_back(self.tenant, [self.jobs.pop() for _ in range(count)])
        if not self.jobs:
            self._become_idle()

    def abandon(self, job: Job) -> None:
        for request in job.requests:
            request.cancel()
        if job in self.jobs and not self._has_stopped:
            self.recall()
            if self.jobs and self.jobs[-1] is job:
                self.stop()

    def stop(self) -> None:
        if self._has_stopped:
            return
        self._has_stopped = True
        self._child.kill()
        self._child.wait()
        self._pool.on_exit(self)
        self.recall()
        os.close(self._tickets_out)
        os.close(self._tickets_in)
        # With more than one job, some have ended, and the socket must be read to its end for their outcomes.
        if self._transport and len(self.jobs) <= 1:
            self._transport.abort()

    @property
    def exit_reason(self) -> str:
        code = self._child.returncode
        if code >= 0:
            return f"Node exited with the code {code}"
        return f"Node was ended by signal {-code}; it may have run out of its {HEAP_MEGABYTES} MB of memory"

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._has_stopped:
            self._transport.abort()
        else:
            self._transport.writelines(self.tenant)

    def connection_lost(self, error: Exception | None) -> None:
        self.stop()
        while self.jobs:
            self.jobs.pop().fail(NodeStopped(self.exit_reason))

    def data_received(self, data: bytes) -> None:
        self.active_at = monotonic()
        *lines, rest = data.split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        for line in lines:
            self._receive(line)
        if self.jobs and len(self._partial) > MAX_LINE_BYTES:
            self.jobs[0].fail(ToolError(f"The tool ran, but sent over {MAX_LINE_BYTES:,} bytes at once."))
            self.stop()

    def _receive(self, line: bytes) -> None:
        kind = line[0]
        if kind == _READY:
            self.is_ready = True
            self._become_idle()
        elif kind == _LONG:
            self._took_long = True
        elif kind == _SPENT:
            self._is_spent = True
        elif kind == _REQUEST:
            self._serve(self.jobs[0], line[1:])
        else:
            if not (outcome := self.jobs.popleft().outcome).done():
                outcome.set_result(line)
            self.has_worked, self.is_quick, self._took_long = True, not self._took_long, False
            self._become_idle()

    def _become_idle(self) -> None:
        if self._is_spent:
            self.stop()
        elif not (self.jobs or self._has_stopped):
            self._pool.on_free(self)

    def _serve(self, job: Job, request: bytes) -> None:
        async def answer() -> None:
            reply = await job.serve(request)
            if self.jobs and self.jobs[0] is job and not self._has_stopped:
                self._send(reply)

        if not job.outcome.cancelled():
            job.requests.append(self._pool.detach(answer()))

    def _send(self, lines: bytes) -> None:
        assert self._transport
        if not self._transport.is_closing():
            self._transport.write(lines)


class Pool:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._processes: set[Process] = set()
        self._idle: dict[Tenant, list[Process]] = {}
        self._waiting: defaultdict[Tenant, deque[Job]] = defaultdict(deque)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._next_rebalance: asyncio.TimerHandle | None = None
        self._next_trim: asyncio.TimerHandle | None = None
        # Whether a tenant with no process is waiting for room.
        self._is_crowded = False

    async def run(self, tenant: Tenant, job: Job) -> bytes:
        self._waiting[tenant].append(job)
        self._dispatch(tenant)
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
        for timer in filter(None, [self._next_rebalance, self._next_trim]):
            timer.cancel()
        if self._tasks:
            for task in (await asyncio.wait(self._tasks, timeout=1))[1]:
                task.cancel()
        if "_watchdog" in vars(self):
            self._watchdog.communicate()

    @cached_property
    def _watchdog(self) -> subprocess.Popen[bytes]:
        """A shell that leads the processes' group, and kills it when our end of its pipe closes, however we die.

        Node could not see to that itself, since a handler may be in a loop.
        """
        return subprocess.Popen(["/bin/sh", "-c", "read _; kill -9 0"], stdin=subprocess.PIPE, env={}, process_group=0)

    def put_back(self, tenant: Tenant, latest_first: list[Job]) -> None:
        self._waiting[tenant].extendleft(latest_first)
        self._dispatch(tenant)

    def on_free(self, process: Process) -> None:
        if self._is_crowded and process.has_worked:
            self._is_crowded = False
            process.stop()
        else:
            self._idle[process.tenant].append(process)
            self._dispatch(process.tenant)

    def on_exit(self, process: Process) -> None:
        tenant = process.tenant
        self._processes.remove(process)
        if process in self._idle[tenant]:
            self._idle[tenant].remove(process)
        if not any(each.tenant == tenant for each in self._processes):
            del self._idle[tenant]
        if not process.is_ready:
            self._fail_next(tenant, NodeStopped(f"{process.exit_reason} as it started"))
        if self._waiting:
            self._rebalance_in(0)

    def _dispatch(self, tenant: Tenant) -> None:
        self._fill_idle(tenant)
        if tenant not in self._idle:
            self._rebalance_in(0)
        elif not self._next_rebalance:
            self._rebalance_in(PATIENCE_SECONDS)

    def _fill_idle(self, tenant: Tenant) -> None:
        idle = self._idle.get(tenant)
        while idle and (queue := self._queue_of(tenant)):
            if len(self._processes) > self._limit // 2 and not self._is_within_share(queue[0], self._busy_by_user()):
                return
            idle.pop().take(queue)

    def _busy_by_user(self) -> Counter[str]:
        return Counter(each.jobs[0].user_id for each in self._processes if each.jobs)

    def _is_within_share(self, job: Job, busy: Counter[str]) -> bool:
        """Whether a job may take a process. One user can fill half of the pool, the next half of what is left."""
        return busy[job.user_id] < max(self._limit - busy.total(), 1)

    def _may_grow(self, held: int, job: Job, busy: Counter[str]) -> bool:
        """Whether a tenant may have another process: up to half of the pool, and a few more for users who have none."""
        most = self._limit // 2 if busy[job.user_id] else self._limit * 3 // 4
        return held < most and monotonic() - job.queued_at >= PATIENCE_SECONDS

    def _queue_of(self, tenant: Tenant) -> deque[Job] | None:
        queue = self._waiting.get(tenant)
        while queue and queue[0].outcome.done():
            queue.popleft()
        return queue

    def _fail_next(self, tenant: Tenant, error: Exception) -> None:
        if queue := self._queue_of(tenant):
            queue.popleft().fail(error)

    def _rebalance_in(self, seconds: float) -> None:
        if self._next_rebalance:
            self._next_rebalance.cancel()
        self._next_rebalance = asyncio.get_running_loop().call_later(seconds, self._rebalance)

    def _rebalance(self) -> None:
        """Start what is needed. The tenants and the users with the fewest processes go first."""
        self._next_rebalance, self._is_crowded = None, False
        for process in [each for each in self._processes if len(each.jobs) > 1 and _is_slow(each)]:
            process.recall()
        busy = self._busy_by_user()
        for tenant, queue in list(self._waiting.items()):
            live = [job for job in queue if not job.outcome.done()]
            self._waiting[tenant] = deque(sorted(live, key=lambda job: (busy[job.user_id], job.queued_at)))
            self._fill_idle(tenant)
            if not self._queue_of(tenant):
                del self._waiting[tenant]
        busy, held = self._busy_by_user(), Counter(each.tenant for each in self._processes)
        # One that is starting, or racing through its batches, would gain nothing from another.
        coping = {each.tenant for each in self._processes if not each.is_ready or not _is_slow(each)}
        first = {tenant: queue[0] for tenant, queue in self._waiting.items()}
        for tenant in sorted(first.keys() - coping, key=lambda each: (held[each], first[each].queued_at)):
            job = first[tenant]
            if not self._is_within_share(job, busy) or (held[tenant] and not self._may_grow(held[tenant], job, busy)):
                continue
            if self._make_room():
                self._start(tenant)
            elif not held[tenant]:
                self._is_crowded = True
        if self._waiting or any(len(each.jobs) > 1 for each in self._processes):
            self._rebalance_in(PATIENCE_SECONDS)

    def _make_room(self) -> bool:
        if len(self._processes) >= self._limit and (idle := self._all_idle()):
            min(idle, key=lambda each: each.active_at).stop()
        return len(self._processes) < self._limit

    def _start(self, tenant: Tenant) -> None:
        try:
            process = Process(self, tenant, find_node(), self._watchdog.pid)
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


def _is_slow(process: Process) -> bool:
    is_stalled = monotonic() - process.active_at > PATIENCE_SECONDS
    return not process.is_quick or is_stalled or bool(process.jobs and process.jobs[0].requests)
