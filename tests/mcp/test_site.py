"""`/mcp`, which serves all of a site's apps."""

import contextlib
import json
import sys

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult, PromptReference

from tests.mcp.wire import APPS_CLIENT, BOTH, ERAS, PROTOCOL, Session, messages, notification, request
from tests.people import MEMBER, OUTSIDER, VIEWER, offers_on, organisation
from tests.servers import eventually, text_of, toolpane, write_files
from tests.sites.ledger import ledger
from tests.upstream.apps import LOOK, Odd, server_app
from toolpane.mcp.names import qualified

NOTES = """
    from typing import Annotated
    from pydantic import Field
    from toolpane import App

    app = App({name!r}, description="Keeps notes.")

    @app.tool(name={tool!r}, verb="GET")
    def find(region: Annotated[str, Field(json_schema_extra={{"x-mcp-header": "Region"}})] = "eu"):
        "Find a note."
        link = dict(type="resource_link", uri="notes://today", name="Today")
        return dict(content=[dict(type="text", text={name!r}), link])

    @app.resource("notes://today")
    def today():
        "Today's note."
        return "Today in {name}."

    @app.resource("notes://on/{{day}}")
    def on(day: str):
        "A day's note."
        return day + " in {name}."

    @app.prompt
    def sum_up(day: str):
        "Sum a day up."
        return "Sum up " + day + " in {name}."
"""
# Joined with `__`, these two would have one name.
TWINS = {"a": "b__c", "a__b": "c"}
# It has two pages of resources, and never lists its templates.
PAGED = """
    import json, sys
    for message in map(json.loads, sys.stdin):
        cursor = message.get("params", {}).get("cursor")
        page = {"resources": [{"uri": f"page://{cursor or 1}", "name": "Page"}]}
        page |= {} if cursor else {"nextCursor": "2"}
        about = {"protocolVersion": "2025-06-18", "capabilities": {"resources": {}}, "serverInfo": {"name": "paged"}}
        result = {"initialize": about, "resources/list": page, "tools/list": {"tools": []}}.get(message["method"])
        if "id" in message and message["method"] != "resources/templates/list":
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "No."}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
"""


@pytest.fixture(scope="module")
def org(tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    with organisation(home / "data", call_seconds=10) as org:
        org.setup.install(PROTOCOL / "booking", "acme", expose=True)
        for name, tool in TWINS.items():
            org.setup.install(write_files(home / name, {"app.py": NOTES.format(name=name, tool=tool)}), "acme")
            org.setup.expose(name, "acme", tool, "mcp/resources", "mcp/prompts")
        org.token = org.setup.token(MEMBER, "acme")
        eventually(lambda: qualified("a__b", "c") in org.server.client(None, org.token).tools())
        yield org
        assert "Could not answer" not in org.server.log


@pytest.fixture
def site(org, tag):
    """The name of a new site, and its member's client."""
    org.setup.site(slug := tag[:12])
    email = org.newcomer(slug)
    return slug, org.server.client(None, org.setup.token(email, slug)), email


@contextlib.asynccontextmanager
async def official(org, mode, **options):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {org.token}"}, trust_env=False, timeout=40) as http,
        Client(streamable_http_client(f"{org.url}/mcp", http_client=http), mode=mode, **options) as client,
    ):
        yield client


def install_server(org, slug, folder):
    org.setup.install(folder, slug)
    for command in (["refresh", "--yes"], ["expose", "--all"]):
        done = toolpane(org.setup.data, "app", command[0], folder.name, "--site", slug, command[1])
        assert done.returncode == 0, done.stderr


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
async def test_the_official_client_reaches_each_apps_tools_prompts_and_resources(org, mode):
    async with official(org, mode) as client:
        assert client.protocol_version == ERAS[mode]
        assert "a__b: Keeps notes." in client.instructions
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert {"pantry__count-jars", "booking__book", "office-workspace__order", "a__b__c"} < set(names)
        assert (len(names), [name for name in names if "__" not in name]) == (len(set(names)), ["wait_for_answer"])
        prompts, resources = (await client.list_prompts()).prompts, (await client.list_resources()).resources
        templates = (await client.list_resource_templates()).resource_templates
        for (app, tool), prompt, resource, template in zip(TWINS.items(), prompts, resources, templates, strict=True):
            said, link = (await client.call_tool(qualified(app, tool), {"region": "us"})).content
            assert (said.text, link.uri) == (app, resource.uri)
            [read] = (await client.read_resource(link.uri)).contents
            assert (read.uri, read.text) == (link.uri, f"Today in {app}.")
            monday = await client.read_resource(template.uri_template.format(day="Monday"))
            assert monday.contents[0].text == f"Monday in {app}."
            got = await client.get_prompt(prompt.name, {"day": "Friday"})
            assert got.messages[0].content.text == f"Sum up Friday in {app}."
            completed = await client.complete(PromptReference(name=prompt.name), {"name": "day", "value": "F"})
            assert completed.completion.values == []


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ERAS)
async def test_the_official_client_answers_a_chain_of_forms(org, mode, tag):
    answers = iter([{"purpose": "chess"}, {"drink": "tea"}])

    async def elicit(context, params):
        return ElicitResult(action="accept", content=next(answers))

    async with official(org, mode, elicitation_callback=elicit) as client:
        assert "tea" in (await client.call_tool("booking__plan", {"tag": tag})).model_dump_json()
        runs = await client.call_tool("booking__runs", {"tag": tag})
        assert runs.structured_content["result"] == ["plan", "ask_catering", "order"]


