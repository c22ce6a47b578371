"""What callers and approvers are told of a call is what happened."""

import json

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.agents.model import call
from tests.asks.pages import succeeded, view, words
from tests.asks.treasury import TREASURY, shipping
from tests.servers import eventually, text_of

pytestmark = pytest.mark.parametrize("new_data", ["sqlite"], indirect=True)


def says_it_started(text):
    return "had started" in text and "did not run" not in text


# Whether a handler started. The app is not installed in `jira`, and `default` is not connected.


@pytest.mark.parametrize("product", ["jira", "default"])
def test_an_approved_handler_that_is_refused_half_way_had_started(treasury, product):
    treasury.decide("finance", ask := treasury.ask("pay_and_book", product=product))
    told = treasury.caller.call("wait_for_answer", id=ask["id"])
    assert (told["structuredContent"]["status"], len(treasury.runs)) == ("failed", 1)
    assert says_it_started(text_of(told)) and f"`{product}`" in text_of(told)
    assert says_it_started(words(view(treasury, "finance", ask)))
    assert treasury.outcomes("pay_and_book") == ["error"]


def test_a_direct_call_that_is_refused_half_way_had_started(treasury):
    told = treasury.caller.call("book", ledger=str(treasury.ledger))
    assert told["isError"] and len(treasury.runs) == 1
    assert treasury.outcomes("book") == ["error"]
    assert says_it_started(text_of(told))


def test_an_on_action_that_is_refused_half_way_had_started(treasury):
    treasury.decide("caller", ask := treasury.ask("offer_booking"), "confirm")
    state = treasury.caller.wait(ask)
    assert (state["status"], len(treasury.runs)) == ("failed", 1)
    assert says_it_started(state["result"])
    assert treasury.outcomes("book_if_confirmed") == ["error"]


def test_a_call_that_is_refused_before_its_handler_did_not_run(treasury):
    ask = treasury.ask()
    treasury.setup.change("caller@example.com", treasury.site, "viewer")
    treasury.decide("finance", ask)
    state = treasury.caller.wait(ask)
    assert (state["status"], treasury.runs, treasury.outcomes("pay")) == ("failed", [], ["refused"])
    assert "It did not run" in state["result"] and "had started" not in state["result"]


# Running again.


def test_only_an_approver_who_could_still_approve_can_run_it_again(treasury):
    gate, setup, site = treasury.folder / "gate", treasury.setup, treasury.site
    treasury.decide("both", ask := treasury.ask(gate=str(gate)))
    eventually(lambda: treasury.runs)
    treasury.server.kill()
    treasury.server.start()
    gate.touch()
    assert treasury.caller.wait(ask)["status"] == "interrupted"

    def run_again():
        return treasury.server.http.post(f"/asks/{ask['id']}/run-again", headers=treasury.cookie("both"))

    # No pause follows a change: a right that was taken away a moment ago is gone.
    for role in ("admin", "viewer"):
        setup.change("both@example.com", site, role, [])
        assert run_again().status_code == 403
        assert not view(treasury, "both", ask)["canRunAgain"]
    assert (treasury.caller.wait(ask)["status"], len(treasury.runs)) == ("interrupted", 1)

    setup.change("both@example.com", site, "member", ["finance"])
    succeeded(run_again())
    assert (treasury.caller.wait(ask)["status"], len(treasury.runs)) == ("answered", 2)


# Remote tools.


def test_a_remote_tool_that_is_gone_at_approval_did_not_run(treasury, model, depot):
    chat, ask = shipping(treasury, model, depot)
    depot.tools = [tool for tool in depot.tools if tool["name"] != "ship"]
    treasury.server.restart()  # it forgets the listing
    treasury.decide("caller", ask)
    chat.until("idle")
    shown = view(treasury, "caller", ask)
    assert (shown["status"], shown["canRunAgain"], depot.calls) == ("failed", False, [])
    assert "did not run" in words(shown) and "did not run" in model.results[0]


def test_a_remote_server_that_lists_nothing_at_approval_did_not_run(treasury, model, depot):
    chat, ask = shipping(treasury, model, depot)
    depot.key = "a key that the agent lacks"
    treasury.server.restart()
    treasury.decide("caller", ask)
    chat.until("idle")
    shown = view(treasury, "caller", ask)
    assert (shown["status"], depot.calls) == ("failed", []) and "did not run" in words(shown)


# Results with both text and data.


def test_an_approved_result_keeps_its_text_and_its_data_over_mcp(treasury):
    treasury.decide("finance", ask := treasury.caller.ask("import_rows"))
    told = treasury.caller.call("wait_for_answer", id=ask["id"])
    assert told["structuredContent"]["result"] == {"imported": 97}
    assert "3 rows skipped" in text_of(told) and '"imported":97' in text_of(told)
    assert "3 rows skipped" not in json.dumps(treasury.connect("finance").call("wait_for_answer", id=ask["id"]))


@pytest.mark.anyio
async def test_the_official_client_gets_the_text_and_the_data(treasury):
    headers = {"authorization": f"Bearer {treasury.caller.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=40) as http,
        Client(streamable_http_client(f"{treasury.server.url}/mcp/treasury", http_client=http)) as client,
    ):
        treasury.decide("finance", ask := (await client.call_tool("import_rows")).meta["toolpane/ask"])
        told = await client.call_tool("wait_for_answer", {"id": ask["id"], "latest": True})
    assert told.structured_content["result"] == {"imported": 97}
    assert any("3 rows skipped" in block.text for block in told.content)


def test_an_approved_result_keeps_its_text_and_its_data_for_the_model(treasury, model):
    model.script(call("import_rows"))
    chat = treasury.chat(treasury.agent(TREASURY))
    treasury.decide("finance", chat.say("Import them.").ask())
    chat.until("idle")
    assert "3 rows skipped" in model.results[0] and '"imported":97' in model.results[0]
