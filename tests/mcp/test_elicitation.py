import pytest
from mcp import Client
from mcp.types import ElicitResult

from tests.mcp.wire import APPS_CLIENT, ERAS, Session, call, notification
from tests.servers import eventually, text_of

BOOKING = {"purpose": "chess", "room": "Library", "seats": 6}
BOOKED = "Library is booked for chess, with 6 seats."
ACCEPT = {"action": "accept", "content": BOOKING}


@pytest.fixture
def client(server):
    return server.client("booking", elicitation={"form": {}, "url": {}})


def retry(client, tool, asked, response, **changes):
    responses = dict.fromkeys(asked["inputRequests"], response)
    params = {"name": tool, "requestState": asked["requestState"], "inputResponses": responses}
    return client.send("tools/call", **params | changes).json()


def respond(prompt, result):
    return {"jsonrpc": "2.0", "id": prompt["id"], "result": result}


def answer_on_page(server, url, label, data=None):
    components = server.http.get(f"{url}/view").json()["surface"]["components"]
    button = next(each["id"] for each in components if each.get("label") == label)
    server.http.post(f"{url}/answer", json={"componentId": button, "dataModel": data}).raise_for_status()


@pytest.mark.parametrize(
    ("capabilities", "tool", "mode"),
    [
        ({"elicitation": {}}, "book", "form"),
        ({"elicitation": {"form": {}, "url": {}}}, "book", "form"),
        ({"elicitation": {"url": {}}}, "book", "url"),
        ({"elicitation": {"form": {}, "url": {}}}, "set_lock", "url"),
        ({"elicitation": {"form": {}, "url": {}}}, "demolish", "url"),
        ({"elicitation": {}}, "set_lock", None),
        ({"elicitation": {}}, "demolish", None),
        ({"elicitation": {"form": {}, "url": {}}}, "heat", None),
        ({"elicitation": {}} | APPS_CLIENT, "book", None),
        ({}, "book", None),
    ],
)
def test_a_client_gets_the_best_prompt_that_it_has_or_else_the_link(server, tag, capabilities, tool, mode):
    result = server.client("booking", **capabilities).call(tool, tag=tag)
    assert [each["params"]["mode"] for each in result.get("inputRequests", {}).values()] == ([mode] if mode else [])
    assert mode or result["_meta"]["toolpane/ask"]["url"] in text_of(result)


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
async def test_an_approval_is_given_on_its_page_by_url_mode(server, mode, tag, runs):
    async def visit(context, params):
        assert (params.mode, runs()) == ("url", [])
        answer_on_page(server, params.url, "Approve")
        return ElicitResult(action="accept")

    async with Client(f"{server.url}/mcp/booking", mode=mode, elicitation_callback=visit) as client:
        result = await client.call_tool("demolish", {"tag": tag})
    assert (result.structured_content["result"], runs()) == ("The room is gone.", ["demolish"])


def test_accepting_a_url_prompt_approves_nothing(twin, tag, runs):
    client = twin.client("booking", elicitation={"url": {}})
    forged = {"action": "accept", "content": {"action": "approve"}}
    result = retry(client, "demolish", client.call("demolish", tag=tag), forged)["result"]
    assert (result["structuredContent"]["status"], runs()) == ("pending", [])


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize(
    "response",
    [{"action": "decline"}, {"action": "cancel"}, {"action": "accept", "content": BOOKING | {"seats": 99}}],
    ids=["decline", "cancel", "invalid"],
)
async def test_a_prompt_without_a_valid_answer_is_no_rejection(server, mode, response, tag, runs):
    async def reply(context, params):
        return ElicitResult(**response)

    async with Client(f"{server.url}/mcp/booking", mode=mode, elicitation_callback=reply) as client:
        result = await client.call_tool("book", {"tag": tag})
        ask = result.structured_content["ask"]
        assert (result.is_error, ask["status"], runs()) == (False, "pending", ["book"])
        assert "answer" in result.structured_content["text"]
        answer_on_page(server, ask["url"], "Book", BOOKING)
        assert (await client.call_tool("wait_for_answer", {"id": ask["id"]})).structured_content["result"] == BOOKED


def test_a_replayed_retry_writes_once_on_any_worker(client, twin, tag, runs):
    asked = client.call("book", tag=tag)
    changed = {"action": "accept", "content": BOOKING | {"seats": 1}}
    for each, response in [(twin.client("booking"), ACCEPT), (client, ACCEPT), (client, changed)]:
        assert retry(each, "book", asked, response)["result"]["structuredContent"]["result"] == BOOKED
    assert runs() == ["book", "save"]


