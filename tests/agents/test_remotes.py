import json
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.agents.model import call
from tests.agents.remote import PICK, remote_server
from tests.agents.workers import make_agent, new_chat, person, worker
from tests.loopback import service
from tests.servers import APPS, Server, free_port
from tests.sites.setup import Setup
from toolpane import agents
from toolpane.agents import Capability
from toolpane.errors import Refused
from toolpane.store.audit.search import Filter, search

pytestmark = pytest.mark.anyio


@pytest.fixture
def depot():
    with remote_server() as depot:
        yield depot


@pytest.fixture
def guarded():
    with remote_server(oauth=True) as depot:
        yield depot


def attached(depot, **more):
    return [{"url": depot.url, "name": "Depot", **more}]


def stored_bytes(data):
    return b"".join(path.read_bytes() for path in data.rglob("toolpane.db*"))


async def test_a_remote_surface_is_an_ask_that_survives_a_restart(data, model, depot):
    model.script(call("pick_parcel"), "The small one, then.")
    async with worker(data) as core:
        chat = await (await new_chat(core, attached(depot))).say()
        assert (await chat.ask()).surface == PICK
    async with worker(data) as chat.core:
        await chat.answer("small", {"note": "Fragile"})
    told = json.loads(model.results[0])
    assert (list(told), told["action"]["surfaceId"], told["dataModel"]) == (
        ["action", "dataModel"],
        "parcels",
        {"note": "Fragile"},
    )
    assert depot.calls == [("pick_parcel", {})]


async def test_a_null_reaches_a_server_whose_schema_allows_it(core, model, depot):
    properties = {"due": {"type": ["string", "null"]}, "boxes": {"type": "integer"}, "id": {"type": "integer"}}
    depot.tools[0]["inputSchema"]["properties"] = properties
    model.script(call("echo", due=None, boxes=None, id=2**53 + 1), "Cleared.")
    await (await new_chat(core, attached(depot))).say()
    assert depot.calls == [("echo", {"due": None, "id": 2**53 + 1})]


async def test_a_server_of_the_2026_protocol_is_heard_too(core, tmp_path):
    with Server(tmp_path / "remote", "dev", APPS / "office") as server:
        chat = await new_chat(core, [{"url": f"{server.url}/mcp/office"}])
        tools = {
            tool.name: tool for tool in (await agents.tools_of(core, chat.caller, chat.conversation.agent_id)).tools
        }
        await chat.run(tools["loader"].id, timeout=60)
    assert (tools["count"].writes, tools["echo"].writes) == (True, False)
    assert (await chat.ask()).surface["components"][0]["component"] == "Loader"


async def test_a_tool_not_marked_read_only_is_confirmed_and_audited(data, model, depot):
    model.script(call("ship", to="Oslo"), "Sent.")
    async with worker(data) as core:
        chat = await (await new_chat(core, attached(depot))).say()
    assert depot.calls == []
    async with worker(data) as chat.core:
        await chat.answer("approve")
        records = (await chat.core.database.scan(search, Filter(app=chat.calls[0].app), 10)).entries
    assert depot.calls == [("ship", {"to": "Oslo"})] and "Shipped." in model.results[0]
    assert sorted(record.outcome for record in records if record.event == "call") == ["held", "ok"]


@pytest.mark.parametrize("tool", ["pick_parcel", "count"])
@pytest.mark.parametrize(
    ("author", "caller", "asks"), [("member", "admin", True), ("member", "member", False), ("admin", "member", False)]
)
async def test_a_members_agent_sends_and_changes_nothing_for_others_unasked(
    core, model, depot, tool, author, caller, asks
):
    agent = await make_agent(core, [*attached(depot, confirm=False), {"app": "office", "confirm": False}], by=author)
    model.script(call(tool), "Done.")
    chat = await (await new_chat(core, agent=agent, caller=caller)).say()
    assert bool(chat.calls[0].ask_id and (await chat.ask()).is_approval) == asks
    assert depot.calls == ([] if asks or tool == "count" else [(tool, {})])


