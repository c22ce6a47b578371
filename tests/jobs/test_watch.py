import math
from contextlib import ExitStack

import pytest

from toolpane.errors import TooMany
from toolpane.jobs.watch import MAX_WATCHES, Watches
from toolpane.store.database.signals import Signals

pytestmark = pytest.mark.anyio


async def test_a_watch_looks_at_the_start_after_each_signal_and_at_the_stop():
    watches, looks = Watches(signals := Signals()), 0
    with watches.open("user", "topic", seconds=math.inf) as watch:
        async for _ in watch:
            if (looks := looks + 1) < 3:
                signals.deliver(["topic"])
            else:
                watches.stop()
    assert looks == 3


async def test_one_users_watches_are_bounded():
    watches = Watches(Signals())
    with ExitStack() as stack:
        for _ in range(MAX_WATCHES):
            stack.enter_context(watches.open("one"))
        with pytest.raises(TooMany, match="1,000 waits and streams"):
            stack.enter_context(watches.open("one"))
        stack.enter_context(watches.open("another"))
    assert not watches.by_user
