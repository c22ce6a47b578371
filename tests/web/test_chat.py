"""The chat at `/`, in Chromium, on a real server whose model is scripted."""

import json
import os
import threading
from pathlib import Path
from unittest import mock

import pytest
from playwright.sync_api import expect

from tests.agents.model import call, failure
from tests.agents.remote import remote_server
from tests.loopback import service
from tests.people import MEMBER
from tests.servers import APPS, Server
from tests.web.chatting import MANAGER, Chat, chat_server, flaws, own_model
from toolpane import bundled


@pytest.fixture(scope="module")
def site(tmp_path_factory, node):
    apps = [APPS / "jobs", Path(bundled.__file__).with_name("starters") / "typescript"]
    with mock.patch.dict(os.environ, PATH=node["PATH"]), chat_server(tmp_path_factory.mktemp("chat"), *apps) as site:
        stock = {"app": "surfaces", "user_first": ["show_feedback"]}
        site.desk = site.agent("Desk", stock, {"app": "office"}, {"app": "jobs"}, starters=["Book a room"])
        yield site


@pytest.fixture
def model(site):
    site.model.reset()
    return site.model


@pytest.fixture
def chat(site, page, model):
    return site.open(page, f"/?agent={site.desk}")


def test_markdown_streams_and_loads_nothing(chat, page, model):
    with service(lambda request: (200, {}, b"")) as outside:
        go_on, image = threading.Event(), f"![Plan]({outside.url}/plan.png) <img src='{outside.url}/raw.png'>"
        model.script(["It is **free** ", go_on, f"today. {image}\n\n| Room | Seats |\n|-|-:|\n| Attic | 4 |"])
        chat.button("Book a room").click()
        chat.shows("It is")
        expect(chat.log.locator("strong")).to_have_text("free")
        expect(chat.button("Stop")).to_be_visible()
        go_on.set()
        chat.ends_with("<img src=")
        expect(page.get_by_role("cell", name="4")).to_have_css("text-align", "right")
        expect(page.get_by_role("link", name="Plan")).to_have_attribute("href", f"{outside.url}/plan.png")
        assert (chat.log.locator("img").count(), outside.requests) == (0, [])


def test_stop_keeps_the_text_and_retry_replaces_an_error(chat, model):
    never = threading.Event()
    model.script(["So far ", never], failure(400), "At last.")
    chat.say("<b>Hello</b>")
    chat.shows("So far")
    chat.say("Too soon")
    expect(chat.page.get_by_role("alert")).to_contain_text("still working")
    expect(chat.input).to_have_value("Too soon")
    chat.button("Stop").click()
    chat.ends_with("cut short")
    never.set()
    chat.input.press("Enter")
    chat.ends_with("provider refused")
    chat.button("Retry").click()
    chat.ends_with("At last.")
    expect(chat.log.locator("> *")).to_contain_text(["<b>Hello</b>", "So far", "Too soon", "At last."])
    expect(chat.log).not_to_contain_text("refused")


def test_a_form_pauses_the_turn_through_a_crash_and_a_reload(site, chat, page, model, axe):
    model.script(call("show_form", fields=[{"name": "room", "required": True}]), "The attic is booked.")
    chat.say("Book one")
    page.get_by_label("Room", exact=True).fill("Att")
    site.server.kill()
    expect(page.get_by_text("Cannot reach the server")).to_be_visible()
    site.server.start()
    expect(page.get_by_text("Cannot reach the server")).to_be_hidden()
    expect(page.get_by_label("Room", exact=True)).to_have_value("Att")
    page.reload()
    expect(page.get_by_label("Room", exact=True)).to_have_value("Att")
    expect(chat.input).to_be_focused()
    page.get_by_label("Room", exact=True).fill("Attic")
    chat.button("Submit").click()
    chat.ends_with("The attic is booked.")
    answer = json.loads(model.results[0])
    assert (answer["action"]["name"], answer["dataModel"], len(answer)) == ("submit", {"room": "Attic"}, 2)
    assert site.last_answer().outcome == "verified"
    page.locator("summary", has_text="Ask with a form").click()
    chat.shows('"required": true')
    assert flaws(page, axe) == []


