"""Ends the work of a request whose client has closed its connection."""

import asyncio
from types import TracebackType

from starlette.types import Receive

ROUND_SECONDS = 0.05


class Watchman:
    """Now and then, has the requests under way start to listen. Most end first, and pay for no task or timer."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.unwatched: set[HangUp] = set()
        self.next_round: asyncio.TimerHandle | None = None

    def make_round(self) -> None:
        self.next_round = None
        while self.unwatched:
            self.unwatched.pop().listen()


class HangUp:
    """The block that this guards ends early, with no error, if the client hangs up."""

    __slots__ = ("_listener", "_receive", "_task", "_watchman")

    def __init__(self, watchman: Watchman, receive: Receive) -> None:
        self._watchman = watchman
        self._receive = receive

    def __enter__(self) -> None:
        watchman = self._watchman
        task = asyncio.current_task(watchman.loop)
        assert task
        self._task = task
        self._listener: asyncio.Task[None] | None = None
        watchman.unwatched.add(self)
        if not watchman.next_round:
            watchman.next_round = watchman.loop.call_later(ROUND_SECONDS, watchman.make_round)

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not self._listener:
            self._watchman.unwatched.remove(self)
            return False
        has_hung_up = not self._listener.cancel()
        return has_hung_up and kind is asyncio.CancelledError and not self._task.uncancel()

    def listen(self) -> None:
        self._listener = asyncio.create_task(self._cancel_on_hang_up())

    async def _cancel_on_hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._task.cancel()
