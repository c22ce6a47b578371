"""`wait_for_answer` on a chain of asks: step by step, or with `latest`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.asks.pages import succeeded
from tests.servers import text_of

pytestmark = pytest.mark.parametrize("new_data", ["sqlite"], indirect=True)


def latest(treasury, ask, seconds=20):
    return treasury.caller.call("wait_for_answer", id=ask["id"], seconds=seconds, latest=True)


def send(treasury, form, amount):
    """Answers a form, and returns the next."""
    treasury.decide("caller", form, "send", amount=amount)
    return treasury.caller.wait(form).get("ask")


def test_each_id_of_a_chain_gives_its_own_step(treasury):
    second = send(treasury, first := treasury.caller.ask("count"), 100)
    send(treasury, third := send(treasury, second, 20), 3)
    states = [treasury.caller.wait(ask) for ask in (first, second, third)]
    assert [(each["status"], each["dataModel"]["amount"]) for each in states] == [("answered", n) for n in (100, 20, 3)]
    assert [each.get("ask", {}).get("id") for each in states] == [second["id"], third["id"], None]
    assert states[0].get("result") != states[2]["result"] == {"total": 123}


def test_latest_gives_where_a_chain_stands_and_how_it_ended(treasury):
    assert "latest" in treasury.caller.tools()["wait_for_answer"]["inputSchema"]["properties"]
    second = send(treasury, first := treasury.caller.ask("count"), 100)
    third = send(treasury, second, 20)
    standing = latest(treasury, first, 0)
    assert standing["structuredContent"]["status"] == "pending" and third["url"] in text_of(standing)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(latest, treasury, first)
        send(treasury, third, 3)
    for told in (waiting.result(), latest(treasury, first), latest(treasury, second), latest(treasury, third)):
        state = told["structuredContent"]
        assert (state["status"], state["result"], state["dataModel"]) == ("answered", {"total": 123}, {"amount": 3})


def test_latest_follows_an_approval_to_its_form_and_says_that_it_was_cancelled(treasury):
    treasury.decide("finance", ask := treasury.caller.ask("recount"))
    form = treasury.caller.wait(ask)["ask"]
    succeeded(treasury.server.http.post(f"/asks/{form['id']}/cancel", headers=treasury.cookie("caller")))
    assert latest(treasury, ask)["structuredContent"]["status"] == "cancelled"


def test_latest_shows_an_approver_nothing_of_the_callers_later_steps(treasury):
    treasury.decide("finance", ask := treasury.caller.ask("recount"))
    form = treasury.caller.wait(ask)["ask"]
    while form:
        form = send(treasury, form, 1111.25)
    told = treasury.connect("finance").call("wait_for_answer", id=ask["id"], seconds=0, latest=True)
    assert "1111.25" not in json.dumps(told) and "3333.75" not in json.dumps(told)
    assert latest(treasury, ask)["structuredContent"].get("result") == {"total": 3333.75}
