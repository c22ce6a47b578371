import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import pytest

from toolpane.jobs import scheduler
from toolpane.jobs.scheduler import Scheduler
from toolpane.store import jobs
from toolpane.store.jobs import Job

pytestmark = pytest.mark.anyio

JOB = Job("turn", "one")


@pytest.fixture
async def worker(connect, monkeypatch):
    monkeypatch.setattr(scheduler, "LOOK_SECONDS", 0.02)
    async with AsyncExitStack() as stack:

        def worker(handler, lease_seconds=30):
            database = connect()
            made = Scheduler(database, lease_seconds)
            made.handle("turn", lambda lease: handler(database, lease))
            stack.push_async_callback(made.close, 5)
            return made

        yield worker


async def test_each_job_is_done_once_and_none_before_it_is_due(database, worker):
    done = asyncio.Queue()

    async def do(database, lease):
        await database.write(lease.finish)
        done.put_nowait(lease.job.part)

    for _ in range(3):
        worker(do)
    await database.write(jobs.schedule, Job("turn", "one", "later"), 3600)
    for part in range(120):
        await database.write(jobs.schedule, Job("turn", "one", str(part)))
    assert sorted([int(await done.get()) for _ in range(120)]) == list(range(120))
    assert list(await database.read(jobs.upcoming, ["turn"])) == [Job("turn", "one", "later")]


async def test_a_job_whose_handler_failed_is_done_again_under_a_new_lease(database, worker):
    leases = asyncio.Queue()

    async def fail(database, lease):
        leases.put_nowait(lease)
        raise RuntimeError("failed")

    worker(fail, lease_seconds=0.1)
    await database.write(jobs.schedule, JOB)
    first, second = await leases.get(), await leases.get()
    assert first != second and not await database.write(first.finish)


async def test_a_worker_whose_event_loop_is_blocked_keeps_its_lease(database, worker):
    outcome = asyncio.Queue()

    def rival():
        """Tries to claim the job for three times as long as a lease lasts."""
        claims, until = [], time.monotonic() + 3
        while time.monotonic() < until:
            claims.append(database.write_blocking(jobs.claim, JOB, 30))
            time.sleep(0.05)
        return claims

    async def block(database, lease):
        with ThreadPoolExecutor() as pool:
            claims = pool.submit(rival).result()
        outcome.put_nowait((any(claims), await database.write(lease.finish)))

    worker(block, lease_seconds=1)
    await database.write(jobs.schedule, JOB)
    assert await outcome.get() == (False, True)


async def test_a_node_whose_clock_is_ahead_cannot_take_a_live_lease(database, monkeypatch):
    lease, real = await database.write(jobs.take, JOB, 15), time.time
    monkeypatch.setattr(time, "time", lambda: real() + 3600)
    assert await database.write(jobs.claim, JOB, 15) is None
    assert await database.write(lease.reschedule, 0) and await database.write(jobs.claim, JOB, 15)
