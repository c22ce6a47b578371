import json

import pytest

from tests.agents.model import call, failure
from tests.agents.workers import new_chat, worker
from toolpane.agents import turn_log

pytestmark = pytest.mark.anyio

ECHO = [{"app": "office", "tools": ["echo"]}]


@pytest.fixture
async def small(data):
    async with worker(data, model_context=2000) as core:
        yield core


async def test_the_oldest_turns_are_left_out_whole(small, model):
    chat = await new_chat(small, ECHO)
    for number in range(8):
        model.script(call("echo", value="é" * 200), f"Answer {number}")
        assert (await chat.say(f"Question {number}")).last.text == f"Answer {number}"

    asked = [each["content"] for each in model.messages if each["role"] == "user"]
    assert model.messages[0]["role"] == "user" and asked == [f"Question {n}" for n in range(8 - len(asked), 8)]
    assert 2 <= len(asked) <= 5 and len(chat.entries) == 24


async def test_a_result_that_fills_the_context_is_cut_and_the_question_stays(small, model):
    model.script(call("show_table", data=[{"a": "x" * 60}] * 3), call("show_card", title="y" * 9000), "Done.")
    await (await new_chat(small, [{"app": "surfaces", "tools": ["show_card", "show_table"]}])).say("Question")
    assert model.messages[0]["content"] == "Question" and len(model.results) == 1
    assert len(model.results[0]) < 4000 and "characters were left out" in model.results[0]


async def test_a_context_smaller_than_expected_gets_less_history(core, model):
    chat, model.otherwise = await new_chat(core, ECHO), "Noted."
    for _ in range(4):
        await chat.say("x" * 10_000)
    full = failure(400, "This model's maximum context length is 8192 tokens.", "context_length_exceeded")
    model.otherwise = lambda request: full if len(json.dumps(request)) > 24_000 else "It fits."
    assert (await chat.say("And now?")).last.text == "It fits."


async def test_a_turn_longer_than_what_is_read_back_keeps_its_question(core, model, monkeypatch):
    monkeypatch.setattr(turn_log, "MAX_ENTRIES", 3)
    model.script(*[call("show_confirmation", question="More?")] * 3, "Done.")
    chat = await (await new_chat(core)).say("Question")
    for _ in range(3):
        await chat.answer("confirm")
    assert (chat.last.text, model.messages[0]["content"], len(model.results)) == ("Done.", "Question", 1)