def test_a_draft_outlives_a_reload_and_ends_with_its_ask(chat, page, model):
    fields = [{"name": "room", "default": "Cellar"}]
    model.script(call("show_form", fields=fields), "Booked.")
    chat.say("Book one")
    page.get_by_label("Room", exact=True).fill("Attic")
    assert page.evaluate("Object.values(sessionStorage)") == ['{"/room":"Attic"}']
    page.reload()
    chat.button("Submit").click()
    chat.ends_with("Booked.")
    assert json.loads(model.results[0])["dataModel"]["room"] == "Attic"
    assert page.evaluate("sessionStorage.length") == 0


def test_a_form_works_without_storage(chat, page, model):
    page.evaluate("void Object.defineProperty(window, 'sessionStorage', { get() { throw new Error('Denied') } })")
    model.script(call("show_form", fields=[{"name": "room"}]), "Booked.")
    chat.say("Book one")
    page.get_by_label("Room", exact=True).fill("Attic")
    chat.button("Submit").click()
    chat.ends_with("Booked.")
    assert json.loads(model.results[0])["dataModel"] == {"room": "Attic"}


def test_escape_closes_the_list_on_a_phone(chat, page):
    page.set_viewport_size({"width": 360, "height": 640})
    chat.button("Show conversations").click()
    expect(chat.input).to_be_hidden()
    chat.button("New chat").last.press("Escape")
    expect(chat.input).to_be_visible()
    expect(chat.button("Show conversations")).to_be_focused()


def test_related_questions_are_picked_or_typed_over(chat, model):
    questions = call("show_related_questions", questions=["What does it cost?", "How do I cancel?"])
    model.script(questions, questions, "Goodbye.")
    chat.say("Hello")
    chat.button("How do I cancel?").click()
    expect(chat.button("What does it cost?")).to_have_count(2)
    expect(chat.input).to_be_focused()
    expect(chat.button("Withdraw")).to_be_visible()
    chat.say("Never mind")
    chat.ends_with("Goodbye.")
    assert json.loads(model.results[0])["action"]["name"] == "How do I cancel?"
    assert "new message" in model.results[1]
    expect(chat.button("What does it cost?").last).to_be_disabled()


def test_a_loader_follows_a_background_job(chat, model):
    go_on = threading.Event()

    def report(request):
        assert request.path.endswith("=1") or go_on.wait(30)
        return 200, {"content-type": "application/json"}, b'{"rows": [1, 2, 3]}'

    with service(report) as outside:
        model.script(call("count_rows", url=outside.url), "That is all of them.")
        chat.say("Count")
        chat.button("Approve").click()
        expect(chat.page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "50")
        go_on.set()
        chat.ends_with("That is all of them.")
    assert "Counted 6 rows." in model.results[0]


def test_a_second_person_approves(site, browser, chat, model, tmp_path):
    ledger = tmp_path / "ledger"
    model.script(call("pay", ledger=str(ledger), amount=12), "It is paid.")
    chat.say("Pay it")
    chat.shows("Waiting for a member of finance")
    expect(chat.button("Approve")).to_be_disabled()
    with browser.new_context() as theirs:
        inbox = site.open(theirs.new_page(), "/asks", MANAGER)
        inbox.page.get_by_role("link", name="Run pay?").click()
        expect(inbox.page.locator("#request:not([aria-busy]) toolpane-ask")).to_be_visible()
        assert not ledger.exists()
        inbox.button("Approve").click()
        chat.ends_with("It is paid.")
    chat.shows(f"Approved by {MANAGER}")
    assert ledger.read_text() == f"paid 12.0 as {MEMBER}\n"


def test_a_typescript_forge_app_shows_its_form(site, page, model):
    chat = site.open(page, "/?agent=" + site.agent("Canteen", {"app": "my-app", "confirm": False}))
    model.script(call("order-lunch", dish="Soup"), "Enjoy it.")
    chat.say("Soup, please")
    page.get_by_label("Take away").check()
    chat.button("Order").click()
    chat.ends_with("Enjoy it.")
    assert f"Soup for {MEMBER}, to take away" in model.results[0]