def test_one_wait_tool_and_one_view_serve_every_app_of_this_site_alone(org, site, tag):
    client = org.server.client(None, org.token, **APPS_CLIENT)
    listed = client.result("tools/list")["tools"]
    assert [each["name"] for each in listed if "__" not in each["name"]] == ["wait_for_answer", "toolpane_view"]
    [view] = client.result("resources/read", uri=client.tools()["booking__book"]["_meta"]["ui"]["resourceUri"])[
        "contents"
    ]
    assert view["_meta"]["ui"]["csp"] == {"resourceDomains": ["https://images.example.com"]}
    booking, order = client.ask("booking__book", tag=tag), client.ask("office-workspace__order")
    client.call("toolpane_view", id=order["id"], componentId="go", dataModel={"item": "Pens"})
    assert ("Pens for 40" in json.dumps(client.wait(order)), client.wait(booking, 0)["status"]) == (True, "pending")

    org.setup.user(MEMBER, site[0])
    for token in (org.setup.token(MEMBER, site[0]), org.setup.token(VIEWER, "acme")):
        for arguments in ({"id": booking["id"]}, {"id": 7}, {}):
            assert "No such ask" in text_of(org.server.client(None, token).call("wait_for_answer", **arguments))


def test_a_tool_has_one_name_and_its_headers_must_agree(org):
    client = org.server.client(None, org.token)
    for name in ("count-jars", "pantry__", "__", "nothing__x", "office-workspace__/jobs/:id", "a__mcp/resources", "é"):
        body, headers = client.request("tools/call", name=name)
        reply = org.http.post(
            "/mcp", json=body, headers=headers | {"mcp-name": "=?base64?w6k=?="} if name == "é" else headers
        )
        assert reply.json()["error"]["code"] == -32602, name
    assert "`pantry__count-jars`" in client.send("tools/call", name="count-jars").json()["error"]["message"]
    body, headers = client.request("tools/call", name="a__b__c", arguments={"region": "us"})
    sent = [{"mcp-param-region": "us"}, {"mcp-param-region": "eu"}, {}, {"mcp-param-region": "us", "mcp-name": "b__c"}]
    assert [org.http.post("/mcp", json=body, headers=headers | each).status_code for each in sent] == [
        200,
        400,
        400,
        400,
    ]


def test_a_sites_token_and_an_apps_are_never_taken_for_each_other(org):
    of_app = org.setup.token(MEMBER, "acme", "office-workspace")
    assert [org.accepts(org.token, app) for app in (None, "office-workspace", "unknown")] == [True, False, False]
    assert [org.accepts(of_app, app) for app in (None, "office-workspace")] == [False, True]
    for path in ("/v2/workspaces/slug:office-workspace/webhooks/jobs/1", "/forge/unknown"):
        assert org.http.post(path, headers={"authorization": f"Bearer {org.token}"}).status_code == 401
    session = Session(org.server, "office-workspace", token=of_app)
    session.path, session.headers["authorization"] = "/mcp", f"Bearer {org.token}"
    assert session.post(request("tools/list")).status_code == 404
    assert org.server.client(None, org.setup.token(OUTSIDER, "other")).tools() == {}


def test_one_consent_covers_what_is_exposed_later_until_it_is_revoked(org, site, tmp_path):
    slug, _, email = site
    browser, oauth, resource = org.browser(email), org.register(), f"{org.url}/mcp"
    screen = browser.get(oauth.path(resource=resource))
    assert (offers_on(screen), "tools that an admin exposes later" in screen.text) == ([slug], True)
    assert browser.post(oauth.path(resource=resource), data={"decision": "allow", "offer": "acme"}).status_code == 409
    assert browser.post(oauth.path(), data={"decision": "allow", "offer": slug}).status_code == 409
    assert (
        oauth.redeem(oauth.code(browser, resource=resource), resource=f"{resource}/a").json()["error"]
        == "invalid_target"
    )
    tokens = oauth.connect(browser, resource=resource)
    client = org.server.client(None, tokens["access_token"])

    org.setup.install(PROTOCOL / "pantry", slug, expose=True)
    org.setup.install(ledger(tmp_path), slug, expose=True)
    eventually(lambda: {"pantry__count-jars", "ledger__read"} < set(client.tools()))
    assert oauth.refresh(oauth.connect(browser), resource=resource).json()["error"] == "invalid_target"
    org.setup.uninstall("pantry", slug)
    eventually(lambda: list(client.tools()) == ["ledger__read", "ledger__write"])
    assert oauth.refresh(tokens, resource=resource).status_code == 200
    account = browser.get("/account").text
    assert (f"All apps on {slug} ·" in account, "Broken" in account) == (True, False)
    oauth.post("/revoke", token=tokens["access_token"])
    eventually(lambda: not org.accepts(tokens["access_token"], None))


