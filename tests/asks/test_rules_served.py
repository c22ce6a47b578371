"""Approval rules on a real server: races, crashes, what each person is shown, and the admin's page and commands."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest
from playwright.sync_api import expect

from tests.asks.pages import inbox, succeeded, view
from tests.calls.office import Office
from tests.servers import APPS, Server, eventually, toolpane, write_files
from tests.sites.setup import PASSWORD, Setup
from toolpane import Approval

FINANCE = ["ann", "bob", "cy"]
on_sqlite = pytest.mark.parametrize("new_data", ["sqlite"], indirect=True)


@pytest.fixture(scope="module")
def _firm(new_data):
    setup = Setup(new_data())
    setup.site("home")
    for name in ("caller", "admin", *FINANCE):
        setup.user(f"{name}@example.com", "home", password=PASSWORD)
    with Server(setup.data, "serve", lease_seconds=2) as server:
        yield Office(setup, server)


@pytest.fixture
def firm(_firm):
    """The refunds app on a site of its own."""
    setup, _firm.site = _firm.setup, f"site-{secrets.token_hex(4)}"
    setup.site(_firm.site)
    setup.install(APPS / "refunds", _firm.site, expose=True)
    for name in ("caller", "admin", *FINANCE):
        setup.user(
            f"{name}@example.com", _firm.site, "admin" if name == "admin" else "member", ["finance"] * (name in FINANCE)
        )
    _firm.caller = _firm.server.client("refunds", setup.token("caller@example.com", _firm.site, "refunds"), apps=True)
    return _firm


def command(firm, *arguments):
    done = toolpane(firm.server.data, *arguments, "--site", firm.site)
    return done.stdout + done.stderr


def race(firm, ask, names, servers, then=lambda: None):
    """Fifty presses of Approve at once. `then` is called as soon as one has been answered."""

    def press(number):
        with suppress(httpx2.TransportError):
            return firm.press(names[number % len(names)], ask, "approve", servers[number % len(servers)]).status_code

    with ThreadPoolExecutor(50) as pool:
        statuses = pool.map(press, range(50))
        assert next(statuses) == 200
        then()
        assert set(statuses) <= {200, None}


def test_fifty_racing_decisions_with_kills_between_the_stages_run_it_once(firm, ledger):
    asks = [
        firm.caller.ask("refund", order="A", amount=9000, ledger=str(ledger)),
        firm.caller.ask("wire", memo="B", ledger=str(ledger)),
    ]
    unstaged = firm.caller.ask("wire", memo="C", ledger=str(ledger))
    list(map(firm.cookie, FINANCE))
    with Server(firm.server.data, "serve", lease_seconds=2) as second:
        both = [firm.server, second]
        race(firm, asks[0], ["ann"], both)
        race(firm, asks[1], ["ann"], both, lambda: [each.kill() for each in both])
        list(ThreadPoolExecutor().map(Server.start, both))
        assert all("1 of its 2 approvals" in firm.caller.wait(ask, 0)["message"] for ask in asks)
        assert ledger.read_text() == ""
        for ask in (*asks, unstaged):
            race(firm, ask, FINANCE, both)
            assert len(set(firm.caller.wait(ask)["result"]["by"])) == 2
            assert len(firm.setup.audit(ask_id=ask["id"], outcome="verified")) == 2
    assert ledger.read_text().splitlines() == ["A 9000", "B", "C"]


def test_of_racing_edits_one_counts_and_nobody_approves_what_they_did_not_see(firm):
    ask, _ = firm.caller.ask("refund", order="A", amount=9000), list(map(firm.cookie, FINANCE))
    with ThreadPoolExecutor(3) as pool:
        edits = pool.map(lambda n: firm.press(FINANCE[n], ask, "approve", edit={"amount": 6000 + n}), range(3))
        assert sorted(each.status_code for each in edits) == [200, 409, 409]
    state = firm.caller.wait(ask, 0)
    assert (state["status"], len(state["edits"])) == ("pending", 1)


def test_the_clock_reminds_and_escalates_to_an_admins_inbox(firm):
    ask = firm.caller.ask("hurry")
    eventually(lambda: ask["id"] in inbox(firm, "admin")["Waiting for you"])
    eventually(lambda: "remind" in [each.event for each in firm.setup.audit(ask_id=ask["id"])])
    succeeded(firm.press("admin", ask, "approve"))
    assert firm.caller.wait(ask)["result"] == "Done."


def test_a_standing_approval_is_listed_audited_and_ends_with_its_grounds(firm, tmp_path):
    def passes():
        return "ask" not in firm.caller.call("export", report=secrets.token_hex(4))["structuredContent"]

    def give(name):
        ask = firm.caller.ask("export", report=name)
        succeeded(firm.press(name, ask, "approve", standing="1d"))
        assert firm.caller.wait(ask)["status"] == "answered" and passes()

    give("ann")
    [listed] = json.loads(command(firm, "standing", "list", "--json"))
    calls = [each for each in firm.setup.audit(target="export") if each.event == "call"]
    assert calls[-1].detail == f"standing approval {listed['id']} by ann@example.com"
    assert [listed["id"] in firm.get(name, "/standing").text for name in ("ann", "caller", "admin", "bob")] == [
        1,
        1,
        1,
        0,
    ]
    revoke = f"/standing/{listed['id']}/revoke"
    assert [firm.server.http.post(revoke, headers=firm.cookie(name)).status_code for name in ("bob", "ann")] == [
        404,
        303,
    ]
    assert not passes()
    give("bob")
    firm.setup.change("bob@example.com", firm.site, groups=[])
    assert not passes()
    give("cy")
    source = (APPS / "refunds/app.py").read_text().replace("EDITION = 1", "EDITION = 2")
    firm.setup.install(write_files(tmp_path, {"app.py": source}), firm.site)
    assert not passes()


@on_sqlite
def test_the_caller_gets_only_the_text_and_status_of_a_question_for_finance(firm):
    def all_that_the_caller_gets():
        tools = [
            firm.caller.call(name, id=ask["id"], **more)
            for name, more in (("wait_for_answer", {"seconds": 0}), ("toolpane_view", {}))
        ]
        pages = [firm.get("caller", path).text for path in ("/asks", f"/asks/{ask['id']}", f"/asks/{ask['id']}/view")]
        return json.dumps([called, tools, pages])

    called = firm.caller.call("review", invoice="7")
    ask = called["structuredContent"]["ask"]
    assert firm.caller.ask("review", invoice="7") == ask != firm.caller.ask("review", invoice="8")
    assert "fraud" not in (seen := all_that_the_caller_gets()) and "Sent to finance." in seen
    assert "suspected fraud" in json.dumps(view(firm, "ann", ask))
    succeeded(firm.press("ann", ask, "pay"))
    assert firm.caller.wait(ask)["result"] == "Paid." and "fraud" not in all_that_the_caller_gets()
    assert "already answered" in view(firm, "bob", firm.caller.ask("review", invoice="7"))["alerts"][0]


@on_sqlite
def test_a_preview_is_only_for_those_who_decide(firm):
    called = firm.caller.call("refund", order="A", amount=200)
    ask = called["structuredContent"]["ask"]
    seen = [called, firm.caller.call("toolpane_view", id=ask["id"]), view(firm, "caller", ask)]
    assert "twice before" not in json.dumps(seen) and "twice before" in view(firm, "ann", ask)["briefings"][0]["text"]


@on_sqlite
def test_the_command_sets_tries_and_flags_a_rule(firm):
    approval = ("app", "approval", "refunds", "--tool", "credit")
    assert "did you mean `amount`?" in command(firm, *approval, "--by", "admin", "--when", "args.amuont > 1")
    said = command(firm, *approval, "--by", "group:finance", "--when", "args.amount > 10", "--count", "4")
    assert "4 members of finance must approve when amount is over 10." in said and "has only 3 members" in said
    assert "would wait for 4 different people" in command(firm, *approval, "--try", '{"amount": "11"}')
    assert firm.caller.call("credit", amount=10)["content"][0]["text"] == "Credited 10."
    assert "the site has fewer" in firm.caller.wait(firm.caller.ask("credit", amount=11), 0)["message"]


@on_sqlite
def test_a_page_that_an_edit_overtakes_shows_it_and_waits_to_be_looked_at(firm, page, axe):
    ask = firm.caller.ask("refund", order="A-17", amount=9000)
    firm.open(page, "ann", ask["url"])
    expect(page.get_by_text("Order A-17 was refunded twice before.")).to_be_visible()
    page.get_by_label("Comment").fill("Checked")
    page.get_by_label("Amount").fill("8500")
    succeeded(firm.press("bob", ask, "approve", edit={"amount": 8000}))
    expect(page.get_by_text("bob@example.com changed amount")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    assert axe(page) == []
    page.get_by_role("button", name="Decide on the new values").click()
    expect(page.get_by_label("Comment")).to_have_value("Checked")
    page.get_by_role("button", name="Approve").click()
    state = firm.caller.wait(ask)
    assert (state["result"]["amount"], len(state["edits"]), state["dataModel"]) == ("8000", 1, {"comment": "Checked"})

    ask = firm.caller.ask("refund", order="B", amount="300.50")
    page.goto(ask["url"])
    page.get_by_label("Amount").fill("400")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("The edit was not accepted")
    page.get_by_label("Amount").fill("120.25")
    page.get_by_role("button", name="Approve").click()
    expect(page.locator(".ask-status .badge")).to_have_text("Approved")
    assert firm.caller.wait(ask)["result"]["amount"] == "120.25"


@on_sqlite
def test_an_admin_adds_tries_and_removes_a_rule_on_the_apps_page(firm, page, axe):
    firm.open(page, "admin", f"{firm.server.url}/admin/sites/{firm.site}/apps/refunds")
    rules = page.locator("#rules")
    expect(rules).to_contain_text(
        "A member of finance must approve when amount is at least 100. They may change amount"
    )
    page.get_by_text("Add a rule", exact=True).click()
    page.get_by_label("Tool", exact=True).select_option("credit")
    page.get_by_label("Only when").fill("args.amount > 10")
    page.get_by_label("How many people").fill("4")
    page.get_by_role("button", name="Add rule").click()
    expect(rules).to_contain_text("4 members of finance must approve when amount is over 10.")
    expect(page.get_by_role("alert")).to_contain_text("has only 3 members")
    page.get_by_text("Try the rules on sample").click()
    page.get_by_label("Tool to try").select_option("credit")
    page.get_by_label("Arguments (JSON)").fill('{"amount": 10}')
    page.get_by_role("button", name="Try", exact=True).click()
    expect(page.locator("#news")).to_contain_text("would run at once")
    assert axe(page) == []
    page.get_by_role("button", name="Remove: rule").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(rules).not_to_contain_text("4 members")

    firm.setup.approval("refunds", firm.site, "credit", Approval("group:finance", count=2))
    page.get_by_label("Approval by: credit").select_option("caller")
    expect(page.get_by_role("alert")).to_contain_text("has been given other rules")
