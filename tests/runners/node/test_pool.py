"""The pool on its own, with real Node processes."""

import asyncio
import json
import os
import random
import signal
from collections import Counter

import psutil
import pytest

from tests.servers import eventually
from toolpane.runners.node.pool import Job, NodeStopped, Pool

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("node_on_path")]

LOOP = "for (;;);"


@pytest.fixture
async def pool():
    pool = Pool(4)
    yield pool
    await pool.close()


def start(pool, source, site="a", user=None):
    """Each site has one user, unless another is named."""

    async def run():
        setup = b"s%b\n" % json.dumps({"site": site, "variables": {}, "secrets": {}}).encode()
        line = b"c%b\n" % json.dumps([source, {}]).encode()
        job = Job(line, user or site, None, asyncio.get_running_loop().create_future())
        return json.loads((await pool.run((setup, b""), job))[1:])["value"]

    return asyncio.create_task(run())


def pid(pool, site="a"):
    return start(pool, "return process.pid", site)


async def test_a_process_stays_warm_and_serves_one_tenant(pool):
    first, other, again = [await pid(pool, site) for site in "aba"]
    assert first == again != other


async def warm_up(pool):
    """Until the process counts as quick, so that it gets its calls in batches."""
    while not any(process.is_quick for process in pool._processes):
        await pid(pool)


async def test_the_calls_around_a_loop_and_a_crash_each_run_once(pool, tmp_path):
    await warm_up(pool)
    ran = tmp_path / "ran"
    faults = {3: LOOP, 8: "process.exit(7)", 15: "process.kill(process.pid, 'SIGKILL')"}
    note = f"require('fs').appendFileSync({json.dumps(str(ran))}, "
    calls = [start(pool, f"{note}'{n} '); {faults.get(n, '')}; return {n}") for n in range(40)]
    healthy = [n for n in range(40) if n not in faults]
    assert [await calls[n] for n in healthy] == healthy
    with pytest.raises(NodeStopped, match="code 7"):
        await calls[8]
    with pytest.raises(NodeStopped, match="signal 9"):
        await calls[15]
    assert calls[3].cancel()
    assert sorted(map(int, ran.read_text().split())) == list(range(40))


async def test_cancelling_kills_a_running_call_and_a_waiting_one_never_runs(pool, tmp_path):
    warm = await pid(pool)
    running, waiting = (
        start(pool, f"require('fs').mkdirSync({json.dumps(str(tmp_path / name))}); {LOOP}") for name in ("began", "ran")
    )
    await asyncio.sleep(0)
    eventually((tmp_path / "began").exists)  # it blocks the loop, so no other process starts meanwhile
    waiting.cancel()
    running.cancel()
    assert await pid(pool) != warm
    assert not psutil.pid_exists(warm)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("seed", range(2))
async def test_cancelling_calls_of_a_batch_loses_and_repeats_no_other(pool, tmp_path, seed):
    await warm_up(pool)
    ran, chance = tmp_path / "ran", random.Random(seed)
    note = f"require('fs').appendFileSync({json.dumps(str(ran))}, "
    calls = {n: start(pool, f"{note}'{n} '); return {n}") for n in range(300)}
    for n in sorted(chance.sample(range(10, 300), 6)):
        await asyncio.wait([calls[n - 5]])
        calls[n].cancel()
    await asyncio.wait(calls.values())
    kept = [n for n, call in calls.items() if not call.cancelled()]
    runs = Counter(map(int, ran.read_text().split()))
    assert [calls[n].result() for n in kept] == kept
    assert (set(runs.values()), set(kept) - set(runs)) == ({1}, set())


async def test_one_tenant_cannot_take_the_whole_pool(pool):
    loops = [start(pool, "await new Promise(() => {})") for _ in range(10)]
    pids = [await pid(pool, site) for site in "bcde"]
    assert sum(map(psutil.pid_exists, pids)) == 2
    assert all(each.cancel() for each in loops)


async def test_a_user_who_floods_two_tenants_leaves_room_in_both_for_others(pool, tmp_path):
    await asyncio.gather(
        *(start(pool, "await new Promise((go) => setTimeout(go, 200))", site, user) for site in "ab" for user in "wx")
    )
    began = tmp_path / "began"
    hang = f"require('fs').appendFileSync({json.dumps(str(began))}, '.'); await new Promise(() => {{}})"
    flood = [start(pool, hang, site, "flooder") for site in "ab" * 10]
    while not began.exists() or len(began.read_text()) < 2:
        await asyncio.sleep(0.02)
    assert [await start(pool, "return 1", site, "other") for site in "abcab"] == [1] * 5
    assert began.read_text() == ".."
    assert all(each.cancel() for each in flood)


async def test_busy_tenants_make_room_for_a_new_one(pool):
    async def keep_busy(site):
        while True:
            await start(pool, "await new Promise((go) => setTimeout(go, 2))", site)

    await asyncio.gather(*(pid(pool, site) for site in "abcd"))
    busy = [asyncio.create_task(keep_busy(site)) for site in "abcd" * 3]
    assert await pid(pool, "e")
    assert all(each.cancel() for each in busy)


async def test_a_call_that_a_dying_process_never_read_goes_to_another(pool):
    os.kill(doomed := await pid(pool), signal.SIGSTOP)
    call = pid(pool)
    await asyncio.sleep(0)
    os.kill(doomed, signal.SIGKILL)
    assert await call != doomed


@pytest.mark.parametrize("leftover", ["setTimeout(() => { for (;;); }, 50)", "setInterval(() => process.exit(), 50)"])
async def test_what_a_call_leaves_running_ends_with_its_process(pool, leftover):
    assert not psutil.pid_exists(await start(pool, f"{leftover}; return process.pid"))


async def test_long_messages_arrive_whole(pool):
    text = "é😀\n" * 300_000
    assert await start(pool, f"return {json.dumps(text)}") == text
