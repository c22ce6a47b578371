"""Ends the work of a request whose client has closed its connection."""

import asyncio
from types import TracebackType

from starlette.types import Receive

DELAY_SECONDS = 0.05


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
