"""MCP Apps: the view in Chromium under the official AppBridge, and one app answered in every way."""

import asyncio
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp import Client
from mcp.types import ElicitResult
from playwright.sync_api import expect

from tests.mcp.wire import APPS_CLIENT, ERAS, Session, request
from tests.servers import APPS, Server, text_of
from tests.web.test_forms import PLACED, order_with_mistakes

BOOKING = {"purpose": "chess <b>club</b>", "room": "Library", "seats": 6}
BOOKED = "Library is booked for chess <b>club</b>, with 6 seats."
CATERING = {"drink": "tea"}


@pytest.fixture(scope="module")
def host_url(node, tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    bundle = ["esbuild", Path(__file__).with_name("host.mjs"), "--bundle", "--format=esm", f"--outdir={folder}"]
    subprocess.run(bundle, env=node, check=True, capture_output=True)
    (folder / "index.html").write_text('<!doctype html><title>Host</title><script type=module src="host.js"></script>')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as files:
        threading.Thread(target=files.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{files.server_port}"
        files.shutdown()


class Host:
    def __init__(self, page, url, server, mode="auto", app="booking"):
        self.page, self.view = page, page.frame_locator("iframe")
        page.goto(url)
        page.evaluate("given => host.connect(...given)", [f"{server.url}/mcp/{app}", mode])

    def call(self, tool, arguments, **options):
        return self.page.evaluate("given => host.call(...given)", [tool, arguments, options])

    def told(self):
        """The outcome in the one message that the model has been sent."""
        self.page.wait_for_function("host.messages.length")
        [message] = self.page.evaluate("host.messages")
        assert message["role"] == "user"
        return text_of(message)

    def outcome(self):
        return json.loads(self.told().partition(": ")[2].partition("\n")[0])


@pytest.fixture
def host(page, host_url, server):
    return Host(page, host_url, server)


def fill_in(view, steps=1):
    view.get_by_label("Purpose").fill(BOOKING["purpose"])
    view.get_by_label("Room").select_option("Library")
    view.get_by_label("Seats").fill("6")
    view.get_by_role("button", name="Book").click()
    if steps == 2:
        view.get_by_label("Drink").fill("tea")
        view.get_by_role("button", name="Order").click()


def last_outcome(client, ask):
    outcome = client.wait(ask)
    return client.wait(outcome["ask"]) if "ask" in outcome else outcome


async def elicited(url, mode, tool, tag):
    async def answer(context, params):
        return ElicitResult(action="accept", content=CATERING if "Catering" in params.message else BOOKING)

    async with Client(url, mode=mode, elicitation_callback=answer) as client:
        return (await client.call_tool(tool, {"tag": tag})).structured_content


@pytest.mark.parametrize(
    ("tool", "ran", "shown"),
    [("book", ["book", "save"], BOOKED), ("plan", ["plan", "ask_catering", "order"], "Your plan")],
)
def test_one_app_gives_the_same_result_by_page_view_and_elicitation(page, host_url, server, tag, tool, ran, shown):
    client, outcomes, steps = server.client("booking"), {}, len(ran) - 1

    ask = client.ask(tool, tag=f"{tag} page")
    page.goto(ask["url"])
    fill_in(page, steps)
    expect(page.get_by_text(shown)).to_be_visible()
    outcomes["page"] = last_outcome(client, ask)

    for mode in ERAS:
        host = Host(page, host_url, server, mode)
        ask = host.call(tool, {"tag": f"{tag} view {mode}"})["_meta"]["toolpane/ask"]
        fill_in(host.view, steps)
        expect(host.view.get_by_text(shown)).to_be_visible()
        outcomes[f"view {mode}"] = outcome = last_outcome(client, ask)
        assert host.outcome() == {key: value for key, value in outcome.items() if key != "shown"}
        assert shown in host.told()

        with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
            calling = elicited(f"{server.url}/mcp/booking", mode, tool, f"{tag} elicited {mode}")
            outcomes[f"elicited {mode}"] = pool.submit(asyncio.run, calling).result()

    for way, outcome in outcomes.items():
        del outcome["action"]["timestamp"]
        assert outcome == outcomes["page"]
        assert client.call("runs", tag=f"{tag} {way}")["structuredContent"]["result"] == ran
    assert outcomes["page"]["dataModel"] == (BOOKING if steps == 1 else CATERING)
    assert shown in json.dumps(outcomes["page"])


@pytest.mark.parametrize("drop", [[], ["_meta", "__surface"]], ids=["whole", "without _meta"])
def test_a_replay_keeps_a_pending_ask_open_and_a_decided_one_read_only(host, tag, runs, drop):
    host.call("book", {"tag": tag}, drop=drop)
    expect(host.view.get_by_role("button", name="Book")).to_be_enabled()
    host.page.evaluate("drop => host.show({drop})", drop)
    fill_in(host.view)
    assert host.outcome()["result"] == BOOKED

    host.page.evaluate("drop => host.show({drop})", drop)
    expect(host.view.get_by_text(BOOKED)).to_be_visible()
    expect(host.view.get_by_role("button", name="Book")).to_be_disabled()
    expect(host.view.get_by_label("Purpose")).to_have_value(BOOKING["purpose"])
    expect(host.view.get_by_label("Purpose")).not_to_be_editable()
    assert host.page.evaluate("host.bridge.teardownResource({})") == {}
    assert (host.outcome()["result"], runs()) == (BOOKED, ["book", "save"])


def test_an_answer_that_does_not_get_through_can_be_sent_again(host, tag, runs):
    host.call("book", {"tag": tag})
    expect(host.view.get_by_role("button", name="Book")).to_be_enabled()
    host.page.evaluate("host.isOffline = true")
    fill_in(host.view)
    expect(host.view.get_by_role("alert")).to_be_visible()
    host.page.evaluate("host.isOffline = false")
    host.view.get_by_role("button", name="Book").click()
    assert (host.outcome()["result"], runs()) == (BOOKED, ["book", "save"])


def test_the_view_follows_the_host_theme_and_reports_its_height(host, tag):
    variables = {"--color-background-primary": "rgb(40, 30, 20)", "--font-sans": "serif"}
    host.call("plan", {"tag": tag}, context={"theme": "dark", "styles": {"variables": variables}})
    title = host.view.get_by_text("Book a room")
    expect(host.view.locator(".card")).to_have_css("background-color", "rgb(40, 30, 20)")
    expect(title).to_have_css("font-family", "serif")
    expect(title).to_have_css("color", "rgb(237, 237, 240)")
    host.page.evaluate("host.bridge.sendHostContextChange({theme: 'light'})")
    expect(title).to_have_css("color", "rgb(24, 24, 27)")

    def fitted_height():
        height = host.view.locator("main").evaluate("main => Math.ceil(main.getBoundingClientRect().height)")
        expect(host.page.locator("iframe")).to_have_css("height", f"{height}px")
        return height

    before = fitted_height()
    fill_in(host.view)
    expect(host.view.get_by_label("Drink")).to_be_visible()
    assert fitted_height() > before > 200


def test_a_loader_is_polled_through_the_view_tool(host, tag, runs):
    host.call("heat", {"tag": tag})
    expect(host.view.get_by_text("Still cold")).to_be_visible()
    expect(host.view.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "100")
    assert host.outcome()["dataModel"]["__loader_loader"]["message"] == "Warm"
    assert runs() == ["warmth", "warmth"]


def test_an_approval_opens_its_page_and_then_shows_the_outcome(host, server, tag, runs):
    ask = host.call("demolish", {"tag": tag})["_meta"]["toolpane/ask"]
    expect(host.view.get_by_role("button", name="Approve")).to_be_disabled()
    relayed = server.client("booking", **APPS_CLIENT).call("toolpane_view", id=ask["id"], componentId="approve")
    assert (relayed["isError"], runs()) == (True, [])
    assert "only on its page" in text_of(relayed)

    host.page.evaluate("host.refusesLinks = true")
    host.view.get_by_role("button", name="Open in Toolpane").click()
    expect(host.view.get_by_text(ask["url"])).to_be_visible()
    assert host.page.evaluate("host.links") == [ask["url"]]
    tab = host.page.context.new_page()
    tab.goto(ask["url"])
    tab.get_by_role("button", name="Approve").click()
    expect(host.view.get_by_text("The room is gone.")).to_be_visible()
    assert (host.outcome()["action"]["name"], runs()) == ("approve", ["demolish"])


def test_a_surface_that_waits_for_nobody_is_drawn_from_whatever_the_host_passes(host):
    host.call("floor_plan", {})
    for drop, cards in [([], 1), (["_meta"], 1), (["_meta", "__surface"], 0)]:
        host.page.evaluate("drop => host.show({drop})", drop)
        expect(host.view.get_by_text("Two rooms are free.")).to_be_visible()
        expect(host.view.locator(".card")).to_have_count(cards)
    assert host.page.evaluate("host.messages") == []


def test_the_view_and_its_tool_are_listed_to_apps_clients_alone(server):
    plain, apps = server.client("booking"), server.client("booking", **APPS_CLIENT)
    tools = apps.tools()
    assert tools.keys() - plain.tools().keys() == {"toolpane_view"}
    assert tools["toolpane_view"]["_meta"] == {"ui": {"visibility": ["app"]}}
    assert "_meta" not in tools["runs"]
    assert not any("_meta" in tool for tool in plain.tools().values())
    assert [each["uri"] for each in apps.result("resources/list")["resources"]] == [
        tools["book"]["_meta"]["ui"]["resourceUri"]
    ]
    assert Session(server, "booking", **APPS_CLIENT).result(request("tools/list"))["tools"] == list(tools.values())
    assert {"toolpane_view", "wait_for_answer"}.isdisjoint(server.client("pantry", **APPS_CLIENT).tools())


def test_an_older_uri_gets_the_document_of_today(server):
    client, older = server.client("booking", **APPS_CLIENT), "ui://toolpane/surface-000000000000.html"
    current = client.tools()["book"]["_meta"]["ui"]["resourceUri"]
    [new], [old] = (client.result("resources/read", uri=uri)["contents"] for uri in (current, older))
    assert old == new | {"uri": older}
    assert new["mimeType"] == "text/html;profile=mcp-app"
    assert new["_meta"]["ui"]["csp"] == {"resourceDomains": ["https://images.example.com"]}


def test_the_view_tool_reaches_only_its_own_app_and_checks_the_answer(server, tag, runs):
    client = server.client("booking", **APPS_CLIENT)
    ask = client.ask("book", tag=tag)
    assert "No such ask" in text_of(server.client("probe", **APPS_CLIENT).call("toolpane_view", id=ask["id"]))
    assert client.call("toolpane_view", id=ask["id"], componentId="nothing", dataModel=BOOKING)["isError"]
    assert (client.wait(ask, 0)["status"], runs()) == ("pending", ["book"])


def test_digits_and_errors_pass_through_a_javascript_host(page, host_url, tmp_path):
    with Server(tmp_path, "dev", APPS / "depot") as depot:
        host = Host(page, host_url, depot, app="depot")
        host.call("stock", {})
        expect(host.view.get_by_role("cell")).to_have_text("9007199254740993")
        host.call("order", {})
        order_with_mistakes(host.view)
        expect(host.view.get_by_text(PLACED)).to_be_visible()
