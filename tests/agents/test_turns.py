import json
import threading

import pytest

from tests.agents.model import HANG_UP, Call, Ending, call, failure
from tests.agents.workers import eventually, make_agent, new_chat, person, worker
from toolpane import agents
from toolpane.agents import turns
from toolpane.asks.views import view_of
from toolpane.errors import NotFound, Refused
from toolpane.installs import switches
from toolpane.sites import members
from toolpane.sites.authority import OPERATOR
from toolpane.store.audit.search import Filter, search

pytestmark = pytest.mark.anyio

FORM = call("show_form", fields=[{"name": "room"}])


def shape(chat):
    return [(entry.kind, entry.status) for entry in chat.entries]


async def test_a_turn_calls_a_tool_as_the_user_and_the_model_reads_only_its_text(core, model):
    model.script(["One moment.", call("show_card", title="Move", status="Late")], "There it is.")
    chat = await (await new_chat(core, instructions="Be brief.")).say("How is the move?")

    assert [entry.kind for entry in chat.entries] == ["user", "assistant", "call", "assistant"]
    assert (chat.status, chat.conversation.title, chat.last.text) == ("idle", "How is the move?", "There it is.")
    assert chat.calls[0].surface["components"] and chat.calls[0].arguments["title"] == "Move"
    assert model.messages[0] == {"role": "system", "content": "Be brief."}
    assert "Late" in model.results[0] and "component" not in json.dumps(model.messages)
    await core.calls.audit.flush()
    [record] = (await core.database.scan(search, Filter(target="show_card"), 10)).entries
    assert (record.actor, record.door, record.target) == ("member@example.com", "chat", "show_card")


async def test_a_click_resolves_the_call_with_its_action_and_data_model_alone(core, model):
    model.script(FORM, call("show_related_questions", questions=["When?"]), "Soon.")
    chat = await (await new_chat(core)).say()
    assert (chat.status, chat.last.status, len(model.requests)) == ("waiting", "waiting", 1)
    await eventually(lambda: not core.jobs.tasks)

    await chat.answer("submit", {"room": "Attic"})
    button = (await chat.ask()).surface["components"][-1]["id"]
    await chat.answer(button)

    form, question = map(json.loads, model.results)
    assert form == {"action": form["action"], "dataModel": {"room": "Attic"}}
    assert list(form["action"]) == ["name", "surfaceId", "sourceComponentId", "timestamp"]
    assert (question["action"]["name"], question["dataModel"], chat.last.text) == ("When?", {}, "Soon.")


@pytest.mark.parametrize(("button", "status", "count"), [("approve", "answered", 1), ("reject", "answered", None)])
async def test_a_write_waits_for_its_caller(core, model, button, status, count):
    model.script(call("count"), "Done.")
    chat = await (await new_chat(core)).say()
    ask = await chat.ask()
    assert (ask.is_approval, str(ask.answered_by)) == (True, "caller")

    told = json.loads((await chat.answer(button)).calls[0].text)
    assert (told["status"], told.get("result")) == (status, count)


async def test_equal_writes_in_two_conversations_are_two_writes(core, model):
    model.script(call("count"), call("count"), "Done.", "Done.")
    chats = [await (await new_chat(core)).say() for _ in range(2)]
    assert [json.loads((await chat.answer("approve")).calls[0].text)["result"] for chat in chats] == [1, 2]


async def test_the_author_can_turn_the_prompt_off(core, model):
    model.script(call("count"), "Done.")
    await (await new_chat(core, [{"app": "office", "confirm": False}])).say()
    assert model.results == ["1"]


async def test_a_tool_with_its_own_approval_asks_only_its_approver(core, model, ledger):
    model.script(call("pay", ledger=str(ledger), amount=5), "Paid.")
    chat = await (await new_chat(core)).say()
    assert str((await chat.ask()).answered_by) == "group:finance"

    await chat.answer("approve", by=await person(core, "manager"))
    assert (chat.last.text, ledger.read_text()) == ("Paid.", "paid 5.0 as member@example.com\n")
    assert json.loads(model.results[0])["result"] == "Paid 5.0."


async def test_an_admins_approval_holds_for_agents_too(core, model):
    served = await switches.find_served(core.database, core.versions, (await person(core)).site, "office")
    await core.database.write(switches.set_approval, OPERATOR, served, ["count"], "admin")
    chat = await (await new_chat(core, [{"app": "office", "confirm": False}])).run("office/count")
    assert str((await chat.ask()).answered_by) == "admin"


