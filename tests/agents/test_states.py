"""Whatever people, the model and two workers do, in whatever order, a conversation stays sound."""

import asyncio
import contextlib
import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.agents.model import call, failure
from tests.agents.workers import make_agent, new_chat, worker
from tests.servers import write_files
from tests.sites.setup import Setup
from toolpane import agents
from toolpane.agents.conversations import Busy
from toolpane.jobs import scheduler
from toolpane.store import database
from toolpane.store.storage import Storage

pytestmark = pytest.mark.anyio

TALLY = """
    from toolpane import App, Context

    app = App("tally")

    @app.tool(verb="UPDATE")
    async def mark(key: str, context: Context):
        "Count the runs of one call."
        return await context.storage.update(key, lambda runs: runs + 1, 0)

    app.tool(verb="UPDATE", approval="caller", name="guarded")(mark)
"""
REPLIES = st.lists(st.sampled_from(["mark", "guarded", "ask", "text"]), max_size=3)
MOVES = st.sampled_from(["send", "send", "run", "answer", "answer", "stop", "retry", "crash", "settle", "settle"])
KEYS = map(str, itertools.count())


@pytest.fixture
async def cores(data_in_each_database, tmp_path, monkeypatch):
    data = data_in_each_database
    monkeypatch.setattr(scheduler, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(database, "TICK_SECONDS", 0.01)
    Setup(data).install(write_files(tmp_path / "tally", {"app.py": TALLY}), "acme")
    async with worker(data, lease_seconds=0.25) as first, worker(data, lease_seconds=0.25) as second:
        yield first, second


def piece(kind):
    if kind in ("mark", "guarded"):
        return call(kind, key=next(KEYS))
    return call("show_confirmation", question="Sure?") if kind == "ask" else "Words. "


async def make(move, chat):
    if move == "send":
        await chat.do(agents.send, "Go")
    elif move == "run":
        await chat.do(agents.run_tool, "tally/mark", {"key": next(KEYS)})
    elif move == "settle":
        await chat.settled()
    elif move == "crash":
        for task in chat.core.jobs.tasks:
            task.cancel()
    elif move != "answer":
        await chat.do(getattr(agents, move))
    elif any(entry.ask_id for entry in chat.entries):
        ask = await chat.ask()
        button = "approve" if ask.is_approval else "confirm"
        await chat.core.asks.answer(ask, chat.caller.user, button, None, verified=True)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    replies=st.lists(REPLIES, min_size=3, max_size=8),
    moves=st.lists(st.tuples(MOVES, st.integers(0, 1), st.sampled_from([0, 0.003, 0.02])), min_size=4, max_size=12),
)
async def test_no_call_runs_twice_and_no_conversation_sticks(cores, model, replies, moves):
    model.reset()
    model.otherwise = "The end."
    model.script(*([piece(kind) for kind in reply] or failure(500) for reply in replies))
    agent = await make_agent(
        cores[0], [{"app": "tally", "confirm": False}, {"app": "surfaces", "tools": ["show_confirmation"]}]
    )
    chat = await new_chat(cores[0], agent=agent)
    for move, which, pause in [("send", 0, 0), *moves]:
        chat.core = cores[which]
        with contextlib.suppress(Busy):
            await make(move, chat)
        await asyncio.sleep(pause)  # lets the next move land at another point of the turn
        await chat.refresh()

    await chat.do(agents.stop)
    await chat.until(lambda: chat.status == "idle")
    model.steps.clear()
    # The scripted model refuses a history whose calls and results do not pair up.
    assert (await chat.say("Still there?")).last.text == "The end."
    assert chat.entries == (await chat.do(agents.read)).entries
    runs = await Storage(chat.core.database, agent.site_id, "tally").query("")
    assert set(runs.values()) <= {1}
    for entry in chat.entries:
        assert not entry.is_open and entry.status != "running"
        if "key" in entry.arguments and entry.status != "interrupted":
            assert (entry.arguments["key"] in runs) == (entry.status == "done")
        if entry.ask_id:
            assert not (await chat.core.asks.find(entry.ask_id, chat.caller.user.id))[0].is_open
