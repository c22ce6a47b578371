"""An ask that was overtaken, or can no longer run, is cancelled and says why."""

import json

import pytest

from tests.agents.model import call
from tests.asks.pages import Conversation, inbox, view, visitor_headers, words
from tests.asks.treasury import TREASURY, shipping, write_edition
from tests.servers import APPS, Server, eventually, text_of, toolpane


def cancelled_view(treasury, name, ask):
    shown = view(treasury, name, ask)
    assert shown["status"] == "cancelled"
    assert ask["id"] not in inbox(treasury, name)["Waiting for you"] and not shown["canAnswer"]
    return shown


# The same call, after a change.


def assert_replaced(client, old, new):
    assert new["id"] != old["id"]
    state = client.wait(old, 0)
    assert state["status"] == "cancelled"
    assert state.get("result") or state["message"] != "It was cancelled, and nothing ran.", "it gives no reason"


def test_the_same_call_after_an_upgrade_replaces_its_ask_and_runs_the_new_code(treasury):
    old = treasury.ask()
    treasury.upgrade(2)
    assert_replaced(treasury.caller, old, new := treasury.ask())
    assert treasury.ask()["id"] == new["id"]
    cancelled_view(treasury, "finance", old)
    treasury.press("finance", old, "approve")
    treasury.decide("finance", new)
    assert (treasury.caller.wait(new)["result"], treasury.runs) == ("Paid by edition 2.", ["edition 2"])


def test_the_same_call_after_a_save_under_dev_replaces_its_ask_and_runs_the_new_code(tmp_path):
    folder, ledger = write_edition(tmp_path / "treasury", 1), tmp_path / "ledger"
    with Server(tmp_path / "data", "dev", folder) as server:
        client = server.client("treasury")
        old = client.ask("pay", ledger=str(ledger))
        write_edition(folder, 2)
        eventually(lambda: text_of(client.call("edition")) == "2")
        assert_replaced(client, old, new := client.ask("pay", ledger=str(ledger)))
        for ask in (old, new):
            server.http.post(f"/asks/{ask['id']}/answer", json={"componentId": "approve"})
        assert (client.wait(new)["result"], ledger.read_text()) == ("Paid by edition 2.", "edition 2\n")


def test_the_same_call_after_a_changed_rule_replaces_its_ask_and_follows_the_new_rule(treasury):
    old = treasury.ask()
    treasury.require("admin")
    assert_replaced(treasury.caller, old, new := treasury.ask())
    assert treasury.decide("finance", new)["status"] == "pending"
    treasury.decide("admin", new)
    assert (treasury.caller.wait(new)["status"], len(treasury.runs)) == ("answered", 1)


def test_a_rule_added_while_a_call_waits_is_not_skipped(treasury):
    ask = treasury.ask()
    treasury.require("admin")
    treasury.press("finance", ask, "approve")
    assert "Paid" not in json.dumps(treasury.caller.wait(ask, 1)) and treasury.runs == []


# Asks that can no longer run.


def test_uninstalling_cancels_the_apps_asks_and_says_why(treasury):
    approval, form = treasury.ask(), treasury.caller.ask("count")
    treasury.command("app", "uninstall", "treasury")
    for name, ask in [("finance", approval), ("caller", approval), ("caller", form)]:
        assert "uninstalled" in words(cancelled_view(treasury, name, ask))

    treasury.setup.install(APPS / "treasury", treasury.site, expose=True)
    treasury.press("finance", approval, "approve")
    told = treasury.connect().call("wait_for_answer", id=approval["id"])
    assert (told["structuredContent"]["status"], treasury.runs) == ("cancelled", []) and "uninstalled" in text_of(told)


def test_uninstalling_tells_a_paused_conversation_why(treasury, model):
    model.script(call("pay", ledger=str(treasury.ledger)))
    (chat := treasury.chat(treasury.agent(TREASURY))).say("Pay it.").ask()
    treasury.command("app", "uninstall", "treasury")
    assert view(treasury, "caller", chat.read()["entries"][1]["ask"])["status"] == "cancelled"
    chat.until("idle")
    assert "uninstalled" in model.results[0]


def test_uninstalling_from_one_product_of_two_cancels_nothing(treasury):
    treasury.setup.install(APPS / "treasury", treasury.site, "jira")
    ask = treasury.ask()
    treasury.command("app", "uninstall", "treasury", "--product", "jira")
    treasury.decide("finance", ask)
    assert treasury.caller.wait(ask)["result"] == "Paid by edition 1."


def test_removing_the_caller_cancels_their_asks_alone_and_says_why(treasury):
    ask, others = treasury.ask(), treasury.connect("admin").ask("pay", ledger=str(treasury.ledger))
    treasury.command("user", "remove", "caller@example.com")
    assert "no longer a member" in words(cancelled_view(treasury, "finance", ask))
    assert "no longer a member" in text_of(treasury.connect("finance").call("wait_for_answer", id=ask["id"]))
    assert others["id"] in inbox(treasury, "finance")["Waiting for you"]

    treasury.setup.user("caller@example.com", treasury.site)
    treasury.press("finance", ask, "approve")
    assert (treasury.connect().wait(ask)["status"], treasury.runs) == ("cancelled", [])


def test_deleting_the_callers_account_cancels_their_asks(treasury):
    treasury.setup.user("leaver@example.com", treasury.site)
    ask = treasury.connect("leaver").ask("pay", ledger=str(treasury.ledger))
    assert toolpane(treasury.server.data, "user", "delete", "leaver@example.com", "--yes").returncode == 0
    assert "no longer a member" in words(cancelled_view(treasury, "finance", ask))


def test_turning_a_widget_off_cancels_its_visitors_asks(treasury, model):
    agent, origin, http = treasury.agent(TREASURY), "https://shop.example.com", treasury.server.http
    key = treasury.studio(f"/agents/{agent}/widget", {"origins": [origin], "tools": ["treasury/pay"]}).json()["key"]
    model.script(call("pay", ledger=str(treasury.ledger)))
    ask = Conversation(http, f"/widget/{agent}", visitor_headers(http, key, "shopper", origin), agent).say("Pay.").ask()
    treasury.studio(f"/agents/{agent}/widget/remove", {})
    assert "widget" in words(cancelled_view(treasury, "finance", ask))


@pytest.mark.parametrize("change", ["deleted", "detached"])
def test_a_remote_tools_approval_is_cancelled_with_its_agent_or_capability(treasury, model, depot, change):
    chat, ask = shipping(treasury, model, depot)
    if change == "deleted":
        treasury.studio(f"/agents/{chat.agent}/delete", {})
    else:
        treasury.agent(TREASURY, id=chat.agent)
    assert "agent" in words(cancelled_view(treasury, "caller", ask)).lower()
    treasury.press("caller", ask, "approve")
    chat.until("idle")
    assert depot.calls == []


def test_saving_an_agent_that_keeps_its_remote_server_cancels_nothing(treasury, model, depot):
    chat, ask = shipping(treasury, model, depot)
    treasury.agent(TREASURY, {"url": depot.url, "name": "Depot"}, id=chat.agent)
    treasury.decide("caller", ask)
    chat.until("idle")
    assert depot.calls == [("ship", {"to": "Oslo"})]
