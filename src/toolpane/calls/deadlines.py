"""The time limit of calls."""

import asyncio
from types import TracebackType


class TimedOut(Exception):
    pass


class Deadlines:
    """Like `asyncio.timeout`, for many tasks with one limit.

    They fall due in the order in which they began, so one timer serves all, and a call sets none of its own.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.loop = asyncio.get_running_loop()
        self.running: dict[_Limit, float] = {}
        self._is_ticking = False

    def limit(self) -> "_Limit":
        if not self._is_ticking:
            self._is_ticking = True
            self.loop.call_later(self.seconds, self._tick)
        return _Limit(self)

    def _tick(self) -> None:
        for limit, due_at in list(self.running.items()):
            if due_at > self.loop.time():
                self.loop.call_at(due_at + 0.001, self._tick)
                return
            del self.running[limit]
            limit.task.cancel()
        self._is_ticking = False


class _Limit:
    __slots__ = ("_deadlines", "task")

    def __init__(self, deadlines: Deadlines) -> None:
        task = asyncio.current_task(deadlines.loop)
        assert task
        self._deadlines, self.task = deadlines, task

    def __enter__(self) -> None:
        self._deadlines.running[self] = self._deadlines.loop.time() + self._deadlines.seconds

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        expired = self._deadlines.running.pop(self, None) is None
        if expired and self.task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimedOut(f"timed out after {self._deadlines.seconds:g} seconds") from None