def test_both_eras_hear_of_a_change_to_their_own_lists(org, site, tmp_path):
    slug, client, email = site
    org.setup.install(write_files(tmp_path, {"app.py": NOTES.format(name="a", tool="b__c")}), slug)
    wanted = {"toolsListChanged": True, "promptsListChanged": True}
    listen, headers = client.request("subscriptions/listen", notifications=wanted)
    with (
        Session(org.server, None, token=client.token).stream() as legacy,
        org.http.stream("POST", "/mcp", json=listen, headers=headers | {"accept": BOTH}) as reply,
    ):
        modern = messages(reply)
        assert next(modern)["params"]["notifications"] == wanted
        for change, heard in [
            (lambda: org.setup.expose("a", slug, "b__c"), ["tools"]),
            (lambda: org.setup.expose("a", slug, "mcp/prompts", "mcp/resources"), ["prompts", "resources"]),
            (lambda: org.setup.allow("a", slug, ["finance"], ["b__c"]), ["tools"]),
            (lambda: org.setup.change(email, slug, groups=["finance"]), ["tools"]),
        ]:
            change()
            assert [next(legacy) for _ in heard] == [
                notification(f"notifications/{each}/list_changed") for each in heard
            ]
            assert next(modern)["method"] == f"notifications/{heard[0]}/list_changed"


def test_an_app_that_does_not_load_and_a_server_that_is_down_cost_only_themselves(org, site, tmp_path):
    slug, client, _ = site
    (needed := tmp_path / "needed").touch()
    folder = ledger(tmp_path, name="fragile")
    (folder / "app.py").write_text((folder / "app.py").read_text() + f"\nos.stat({str(needed)!r})")
    org.setup.install(folder, slug)
    org.setup.install(ledger(tmp_path), slug, expose=True)
    org.setup.expose("fragile", slug)
    needed.unlink()
    view = {"_meta": {"ui": {"resourceUri": "ui://odd/page"}, "team": "x"}}
    odd = Odd(tmp_path, listed=[LOOK | view, LOOK | {"name": "inner", "_meta": {"ui": {"visibility": ["app"]}}}])
    install_server(org, slug, odd.folder)
    client.capabilities = APPS_CLIENT
    eventually(lambda: list(client.tools()) == ["ledger__read", "ledger__write", "odd__look", "wait_for_answer"])
    assert client.tools()["odd__look"]["_meta"] == {"team": "x"}
    assert '"name":"look"' in text_of(client.call("odd__look", do="request"))
    assert client.call("odd__look", do="crash")["isError"]
    assert "no longer loads" in client.send("tools/call", name="fragile__read").json()["error"]["message"]
    assert ("odd__look" in client.tools(), client.call("ledger__read")["isError"]) == (True, False)


def test_a_servers_pages_are_joined_and_a_silent_one_is_waited_for_once(org, site, tmp_path):
    slug, client, _ = site
    script = write_files(tmp_path, {"paged.py": PAGED}) / "paged.py"
    install_server(org, slug, server_app(tmp_path / "paged", command=sys.executable, args=[script]))
    org.setup.install(write_files(tmp_path / "a", {"app.py": NOTES.format(name="a", tool="b__c")}), slug)
    org.setup.expose("a", slug, "mcp/resources")
    first = eventually(lambda: len((page := client.result("resources/list"))["resources"]) == 2 and page)
    second = client.result("resources/list", cursor=first["nextCursor"])
    uris = [each["uri"].removeprefix("toolpane://apps/") for each in first["resources"] + second["resources"]]
    assert (uris, "nextCursor" in second) == (["a/notes://today", "paged/page://1", "paged/page://2"], False)
    assert [client.send("resources/list", cursor=each).json()["error"]["code"] for each in ("2", 2)] == [-32602] * 2
    assert len(client.result("resources/templates/list")["resourceTemplates"]) == 1
    assert len(client.result("resources/list")["resources"]) == 1


def test_dev_serves_every_loaded_app(server):
    client = server.client(None)
    assert {name.partition("__")[0] for name in client.tools()} > {"booking", "garden", "pantry", "wait_for_answer"}
    assert client.call("pantry__count-jars", food="none")["structuredContent"] == {"jars": 0}
