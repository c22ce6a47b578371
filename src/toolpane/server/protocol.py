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
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from toolpane.bodies import Budget
from toolpane.core import Core

MAX_HEAD_BYTES = 500_000
# Heads past the first size share a budget of the second. A header takes the third beyond its text, once it is parsed.
USUAL_HEAD_BYTES, LONG_HEADS_BYTES, HEADER_BYTES = 8000, 30_000_000, 150

# A body gets so many seconds, and one more for each `BYTES_A_SECOND` of it that arrive.
BODY_SECONDS, BYTES_A_SECOND = 20, 10_000
# In place of `BODY_SECONDS` once the reply is out. A client that still sends would not get to read it at 0.
LINGER_SECONDS = 2

# Longer than common proxies keep a connection idle, so that it is they who close it.
IDLE_SECONDS = 75

_TOO_SLOW = (
    b"HTTP/1.1 408 Request Timeout\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n"
    b"The request's body arrived too slowly.\n"
)

_long_heads = Budget(LONG_HEADS_BYTES)


class Http(HttpToolsProtocol):
    # What has arrived of a request, less its body. The parser keeps all of it.
    _kept_bytes = 0
    # The request whose body is being waited for, and what has come of that body in how long.
    _timed: RequestResponseCycle | None = None
    _body_bytes = _body_seconds = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Joining(transport, self.loop))
        self._idle_since = monotonic()

    def connection_lost(self, exc: Exception | None) -> None:
        _long_heads.release(self._evict)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        request, earlier, body_bytes = self.scope, self._kept_bytes, self._body_bytes
        HttpToolsProtocol.data_received(self, data)  # `super()` costs as much as the rest of this method
        self._kept_bytes = len(data) - (self._body_bytes - body_bytes) + (earlier if self.scope is request else 0)
        if self._kept_bytes > USUAL_HEAD_BYTES:
            self._weigh_head()

    def on_body(self, body: bytes) -> None:
        """As uvicorn's, less its look for a WebSocket, which costs more than the count."""
        self._body_bytes += len(body)
        if not (cycle := self.cycle).response_complete:
            cycle.body += body
            if len(cycle.body) > HIGH_WATER_LIMIT:
                self.flow.pause_reading()
            cycle.message_event.set()

    def on_message_complete(self) -> None:
        """uvicorn would leave `more_body` set for good if the reply came first."""
        self.cycle.more_body = False
        self.cycle.message_event.set()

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

    def close_if_body_is_late(self) -> None:
        """It is called once a second. Calls are counted, not time, so that a stalled worker does not blame clients."""
        cycle = self.cycle
        if not cycle or not cycle.more_body or self.flow.read_paused:
            return
        if self._timed is not cycle:
            self._timed, self._body_seconds, self._body_bytes = cycle, 0, 0
        self._body_seconds += 1
        allowed = LINGER_SECONDS if cycle.response_complete else BODY_SECONDS
        if self._body_seconds > allowed + self._body_bytes / BYTES_A_SECOND:
            if not cycle.response_started and not self.pipeline:
                self.transport.write(_TOO_SLOW)
            self.transport.close()

    def _weigh_head(self) -> None:
        if self._kept_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The request's headers are over the limit of {MAX_HEAD_BYTES:,} bytes.")
        else:
            # uvicorn keeps a head until the next request, so it counts for as long as the connection lasts.
            _long_heads.hold(self._evict, self._kept_bytes + HEADER_BYTES * len(self.headers or ()))

    def _evict(self) -> None:
        """Close the connection, but let a request that has arrived whole have its reply."""
        if self.cycle and self.cycle.scope is self.scope and not self.cycle.more_body:
            self.shutdown()
        else:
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
                cast(Http, connection).close_if_body_is_late()
        return await super().on_tick(counter) or self._core.jobs.stopping


async def serve_http(core: Core, app: ASGIApp, listener: socket.socket) -> None:
    """Returns once the core is stopping and the requests under way have ended."""
    await Server(core, app).serve([listener])
