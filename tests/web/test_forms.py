"""A form's values and errors in each place that draws one: an ask's page, the workbench and the chat."""

import pytest
from playwright.sync_api import expect

from tests.agents.model import call
from tests.agents.remote import remote_server
from tests.servers import APPS, Server, eventually
from tests.web.chatting import chat_server

DIGITS = "1234567890.123456789"
PLACED = f"Placed 9007199254740993 for {DIGITS} with Latch, kept."


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data"), "dev", APPS / "depot") as server:
        yield server


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with chat_server(tmp_path_factory.mktemp("chat"), APPS / "depot") as site:
        site.clerk = site.agent("Clerk", {"app": "depot"})
        yield site


def is_at_fault(field, message):
    expect(field).to_be_focused()
    expect(field).to_have_accessible_description(message)
    expect(field).to_be_in_viewport()


def order_with_mistakes(view):
    """Has the server, the model's validators and the app each refuse the form once, and then places the order."""
    send = view.get_by_role("button", name="Order", exact=True)
    expect(view.get_by_label("Id")).to_have_value("9007199254740993")
    view.get_by_label("Total").fill("0,5")
    view.get_by_label("Code").fill("abc")
    send.click()
    is_at_fault(view.get_by_label("Code"), "As printed on the crate This is not in the right format.")
    view.get_by_label("Code").fill("abab")
    send.click()
    expect(view.get_by_role("alert").filter(has_text="An order must be worth at least 1.")).to_be_focused()
    view.get_by_label("Total").fill(DIGITS)
    view.get_by_label("Part").fill("Anvil")
    view.get_by_label("Tue").check()
    send.click()
    expect(view.get_by_text("We have no anvils.", exact=True)).to_be_visible()
    is_at_fault(view.get_by_label("Part"), "We have no anvils.")
    view.get_by_label("Part").fill("Latch")
    send.click()
    expect(view.get_by_role("group", name="Days")).to_have_accessible_description("We are closed on Tuesdays.")
    expect(view.get_by_role("button", pressed=True)).to_have_count(0)
    view.get_by_label("Mon").check()
    send.click()


def transfer_with_a_mistake(page):
    page.get_by_label("Source").select_option("cash")
    page.get_by_label("Target").select_option("bank")
    page.get_by_label("Amount").fill(DIGITS)
    page.get_by_label("Id", exact=True).fill("9007199254740995")
    page.get_by_label("Days").clear()
    page.get_by_label("At", exact=True).fill("2027-01-15T09:30")
    page.get_by_label("Code").fill("abc")
    page.get_by_role("button", name="Run", exact=True).click()
    is_at_fault(page.get_by_label("Code"), "This is not in the right format.")
    page.get_by_label("Code").fill("ab")
    page.keyboard.press("Enter")
    expect(
        page.get_by_text(f"Moved {DIGITS} from cash to bank as 9007199254740995").locator("visible=true").first
    ).to_be_visible()


def test_a_form_on_a_phone_comes_back_in_place_until_it_is_right(page, dev, axe):
    page.set_viewport_size({"width": 360, "height": 500})
    page.goto(dev.client("depot").ask("order")["url"])
    order_with_mistakes(page)
    for _ in range(2):
        expect(page.get_by_text(PLACED)).to_be_visible()
        expect(page.get_by_label("Total")).to_have_value(DIGITS)
        expect(page.get_by_role("alert")).to_have_count(0)
        assert axe(page) == []
        page.reload()


def test_a_draft_keeps_its_rows_and_digits_through_a_reload(page, dev):
    page.goto(dev.client("depot").ask("order")["url"])
    page.get_by_role("button", name="Add to Lines").click()
    page.keyboard.type("Bolt")
    page.keyboard.press("Tab")
    page.keyboard.type("9007199254740995")
    page.reload()
    expect(page.get_by_role("group", name="Lines 2").get_by_label("Count")).to_have_value("9007199254740995")


def test_the_workbench_sends_and_shows_every_digit(page, dev):
    page.goto(f"{dev.url}/workbench/depot/transfer")
    transfer_with_a_mistake(page)
    for sent in ('"id": 9007199254740995', '"days": null', DIGITS):
        expect(page.locator("#sent")).to_contain_text(sent)
    page.reload()
    expect(page.get_by_label("Id", exact=True)).to_have_value("9007199254740995")


def test_a_loader_that_gave_up_says_why(page, dev):
    page.goto(dev.client("depot").ask("export")["url"])
    expect(page.locator(".loader")).to_have_text("This did not finish. The disk is full.", timeout=15_000)


def test_a_loader_that_was_withdrawn_no_longer_claims_to_work(page, dev):
    page.goto(dev.client("depot").ask("export", interval=600)["url"])
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator(".loader")).to_have_text("No longer waiting.")


def test_the_chat_shows_a_form_s_errors_in_place(page, site):
    site.model.reset()
    site.model.script(call("order"), "Done.")
    chat = site.open(page, f"/?agent={site.clerk}")
    chat.say("Order")
    order_with_mistakes(chat.log)
    chat.shows("Done.")
    expect(chat.log.get_by_text(PLACED, exact=True)).to_be_visible()


def test_the_chat_s_argument_form_has_the_fields_of_a_root_s_branches(page, site):
    branches = [
        {"properties": {name: {"type": kind}}, "required": [name], "additionalProperties": False}
        for name, kind in (("number", "integer"), ("email", "string"))
    ]
    with remote_server() as depot:
        depot.tools = [{"name": "find", "inputSchema": {"type": "object", "anyOf": branches}}]
        chat = site.open(page, "/?agent=" + site.agent("Finder", {"url": depot.url}))
        chat.input.fill("/find")
        page.get_by_role("listbox").get_by_role("option", name="find").click()
        expect(page.get_by_text("Give number, or email.")).to_be_visible()
        page.get_by_label("Number").fill("7")
        with page.expect_response("**/run"):
            chat.button("Run").click()
        assert eventually(lambda: depot.calls) == [("find", {"number": 7})]


def test_the_chat_s_argument_form_sends_every_digit(page, site):
    chat = site.open(page, f"/?agent={site.clerk}")
    chat.input.fill("/transfer")
    page.get_by_role("listbox").get_by_role("option").first.click()
    transfer_with_a_mistake(page)
    expect(chat.log.locator("pre").first).to_contain_text('"id": 9007199254740995')
