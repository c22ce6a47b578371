"""How much one user or app may set going."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from toolpane.errors import Refused

# For one app in one site, on one worker.
MAX_ERRANDS = 200
MAX_ERRAND_DEPTH = 20
ERRAND_SECONDS = 900
# For one user, on one worker.
MAX_STREAMS = 1000


class TooMany(Refused):
    status = 429


class Flooding(TooMany):
    """One more call over the rate limit, soon after one that the audit already shows."""


class Streams:
    """Counts the waits and event streams that each user holds open."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()

    @property
    def total(self) -> int:
        return self._open.total()

    @contextmanager
    def held_by(self, user_id: str) -> Iterator[None]:
        if self._open[user_id] >= MAX_STREAMS:
            raise TooMany(f"You have {MAX_STREAMS:,} waits and streams open, which is the limit. Close some.")
        self._open[user_id] += 1
        try:
            yield
        finally:
            self._open[user_id] -= 1
            if not self._open[user_id]:
                del self._open[user_id]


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

    def forget_idle(self, now: float) -> None:
        """Widget visitors come and go without end."""
        self._paid_off_at = {user: at for user, at in self._paid_off_at.items() if at > now}
        self._refused_at = {user: at for user, at in self._refused_at.items() if at > now - 60}
