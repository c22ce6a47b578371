"""Keeps servers busy, and measures the CPU that they spend."""

import asyncio
import time
from statistics import median

from bench.client import Session, connect

CONNECTIONS = 32
ROUNDS = 3
# A virtual machine's speed drifts by a third within seconds, so the headline figures get more.
CARD_ROUNDS = 7
SECONDS = 1
# Toolpane writes its audit and counts its metrics within this time of a call, and that work counts too.
SETTLE_SECONDS = 1.05


async def drive(session, work, seconds):
    """Repeats `work(session, connection, spare)` on every connection. Returns how often it was done."""
    deadline = time.monotonic() + seconds

    async def repeat():
        pair, done = [await connect(session.target.port) for _ in range(2)], 0
        while time.monotonic() < deadline:
            await work(session, *pair)
            done += 1
        for connection in pair:
            connection.transport.close()
        return done

    async with asyncio.timeout(seconds + 30):
        return sum(await asyncio.gather(*(repeat() for _ in range(CONNECTIONS))))


async def compare(work, *entrants, rounds=ROUNDS):
    """For each `(target, version)`, the µs of CPU that the work costs in its median round.

    They take turns, so that a busy moment hits all alike. Each needs a server of its own.
    """
    sessions = [await Session(*entrant).open() for entrant in entrants]
    for session in sessions:
        done = 0
        while done <= session.target.cold_calls:
            done += await drive(session, work, 0.3)
    await _settle(sessions)
    measured = [await _round(sessions, work) for _ in range(rounds)]
    return list(map(median, zip(*measured, strict=True)))


async def _round(sessions, work):
    before = [session.target.cpu_seconds() for session in sessions]
    counts = [await drive(session, work, SECONDS) for session in sessions]
    await _settle(sessions)
    return [(s.target.cpu_seconds() - at) / n * 1e6 for s, at, n in zip(sessions, before, counts, strict=True)]


async def _settle(sessions):
    """A server that went earlier has had the others' turns to settle in."""
    await asyncio.sleep(SETTLE_SECONDS if sessions[-1].target.setup else SETTLE_SECONDS - SECONDS)
