"""Sends a response's head and body in one write.

uvicorn writes them apart. Each write is a system call, a packet and a wake-up of the client, and together those cost
more than a tool call does.
"""

import asyncio
from functools import cache
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class JoinedWrites(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _Joining(transport, self.loop))


class _Joining:
    """Holds what is written until the event loop's next turn."""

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

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.writelines(held)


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
