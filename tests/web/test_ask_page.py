"""What an ask's page says when a press loses a race, its reply is lost or the session has ended."""

import pytest
from playwright.sync_api import expect

from tests.asks.pages import succeeded, view
from tests.asks.treasury import Treasury, arrange_people
from tests.calls.office import Office
from tests.servers import APPS, Server, eventually
from tests.sites.setup import PASSWORD

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    setup = arrange_people(tmp_path_factory.mktemp("asks"))
    with Server(setup.data, "serve") as server:
        yield Office(setup, server)


@pytest.fixture
def treasury(office, tmp_path):
    return Treasury(office, tmp_path)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def open_unaware(treasury, page, name, ask):
    """Open the ask's page, which then hears no news."""
    page.route("**/view?seen=*", lambda route: None)
    treasury.open(page, name, ask["url"])


def test_a_reject_that_loses_says_so_and_keeps_its_comment(treasury, page, axe):
    open_unaware(treasury, page, "finance", ask := treasury.ask())
    page.get_by_label("Comment").fill("Wrong account")
    treasury.decide("both", ask, comment="Fine")
    button(page, "Reject").click()
    expect(page.get_by_role("alert")).to_contain_text("Your “Reject” did not count: this had already been answered")
    expect(page.locator(".ask-status")).to_contain_text("Approved by both@example.com")
    expect(page.get_by_label("Comment")).to_have_value("Wrong account")
    expect(page.get_by_role("button", pressed=True)).to_have_count(0)
    assert axe(page) == []
    button(page, "Show the answer that counted").click()
    expect(page.get_by_label("Comment")).to_have_value("Fine")


def test_what_is_being_typed_stays_when_a_colleague_answers(treasury, page):
    treasury.open(page, "finance", (ask := treasury.ask())["url"])
    page.get_by_label("Comment").fill("Wrong acc")
    treasury.decide("both", ask, comment="Fine")
    expect(page.get_by_role("alert")).to_contain_text("What you entered was not sent")
    expect(page.get_by_label("Comment")).to_have_value("Wrong acc")


def test_a_press_for_one_stage_does_not_decide_the_next(treasury, page):
    treasury.require("admin")
    open_unaware(treasury, page, "both", ask := treasury.ask())
    page.get_by_label("Comment").fill("As finance")
    treasury.decide("finance", ask)
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("did not count: this approval had already moved on")
    assert view(treasury, "both", ask)["status"] == "pending"
    expect(page.get_by_label("Comment")).to_have_value("As finance")
    button(page, "Approve").click()
    expect(page.locator(".ask-status")).to_contain_text("Approved by both@example.com")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_withdrawal_that_comes_too_late_says_so(treasury, page):
    open_unaware(treasury, page, "caller", ask := treasury.ask())
    expect(button(page, "Withdraw")).to_be_visible()
    treasury.decide("finance", ask)
    button(page, "Withdraw").click()
    expect(page.get_by_role("alert")).to_contain_text("Your “Withdraw” did not count")


def test_only_the_answer_on_record_counts_however_often_it_comes(treasury):
    ask = treasury.ask()
    presses = [("finance", "approve", "Yes")] * 2
    presses += [("finance", "approve", "Other"), ("finance", "reject", "Yes"), ("both", "approve", "Yes")]
    counted = [treasury.decide(name, ask, pressed, comment=text)["counted"] for name, pressed, text in presses]
    assert counted == [True, True, False, False, False]


def test_the_same_holds_for_a_form(treasury):
    treasury.setup.install(APPS / "office", treasury.site, expose=True)
    client = treasury.server.client("office", treasury.setup.token("caller@example.com", treasury.site, "office"))
    eventually(lambda: client.send("tools/list").is_success)
    ask = client.ask("request_leave", ledger=str(treasury.ledger))
    replies = [treasury.press("caller", ask, "send", days=days, pin="1234") for days in (2.5, 2.5, 3, "many")]
    assert [succeeded(reply).json()["counted"] for reply in replies] == [True, True, False, False]


def test_a_press_that_does_not_arrive_is_told_from_one_whose_reply_is_lost(treasury, page):
    treasury.open(page, "finance", (ask := treasury.ask())["url"])
    page.get_by_label("Comment").fill("Checked")
    page.route("**/answer", lambda route: route.abort(), times=1)
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_have_text("Your “Approve” did not arrive. Try again.")
    assert view(treasury, "finance", ask)["status"] == "pending"

    page.route("**/answer", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Approve").click()
    expect(page.get_by_role("button", name="Approve", pressed=True)).to_be_visible()
    expect(page.locator(".ask-status .badge")).to_have_text("Approved")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert len(treasury.runs) == 1


def test_a_page_that_is_drawn_before_its_scripts_have_run_takes_no_clicks(office, page):
    def as_firefox_reads_it(route):
        reply = route.fetch()
        route.fulfill(response=reply, body=reply.text().replace(' blocking="render"', ""))

    held = []
    page.route("**/login", as_firefox_reads_it)
    page.route("**/times.js", lambda route: held.append(route))
    page.goto(f"{office.server.url}/login", wait_until="commit")
    expect(page.locator("form button").first).to_have_css("visibility", "hidden")
    held[0].continue_()
    expect(button(page, "Sign in")).to_be_visible()


def test_an_ended_session_leads_to_signing_in_and_back_to_the_comment(treasury, page):
    treasury.open(page, "finance", treasury.ask()["url"])
    page.get_by_label("Comment").fill("Wrong account")
    page.context.clear_cookies()
    button(page, "Reject").click()
    expect(page.get_by_role("alert")).to_contain_text("Your session has ended. Your “Reject” did not count.")
    page.get_by_role("link", name="Sign in and come back").click()
    page.get_by_label("Email").fill("finance@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    button(page, "Sign in").click()
    expect(page.get_by_label("Comment")).to_have_value("Wrong account")
    button(page, "Reject").click()
    expect(page.locator(".ask-status .badge")).to_have_text("Rejected")
