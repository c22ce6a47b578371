"""Runs an ASGI app on uvicorn, with our own limits on its connections."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from functools import cache
from time import monotonic
from typing import cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from toolpane.core import Core

MAX_HEAD_BYTES = 500_000

# Longer than common proxies keep a connection idle, so that it is they who close it.
IDLE_SECONDS = 75


class Http(HttpToolsProtocol):
    # What has arrived since a request began, or since the last part of its body. The parser keeps all of it.
    _kept_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Joining(transport, self.loop))
        self._idle_since = monotonic()

    def data_received(self, data: bytes) -> None:
        request = self.scope
        self._kept_bytes += len(data)
        super().data_received(data)
        if self.scope is not request:
            self._kept_bytes = 0
        elif self._kept_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")

    def on_body(self, body: bytes) -> None:
        self._kept_bytes = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        """uvicorn would set a timer here, and cancel it at the next byte. `close_if_idle` does that job for less."""
        self._idle_since = monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def close_if_idle(self) -> None:
        """A client that is slow to finish a request's head counts as idle."""
        is_answering = self.cycle and not self.cycle.response_complete
        if not is_answering and monotonic() - self._idle_since > self.timeout_keep_alive:
            self.transport.close()


class _Joining:
    """As much of a transport as uvicorn uses. It holds what is written until the event loop's next turn.

    uvicorn writes a response's head and body apart, and each write is a system call and a packet.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._due = _due_on(loop)
        self._held: list[bytes] = []
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._held:
            if not self._due:
                self._loop.call_soon(_flush_all, self._due)
            self._due.append(self)
        self._held.append(data)

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.write(b"".join(held))


@cache
def _due_on(loop: asyncio.AbstractEventLoop) -> list[_Joining]:
    """The connections that hold something. One callback serves them all."""
    return []


def _flush_all(due: list[_Joining]) -> None:
    # Emptied first, so that one connection's failure cannot leave the queue without a callback.
    connections = list(due)
    due.clear()
    for connection in connections:
        connection.flush()


class Server(uvicorn.Server):
    """Stops when its core does. Signals are the process's business, since stdio has a server too."""

    def __init__(self, core: Core, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=Http,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=int(core.settings.call_seconds) + 5,
        )
        super().__init__(config)
        self._core = core

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # once a second
            for connection in list(self.server_state.connections):
                cast(Http, connection).close_if_idle()
        return await super().on_tick(counter) or self._core.jobs.stopping


async def serve_http(core: Core, app: ASGIApp, listener: socket.socket) -> None:
    """Returns once the core is stopping and the requests under way have ended."""
    await Server(core, app).serve([listener])