async def test_a_chain_of_asks_is_one_call_and_keeps_passwords_from_the_model(core, model, ledger):
    model.script(call("request_leave", ledger=str(ledger)), "Granted.")
    chat = await (await new_chat(core)).say()
    await chat.answer("send", {"days": 3, "pin": "hunter2"})
    assert (chat.status, len(model.requests)) == ("waiting", 1)

    await chat.answer("confirm", by=await person(core, "admin"))
    first, second = map(json.loads, model.results[0].splitlines())
    assert (first["dataModel"]["days"], second["result"]["verified"]) == (3, True)
    assert "result" not in first
    assert "hunter2" not in json.dumps(model.requests)


async def test_typing_cancels_the_ask_and_the_calls_behind_it_and_tells_the_model(core, model):
    model.script([FORM, call("count")], "As you wish.")
    chat = await (await new_chat(core, [{"app": "office", "confirm": False}, {"app": "surfaces"}])).say()
    await chat.say("Never mind")

    assert (await chat.ask()).status == "cancelled"
    assert [each.status for each in chat.calls] == ["cancelled", "cancelled"]
    assert ["new message instead" in result for result in model.results] == [True, True]
    assert model.messages[-1] == {"role": "user", "content": "Never mind"}


async def test_typing_while_an_approved_call_runs_waits_for_its_result(core, model, ledger, tmp_path):
    model.script(call("pay", ledger=str(ledger), amount=5, gate=str(tmp_path / "gate")), "It went through.")
    chat = await (await new_chat(core)).say()
    manager = await person(core, "manager")
    await core.asks.answer(await chat.ask(), manager.user, "approve", None, verified=True)
    assert (await chat.say("Well?")).status == "waiting"

    (tmp_path / "gate").touch()
    await chat.until(lambda: chat.status == "idle")
    assert "Paid 5.0." in model.results[0] and chat.last.text == "It went through."


async def test_stop_keeps_the_text_so_far_and_retry_replaces_it(core, model):
    model.script(call("echo", value=7), ["It is ", gate := threading.Event(), "never seen"], "It is 7.")
    chat = await new_chat(core)
    await chat.do(agents.send, "What is it?")
    await chat.until(lambda: chat.last.text == "It is ")
    assert chat.last.status == "running"
    with pytest.raises(Refused, match="still working"):
        await chat.do(agents.send, "Hurry")

    await chat.do(agents.stop)
    assert ((await chat.settled()).last.text, chat.last.status) == ("It is ", "cancelled")
    gate.set()
    await chat.do(agents.retry)
    assert [entry.text for entry in (await chat.settled()).entries] == ["What is it?", "7", "It is 7."]
    assert model.requests[-1]["messages"] == model.requests[-2]["messages"]


async def test_stop_cuts_off_a_read_and_cancels_an_ask(core, model):
    model.script(call("misbehave", how="hang"), FORM)
    chat = await new_chat(core)
    await chat.do(agents.send, "Go")
    await chat.until(lambda: chat.calls and chat.last.status == "running")
    await chat.do(agents.stop)
    assert (await chat.settled()).last.status == "cancelled"

    await (await chat.say()).do(agents.stop)
    assert ((await chat.settled()).status, (await chat.ask()).status, len(model.requests)) == ("idle", "cancelled", 2)


async def test_a_stop_that_comes_just_as_the_turn_pauses_is_not_lost(core, model, monkeypatch):
    async def stop_first(lease, *arguments, **options):
        await chat.do(agents.stop)
        return await pause(lease, *arguments, **options)

    pause, chat = turns.TurnLog.pause, await new_chat(core)
    monkeypatch.setattr(turns.TurnLog, "pause", stop_first)
    model.script(FORM)
    assert ((await chat.say()).status, (await chat.ask()).status) == ("idle", "cancelled")


async def test_a_models_mistakes_go_back_to_it(core, model):
    mistakes = [call("ecko"), Call("echo", '{"value": '), Call("echo", "[]"), call("echo"), Call("no such!", "")]
    model.script(mistakes, "Sorry.")
    chat = await (await new_chat(core)).say()

    assert {each.status for each in chat.calls} == {"failed"} and chat.last.text == "Sorry."
    wanted = ["did you mean `echo`", "one JSON object", "one JSON object", "`value` is required", "no tool `no_such_`"]
    assert all(words in result for words, result in zip(wanted, model.results, strict=True))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (failure(401, "Incorrect API key: sk-key-of-the-scripted-model"), "refused the server's key"),
        (failure(400, "Bad: sk-key-of-the-scripted-model"), "refused the request"),
        (failure(404, "No such model", "model_not_found"), "no model of this name"),
        (failure(429), "too many requests"),
        (failure(500), "provider failed"),
        (["Half a", HANG_UP], "broke off"),
        (["Half a", Ending(None)], "broke off"),
        (["Half a", call("echo", value=1), Ending("content_filter")], "content filter"),
        (failure(429, retry_after=40), "Retry in 40 s"),
        ("", "empty"),
        ([call("echo", value=1)] * 33, "limit of 32 calls"),
    ],
)
async def test_a_providers_failure_is_told_in_plain_words_and_retry_works(core, model, caplog, step, words):
    model.script(step, "Here.")
    chat = await (await new_chat(core)).say()
    assert (chat.status, chat.last.kind, chat.last.status) == ("idle", "notice", "failed")
    assert [each.status for each in chat.entries[1:-1]] == ["cancelled"] * ("Half a" in str(step))
    assert words in chat.last.text and "sk-key" not in chat.last.text + caplog.text

    await chat.do(agents.retry)
    assert [entry.text for entry in (await chat.settled()).entries] == ["Hello", "Here."]


