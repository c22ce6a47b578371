import pytest
from playwright.sync_api import expect

from tests.agents.model import call
from tests.agents.remote import remote_server
from tests.people import ADMIN, MEMBER, VIEWER
from tests.web.chatting import chat_server, flaws
from toolpane import agents

KEY = "key-of-the-depot"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with chat_server(tmp_path_factory.mktemp("studio")) as site:
        yield site


def test_an_agent_is_made_tried_exported_and_imported(site, page, axe, tmp_path):
    chat = site.open(page, "/")
    page.get_by_role("link", name="Create an agent").click()
    page.get_by_label("Name", exact=True).fill("Post <room>")
    page.get_by_label("Instructions").fill("\nBe brief.\n</textarea>")
    page.get_by_label("Conversation starters").fill("Ship it\n\n")
    page.get_by_label("Installed app").select_option("surfaces")
    chat.button("Add app").click()
    page.get_by_text("9 tools found").click()
    page.get_by_label("User-first: show_feedback").check()
    page.get_by_label("show_chart", exact=True).uncheck()
    with remote_server(key=KEY) as depot:
        chat.button("Add MCP server").click()
        card = page.get_by_role("group", name="MCP server")
        card.get_by_label("Server URL").fill(depot.url)
        card.get_by_label("Display name").fill("Depot")
        expect(card).to_contain_text("401")
        chat.button("Add header").click()
        card.get_by_label("Header name").fill("X-Api-Key")
        card.get_by_label("Header value").fill(KEY)
        chat.button("Find tools").click()
        expect(card).to_contain_text("4 tools found")
        card.get_by_label("Ask the user before").uncheck()
        chat.button("Create agent").click()

        site.model.script(call("ship"), "It has gone.")
        chat.button("Ship it").click()
        chat.ends_with("It has gone.")
        assert site.model.results == ["Shipped."]
        assert {"show_card", "show_chart", "show_feedback"} & set(site.model.tools) == {"show_card"}
        expect(page.get_by_label("Instructions")).to_have_value("\nBe brief.\n</textarea>")
        expect(page.get_by_role("heading", name="Widget")).to_have_count(0)
        assert KEY not in page.content()
        assert flaws(page, axe) == []

        expect(page.get_by_label("Model").get_by_role("option")).to_have_count(2)
        page.get_by_label("Name", exact=True).fill(" ")
        chat.button("Save").click()
        expect(page.get_by_text("An agent needs a name")).to_be_visible()
        page.get_by_label("Model").select_option("openai-chat:scripted")
        page.get_by_label("Name", exact=True).fill("Post room")
        chat.button("Save").click()
        expect(page.locator("toolpane-chat").get_by_text("Post room")).to_be_visible()

        with page.expect_download() as download:
            page.get_by_role("link", name="Export YAML").click()
        exported = download.value.path().read_text()
        assert (download.value.suggested_filename, KEY in exported) == ("post-room.yml", False)
        (file := tmp_path / "agent.yaml").write_text(exported.replace("Ship it", "Send it"))
        page.get_by_role("link", name="All agents").click()
        chat.button("Import YAML").click()
        page.get_by_label("YAML file").set_input_files(file)
        chat.button("Import").click()
        expect(page.get_by_role("alert")).to_contain_text("already has an agent named")
        assert flaws(page, axe) == []
        page.get_by_label("Replace").check()
        chat.button("Import").click()
        expect(page.get_by_label("Conversation starters")).to_have_value("Send it")
        expect(page.get_by_role("group", name="Depot")).to_contain_text("4 tools found")
    chat.button("Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No agents yet")).to_be_visible()


def test_an_author_connects_to_see_a_servers_tools(site, page):
    with remote_server(oauth=True) as depot:
        chat = site.open(page, "/studio/acme/new")
        page.get_by_label("Name", exact=True).fill("Private")
        chat.button("Add MCP server").click()
        page.get_by_label("Server URL").fill(depot.url)
        chat.button("Find tools").click()
        chat.button("Save and connect").click()
        expect(page.get_by_text("4 tools found")).to_be_visible()


