"""One Node process, and the socket to it. A message is a line: a letter for its kind, then JSON."""

import asyncio
import socket
import subprocess
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import cast

from msgspec import Struct, field

from toolpane.errors import ToolError

MAX_LINE_BYTES = 40_000_000
HEAP_MEGABYTES = 512

_WORKER = str(Path(__file__).with_name("worker.mjs"))
_READY, _REQUEST, _SPENT = b"rqs"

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
    queued_at: float = 0
    was_resent: bool = False
    process: "Process | None" = None
    requests: list[asyncio.Task[None]] = field(default_factory=list)

    def abandon(self) -> None:
        for request in self.requests:
            request.cancel()
        if self.process and self.process.job is self:
            self.process.stop()


class Process(asyncio.Protocol):
    """It has one job at a time, so it can be killed without harm to any other."""

    def __init__(
        self,
        tenant: Tenant,
        node: str,
        group: int,
        on_free: Callable[["Process"], None],
        on_exit: Callable[["Process", Job | None], None],
        detach: Callable[[Awaitable[object]], asyncio.Task[None]],
    ) -> None:
        self.tenant = tenant
        self.job: Job | None = None
        self.is_ready = self.has_worked = self._is_spent = self._has_stopped = False
        self.idle_since = 0.0
        self._on_free, self._on_exit, self._detach = on_free, on_exit, detach
        self._transport: asyncio.Transport | None = None
        self._partial = bytearray()
        ours, theirs = socket.socketpair()
        with theirs:
            command = [node, f"--max-old-space-size={HEAP_MEGABYTES}", _WORKER, str(theirs.fileno())]
            try:
                # Under `stdio`, standard output is the client's.
                self._child = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=2, env={}, pass_fds=[theirs.fileno()], process_group=group
                )
            except OSError:
                ours.close()
                raise
        detach(asyncio.get_running_loop().create_connection(lambda: self, sock=ours))

    def begin(self, job: Job) -> None:
        self.job, job.process = job, self
        self._send(job.line)

    def stop(self, unread: bool = False) -> None:
        if self._has_stopped:
            return
        self._has_stopped = True
        self._child.kill()
        self._child.wait()
        if self._transport:
            self._transport.abort()
        job, self.job = self.job, None
        if job and not (unread and not job.requests and not job.was_resent):
            _fail(job, NodeStopped(self.epitaph))
            job = None
        self._on_exit(self, job)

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
        # A reset, unlike a plain end, means that Node went without reading what was last sent.
        self.stop(unread=isinstance(error, ConnectionResetError | BrokenPipeError))

    def data_received(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        for line in lines:
            self._receive(line)
        if self.job and len(self._partial) > MAX_LINE_BYTES:
            _fail(self.job, ToolError(f"The tool ran, but sent over {MAX_LINE_BYTES:,} bytes at once."))
            self.stop()

    def _receive(self, line: bytes) -> None:
        if self._has_stopped:
            return
        kind, job = line[0], self.job
        if kind == _READY:
            self.is_ready = True
            self._on_free(self)
        elif kind == _SPENT:
            self._is_spent = True
        elif job and kind == _REQUEST:
            job.requests.append(self._detach(self._answer(job, line[1:])))
        elif job:
            self.job, self.has_worked = None, True
            if not job.outcome.done():
                job.outcome.set_result(line)
            self.stop() if self._is_spent else self._on_free(self)

    async def _answer(self, job: Job, request: bytes) -> None:
        reply = await job.serve(request)
        if self.job is job:
            self._send(reply)

    def _send(self, line: bytes) -> None:
        assert self._transport
        if not self._transport.is_closing():
            self._transport.write(line)


def _fail(job: Job, error: Exception) -> None:
    if not job.outcome.done():
        job.outcome.set_exception(error)