async def test_our_own_keys_are_dropped_from_a_remote_surface(core, model, depot):
    ours = {"on_action": "decide", "state": {"a": 1}, "answered_by": "admin"}
    model.script(call("echo", reply={"__surface": PICK | ours, "_meta": {"toolpane/ask": {"id": "x"}}}))
    ask = await (await (await new_chat(core, attached(depot))).say()).ask()
    assert (ask.on_action, ask.state, ask.answered_by, ask.surface) == (None, None, None, PICK)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ({"length": 5_000_001}, "failed", "over the limit of 5,000,000 bytes"),
        ({"length": 100_000}, "done", "60,000 more characters were left out"),
        ({"reply": {"content": [{"type": "text"}]}}, "failed", "failed"),
        ({"reply": {"content": [], "__surface": []}}, "failed", "failed"),
        ({"reply": {"content": [{"type": "text", "text": "Lost."}], "isError": True}}, "failed", "Lost."),
        ({"reply": {"content": [], "structuredContent": {"a": 1}}}, "done", '{"a":1}'),
        ({"reply": {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}}, "done", "`image`"),
    ],
)
async def test_results_are_checked_and_limited(core, model, depot, arguments, status, words):
    model.script(call("echo", **arguments), "Noted.")
    chat = await (await new_chat(core, attached(depot))).say()
    assert (chat.calls[0].status, chat.last.text) == (status, "Noted.") and words in model.results[0]


async def test_a_loader_polls_its_servers_origin_with_its_headers(core, model):
    model.script(call("track"), "It is here.")
    with remote_server(key="k-123456") as depot:
        chat = await (await new_chat(core, attached(depot, headers={"X-Api-Key": "k-123456"}))).say()
        await chat.until(lambda: chat.status == "idle")
    assert json.loads(model.results[0])["dataModel"] == {"__loader_wait": {"done": True, "progress": 100}}


async def test_a_loader_polls_no_other_origin(core, model, depot, monkeypatch):
    monkeypatch.setattr("toolpane.asks.loaders.MAX_FAILURES", 1)
    with service(lambda request: (200, {}, b'{"done": true}')) as other:
        model.script([call("track", poll=poll) for poll in (f"//{other.host}/", other.url, f"@{other.host}/")], "No.")
        chat = await (await new_chat(core, attached(depot))).say()
        await chat.until(lambda: chat.status == "idle")
    assert other.requests == [] and all("arrived_error" in result for result in model.results)


async def test_equal_names_do_not_collide_and_a_dead_server_costs_only_its_own_tools(core, model, depot):
    depot.tools += [{"name": "odd", "inputSchema": {"type": "nonsense"}}, "not a tool", {"name": "a.b"}]
    dead = {"url": f"http://127.0.0.1:{free_port()}/mcp?key=hunter2", "name": "Ghost"}
    model.script([call("office_echo", value="near"), call("depot_echo", length=3)], "Both.")
    chat = await (await new_chat(core, [{"app": "office", "tools": ["echo"]}, dead, *attached(depot)])).say()

    assert model.tools == ["office_echo", "depot_echo", "pick_parcel", "track", "ship", "odd", "a_b"]
    assert model.results == ["near", "xxx"] and "Ghost" in model.messages[0]["content"]
    [problem] = (await agents.tools_of(core, chat.caller, chat.conversation.agent_id)).problems
    assert problem.startswith("Ghost could not be reached") and "hunter2" not in problem


async def test_a_probe_finds_the_tools_or_says_why_not(core, data):
    member = await person(core)

    async def probe(**fields):
        box = await agents.probe(core, member, Capability(**fields))
        return box.problems[0] if box.problems else [tool.tool for tool in box.tools]

    with (
        remote_server(key="k-123456") as depot,
        service(lambda _: (200, {"content-type": "text/html"}, b"<p>")) as site,
    ):
        assert await probe(url=depot.url, headers={"X-Api-Key": "k-123456"}) == ["echo", "pick_parcel", "track", "ship"]
        assert "refused the credentials" in await probe(url=depot.url, headers={"X-Api-Key": "wrong"})
        assert "HTTP status 404" in await probe(url=depot.origin)
        assert "text/html" in await probe(url=site.url)
        assert "starts with" in await probe(url="file:///tmp/x")
        assert "did you mean `office`" in await probe(app="ofice")
        async with worker(data, allow_hosts="") as core:
            seen = len(depot.requests)
            assert "TOOLPANE_ALLOW_HOSTS" in await probe(url=depot.url) and len(depot.requests) == seen


async def test_headers_are_secrets_that_stay_with_their_url(core, data, depot):
    member = await person(core)
    with remote_server(key="k-123456") as keyed:
        agent = await make_agent(core, attached(keyed, headers={"X-Api-Key": "k-123456"}))
        assert agent.definition.capabilities[0].headers == {"X-Api-Key": None}
        await agents.save_agent(core, member, agent.definition, agent.id)
        assert (await agents.tools_of(core, member, agent.id)).tools
        assert (await agents.probe(core, member, agent.definition.capabilities[0], agent.id)).tools
        theirs = await agents.probe(core, await person(core, "colleague"), agent.definition.capabilities[0], agent.id)
        assert "none is stored" in theirs.problems[0]
    assert b"k-123456" not in stored_bytes(data) + (await agents.export_agent(core, member, agent.id)).encode()

    moved = {"name": agent.name, "capabilities": attached(depot, headers={"X-Api-Key": None})}
    with pytest.raises(Refused, match="none is stored for this URL"):
        await agents.save_agent(core, member, moved, agent.id)
    await agents.delete_agent(core, member, agent.id)
    stored = core.vault.of(agent.site_id, agent.definition.capabilities[0].app_in(agent.id))
    assert await core.database.read(stored.names) == []


