"""Keeps servers busy, and measures the CPU that they spend."""

import asyncio
import time
from contextlib import ExitStack, closing
from itertools import chain

from bench.client import Session, connect

CONNECTIONS = 32
ROUNDS = 3
CARD_ROUNDS = 7
# A virtual machine's speed drifts by a third within seconds. Servers take short turns, so that it hits all alike.
TURNS, TURN_SECONDS = 8, 0.2
# Toolpane writes its audit and counts its metrics within this time of a call, and that work counts too.
SETTLE_SECONDS = 1.05


class Driver:
    """Repeats `work(session, connection, spare)` on each of its connections."""

    async def open(self, target, version, work):
        self.target, self._work = target, work
        self._session = await Session(target, version).open()
        self._pairs = [[await connect(target.port) for _ in range(2)] for _ in range(CONNECTIONS)]
        return self

    async def drive(self, seconds):
        """Returns how often the work was done."""
        deadline = time.monotonic() + seconds

        async def repeat(pair):
            done = 0
            while time.monotonic() < deadline:
                await self._work(self._session, *pair)
                done += 1
            return done

        async with asyncio.timeout(seconds + 30):
            return sum(await asyncio.gather(*map(repeat, self._pairs)))

    def close(self):
        for connection in chain.from_iterable(self._pairs):
            connection.transport.close()


async def compare(work, *entrants, rounds=ROUNDS, turns=TURNS):
    """For each `(target, version)`, the µs of CPU that the work costs, in the round with the median ratio.

    Each needs a server of its own. The ratio is that of the first to the last.
    """
    with ExitStack() as stack:
        drivers = [stack.enter_context(closing(await _warm(*entrant, work))) for entrant in entrants]
        await asyncio.sleep(SETTLE_SECONDS)
        measured = [await _round(drivers, turns) for _ in range(rounds)]
    return sorted(measured, key=lambda figures: figures[0] / figures[-1])[rounds // 2]


async def _warm(target, version, work):
    driver, done = await Driver().open(target, version, work), 0
    while done <= target.cold_calls:
        done += await driver.drive(0.3)
    return driver


async def _round(drivers, turns):
    before = [driver.target.cpu_seconds() for driver in drivers]
    done = [[await driver.drive(TURN_SECONDS) for driver in drivers] for _ in range(turns)]
    await asyncio.sleep(SETTLE_SECONDS)
    counts = map(sum, zip(*done, strict=True))
    return [(d.target.cpu_seconds() - at) / n * 1e6 for d, at, n in zip(drivers, before, counts, strict=True)]