def test_an_admin_turns_the_widget_on_and_off(site, page):
    agent = site.agent("Shop", {"app": "office"})
    chat = site.open(page, f"/studio/acme/agents/{agent}", ADMIN)

    def accepts(key):
        headers = {"authorization": f"Bearer {key}"}
        return site.http.post("/widget/token", headers=headers, json={"visitor": "7"}).is_success

    page.get_by_label("Allowed origins").fill("https://shop.example/help")
    chat.button("Turn on").click()
    expect(page.get_by_text("with no path")).to_be_visible()
    page.get_by_label("Allowed origins").fill("https://shop.example")
    page.locator("#widget").get_by_label("echo").check()
    chat.button("Turn on").click()
    expect(shown := page.locator("#key pre")).to_contain_text("tpw_")
    first = shown.inner_text()
    assert site.as_admin(agents.get_widget, agent) == agents.Widget(("https://shop.example",), ("office/echo",))
    chat.button("New key").click()
    page.get_by_role("dialog").get_by_role("button", name="New key").click()
    expect(shown).not_to_have_text(first)
    second = shown.inner_text()
    assert (accepts(first), accepts(second)) == (False, True)
    chat.button("Turn off").click()
    page.get_by_role("dialog").get_by_role("button", name="Turn off").click()
    expect(chat.button("Turn on")).to_be_visible()
    assert not accepts(second)


def test_others_cannot_read_an_agent_or_turn_its_widget_on(site):
    agent = site.agent("Payroll", instructions="The code is 4711.")
    for email in (MEMBER, VIEWER):
        theirs, path = site.browser(email), f"/studio/acme/agents/{agent}"
        listing = theirs.get("/studio").text
        assert ("Payroll" in listing, "New agent" in listing) == (True, email == MEMBER)
        assert "4711" not in listing + theirs.get("/sites/acme/chat").text
        assert {theirs.get(each).status_code for each in (path, f"/studio/acme/new?copy={agent}")} == {403}
        assert theirs.post(f"{path}/widget", json={"origins": ["https://a.example"], "tools": []}).status_code == 403


def test_a_person_in_two_sites_chooses_one(site, page):
    site.setup.site("annex")
    site.setup.user(VIEWER, "annex")
    site.open(page, "/", VIEWER)
    expect(page.get_by_label("Message")).to_be_visible()
    page.get_by_label("Site").select_option("annex")
    expect(page.get_by_role("link", name="Create an agent")).to_have_attribute("href", "/studio/annex/new")


def test_lost_replies_make_one_agent_show_no_dead_key_and_delete_once(site, page):
    chat = site.open(page, "/studio/acme/new", ADMIN)

    def press(name, confirm=True):
        chat.button(name).click()
        if confirm:
            page.get_by_role("dialog").get_by_role("button", name=name).click()

    def lose(path, name, confirm=True):
        page.route(f"**/{path}", lambda route: (route.fetch(), route.abort()), times=1)
        press(name, confirm)
        expect(page.get_by_text("may or may not have been done").last).to_be_visible()

    def named():
        return [each.name for each in site.as_admin(agents.list_agents) if each.name.startswith("Lost")]

    page.get_by_label("Name", exact=True).fill("Lost")
    lose("save", save := page.locator("#agent").get_by_role("button").last.inner_text(), confirm=False)
    page.get_by_label("Name", exact=True).fill("Lost and found")
    press(save, confirm=False)
    expect(page.get_by_text("Your earlier try did make Lost")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("Lost")
    press(save, confirm=False)
    page.get_by_label("Allowed origins").fill("https://shop.example")
    assert named() == ["Lost"]
    press("Turn on", confirm=False)
    expect(page.locator("#key")).to_be_visible()
    lose("key", "New key")
    expect(page.locator("#key")).to_be_hidden()
    lose("delete", "Delete")
    expect(page.locator("#agent").get_by_text("may or may not have been done")).to_be_visible()
    press("Delete")
    page.wait_for_url("**/studio?site=acme")
    assert named() == []