async def test_a_wait_for_a_busy_provider_is_explained(core, model):
    model.script(failure(429, retry_after=0.3), "Here.")
    chat = await new_chat(core)
    await chat.do(agents.send, "Hello")
    await chat.until(lambda: chat.last.delay == "The model is busy. Trying again in 1 s…")
    assert [(each.text, each.delay) for each in (await chat.settled()).entries[1:]] == [("Here.", "")]


@pytest.mark.parametrize("words", [[], ["So far "]])
async def test_silence_is_limited(data, model, words):
    model.script([*words, never := threading.Event()])
    async with worker(data, model_silence_seconds=0.5) as core:
        chat = await (await new_chat(core)).say()
    never.set()
    assert "did not answer in time" in chat.last.text
    assert [(each.text, each.status) for each in chat.entries[1:-1]] == [(each, "cancelled") for each in words]


async def test_an_empty_reply_after_a_call_gets_a_note(core, model):
    model.script(call("echo", value=1), "")
    chat = await (await new_chat(core)).say()
    assert (shape(chat)[-1], chat.last.text) == (("notice", "done"), "The model's reply was empty.")


@pytest.mark.parametrize("step", [failure(500), ["Wor", HANG_UP], ""])
async def test_a_retry_that_fails_keeps_the_good_reply(core, model, step):
    model.script("Good.", step, "Better.")
    chat = await (await new_chat(core)).say()
    await chat.do(agents.retry)
    assert shape(await chat.settled()) == [("user", "done"), ("assistant", "done"), ("notice", "failed")]
    assert chat.entries[1].text == "Good."
    await chat.do(agents.retry)
    assert [entry.text for entry in (await chat.settled()).entries] == ["Hello", "Better."]
    assert "Good." not in json.dumps(model.requests)


async def test_a_request_that_comes_again_does_nothing(core, model):
    model.otherwise = "Hi."
    chat = await new_chat(core)
    for _ in range(2):
        for key, request in enumerate([(agents.send, "Hello"), (agents.retry,), (agents.run_tool, "office/count", {})]):
            await chat.do(*request, key=str(key))
            await chat.do(*request, key=str(key))
            await chat.settled()
    assert ([entry.text for entry in chat.entries], len(model.requests)) == (["Hello", "Hi.", "/count", "1"], 2)


async def test_conversations_are_renamed_and_searched(core, model):
    model.script("Ask ÉMILE.", "No idea.")
    first, second = [await (await new_chat(core)).say("Hello there") for _ in range(2)]
    await first.do(agents.rename_conversation, " Rent, 100% ")

    async def found(search):
        return [each.id for each in await agents.list_conversations(core.database, first.caller, search=search)]

    assert (await first.settled()).conversation.title == "Rent, 100%"
    assert await found("hello") == [second.id, first.id]
    assert [await found(each) for each in ("émile", "0%", "assistant")] == [[first.id], [first.id], []]
    with pytest.raises(Refused, match="one line"):
        await first.do(agents.rename_conversation, "a\0b")


@pytest.mark.parametrize(("limit", "value", "requests"), [("MAX_STEPS", 3, 3), ("MAX_TOKENS", 200, 2)])
async def test_a_turn_is_bounded(core, model, monkeypatch, limit, value, requests):
    monkeypatch.setattr(turns, limit, value)
    model.otherwise = call("echo", value=1)
    chat = await (await new_chat(core)).say()
    assert (len(model.requests), chat.status) == (requests, "idle") and f"limit of {value}" in chat.last.text


async def test_a_persons_answer_renews_the_bound(core, model, monkeypatch):
    monkeypatch.setattr(turns, "MAX_STEPS", 1)
    model.script(FORM, "Booked.")
    assert (await (await (await new_chat(core)).say()).answer("submit", {"room": "A"})).last.text == "Booked."


async def test_a_user_first_tool_is_offered_for_one_message(core, model):
    model.script(call("show_feedback"), "No.", call("show_feedback"), "Thanks.", "Bye.")
    chat = await (await new_chat(core, [{"app": "surfaces", "user_first": ["show_feedback"]}])).say()
    assert "show_feedback" not in model.tools and "no tool" in model.results[0]

    await (await chat.say("Rate it", ["surfaces/show_feedback"])).answer("submit", {"rating": 4, "comment": ""})
    assert "show_feedback" in model.tools
    await chat.say("Bye")
    assert "show_feedback" not in model.tools


