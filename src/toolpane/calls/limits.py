"""The limits on calls: how often a user may call, how much an app may leave running, and for how long."""

import asyncio
import contextlib
import math
import time
from collections import defaultdict
from types import TracebackType

from msgspec import Struct
from sqlalchemy import Connection, case, update

from toolpane.errors import TooMany
from toolpane.store.database import Database, insert_new
from toolpane.store.database.outages import Outage
from toolpane.store.jobs import Now
from toolpane.store.tables import call_allowances

# For one app in one site, on one worker.
MAX_ERRANDS = 200
MAX_ERRAND_DEPTH = 20
ERRAND_SECONDS = 900


class Flooding(TooMany):
    """One more call over the rate limit, soon after one that the audit already shows."""


class _Allowance(Struct, gc=False):
    paid_off_at: float = -math.inf
    refused_at: float = -math.inf
    # The calls that other workers have yet to hear of, and when the first of them was made.
    unshared: int = 0
    unshared_since: float = 0


class RateLimit:
    """A user may spend a minute's calls at once, and earns them back at an even pace.

    Each worker counts for itself. Once a user has spent a tenth of the limit there, the worker adds that to the count
    in the database, in the background, and learns what the user has spent on the others.
    """

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._cost = 60 / per_minute
        self._most_owed = 60.001 - self._cost
        self._share_after = math.ceil(per_minute / 10)
        self._allowances: defaultdict[str, _Allowance] = defaultdict(_Allowance)
        self._to_share: asyncio.Queue[tuple[str, _Allowance]] = asyncio.Queue()

    def spend(self, user_id: str, now: float) -> None:
        allowance = self._allowances[user_id]
        if (owed := allowance.paid_off_at - now) > self._most_owed:
            if is_first := allowance.refused_at < now - 60:
                allowance.refused_at = now
            raise (TooMany if is_first else Flooding)(
                f"Over the limit of {self._per_minute} calls a minute (TOOLPANE_CALLS_PER_MINUTE). "
                f"Try again in {math.ceil(owed - self._most_owed)} s."
            )
        allowance.paid_off_at = now + (owed + self._cost if owed > 0 else self._cost)
        if not allowance.unshared:
            allowance.unshared_since = now
        allowance.unshared += 1
        if allowance.unshared == self._share_after:
            self._to_share.put_nowait((user_id, allowance))

    async def share_forever(self, database: Database) -> None:
        while True:
            user_id, allowance = await self._to_share.get()
            spent, ago = allowance.unshared * self._cost, time.time() - allowance.unshared_since
            allowance.unshared = 0
            with contextlib.suppress(Outage):  # each worker's own count still holds
                owed = await database.write(_add_spending, user_id, spent, ago)
                allowance.paid_off_at = max(allowance.paid_off_at, time.time() + owed + allowance.unshared * self._cost)

    async def forget_idle(self) -> None:
        """Drop the users who have had their whole allowance for a minute. Widget visitors come and go without end."""
        long_ago = time.time() - 60
        for user_id in [user_id for user_id, each in self._allowances.items() if each.paid_off_at < long_ago]:
            del self._allowances[user_id]


def _add_spending(connection: Connection, user_id: str, seconds: float, ago: float) -> float:
    """Charge a user for calls that began so long ago. Returns the seconds until they have earned everything back."""
    paid_off_at, began_at = call_allowances.c.paid_off_at, Now() - ago
    insert_new(connection, call_allowances, user_id=user_id, paid_off_at=0)
    charged = case((paid_off_at > began_at, paid_off_at), else_=began_at) + seconds
    change = update(call_allowances).filter_by(user_id=user_id).values(paid_off_at=charged)
    return connection.scalar(change.returning(paid_off_at - Now())) or 0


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