def test_a_replay_of_a_finished_chain_does_not_say_that_it_waits(client, tag, runs):
    first = client.call("plan", tag=tag)
    retry(client, "plan", retry(client, "plan", first, ACCEPT)["result"], ACCEPT | {"content": {"drink": "tea"}})
    replayed = retry(client, "plan", first, ACCEPT)["result"]
    assert "Waiting" not in text_of(replayed)
    assert client.wait(replayed["structuredContent"]["ask"])["dataModel"] == {"drink": "tea"}
    assert runs() == ["plan", "ask_catering", "order"]


def test_a_retry_without_the_answer_is_asked_again_and_the_handler_does_not_run(client, tag, runs):
    asked = client.call("book", tag=tag)
    again = retry(client, "book", asked, ACCEPT, inputResponses={"other": ACCEPT})["result"]
    assert (again["inputRequests"], runs()) == (asked["inputRequests"], ["book"])


def test_an_answer_to_a_question_that_was_not_asked_is_refused(server, client, tag, runs):
    asked, session = client.call("book", tag=tag), Session(server, "booking")
    state = asked["requestState"]
    forged = [None, "", state[:-8], "A" + state[1:], session.headers["mcp-session-id"]]
    replies = [retry(client, "book", asked, ACCEPT, requestState=each) for each in forged]
    replies += [retry(client, "plan", asked, ACCEPT), retry(server.client("probe"), "book", asked, ACCEPT)]
    replies += [session.post(respond({"id": id}, ACCEPT)).json() for id in (1, state)]
    assert all("did not ask you" in reply["error"]["message"] for reply in replies)
    assert runs() == ["book"]


@pytest.mark.parametrize("version", ["2025-11-25", "2025-06-18"])
def test_a_2025_response_may_reach_another_worker_and_be_sent_twice(server, twin, version, tag, runs):
    session = Session(server, "booking", version, elicitation={})
    with session.stream(call("book", tag=tag)) as heard:
        response = respond(next(heard), ACCEPT)
        assert [session.post(response, via).status_code for via in (twin, server, twin)] == [202] * 3
        assert [message["result"]["structuredContent"]["result"] for message in heard] == [BOOKED]
    assert runs() == ["book", "save"]


def test_a_2025_client_that_fails_on_the_prompt_gets_the_link_from_any_worker(server, twin, tag):
    session = Session(server, "booking", elicitation={})
    with session.stream(call("book", tag=tag)) as heard:
        session.post({"jsonrpc": "2.0", "id": next(heard)["id"], "error": {"code": -32601, "message": "No"}}, twin)
        assert next(heard)["result"]["structuredContent"]["ask"]["status"] == "pending"


def test_a_2025_call_says_pending_in_time_and_a_later_response_still_counts(twin, tag, runs):
    session = Session(twin, "booking", elicitation={})
    with session.stream(call("book", tag=tag)) as heard:
        prompt, reply = heard
    ask = reply["result"]["structuredContent"]["ask"]
    assert ask["status"] == "pending"
    session.post(respond(prompt, ACCEPT))
    assert (twin.client("booking").wait(ask)["result"], runs()) == (BOOKED, ["book", "save"])


def test_a_call_given_up_for_a_new_message_leaves_its_ask_pending(server, tag, runs):
    session, message = Session(server, "booking", elicitation={}), call("book", tag=tag)
    with session.stream(message) as heard:
        prompt = next(heard)
        session.post(notification("notifications/cancelled", requestId=message["id"]))
        assert list(heard) == []
    assert session.result(call("runs", tag=tag))["structuredContent"] == {"result": ["book"]}
    session.post(respond(prompt, ACCEPT))
    eventually(lambda: runs() == ["book", "save"])


def test_a_2025_form_is_taken_down_when_the_page_answers_first(server, tag):
    client, session = server.client("booking"), Session(server, "booking", elicitation={})
    first = client.ask("plan", tag=tag)
    answer_on_page(server, first["url"], "Book", BOOKING)
    second = client.wait(first)["ask"]
    with session.stream(call("wait_for_answer", id=first["id"])) as heard:
        prompt = next(heard)
        answer_on_page(server, second["url"], "Order", {"drink": "tea"})
        cancelled, reply = heard
    assert (cancelled["method"], cancelled["params"]) == ("notifications/cancelled", {"requestId": prompt["id"]})
    assert reply["result"]["structuredContent"]["dataModel"] == {"drink": "tea"}


def test_a_repeated_2025_call_shares_the_approval_and_both_are_told_that_it_is_complete(server, tag, runs):
    session = Session(server, "booking", elicitation={"url": {}})
    with session.stream(call("demolish", tag=tag)) as one, session.stream(call("demolish", tag=tag)) as two:
        first, second = next(one), next(two)
        assert first["params"] == second["params"]
        assert first["id"] != second["id"]
        answer_on_page(server, first["params"]["url"], "Approve")
        for complete, reply in (one, two):
            assert complete["params"] == {"elicitationId": first["params"]["elicitationId"]}
            assert reply["result"]["structuredContent"]["result"] == "The room is gone."
    assert runs() == ["demolish"]