async def test_tools_run_with_no_model_and_a_later_model_sees_them(data, model):
    async with worker(data, model="") as core:
        chat = await (await new_chat(core)).run("office/count")
        await (await chat.run("surfaces/show_confirmation", question="Sure?")).answer("confirm")
        assert shape(chat) == [("user", "done"), ("call", "done")] * 2
        assert ((await chat.say()).last.text, model.requests) == (agents.NO_MODEL, [])

    model.script("You counted to one.")
    async with worker(data) as chat.core:
        await chat.do(agents.retry)
        assert (await chat.settled()).last.text == "You counted to one." and model.results[0] == "1"


@pytest.mark.parametrize(("name", "words"), [("nobody:x", "not set up"), ("ollama:x", "OLLAMA_BASE_URL")])
async def test_a_model_that_is_not_set_up_says_so(data, name, words):
    async with worker(data, model=name) as core:
        assert words in (await (await new_chat(core)).say()).last.text


async def test_a_viewer_reaches_only_tools_that_read(core, model):
    model.script(call("count"), "I cannot.")
    chat = await (await new_chat(core, [{"app": "office", "confirm": False}], caller="viewer")).say()
    assert "echo" in model.tools and not {"count", "pay"} & set(model.tools) and chat.calls[0].status == "failed"
    with pytest.raises(NotFound):
        await chat.run("office/count")


async def test_rights_are_those_of_the_moment_of_the_call(core, model):
    model.script([FORM, call("count")], "Oh.")
    chat = await (await new_chat(core, [{"app": "office", "confirm": False}, {"app": "surfaces"}])).say()
    await core.database.write(
        members.change_member, OPERATOR, chat.caller.site.id, "member@example.com", "viewer", None
    )
    assert "is a viewer" in (await chat.answer("cancel")).calls[1].text


async def test_a_conversation_is_its_owners_alone(core, model):
    model.script(FORM)
    chat = await (await new_chat(core)).say()
    for other in (await person(core, "admin"), await person(core, "outsider", "other")):
        assert await agents.list_conversations(core.database, other) == []
        for operation, *rest in [(agents.read,), (agents.send, "Hi"), (agents.stop,), (agents.delete_conversation,)]:
            with pytest.raises(NotFound):
                await operation(core, other, chat.id, *rest)

    await chat.do(agents.delete_conversation)
    assert (await core.asks.find(chat.last.ask_id, chat.caller.user.id))[0].status == "cancelled"
    assert await agents.list_conversations(core.database, chat.caller) == []


async def test_conversations_come_in_pages_and_outlive_their_agent(core):
    agent, member = await make_agent(core), await person(core)
    older, newer = await new_chat(core, agent=agent), await new_chat(core, agent=agent)
    await older.run("office/echo", value=1)
    [first] = await agents.list_conversations(core.database, member, agent.id, limit=1)
    [second] = await agents.list_conversations(core.database, member, before=first.updated_at)
    assert (first.id, second.id) == (older.id, newer.id)

    await agents.delete_agent(core, member, agent.id)
    assert len((await older.do(agents.read)).entries) == 2
    with pytest.raises(NotFound, match="No such agent"):
        await older.say()


@pytest.mark.parametrize("text", ["", " \n", "x" * 100_001], ids=["empty", "blank", "long"])
async def test_a_message_has_a_length(core, text):
    with pytest.raises(Refused, match="1 to 100,000"):
        await (await new_chat(core)).say(text)


async def test_a_visitor_is_not_sent_to_the_servers_log(core, model):
    agent, admin = await make_agent(core), await person(core, "admin")
    widget = agents.Widget(("https://shop.example.com",), ("office/misbehave",))
    token = await agents.visitor_token(core.vault, await agents.set_widget(core, admin, agent.id, widget), "ann")
    chat = await new_chat(core, agent=agent, caller=await agents.visitor_of(core, token, widget.origins[0]))
    assert (await chat.run("office/misbehave", how="crash")).last.text.startswith("It failed.")
    assert (await chat.run("office/misbehave", how="refuse")).last.text == "No such order."

    served = await switches.find_served(core.database, core.versions, admin.site, "office")
    await core.database.write(switches.set_approval, OPERATOR, served, ["misbehave"], "caller")
    model.script(call("misbehave", how="crash"), "Sorry.")
    await chat.say()
    ask = await chat.ask()
    await chat.answer("approve")
    view = await view_of(core.asks, *await core.asks.find(ask.id, chat.caller.user.id))
    told = "It failed. It may or may not have taken effect."
    assert (view.result["text"], json.loads(model.results[-1])["result"]) == (told, told)
