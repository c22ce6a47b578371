"""Turns across restarts, crashes and several workers."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from tests.agents.model import call
from tests.agents.workers import eventually, new_chat, person, worker
from tests.servers import write_files
from tests.sites.setup import Setup
from toolpane import agents
from toolpane.jobs import scheduler

pytestmark = pytest.mark.anyio

CONFIRM = call("show_confirmation", question="Sure?")


@pytest.fixture(autouse=True)
def _quick_sweep(monkeypatch):
    monkeypatch.setattr(scheduler, "LOOK_SECONDS", 0.05)


async def die(core):
    """All that a killed worker was doing ends where it stands."""
    core.jobs.stopping = True
    for task in (tasks := list(core.jobs.tasks)):
        task.cancel()
    await asyncio.wait(tasks)


async def test_an_approval_while_no_worker_ran_agents_resumes_the_turn_once(data_in_each_database, model, ledger):
    data = data_in_each_database
    model.script(call("pay", ledger=str(ledger), amount=5), "Paid.")
    async with worker(data) as first:
        chat = await (await new_chat(first)).say()
        ask = await chat.ask()
    async with worker(data, runs_agents=False) as between:
        await between.asks.answer(ask, (await person(between, "manager")).user, "approve", None, verified=True)
    assert len(model.requests) == 1

    async with worker(data) as chat.core, worker(data):
        await eventually(lambda: len(model.requests) > 1)  # with nobody reading
        await chat.until(lambda: chat.status == "idle")
    assert (chat.last.text, len(model.requests), ledger.read_text().count("paid")) == ("Paid.", 2, 1)


async def test_another_worker_streams_stops_and_answers(core, data, model):
    model.script(["So far ", gate := threading.Event()], CONFIRM, "Done.")
    chat = await new_chat(core)
    await chat.do(agents.send, "Go")
    async with worker(data) as chat.core:
        await chat.until(lambda: chat.last.text == "So far ")
        await chat.do(agents.stop)
        assert (await chat.settled()).last.status == "cancelled"
        gate.set()
        await agents.send(core, chat.caller, chat.id, "Again")
        assert (await (await chat.settled()).answer("confirm")).last.text == "Done."
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("settings", "step", "told"),
    [
        ({"ask_days": 0.1 / 86_400}, CONFIRM, '"status":"expired"'),
        ({}, call("loader", timeout=0.1), '"name":"ready"'),
        ({}, call("loader", poll="/tools/job?name=a&polls=2"), '"message":"Step 2"'),
    ],
    ids=["expiry", "timeout", "polls"],
)
async def test_the_clock_resumes_a_turn_that_nobody_reads(data, model, settings, step, told):
    model.script(step, "Then.")
    async with worker(data, **settings) as core:
        await (await new_chat(core)).do(agents.send, "Go")
        await eventually(lambda: len(model.requests) == 2)
    assert told in model.results[0]


async def test_a_reply_that_was_streaming_when_its_worker_died_is_asked_for_again(data, model):
    model.script(call("count"), ["Half", gate := threading.Event()], "Whole.")
    async with worker(data, lease_seconds=0.3) as first:
        chat = await new_chat(first, [{"app": "office", "confirm": False}])
        await chat.do(agents.send, "Go")
        await chat.until(lambda: chat.last.text == "Half")
        await die(first)
    gate.set()
    async with worker(data) as chat.core:
        assert [entry.text for entry in (await chat.settled()).entries] == ["Go", "1", "Whole."]


async def test_a_long_call_keeps_its_lease(data, model):
    model.script(call("block", seconds=1.5), "Done.")
    async with worker(data, lease_seconds=0.6) as first, worker(data):
        chat = await (await new_chat(first)).say()
    assert (chat.calls[0].status, chat.last.text) == ("done", "Done.")


FATAL = """
    import os
    from toolpane import App

    app = App("fatal")

    @app.tool(verb="UPDATE")
    async def wire(ledger: str):
        "Send money, and take the process down before it can say so."
        with open(ledger, "a") as file:
            print("wired", file=file)
        os.kill(os.getpid(), 9)
"""
DOOMED = """
import asyncio, sys
from tests.agents.workers import *

async def main():
    async with worker(sys.argv[1], lease_seconds=0.5) as core:
        await agents.run_tool(core, await person(core), sys.argv[2], "fatal/wire", {"ledger": sys.argv[3]})
        await asyncio.sleep(60)

asyncio.run(main())
"""


async def test_a_call_under_way_in_a_killed_process_is_never_repeated(data, model, ledger, tmp_path, pytestconfig):
    Setup(data).install(write_files(tmp_path / "fatal", {"app.py": FATAL}), "acme")
    async with worker(data) as core:
        chat = await new_chat(core, [{"app": "fatal"}])
    doomed = subprocess.run([sys.executable, "-c", DOOMED, data, chat.id, ledger], cwd=pytestconfig.rootpath)
    assert doomed.returncode == -9

    model.script("I will not repeat it.")
    async with worker(data) as chat.core:
        await chat.settled()
        assert (chat.calls[0].status, chat.last.kind, ledger.read_text()) == ("interrupted", "notice", "wired\n")
        await chat.say("What happened?")
    assert "may or may not" in model.results[0]


async def test_after_an_interrupted_call_the_model_does_not_get_to_repeat_it(data, model):
    model.otherwise = [call("misbehave", how="hang"), call("echo", value=1)]
    async with worker(data, lease_seconds=0.3) as first:
        chat = await new_chat(first)
        await chat.do(agents.send, "Go")
        await chat.until(lambda: chat.calls)
        await die(first)
    async with worker(data) as chat.core:
        await chat.settled()
    assert ([each.status for each in chat.calls], len(model.requests)) == (["interrupted", "cancelled"], 1)


async def test_a_worker_that_stops_hands_its_turn_over_between_steps(data, model):
    model.script([gate := threading.Event(), call("count")], "Done.")
    async with worker(data, lease_seconds=600) as first:
        chat = await new_chat(first, [{"app": "office", "confirm": False}])
        await chat.do(agents.send, "Go")
        await eventually(lambda: model.requests)
        first.begin_stop()
        gate.set()
    async with worker(data) as chat.core:
        assert ((await chat.settled()).last.text, json.loads(model.results[0])) == ("Done.", 1)


def test_starting_imports_no_model_or_mcp_library():
    code = "import sys, toolpane.agents; print({'pydantic_ai', 'mcp', 'openai', 'anthropic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
