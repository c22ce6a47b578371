import base64
import hmac
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.loopback import service
from tests.servers import APPS, eventually, text_of


def pay(office, ledger, name="caller", **more):
    return office.client(name).ask("pay", ledger=str(ledger), amount=12.5, **more)


def test_an_approver_finds_it_in_a_live_inbox_and_the_frozen_call_runs(office, ledger, page, axe):
    office.open(page, "finance", f"{office.server.url}/asks")
    waiting = page.get_by_role("region", name="Waiting for you")
    expect(waiting).to_be_visible()
    ask = pay(office, ledger, memo="<i>rent</i>\u202e")
    expect(waiting.locator(f"[href$='{ask['id']}']")).to_be_visible()
    assert axe(page) == [] and ledger.read_text() == ""
    expect(waiting.locator(f"[href$='{ask['id']}']")).to_contain_text("amount: 12.5, memo: <i>rent</i><U+202E>")
    waiting.locator(f"[href$='{ask['id']}']").click()
    pane = page.locator("#request:not([aria-busy])")
    expect(pane.get_by_text("<i>rent</i><U+202E>")).to_be_visible()
    assert axe(page) == []
    page.get_by_label("Comment").fill("Within budget")
    page.get_by_role("button", name="Approve").click()
    expect(pane.get_by_text("Approved by finance@example.com")).to_be_visible()
    state = office.client().wait(ask)
    assert (state["status"], state["result"], state["dataModel"]) == (
        "answered",
        "Paid 12.5.",
        {"comment": "Within budget"},
    )
    assert ledger.read_text() == "paid 12.5 as caller@example.com\n"
    assert "Within budget" in office.get("caller", "/asks").text
    assert "result" not in office.client("finance").wait(ask)
    story = eventually(
        lambda: len(found := [each for each in office.setup.audit() if each.ask_id == ask["id"]]) == 3 and found
    )
    assert sorted((each.actor, each.event, each.target, each.outcome) for each in story) == [
        ("caller@example.com", "call", "pay", "held"),
        ("caller@example.com", "call", "pay", "ok"),
        ("finance@example.com", "answer", "pay", "verified"),
    ]


@pytest.mark.parametrize("name", ["caller", "finance"])
def test_no_token_approves_anything(office, ledger, name):
    ask = pay(office, ledger)
    client = office.client(name, elicitation={"form": {}, "url": {}})
    assert client.call("toolpane_view", id=ask["id"], componentId="approve")["isError"]
    prompted = client.call("pay", ledger=str(ledger), amount=12.5)
    accept = {"answer": {"action": "accept", "content": {"action": "approve"}}}
    for state in ({}, {"requestState": prompted.get("requestState", ask["id"])}):
        client.send(
            "tools/call", name="pay", arguments={"ledger": str(ledger), "amount": 12.5}, inputResponses=accept, **state
        )
    bearer = {"authorization": f"Bearer {office.token(name)}"}
    for deed in ("answer", "run-again"):
        posted = office.server.http.post(f"/asks/{ask['id']}/{deed}", json={"componentId": "approve"}, headers=bearer)
        assert posted.status_code == 401
    assert client.wait(ask, 0)["status"] == "pending" and ledger.read_text() == ""


def test_the_caller_cannot_approve_their_own_call_even_from_the_group(office, ledger):
    assert office.press("caller", pay(office, ledger), "approve").status_code == 403


@pytest.mark.parametrize(("name", "site"), [("colleague", "acme"), ("admin", "acme"), ("outsider", "other")])
def test_for_anyone_else_an_ask_does_not_exist(office, ledger, name, site):
    ask = pay(office, ledger)
    assert office.press(name, ask, "approve").status_code == 404
    assert office.get(name, f"/asks/{ask['id']}").status_code == 404
    assert ask["id"] not in office.get(name, "/asks").text
    assert "No such ask" in text_of(office.client(name, site).call("wait_for_answer", id=ask["id"], seconds=0))


def test_fifty_answers_at_once_on_two_workers_run_it_once(office, ledger):
    ask, _ = pay(office, ledger), office.cookie("finance")
    with ThreadPoolExecutor(50) as pool:
        replies = pool.map(
            lambda n: office.press("finance", ask, "approve", office.servers[n % 2], comment=str(n)), range(50)
        )
        assert len({reply.json()["dataModel"]["comment"] for reply in replies}) == 1
    assert office.client().wait(ask)["status"] == "answered"
    assert len(ledger.read_text().splitlines()) == 1


