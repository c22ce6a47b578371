"""How much one user or app may set going."""

import math

from toolpane.errors import Refused

# For one app in one site, on one worker.
MAX_ERRANDS = 200
MAX_ERRAND_DEPTH = 20
ERRAND_SECONDS = 900


class TooMany(Refused):
    status = 429


class RateLimit:
    """A user may spend a minute's calls at once, and earns them back at an even pace."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._cost = 60 / per_minute
        self._paid_off_at: dict[str, float] = {}

    def spend(self, user_id: str, now: float) -> None:
        paid_off_at = max(self._paid_off_at.get(user_id, now), now) + self._cost
        if (early := paid_off_at - now - 60) > 0.001:
            raise TooMany(
                f"Over the limit of {self._per_minute} calls a minute (TOOLPANE_CALLS_PER_MINUTE). "
                f"Try again in {math.ceil(early)} s."
            )
        self._paid_off_at[user_id] = paid_off_at
