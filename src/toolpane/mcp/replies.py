"""One HTTP reply: plain JSON or an event stream, and its end if the client hangs up."""

import asyncio
from functools import lru_cache
from types import TracebackType

from starlette.types import Receive, Send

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

DELAY_SECONDS = 0.05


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


class DisconnectMonitor:
    """Now and then, has the requests under way start to listen. Most end first, and pay for no task or timer."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.unwatched: set[CancelOnDisconnect] = set()
        self.timer: asyncio.TimerHandle | None = None

    def start_listeners(self) -> None:
        self.timer = None
        while self.unwatched:
            self.unwatched.pop().listen()


class CancelOnDisconnect:
    """The block that this guards ends early, with no error, if the client hangs up."""

    __slots__ = ("_listener", "_monitor", "_receive", "_task")

    def __init__(self, monitor: DisconnectMonitor, receive: Receive) -> None:
        self._monitor = monitor
        self._receive = receive

    def __enter__(self) -> None:
        monitor = self._monitor
        task = asyncio.current_task(monitor.loop)
        assert task
        self._task = task
        self._listener: asyncio.Task[None] | None = None
        monitor.unwatched.add(self)
        if not monitor.timer:
            monitor.timer = monitor.loop.call_later(DELAY_SECONDS, monitor.start_listeners)

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not self._listener:
            self._monitor.unwatched.remove(self)
            return False
        has_disconnected = not self._listener.cancel()
        return has_disconnected and kind is asyncio.CancelledError and not self._task.uncancel()

    def listen(self) -> None:
        self._listener = asyncio.create_task(self._cancel_on_disconnect())

    async def _cancel_on_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._task.cancel()
