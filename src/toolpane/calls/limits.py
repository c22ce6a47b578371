"""The limits on calls: how often a user may call, how much an app may leave running, and for how long."""

import asyncio
import math
import time
from types import TracebackType

from toolpane.errors import TooMany

# For one app in one site, on one worker.
MAX_ERRANDS = 200
MAX_ERRAND_DEPTH = 20
ERRAND_SECONDS = 900


class Flooding(TooMany):
    """One more call over the rate limit, soon after one that the audit already shows."""


class RateLimit:
    """A user may spend a minute's calls at once, and earns them back at an even pace."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._cost = 60 / per_minute
        self._paid_off_at: dict[str, float] = {}
        self._refused_at: dict[str, float] = {}

    def spend(self, user_id: str, now: float) -> None:
        paid_off_at = max(self._paid_off_at.get(user_id, now), now) + self._cost
        if (early := paid_off_at - now - 60) <= 0.001:
            self._paid_off_at[user_id] = paid_off_at
            return
        if is_first := self._refused_at.get(user_id, -math.inf) < now - 60:
            self._refused_at[user_id] = now
        raise (TooMany if is_first else Flooding)(
            f"Over the limit of {self._per_minute} calls a minute (TOOLPANE_CALLS_PER_MINUTE). "
            f"Try again in {math.ceil(early)} s."
        )

    async def forget_idle(self) -> None:
        """Drop the users who have their whole allowance back. Widget visitors come and go without end."""
        now = time.time()
        self._paid_off_at = {user: at for user, at in self._paid_off_at.items() if at > now}
        self._refused_at = {user: at for user, at in self._refused_at.items() if at > now - 60}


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
