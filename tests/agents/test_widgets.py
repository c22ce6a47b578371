import json

import pytest

from tests.agents.model import call
from tests.agents.workers import make_agent, new_chat, person
from tests.sites.ledger import ledger as ledger_app
from tests.sites.setup import Setup
from toolpane import agents
from toolpane.agents import Widget, widgets
from toolpane.asks.views import view_of
from toolpane.calls.call import Call
from toolpane.errors import Forbidden, NotFound, Refused, Unauthorized

pytestmark = pytest.mark.anyio

SHOP = "https://shop.example.com"
LISTED = ("office/count", "office/request_leave", "office/pay")


@pytest.fixture
async def agent(core):
    return await make_agent(core, instructions="Private.")


@pytest.fixture
async def key(core, agent):
    widget = Widget(("HTTPS://Shop.example.com:443/",), LISTED)
    return await agents.set_widget(core, await person(core, "admin"), agent.id, widget)


async def visitor(core, key, name="u:1"):
    return await agents.visitor_of(core, await agents.visitor_token(core.vault, key, name), SHOP)


async def test_a_visitor_reaches_one_agent_and_its_listed_tools(core, model, agent, key):
    other, guest = await make_agent(core), await visitor(core, key, (await person(core, "admin")).user.id)
    assert ":" in guest.user.id and (guest.user.role, guest.user.groups) == ("member", ())
    [seen] = await agents.list_agents(core, guest)
    assert (seen.id, seen.definition.instructions, seen.can_edit) == (agent.id, "", False)
    with pytest.raises(NotFound):
        await agents.create_conversation(core, guest, other.id)
    with pytest.raises(Forbidden):
        await agents.save_agent(core, guest, {"name": "Mine"})

    model.script(call("echo", value=1), "No.")
    chat = await (await new_chat(core, agent=agent, caller=guest)).say()
    assert model.tools == ["count", "pay", "request_leave"] and chat.calls[0].status == "failed"
    assert (await core.calls.perform(Call(guest, "office", "echo", {"value": 1}))).status == 403


async def test_a_visitor_confirms_their_own_calls_and_nobody_elses(core, model, agent, key, ledger):
    model.script(call("count"), call("pay", ledger=str(ledger), amount=1), "Paid.")
    chat, stranger = (
        await (await new_chat(core, agent=agent, caller=await visitor(core, key))).say(),
        await visitor(core, key, "2"),
    )
    with pytest.raises(NotFound):
        await core.asks.find(chat.last.ask_id, stranger.user.id)
    with pytest.raises(NotFound):
        await agents.read(core, stranger, chat.id)

    assert json.loads((await chat.answer("approve")).calls[0].text)["result"] == 1
    with pytest.raises(Forbidden):
        await chat.answer("approve")
    ask_id = chat.last.ask_id
    await chat.answer("approve", by=await person(core, "manager"))
    assert ledger.read_text() == "paid 1.0 as visitor u:1\n"
    view = await view_of(core.asks, *await core.asks.find(ask_id, (await visitor(core, key)).user.id))
    assert view.note.startswith("Approved by a ") and "@" not in view.note


async def test_follow_ups_run_as_the_visitor(core, agent, key, ledger):
    chat = await new_chat(core, agent=agent, caller=await visitor(core, key))
    await (await chat.run("office/request_leave", ledger=str(ledger))).answer("send", {"days": 2, "pin": "1"})
    assert '"for":"visitor u:1"' in (await chat.answer("confirm", by=await person(core, "admin"))).last.text


async def test_a_tool_taken_off_the_list_does_not_run_on_a_later_approval(core, model, agent, key):
    model.script(call("count"), "Oh.")
    chat = await (await new_chat(core, agent=agent, caller=await visitor(core, key))).say()
    assert await agents.set_widget(core, await person(core, "admin"), agent.id, Widget((SHOP,), ())) is None
    assert "It did not run" in (await chat.answer("approve")).calls[0].text


@pytest.mark.parametrize(("how", "left"), [("uninstall", []), ("upgrade", ["read"]), ("detach", [])])
async def test_a_tool_that_comes_back_is_not_ticked(core, data, tmp_path, how, left):
    setup, admin, ticked = Setup(data), await person(core, "admin"), ("office/count", "ledger/read", "ledger/write")
    setup.install(ledger_app(tmp_path), "acme")
    agent = await make_agent(core, [{"app": "office"}, {"app": "ledger"}])
    key = await agents.set_widget(core, admin, agent.id, Widget((SHOP,), ticked))
    if how == "uninstall":
        setup.uninstall("ledger", "acme")
    elif how == "upgrade":
        setup.install(ledger_app(tmp_path, 2, []), "acme")
    else:
        await agents.save_agent(core, admin, {"name": "Less", "capabilities": [{"app": "office"}]}, agent.id)
    await core.database.hear_others()
    with pytest.raises(Refused, match="is not a tool of"):
        await agents.set_widget(core, admin, agent.id, Widget((SHOP,), ticked))

    setup.install(ledger_app(tmp_path, 3), "acme")
    await core.database.hear_others()
    await agents.save_agent(core, admin, agent.definition, agent.id)
    guest = await visitor(core, key)
    assert [tool.name for tool in (await agents.tools_of(core, guest, agent.id)).tools] == ["count", *left]
    assert (await core.calls.perform(Call(guest, "ledger", "write", {"entry": "x"}))).status == 403


async def test_a_token_needs_its_origin_its_key_and_its_time(core, agent, key, monkeypatch):
    admin, token = await person(core, "admin"), await agents.visitor_token(core.vault, key, "1")
    assert await agents.widget_origins(core.database, agent.id) == (SHOP,)
    for origin in ("https://shop.example.com.example.net", "http://shop.example.com", "null", None):
        with pytest.raises(Forbidden):
            await agents.visitor_of(core, token, origin)
    for wrong in ("", token[:-3], key, "é\ud800"):
        with pytest.raises(Unauthorized):
            await agents.visitor_of(core, wrong, SHOP)
    with monkeypatch.context() as later, pytest.raises(Unauthorized, match="expired"):
        later.setattr(widgets, "VISITOR_SECONDS", -1)
        await agents.visitor_of(core, token, SHOP)

    chat = await new_chat(
        core, agent=agent, caller=await visitor(core, await agents.new_widget_key(core, admin, agent.id))
    )
    for stale in (agents.visitor_of(core, token, SHOP), agents.visitor_token(core.vault, key, "1")):
        with pytest.raises(Unauthorized):
            await stale
    await agents.remove_widget(core, admin, agent.id)
    with pytest.raises(NotFound):
        await chat.do(agents.read)


async def test_only_an_admin_turns_it_on_and_then_changes_the_agent(core, agent, key):
    member, admin = await person(core), await person(core, "admin")
    with pytest.raises(Forbidden):
        await agents.set_widget(core, member, agent.id, Widget((SHOP,), ()))
    with pytest.raises(Forbidden, match="while its widget is off"):
        await agents.save_agent(core, member, agent.definition, agent.id)
    with pytest.raises(NotFound):
        await agents.get_widget(core, await person(core, "outsider", "other"), agent.id)
    for origins, tools in [((), ()), (("*",), ()), ((f"{SHOP}/page",), ()), ((SHOP,), ("payroll/run",))]:
        with pytest.raises(Refused):
            await agents.set_widget(core, admin, agent.id, Widget(origins, tools))
    assert await agents.get_widget(core, admin, agent.id) == Widget((SHOP,), LISTED)
