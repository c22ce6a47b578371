"""The chat, the widget and the studio under double clicks, Back, second tabs, lost replies and ended sessions."""

import threading

import pytest
from playwright.sync_api import expect

from tests.agents.model import call, failure
from tests.agents.remote import remote_server
from tests.loopback import service
from tests.people import ADMIN, MEMBER, PASSWORD
from tests.web.chatting import MANAGER, chat_server, flaws, token_for
from toolpane import agents

SHOP = """<!doctype html><title>Shop</title><script src="%s/widget.js"></script>
<toolpane-chat agent="%s"></toolpane-chat>"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def shop(request):
        return 200, {"content-type": "text/html"}, (SHOP % (site.url, site.desk)).encode()

    with chat_server(tmp_path_factory.mktemp("mishaps")) as site, service(shop) as host:
        stock = {"app": "surfaces", "user_first": ["show_feedback"]}
        site.desk, site.shop = site.agent("Desk", stock, {"app": "office"}, starters=["Rate us"]), host.url
        site.key = site.as_admin(agents.set_widget, site.desk, agents.Widget((host.url,), ()))
        yield site


@pytest.fixture
def model(site):
    site.model.reset()
    return site.model


@pytest.fixture
def chat(site, page, model):
    return site.open(page, f"/?agent={site.desk}")


def lose_reply(route):
    route.fetch()
    route.abort()


def row(page, name):
    return page.get_by_role("navigation", name="Conversations").get_by_role("button", name=name)


def test_a_message_whose_reply_is_lost_counts_once_and_leaves_the_input(chat, page, model):
    model.script("First.", "Second.")
    page.route("**/send", lose_reply)
    chat.say("One")
    chat.ends_with("First.")
    expect(chat.input).to_have_value("")
    expect(page.get_by_role("alert")).to_be_empty()

    # Now no news comes either, so the page cannot know until it is loaded again.
    page.route("**/conversations/*?seen=*", lambda route: route.abort())
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # ends the request that is waiting
    chat.say("Two")
    expect(chat.input).to_have_value("Two")
    page.reload()
    expect(chat.input).to_have_value("Two")
    page.unroute_all()
    chat.ends_with("Second.")
    expect(chat.input).to_have_value("")
    assert [each["content"] for each in model.messages] == ["One", "First.", "Two"]


def test_a_form_whose_reply_is_lost_runs_once_and_closes(chat, page):
    page.route("**/run", lose_reply)
    chat.input.fill("/count")
    page.get_by_role("option").first.click()
    chat.button("Run").dblclick()
    expect(chat.log.locator(".ask-result")).to_have_text(["1"])
    expect(chat.button("Run")).to_have_count(0)
    expect(page.get_by_role("alert")).to_be_empty()


def test_double_clicks_count_once_and_a_starter_takes_the_pick(chat, page, model):
    model.script(["So ", go_on := threading.Event(), "good."], failure(500))
    chat.button("Ask for feedback").click()
    chat.button("Rate us").dblclick()
    expect(page.get_by_text("Waiting for the model…")).to_be_visible()
    go_on.set()
    chat.ends_with("So good.")
    assert "show_feedback" in model.tools
    chat.button("Retry").dblclick()
    chat.ends_with("provider failed")
    expect(chat.log.locator("> *")).to_contain_text(["Rate us", "So good.", "provider failed"])
    expect(page.get_by_role("alert")).to_be_empty()
    assert len(model.requests) == 2


def test_a_draft_stays_with_its_conversation_through_an_ended_session(site, chat, page, model):
    model.script("Hi.", "Got it.")
    chat.say("Drafting")
    chat.ends_with("Hi.")
    chat.input.fill("A long thought")
    chat.button("New chat").click()
    expect(chat.input).to_have_value("")
    page.go_back()
    expect(chat.input).to_have_value("A long thought")
    chat.shows("Hi.")

    page.context.clear_cookies()
    chat.input.press("Enter")
    page.get_by_role("alert").get_by_role("link", name="Sign in").click()
    page.get_by_label("Email").fill(MEMBER)
    page.get_by_label("Password").fill(PASSWORD)
    chat.button("Sign in").click()
    chat.shows("Hi.")
    expect(chat.input).to_have_value("A long thought")

    site.open(page.context.new_page(), "/healthz", MANAGER).page.close()
    chat.button("New chat").click()
    expect(row(page, "Drafting")).to_have_count(0)
    expect(chat.input).to_be_enabled()


def test_conversations_are_renamed_searched_and_deleted_with_a_way_back(site, page, model, axe):
    page.goto(f"{site.url}/healthz")
    chat = site.open(page, f"/?agent={site.desk}", ADMIN)
    model.script("Ask Émile.", "No idea.")
    for reply in ("Ask Émile.", "No idea."):
        chat.button("New chat").click()
        chat.say("Hello there")
        chat.ends_with(reply)
    expect(row(page, "Hello there").locator("time")).to_have_count(2)
    chat.button("Rename conversation").click()
    page.get_by_label("Title").fill("Rent")
    page.keyboard.press("Enter")
    expect(row(page, "Rent")).to_contain_text("Desk")
    page.get_by_role("searchbox").fill("émile")
    expect(row(page, "Desk")).to_contain_text(["Hello there"])
    expect(row(page, "Rent")).to_have_count(0)
    page.get_by_role("searchbox").fill("")
    expect(row(page, "Rent")).to_be_visible()
    assert flaws(page, axe) == []

    row(page, "Hello there").click()
    row(page, "Rent").click()
    chat.button("Delete conversation").click()
    chat.button("Delete").dblclick()
    expect(row(page, "Rent")).to_have_count(0)
    for shown in ("Ask Émile.", "No such conversation", "Rate us", "Ask Émile."):
        page.go_back()
        expect(page.get_by_text(shown).first).to_be_visible()


def test_an_approval_outlives_the_next_message_and_its_dot_goes_with_it(site, browser, chat, page, model, tmp_path):
    model.script(call("pay", ledger=str(tmp_path / "ledger"), amount=12), "Not yet.", "It is paid.")
    chat.say("Pay the florist")
    chat.shows("Waiting for a member of finance")
    chat.say("Any news?")
    chat.ends_with("Not yet.")
    second_tab = site.open(page.context.new_page(), "/")
    dot = row(second_tab.page, "Pay the florist").get_by_role("img", name="waiting")
    expect(dot).to_be_visible()
    with browser.new_context() as theirs:
        inbox = site.open(theirs.new_page(), "/asks", MANAGER)
        inbox.page.get_by_role("link", name="Run pay?").click()
        expect(inbox.page.locator("#request:not([aria-busy]) toolpane-ask")).to_be_visible()
        inbox.button("Approve").click()
        chat.ends_with("It is paid.")
    expect(chat.log.locator("> *")).to_contain_text(["Pay the", "Continued below", "Any", "Not", "Paid 12", "It is"])
    expect(page.locator("toolpane-ask")).to_have_count(1)
    expect(dot).to_have_count(0)


def test_a_connect_card_is_withdrawn(site, page, model):
    with remote_server(oauth=True) as depot:
        chat = site.open(page, "/?agent=" + site.agent("Parcels", {"url": depot.url, "name": "Depot"}))
        model.script(call("connect_depot"))
        chat.say("Look it up")
        chat.button("Withdraw").click()
        chat.ends_with("Cancelled")
        expect(chat.button("Connect")).to_have_count(0)


@pytest.mark.parametrize("lost", ["**/chat", "**/chat/tools?*", "**/chat/conversations?*"])
def test_a_request_that_fails_at_the_start_is_made_again(site, page, lost):
    page.route(lost, lambda route: route.abort(), times=1)
    chat = site.open(page, f"/?agent={site.desk}", MANAGER)
    expect(chat.button("Ask for feedback")).to_be_enabled()
    expect(page.get_by_text("Your conversations will be listed here.")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_empty()


def test_the_widget_follows_its_token(site, chat, page, model):
    def sign_in(visitor):
        page.locator("toolpane-chat").evaluate("(node, token) => node.setAttribute('token', token)", visitor)

    page.goto(site.shop)
    expect(page.get_by_role("alert")).to_contain_text("could not sign you in")
    sign_in(token_for(site, "ann"))
    model.script("Hello, Ann.", failure(429, code="insufficient_quota"))
    chat.say("I am Ann")
    chat.ends_with("Hello, Ann.")
    chat.input.fill("Ann's draft")
    with page.expect_response("**/chat"):
        sign_in(token_for(site, "ann"))
    expect(chat.input).to_have_value("Ann's draft")
    chat.shows("Hello, Ann.")

    sign_in(token_for(site, "bob"))
    expect(chat.button("Rate us")).to_be_visible()
    expect(page.get_by_text("Ann")).to_have_count(0)
    expect(chat.input).to_have_value("")
    chat.say("I am Bob")
    chat.ends_with(agents.NO_ANSWER)
    assert [each["content"] for each in model.messages] == ["I am Bob"]
    chat.input.fill("Still there?")
    page.locator("toolpane-chat").evaluate("node => node.setAttribute('sign-in-url', '/account')")
    sign_in("expired")
    expect(page.get_by_role("link", name="Sign in")).to_have_attribute("href", "/account")
    expect(page.get_by_text("Bob")).to_have_count(0)
    expect(chat.input).to_be_disabled()
    page.reload()
    sign_in(token_for(site, "bob"))
    chat.shows("I am Bob")
    expect(chat.input).to_have_value("Still there?")


def test_the_studio_names_the_tools_that_a_model_does_not_get(site, page):
    with remote_server() as depot:
        depot.tools = [{"name": f"t{number}"} for number in range(130)] + [{"name": "odd", "inputSchema": {"type": 1}}]
        site.open(page, "/studio/acme/agents/" + site.agent("Many", {"url": depot.url}), ADMIN)
        expect(page.get_by_text("It does not get these: t128, t129, odd.")).to_be_visible()


def test_the_studio_refuses_a_save_from_an_older_tab(site, page):
    path = "/studio/acme/agents/" + site.agent("Twice", {"app": "office"})
    older, newer = site.open(page, path, ADMIN), site.open(page.context.new_page(), path, ADMIN)
    newer.page.get_by_label("Allowed origins").fill("https://new.example.com")
    newer.button("Turn on").click()
    expect(newer.button("Update widget")).to_be_visible()
    newer.page.route("**/save", lose_reply, times=1)
    newer.page.get_by_role("button", name="Remove office").click()
    newer.button("Save").click()
    expect(newer.page.get_by_text("may or may not have been done")).to_be_visible()
    newer.button("Save").dblclick()
    expect(newer.page.locator("#state")).to_have_text("Saved")

    page.get_by_label("Description").fill("Mine")
    older.button("Save").click()
    expect(page.get_by_text("This agent was changed elsewhere")).to_be_visible()
    page.get_by_label("Allowed origins").fill("https://old.example.com")
    older.button("Turn on").click()
    expect(page.get_by_text("This widget was changed elsewhere")).to_be_visible()
    assert site.as_admin(agents.get_agent, path.rpartition("/")[2]).definition.capabilities == ()
    page.context.clear_cookies()
    older.button("Save").click()
    expect(page.locator("#agent").get_by_role("link", name="Sign in")).to_have_attribute("target", "_blank")
    expect(page.get_by_label("Description")).to_have_value("Mine")
