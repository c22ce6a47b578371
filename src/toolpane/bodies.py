"""The limits on what one request may carry, and on what strangers' unfinished requests may hold together."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from toolpane.errors import Refused, Unavailable

MAX_BYTES = 5_000_000
# For one worker. The second is what a body counts as at least, since its connection costs something too.
STRANGERS_BYTES, LEAST_BYTES = 50_000_000, 100_000

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Evict = Callable[[], object]


class TooLarge(Refused):
    status = 413

    def __init__(self, limit: int = MAX_BYTES) -> None:
        super().__init__(f"The request is over the limit of {limit:,} bytes.")


class Budget:
    """Memory that requests share. Past it the oldest are evicted: refusing the newest would let a few shut all out."""

    def __init__(self, max_bytes: int) -> None:
        self._left = max_bytes
        self._held: dict[Evict, int] = {}

    def hold(self, evict: Evict, size: int) -> None:
        """Set how much a request holds now. It is known by the function that evicts it."""
        self._left += self._held.get(evict, 0) - size
        self._held[evict] = size
        while self._left < 0:
            self.release(oldest := next(iter(self._held)))
            oldest()

    def release(self, evict: Evict) -> None:
        self._left += self._held.pop(evict, 0)


_strangers = Budget(STRANGERS_BYTES)


async def read_body(receive: Receive, content_length: bytes | str | None, limit: int = MAX_BYTES) -> bytes:
    """Read a request's body. One that is declared too large is refused unread."""
    if content_length and int(content_length) > limit:
        raise TooLarge(limit)
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Refused("The client hung up before its request was complete.")
        chunks.append(chunk := message.get("body", b""))
        if (size := size + len(chunk)) > limit:
            raise TooLarge(limit)
        if not message.get("more_body"):
            return b"".join(chunks)


async def read_strangers_body(receive: Receive, content_length: str | None, limit: int) -> bytes:
    """Read the body of a request that nobody has signed in for, within the budget that all such share."""
    size = 0

    def evict() -> None:
        if not timeout.expired():
            timeout.reschedule(0)

    async def counted() -> Mapping[str, Any]:
        nonlocal size
        _strangers.hold(evict, max(size, LEAST_BYTES))
        message = await receive()
        size += len(message.get("body", b""))
        return message

    try:
        async with asyncio.timeout(None) as timeout:
            return await read_body(counted, content_length, limit)
    except TimeoutError:
        raise Unavailable("Too many requests are arriving at once, and this one was the slowest. Try again.") from None
    finally:
        _strangers.release(evict)
