"""An approval in two stages: the app's finance group, and then the site's admins."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.model import call
from tests.asks.pages import inbox, succeeded, view
from tests.asks.treasury import TREASURY


def pay(treasury):
    return treasury.ask(memo=treasury.site)


def rows_for(treasury, name):
    """The heading and the text of each row of a person's inbox that is about this test's payment."""
    lists = inbox(treasury, name).items()
    return [(heading, text) for heading, rows in lists for text in rows.values() if f"memo: {treasury.site}" in text]


@pytest.fixture
def staged(treasury):
    treasury.require("admin")
    return treasury


def test_two_stages_are_one_ask_that_is_pending_until_the_last(staged):
    ask = pay(staged)
    staged.press("admin", ask, "approve")  # before their turn
    assert staged.decide("finance", ask)["status"] == "pending"
    state = staged.caller.wait(ask, 0)
    assert (state["status"], staged.runs) == ("pending", []) and "a site admin" in state["message"]
    assert pay(staged)["id"] == ask["id"]
    assert [heading for heading, _ in rows_for(staged, "caller")] == ["Waiting for others"]
    assert ask["id"] in inbox(staged, "admin")["Waiting for you"]
    assert ask["id"] not in inbox(staged, "finance")["Waiting for you"]

    staged.decide("admin", ask)
    state = staged.caller.wait(ask)
    assert (state["status"], state["result"], len(staged.runs)) == ("answered", "Paid by edition 1.", 1)
    assert "ask" not in state
    answers = [record.actor for record in staged.setup.audit(ask_id=ask["id"], outcome="verified")]
    assert answers == ["finance@example.com", "admin@example.com"]


@pytest.mark.parametrize("button", ["approve", "reject"])
def test_nobody_decides_two_stages(staged, button):
    staged.decide("both", ask := pay(staged))
    assert not view(staged, "both", ask)["canAnswer"]
    staged.press("both", ask, button)
    assert (staged.caller.wait(ask, 0.5)["status"], staged.runs) == ("pending", [])
    assert ask["id"] not in inbox(staged, "both")["Waiting for you"]
    staged.decide("admin", ask)
    assert (staged.caller.wait(ask)["result"], len(staged.runs)) == ("Paid by edition 1.", 1)


def test_many_presses_at_once_by_one_person_give_one_stage(staged):
    ask, _ = pay(staged), staged.cookie("both")
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda _: staged.press("both", ask, "approve"), range(10)))
    assert (staged.caller.wait(ask, 0.5)["status"], staged.runs) == ("pending", [])
    assert len(staged.setup.audit(ask_id=ask["id"], outcome="verified")) == 1


def test_a_second_stage_that_only_the_first_approver_could_give_says_so(staged):
    staged.setup.change("admin@example.com", staged.site, "member")
    staged.decide("both", ask := pay(staged))
    assert "Nobody can answer this yet" in staged.caller.wait(ask, 0.5).get("message", "")


def test_a_rejection_at_the_second_stage_is_what_everyone_sees(staged):
    staged.decide("finance", ask := pay(staged))
    staged.decide("admin", ask, "reject", comment="Too much")
    for name in ("finance", "admin", "caller"):
        [(heading, text)] = rows_for(staged, name)
        assert heading == "Decided" and "Rejected" in text
        assert view(staged, name, ask)["label"] == "Rejected"
    state = staged.caller.wait(ask)
    assert (state["action"]["name"], state["dataModel"], staged.runs) == ("reject", {"comment": "Too much"}, [])
    assert "rejected by admin@example.com" in state["message"]


def test_the_caller_can_cancel_between_stages(staged):
    staged.decide("finance", ask := pay(staged))
    succeeded(staged.server.http.post(f"/asks/{ask['id']}/cancel", headers=staged.cookie("caller")))
    staged.press("admin", ask, "approve")
    assert (staged.caller.wait(ask)["status"], staged.runs) == ("cancelled", [])


def test_the_same_call_from_two_conversations_runs_twice(staged, model):
    agent = staged.agent(TREASURY)
    model.script(*[call("pay", ledger=str(staged.ledger), memo=staged.site)] * 2)
    chats = [staged.chat(agent) for _ in range(2)]
    asks = [chat.say("Pay it.").ask() for chat in chats]
    assert asks[0]["id"] != asks[1]["id"]
    for ask in asks:
        staged.decide("finance", ask)
        staged.caller.wait(ask, 0.5)
    assert [heading for heading, _ in rows_for(staged, "admin")] == ["Waiting for you"] * 2
    for ask in asks:
        staged.decide("admin", ask)
    assert all("Paid by edition 1." in chat.until("idle")[-2]["entry"]["text"] for chat in chats)
    assert len(staged.runs) == 2
