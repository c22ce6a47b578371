import asyncio
import contextvars
import sys
import threading

import pytest

from tests.servers import eventually
from toolpane.runners.threads import THREADS_PER_APP, Threads


def handlers():
    return {each for each in threading.enumerate() if each.name == "toolpane-handler"}


def test_a_thread_is_used_again_sees_the_calls_context_and_ends_on_close():
    request, before = contextvars.ContextVar("request"), handlers()

    async def main():
        threads = Threads()
        for number in range(5):
            request.set(number)
            assert await threads.run("app", request.get) == number
        with pytest.raises(SystemExit):
            await threads.run("app", sys.exit, 3)
        assert len(handlers() - before) == 1
        threads.close()

    asyncio.run(main())
    eventually(lambda: handlers() <= before)


def test_stuck_threads_hold_up_their_own_app_only_until_their_calls_end():
    gate = threading.Event()

    async def main():
        threads = Threads()
        stuck = [asyncio.create_task(threads.run("slow", gate.wait)) for _ in range(THREADS_PER_APP)]
        queued = asyncio.create_task(threads.run("slow", str, 1))
        await asyncio.sleep(0)
        assert await threads.run("other", str, 2) == "2"
        assert not queued.done()
        stuck[0].cancel()
        assert await queued == "1"
        gate.set()
        assert all(await asyncio.gather(*stuck[1:]))
        threads.close()

    asyncio.run(main())