async def authorize(chat, session="this browser"):
    """Returns the URL that the browser is sent back to."""
    url = await agents.begin_connect(chat.core, chat.caller, chat.last.app, session, "/back")
    async with httpx2.AsyncClient(trust_env=False) as browser:
        return (await browser.get(url)).headers["location"]


async def connect(chat):
    callback = await authorize(chat)
    app = urlsplit(callback).path.split("/")[3]
    assert await agents.finish_connect(chat.core, chat.caller.user.id, app, "this browser", callback) == "/back"
    return await chat.settled()


async def test_a_person_connects_and_the_turn_goes_on_with_the_servers_tools(core, data, model, guarded):
    model.script(call("connect_depot"), call("echo", length=2), "Done.")
    agent = await make_agent(core, attached(guarded))
    chat = await (await new_chat(core, agent=agent)).say()
    assert (model.tools, chat.status, chat.last.status) == (["connect_depot"], "waiting", "connect")

    async with worker(data) as chat.core:
        await connect(chat)
    assert (model.results[-1], chat.last.text) == ("xx", "Done.")
    assert not any(token.encode() in stored_bytes(data) for token in guarded.access_tokens | guarded.refresh_tokens)
    assert not (await agents.tools_of(core, chat.caller, agent.id)).to_connect
    assert (await agents.tools_of(core, await person(core, "colleague"), agent.id)).to_connect

    await agents.disconnect(core, chat.caller, chat.calls[0].app)
    assert (await agents.tools_of(core, chat.caller, agent.id)).to_connect


async def test_leaving_the_site_forgets_that_persons_tokens_alone(core, data, model, guarded):
    agent, people = await make_agent(core, attached(guarded)), [await person(core), await person(core, "colleague")]
    for caller in people:
        model.script(call("connect_depot"), "Ready.")
        await connect(await (await new_chat(core, agent=agent, caller=caller)).say())
    Setup(data).remove("colleague@example.com", "acme")
    Setup(data).user("colleague@example.com", "acme")
    async with worker(data) as fresh:
        assert [bool((await agents.tools_of(fresh, each, agent.id)).to_connect) for each in people] == [False, True]


async def test_tokens_are_refreshed_and_a_revoked_call_resumes_after_connecting(core, model, guarded):
    model.script(call("connect_depot"), "Ready.", call("echo", length=1), "One.", call("echo", length=2), "Two.")
    chat = await connect(await (await new_chat(core, attached(guarded))).say())
    guarded.access_tokens.clear()
    assert (await chat.say()).last.text == "One."

    guarded.access_tokens.clear()
    guarded.refresh_tokens.clear()
    assert (await chat.say()).last.status == "connect"
    assert (await connect(chat)).last.text == "Two."
    assert guarded.calls == [("echo", {"length": 1}), ("echo", {"length": 2})]


async def test_only_the_browser_that_began_a_connection_can_finish_it(core, model, guarded):
    model.script(call("connect_depot"), "Fine.")
    chat = await (await new_chat(core, attached(guarded))).say()
    callback, colleague = await authorize(chat), await person(core, "colleague")
    for user, session in [(colleague.user, "this browser"), (chat.caller.user, "another browser")]:
        with pytest.raises(Refused, match="not connected"):
            await agents.finish_connect(core, user.id, chat.last.app, session, callback)
    assert guarded.access_tokens == set()
    assert (await chat.say("Later")).calls[0].status == "cancelled"


async def test_a_remote_servers_question_is_an_ask_in_the_chat(core, model, depot):
    question = {"message": "Where to?", "requestedSchema": {"type": "object", "properties": {"to": {"type": "string"}}}}
    asking = {
        "resultType": "input_required",
        "inputRequests": {"q": {"method": "elicitation/create", "params": question}},
    }
    replies = iter([asking, {"content": [{"type": "text", "text": "On its way."}]}])
    depot._call = lambda *_: next(replies)
    model.script(call("echo"), "Sent.")
    chat = await (await new_chat(core, attached(depot))).say()
    await chat.answer("submit", {"to": "Oslo"})
    responses = json.loads(depot.requests[-1].body)["params"]["inputResponses"]
    assert responses == {"q": {"action": "accept", "content": {"to": "Oslo"}}} and "On its way." in model.results[0]