def test_an_answer_on_one_worker_wakes_a_waiter_on_another(office, ledger):
    ask = pay(office, ledger)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(office.client().wait, ask)
        office.press("finance", ask, "reject", office.servers[1])
        state = waiting.result(10)
    assert "rejected by finance@example.com" in state["message"] and ledger.read_text() == ""


def test_the_same_call_gets_the_same_ask_only_while_it_is_pending(office, ledger):
    ask = pay(office, ledger)
    assert office.client().ask("pay", amount="12.5", ledger=str(ledger)) == ask
    assert pay(office, ledger, memo="other") != ask != pay(office, ledger, "colleague")
    assert office.server.http.post(f"/asks/{ask['id']}/cancel", headers=office.cookie("finance")).status_code == 403
    office.server.http.post(f"/asks/{ask['id']}/cancel", headers=office.cookie("caller"))
    assert office.press("finance", ask, "approve").json()["status"] == "cancelled"
    assert pay(office, ledger)["id"] != ask["id"]


def test_an_admins_approval_comes_on_top_of_the_apps_own(office, ledger):
    office.setup.site("strict")
    office.setup.install(APPS / "office", "strict", expose=True)
    office.setup.approval("office", "strict", "pay", "admin")
    for name, role in (("caller", "member"), ("finance", "member"), ("admin", "admin")):
        office.setup.user(f"{name}@example.com", "strict", role, [name])
    client = office.client(site="strict")
    office.press("finance", ask := client.ask("pay", ledger=str(ledger), amount=1), "approve")
    assert (client.wait(ask, 0)["status"], ledger.read_text()) == ("pending", "")
    office.press("admin", ask, "approve")
    assert client.wait(ask)["result"] == "Paid 1.0."


@pytest.mark.parametrize(
    ("site", "change", "reason"),
    [
        ("demoted", lambda setup, site: setup.change("caller@example.com", site, "viewer"), "is a viewer"),
        ("hidden", lambda setup, site: setup.hide("office", site, "pay"), "not exposed"),
    ],
)
def test_an_approval_does_not_run_once_the_right_is_gone(office, ledger, site, change, reason):
    office.setup.site(site)
    office.setup.install(APPS / "office", site, expose=True)
    for name in ("caller", "finance"):
        office.setup.user(f"{name}@example.com", site, groups=[name])
    ask = office.client(site=site).ask("pay", ledger=str(ledger), amount=1)
    change(office.setup, site)
    office.press("finance", ask, "approve")
    view = eventually(lambda: (view := office.get("finance", f"/asks/{ask['id']}/view").json())["result"] and view)
    assert (
        view["status"] == "failed" and "It did not run." in view["result"]["text"] and reason in view["result"]["text"]
    )
    assert ledger.read_text() == ""


def test_a_chain_goes_from_the_callers_form_to_an_admin(office, ledger):
    client = office.client("colleague")
    form = client.ask("request_leave", ledger=str(ledger))
    assert "Days" in office.press("colleague", form, "send").json()["error"]
    office.press("colleague", form, "send", days=2.5, pin="4711")
    state = client.wait(form)
    assert "4711" not in json.dumps(state) + office.get("colleague", f"/asks/{form['id']}").text
    office.press("admin", state["ask"], "confirm")
    assert client.wait(state["ask"])["result"] == {"for": "colleague@example.com", "verified": True}
    assert ledger.read_text().splitlines() == ["asked", "confirm 2.5 pin 4711 by admin@example.com"]


def test_a_crash_shows_only_a_reference_to_the_log(office):
    text = text_of(office.client().call("misbehave", how="crash"))
    assert "hunter2" not in text
    assert f"[{text.split()[-1].rstrip('.')}] office/misbehave: KeyError: 'hunter2'" in office.server.log


def test_a_webhook_is_signed_and_retried(office, ledger):
    with service(lambda request: (200 if len(request.server.requests) > 1 else 503, {}, b"")) as hook:
        office.setup.site("hooked")
        secret = office.setup.webhook("hooked", f"{hook.url}/in")
        office.setup.install(APPS / "office", "hooked", expose=True)
        office.setup.user("caller@example.com", "hooked")
        ask = office.client(site="hooked").ask("pay", ledger=str(ledger), amount=1, memo="private")
        first, second = eventually(lambda: len(hook.requests) > 1 and hook.requests)
    assert first.body == second.body and b"private" not in second.body
    assert f"<{ask['url']}>" in json.loads(second.body)["text"]
    signed = f"{second.headers['webhook-id']}.{second.headers['webhook-timestamp']}.".encode() + second.body
    signature = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert second.headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"
