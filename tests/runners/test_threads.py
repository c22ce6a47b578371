import asyncio
import contextvars
import sys
import threading

import pytest

from tests.servers import eventually
from toolpane import ToolError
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


def test_stuck_threads_hold_up_only_their_own_app_and_count_until_they_end():
    gate, entered, before = threading.Event(), [], handlers()

    def hang():
        entered.append(None)
        gate.wait()

    async def main():
        threads = Threads()
        stuck = [asyncio.create_task(threads.run("slow", hang)) for _ in range(THREADS_PER_APP)]
        queued = asyncio.create_task(threads.run("slow", str, 1))
        await asyncio.sleep(0)
        eventually(lambda: len(entered) == THREADS_PER_APP)
        for each in stuck:
            each.cancel()
        with pytest.raises(ToolError, match="all 32 of its threads are stuck"):
            await threads.run("slow", hang)
        assert await threads.run("other", str, 2) == "2"
        assert (queued.done(), len(handlers() - before)) == (False, THREADS_PER_APP + 1)
        gate.set()
        assert (await queued, await threads.run("slow", str, 3)) == ("1", "3")
        threads.close()

    asyncio.run(main())
