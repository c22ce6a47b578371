"""A second person's approval outlives the caller's next message."""

import json
import threading

import pytest

from tests.agents.model import call
from tests.agents.workers import new_chat, person, worker
from toolpane import agents

pytestmark = pytest.mark.anyio


async def waiting_for_finance(core, model, ledger, *then):
    model.script(call("pay", ledger=str(ledger), amount=5), *then)
    return await (await new_chat(core)).say("Pay it")


async def decide(core, ask, button="approve"):
    await core.asks.answer(ask, (await person(core, "manager")).user, button, None, verified=True)


@pytest.mark.parametrize(("button", "words"), [("approve", "Paid 5.0."), ("reject", "was rejected")])
async def test_the_outcome_comes_after_what_was_said_meanwhile(data_in_each_database, model, ledger, button, words):
    async with worker(data_in_each_database) as core:
        chat = await waiting_for_finance(core, model, ledger, "Not yet.", "Still not.", "It is decided.")
        await (await chat.say("Any news?")).say("And now?")
        assert (chat.status, (await chat.ask()).status, chat.last.text) == ("idle", "pending", "Still not.")
        assert "waiting for a member of finance" in model.results[0] and chat.conversation.deferred

        await decide(core, await chat.ask(), button)
        await chat.until(lambda: chat.last.text == "It is decided." and chat.status == "idle")
    assert model.messages[-1]["role"] == "tool" and words in model.results[1] and not chat.conversation.deferred
    assert json.dumps(model.messages).count('"name": "pay"') == 1
    assert ledger.read_text().count("paid") == (button == "approve")


async def test_a_decision_during_another_turn_is_not_lost_even_to_a_stop(core, model, ledger):
    chat = await waiting_for_finance(core, model, ledger, ["Not ", never := threading.Event()], "It is paid.")
    await chat.do(agents.send, "Any news?")
    await chat.until(lambda: chat.last.text == "Not ")
    await decide(core, ask := await chat.ask())
    await core.asks.watch(ask, chat.caller.user.id, 20, lambda current: not current.is_open)
    await chat.do(agents.stop)
    await chat.until(lambda: chat.last.text == "It is paid.")
    never.set()


async def test_a_model_that_repeats_the_call_waits_for_the_same_ask(core, model, ledger):
    chat = await waiting_for_finance(core, model, ledger, call("pay", ledger=str(ledger), amount=5), "Paid.")
    await (await chat.say("Any news?")).answer("approve", by=await person(core, "manager"))
    assert [each.status for each in chat.calls] == ["deferred", "done"] and not chat.conversation.deferred
    assert ledger.read_text().count("paid") == 1


async def test_a_tool_run_by_hand_gets_its_outcome_with_no_model(core, model, ledger):
    chat = await (await new_chat(core)).run("office/pay", ledger=str(ledger), amount=5)
    await decide(core, await (await chat.run("office/count")).ask())
    await chat.until(lambda: "Paid 5.0." in chat.last.text and chat.status == "idle")
    assert model.requests == []
