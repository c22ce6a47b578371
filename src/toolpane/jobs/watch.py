"""Waits for something to change, on any worker. Every long poll and event stream is a `Watch`."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from toolpane.errors import TooMany
from toolpane.store.database.signals import EVERYTHING, Signals, until

# With the time to reply added, a long poll still ends within 25 seconds.
MAX_SECONDS = 24.5
# For one user, on one worker.
MAX_WATCHES = 1000


class Watches:
    """The watches that are open on one worker."""

    def __init__(self, signals: Signals) -> None:
        self.by_user: Counter[str] = Counter()
        self._signals = signals
        self._stopped = asyncio.Event()

    @contextmanager
    def open(self, user_id: str, *topics: str, seconds: float = MAX_SECONDS) -> Iterator["Watch"]:
        if self.by_user[user_id] >= MAX_WATCHES:
            raise TooMany(f"You have {MAX_WATCHES:,} waits and streams open, which is the limit. Close some.")
        self.by_user[user_id] += 1
        try:
            with self._signals.watch(*topics) as changed:
                yield Watch(changed, self._stopped, time.time() + seconds)
        finally:
            self.by_user[user_id] -= 1
            if not self.by_user[user_id]:
                del self.by_user[user_id]

    def stop(self) -> None:
        """End every watch early, and each later one after its first look."""
        self._stopped.set()
        self._signals.deliver([EVERYTHING])


class Watch:
    """Iterates once at the start, once after each signal, and once when its time is up. Each time, look again."""

    def __init__(self, changed: asyncio.Event, stopped: asyncio.Event, deadline: float) -> None:
        self._changed, self._stopped, self._deadline = changed, stopped, deadline
        self._next_at: float | None = None

    def look_again_at(self, moment: float) -> None:
        """Iterate at that time even if no signal has come."""
        self._next_at = min(moment, self._next_at or math.inf)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> None:
        if self._next_at is not None:
            if self._stopped.is_set() or time.time() >= self._deadline:
                raise StopAsyncIteration
            await until(self._changed, min(self._next_at - time.time() + 0.002, 3600))
        self._next_at = self._deadline
