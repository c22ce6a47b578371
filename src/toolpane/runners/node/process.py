"""One Node process, and the socket to it. A message is a line: a letter for its kind, then JSON.

Jobs are sent in batches, and run one after another. To begin one, Node must first take its ticket out of a pipe
that we can read too. Each ticket is read once, so a job whose ticket we take back has not begun and never will.
"""

import asyncio
import contextlib
import os
import socket
import subprocess
from collections import deque
from collections.abc import Awaitable, Callable
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, cast

from msgspec import Struct, field

from toolpane.errors import ToolError

if TYPE_CHECKING:
    from toolpane.runners.node.pool import Pool

MAX_LINE_BYTES = 40_000_000
HEAP_MEGABYTES = 512
# A batch fits the socket's buffer, so that no write is left to fail while results wait to be read.
MAX_BATCH, MAX_BATCH_BYTES = 64, 8000

_WORKER = str(Path(__file__).with_name("worker.mjs"))
_READY, _REQUEST, _LONG, _SPENT = b"rqls"
_TICKET_BYTES = 6

# What a process is told when it starts: its site's setup, and the code. It never serves another tenant.
Tenant = tuple[bytes, bytes]


class NodeStopped(Exception):
    pass


class Job(Struct, eq=False):
    line: bytes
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
            self._go_on()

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
    def epitaph(self) -> str:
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
            self.jobs.pop().fail(NodeStopped(self.epitaph))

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
            self._go_on()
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
            self._go_on()

    def _go_on(self) -> None:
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
