"""The inbox in a browser: by keyboard, by pointer and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.asks.payables import Payables, serving
from tests.servers import eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as server:
        yield server


@pytest.fixture
def site(server):
    return Payables(server)


def shows(page, invoice):
    """Wait until the pane has this invoice, and takes a press."""
    expect(page.locator("#request").get_by_text(invoice, exact=True)).to_be_visible()
    expect(page.locator("#request")).not_to_have_attribute("aria-busy", "true")


def row(page, ask):
    return page.locator(f"[data-list=you] li[data-id='{ask['id']}']")


def test_the_keys_decide_and_move_on(site, page, axe):
    asks = [site.pay(f"KEY-{n}") for n in range(10)]
    page.set_viewport_size({"width": 1280, "height": 900})
    site.visit(page, "finance")
    expect(page.get_by_role("link", name="Inbox 10")).to_be_visible()
    # More than a browser has connections, if each request kept its own.
    for n in range(8):
        page.keyboard.press("j")
        expect(page.locator("#request").get_by_text(f"KEY-{n}", exact=True)).to_be_visible()
    shows(page, "KEY-7")
    assert axe(page) == []
    page.keyboard.press("a")
    shows(page, "KEY-8")
    page.keyboard.type("cnot a real one")
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    shows(page, "KEY-9")
    states = [site.caller.wait(each) for each in asks[7:9]]
    assert [each["action"]["name"] for each in states] == ["approve", "reject"]
    assert states[1]["dataModel"] == {"comment": "not a real one"}
    expect(page.get_by_role("link", name="Inbox 8")).to_be_visible()

    page.keyboard.type("/key-3\n")
    shows(page, "KEY-3")
    expect(page.locator("#lists li")).to_have_count(1)
    page.reload()
    shows(page, "KEY-3")
    assert [site.ran(f"KEY-{n}") for n in range(10)] == [0] * 7 + [1, 0, 0]


def test_a_second_press_does_not_decide_the_next_one_unseen(site, page):
    first, second = site.pay("TWICE-1"), site.pay("TWICE-2")
    page.clock.install()
    site.visit(page, "finance", f"/asks#{first['id']}")
    shows(page, "TWICE-1")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#request").get_by_text("TWICE-2", exact=True)).to_be_visible()
    page.get_by_role("button", name="Approve").dispatch_event("click")
    page.keyboard.press("a")
    assert site.caller.wait(second, 0.5)["status"] == "pending"


def test_rows_stay_put_under_the_pointer(site, page):
    first, second = site.pay("PUT-1"), site.pay("PUT-2")
    site.visit(page, "finance")
    row(page, second).hover()
    place = row(page, second).bounding_box()
    site.press("colleague", first, "reject")
    expect(row(page, first)).to_have_attribute("data-gone", "")
    assert row(page, second).bounding_box() == place
    page.mouse.move(900, 400)
    expect(row(page, first)).to_have_count(0)


def test_several_are_decided_with_their_values_in_view(site, page, axe):
    asks = [site.pay(f"ALL-{n}", amount=100 + n) for n in range(4)]
    site.visit(page, "finance")
    page.get_by_label("Select all").check()
    row(page, asks[3]).get_by_role("checkbox").uncheck()
    page.keyboard.press("a")
    shows(page, "102")
    assert axe(page) == [] and site.ran("ALL-0") == 0
    site.press("colleague", asks[1], "reject")
    page.get_by_label("Comment, for each").fill("Quarter end")
    page.get_by_role("button", name="Approve 3").click()
    expect(page.locator("#request").get_by_text("Approved 2 of 3.")).to_be_visible()
    expect(page.locator("#request").get_by_text(f"Rejected by {site.email('colleague')}")).to_be_visible()
    assert [site.caller.wait(asks[n])["dataModel"] for n in (0, 2)] == [{"comment": "Quarter end"}] * 2
    assert [site.ran(f"ALL-{n}") for n in range(4)] == [1, 0, 1, 0]


def test_a_call_that_was_edited_since_it_was_shown_is_not_approved_with_the_rest(site, page):
    edited, _ = (site.caller.ask("refund", order=f"OLD-{n}", amount=900 + n) for n in range(2))
    site.visit(page, "finance")
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Review together").click()
    shows(page, "OLD-1 was refunded before.")
    site.press("colleague", edited, "approve", edit={"amount": 9000})
    page.get_by_role("button", name="Approve 2").click()
    expect(page.get_by_text("Approved 1 of 2.")).to_be_visible()
    expect(page.get_by_text("has been edited since you saw it")).to_be_visible()
    assert site.caller.wait(edited, 0)["status"] == "pending"


def test_those_decided_together_show_what_ran_and_how_it_ended(site, page):
    lowered, other = (site.caller.ask("refund", order=f"LOW-{n}", amount=800 + n) for n in range(2))
    site.press("colleague", other, "approve")
    site.visit(page, "finance")
    page.get_by_label("Select all").check()
    page.get_by_role("button", name="Review together").click()
    shows(page, "LOW-1 was refunded before.")
    site.press("colleague", lowered, "approve", edit={"amount": 750})
    site.press("finance", lowered, "approve", revision=1)
    page.get_by_role("button", name="Approve 2").click()
    expect(page.locator("#request").get_by_text("750", exact=True)).to_be_visible()
    expect(page.locator("#request").get_by_text("800", exact=True)).to_have_count(0)
    expect(page.locator("#request .ask-status .badge")).to_have_text(["Approved", "Approved"])


def test_on_a_phone_the_list_and_the_request_take_turns(site, page, axe):
    first, second = site.pay("PHONE-1", vendor="W" * 200), site.pay("PHONE-2")
    page.set_viewport_size({"width": 360, "height": 700})
    site.visit(page, "finance")
    assert axe(page) == [] and page.evaluate("document.documentElement.scrollWidth") == 360
    row(page, first).get_by_role("link").click()
    shows(page, "PHONE-1")
    expect(row(page, second)).to_be_hidden()
    page.get_by_role("button", name="Approve").click()
    shows(page, "PHONE-2")
    page.go_back()
    expect(row(page, second)).to_be_visible()
    expect(row(page, first)).to_have_count(0)
    eventually(lambda: site.ran("PHONE-1"))


def test_an_auditor_finds_and_opens_evidence(site, page, axe):
    site.press("finance", site.pay("SEEN-1", amount=9000), "approve", comment="Matches the order")
    site.caller.ask("flag", remark="01")
    site.visit(page, "auditor", "/admin")
    page.get_by_role("link", name=site.site).click()
    expect(page.get_by_role("navigation", name="Site").get_by_role("link")).to_have_text(["Approvals", "Audit"])
    assert axe(page) == []
    page.get_by_role("link", name="Run pay?").click()
    for text in ("9000", "Matches the order"):
        expect(page.get_by_text(text, exact=True)).to_be_visible()
    assert axe(page) == []
    page.go_back()
    page.get_by_role("link", name="Suspected fraud").click()
    expect(page.get_by_role("button", name="Yes")).to_be_disabled()
