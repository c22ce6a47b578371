"""One HTTP reply: plain JSON, or an event stream if a message has to go ahead of it."""

import asyncio
from functools import lru_cache

from starlette.types import Send

KEEP_ALIVE_SECONDS = 20
# Progress that a client does not read is dropped beyond this, instead of piling up.
MAX_QUEUED = 1000

_JSON = (b"content-type", b"application/json")
# Some clients parse whatever is labelled JSON, even a reply with no body.
_EMPTY = [(b"content-length", b"0")]
_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


@lru_cache(maxsize=16)
def _formats(accept: bytes) -> tuple[bool, bool]:
    """Whether the client takes a stream, and JSON. One that says `*/*` has probably never heard of streams."""
    accept = accept.lower()
    takes_stream = b"text/event-stream" in accept
    return takes_stream, not takes_stream or b"application/" in accept or b"*/*" in accept


class Reply:
    __slots__ = ("_finished", "_pump", "_queue", "_send", "headers", "takes_json", "takes_stream")

    def __init__(self, send: Send, accept: bytes) -> None:
        self._send = send
        self._queue: asyncio.Queue[bytes | None] | None = None
        self._finished = False
        self.headers: list[tuple[bytes, bytes]] = []
        self.takes_stream, self.takes_json = _formats(accept)

    def push(self, message: bytes) -> None:
        if not self._finished and (queue := self.open_stream()).qsize() < MAX_QUEUED:
            queue.put_nowait(message)

    def open_stream(self) -> asyncio.Queue[bytes | None]:
        if self._queue is None:
            self._queue = asyncio.Queue()
            self._pump = asyncio.create_task(self._stream(self._queue))
        return self._queue

    async def finish(self, status: int, body: bytes = b"") -> None:
        self._finished = True
        if self._queue is None and (self.takes_json or status != 200):
            headers = [*self.headers, _JSON, (b"content-length", b"%d" % len(body))] if body else self.headers + _EMPTY
            await self._send({"type": "http.response.start", "status": status, "headers": headers})
            await self._send({"type": "http.response.body", "body": body})
            return
        queue = self.open_stream()
        if body:
            queue.put_nowait(body)
        queue.put_nowait(None)
        await self._pump

    async def _stream(self, queue: asyncio.Queue[bytes | None]) -> None:
        await self._send({"type": "http.response.start", "status": 200, "headers": self.headers + _STREAM})
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    message = await queue.get()
            except TimeoutError:
                chunk = b":\n\n"
            else:
                chunk = b"event: message\ndata: %b\n\n" % message if message else b""
            await self._send({"type": "http.response.body", "body": chunk, "more_body": bool(chunk)})
            if not chunk:
                return