def test_a_remote_servers_surface_and_confirmation(site, page, model):
    with remote_server() as depot:
        chat = site.open(page, "/?agent=" + site.agent("Parcels", {"url": depot.url, "name": "Depot"}))
        model.script(call("pick_parcel"), call("ship"), "It is on its way.")
        chat.say("Send one")
        page.get_by_label("Note").fill("Fragile")
        chat.button("The small one").click()
        expect(chat.button("Approve")).to_be_enabled()
        assert [tool for tool, _ in depot.calls] == ["pick_parcel"]
        chat.button("Approve").click()
        chat.ends_with("It is on its way.")
    assert json.loads(model.results[0])["dataModel"] == {"note": "Fragile"}
    assert "Shipped." in model.results[1]
    assert "TextField" not in json.dumps(model.requests)
    counted = 'toolpane_call_seconds_count{app="remote:127.0.0.1"}'
    assert counted in site.http.get("/metrics", headers={"authorization": "Bearer scrape-me"}).text


def test_connecting_an_account_resumes_the_turn(site, page, model):
    with remote_server(oauth=True) as depot:
        chat = site.open(page, "/?agent=" + site.agent("Private parcels", {"url": depot.url, "name": "Depot"}))
        model.script(call("connect_depot"), call("echo", length=3), "You are in.", call("connect_depot"))
        chat.say("Look it up")
        chat.button("Connect").click()
        chat.ends_with("You are in.")
        assert model.results[1] == "xxx"
        chat.input.fill("/disc")
        page.get_by_role("option", name="Disconnect Depot").click()
        expect(page.get_by_role("alert")).to_contain_text("is disconnected")
        chat.say("Again")
        expect(chat.button("Connect")).to_be_visible()


def test_a_user_first_tool_is_offered_for_one_message(chat, model):
    offered = []
    for number in range(3):
        model.script(f"Reply {number}.")
        if number == 1:
            chat.button("Ask for feedback").click()
        chat.say("Hello")
        chat.ends_with(f"Reply {number}.")
        offered.append("show_feedback" in model.tools)
    assert offered == [False, True, False]


def test_many_waiting_conversations_hold_one_connection(chat, page, model):
    held = set()
    page.on("request", lambda request: held.add(request))
    for ending in ("requestfinished", "requestfailed"):
        page.on(ending, lambda request: held.discard(request))
    for number in range(7):
        model.script(call("show_confirmation", question=f"Is it {number}?"))
        chat.button("New chat").click()
        chat.say(f"Guess {number}")
        chat.shows(f"Is it {number}?")
    page.get_by_role("button", name="Guess 0").click()
    chat.shows("Is it 0?")
    model.script("Got it.")
    chat.button("Yes").click()
    chat.ends_with("Got it.")
    assert len([request for request in held if "seen=" in request.url]) <= 1
    page.go_back()
    chat.shows("Is it 6?")
    chat.button("Delete conversation").click()
    chat.button("Delete").click()
    expect(page.get_by_role("button", name="Guess")).to_have_count(6)


def test_a_conversation_is_its_owners_alone(site, chat, page, model):
    model.script("A secret.")
    chat.say("Tell me")
    chat.ends_with("A secret.")
    site.open(page, page.url.removeprefix(site.url), MANAGER)
    expect(page.get_by_role("alert")).to_contain_text("No such conversation")
    expect(page.get_by_text("Tell me")).to_have_count(0)


def test_with_no_model_the_demo_runs_its_tools_by_keyboard(page, tmp_path, axe):
    with own_model() as model, Server(tmp_path, "demo") as server:
        page.goto(server.url)
        chat = Chat(page)
        expect(page.get_by_text("TOOLPANE_MODEL")).to_be_visible()
        expect(page.get_by_role("button", name="Spending")).to_be_visible()
        assert flaws(page, axe) == []
        page.set_viewport_size({"width": 360, "height": 640})
        assert page.locator(".top").bounding_box()["height"] < 50
        page.get_by_role("button", name="Spending").press("Enter")
        expect(page.get_by_role("heading", name="Claims")).to_be_attached()
        page.keyboard.type("/show_c")
        expect(page.get_by_role("option")).to_have_count(3)
        assert axe(page) == []
        for key in ("ArrowUp", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_label("Question")).to_be_focused()
        page.keyboard.type("Lunch?")
        chat.button("Run").press("Enter")
        chat.button("Yes").press("Enter")
        chat.shows("Answered by")
        chat.say("Hello")
        chat.shows("No model is configured")
        assert model.requests == []
