import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.agents.model import call
from tests.agents.workers import Chat, make_agent, person
from tests.servers import APPS
from toolpane import agents, bundled
from toolpane.cli import agents as cli
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.server.folders import open_folders
from toolpane.settings import Settings

pytestmark = pytest.mark.anyio

FILE = """\
name: No
description:
instructions: |
  Be brief.
  Use tables.
starters: [2026-04-15, "12:30"]
capabilities:
  - app: office
    confirm: false
    user_first: [pay]
"""


async def test_who_may_do_what(core):
    agent = await make_agent(core, name="Desk", instructions="Private.")
    colleague, viewer, admin = [await person(core, name) for name in ("colleague", "viewer", "admin")]
    for other in (colleague, viewer):
        [seen] = await agents.list_agents(core, other)
        assert (seen.name, seen.can_edit, seen.definition.instructions) == ("Desk", False, "")
        for change in (agents.delete_agent, agents.export_agent):
            with pytest.raises(Forbidden):
                await change(core, other, agent.id)
        with pytest.raises(Forbidden):
            await agents.save_agent(core, other, agent.definition, agent.id)
    with pytest.raises(Forbidden):
        await make_agent(core, by="viewer")
    with pytest.raises(NotFound):
        await agents.get_agent(core, await person(core, "outsider", "other"), agent.id)
    with pytest.raises(Refused, match="already has an agent named"):
        await make_agent(core, name=" Desk ", by="colleague")

    renamed = await agents.save_agent(core, admin, {"name": "Counter"}, agent.id)
    assert (renamed.id, renamed.name, renamed.author_id) == (agent.id, "Counter", agent.author_id)


async def test_a_file_as_people_save_it_gives_the_same_agent(core):
    member = await person(core)
    agent = await agents.import_agent(core, member, FILE.encode())
    assert (agent.name, agent.definition.starters) == ("No", ("2026-04-15", "12:30"))
    again = await agents.import_agent(core, member, FILE.replace("\n", "\r\n").encode("utf-8-sig"), replace=True)
    assert (again.id, again.definition) == (agent.id, agent.definition)
    assert "instructions: |\n  Be brief.\n" in await agents.export_agent(core, member, agent.id)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: A\n\tmodel: x", "Line 2"),
        ("name: A\ninstruction: x", "unknown field `instruction`"),
        ("name: A\nmodel: test", "does not offer"),
        ("name: A\ncapabilities: [{app: office, confirm: no}]", r"capabilities\[0\].confirm"),
        ("name: A\ncapabilities: [{app: office}, {app: office}]", "attached twice"),
        ("name: A\ncapabilities: [{app: payroll}]", "not installed"),
        ("name: A\ncapabilities: [{app: office, tools: [ecko]}]", "did you mean `echo`"),
        ("name: A\ncapabilities: [{app: office, user_first: [pya]}]", "no tool `pya`"),
        ('name: "\\u200d"', "needs a name"),
        ('name: "A\\u202eB"', "needs a name"),
        ("name: A\ncapabilities: [{}]", "either `app`"),
        ("name: A\ncapabilities: [{url: 'http://u:p@127.0.0.1/'}]", "no password"),
        ('name: A\ncapabilities: [{url: "http://127.0.0.1/", headers: {A: "x\\r\\nB: y"}}]', "one line"),
    ],
)
async def test_a_bad_file_names_its_fault_and_saves_nothing(core, text, words):
    with pytest.raises(Refused, match=words):
        await agents.import_agent(core, await person(core), text.encode())
    assert await agents.list_agents(core, await person(core)) == []


@pytest.mark.parametrize("name", ["Café\u00a0bot", "Support 👩\u200d💻", "Aide\u202f!"])
async def test_a_name_may_have_any_space_or_emoji(core, name):
    assert (await agents.import_agent(core, await person(core), f"name: {name}".encode())).name == name


TEXT = st.lists(st.sampled_from([*"a \n\t\r#:-|'\"\\é\0\x85\u2028\ufeff😀", "null", "1e3", "0o7", "on", "---", "="]))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(instructions=TEXT.map("".join), starter=TEXT.map("".join))
async def test_an_export_imports_as_it_was(core, instructions, starter):
    member = await person(core)
    agent = await make_agent(core, instructions=instructions, starters=[starter[:500]])
    text = await agents.export_agent(core, member, agent.id)
    assert (await agents.import_agent(core, member, text.encode(), replace=True)).definition == agent.definition


def test_the_commands(data, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        cli.commands([*map(str, arguments), "--site", "acme"], result_action="return_value")
        return capsys.readouterr().out

    monkeypatch.setenv("TOOLPANE_DATA", str(data))
    (file := tmp_path / "agent.yaml").write_text(FILE)
    run("import", file)
    assert "office" in run("list")
    file.write_text(run("export", "No").replace("brief", "kind"))
    with pytest.raises(Refused, match="already has"):
        run("import", file)
    run("import", file, "--replace")
    assert "Be kind." in run("export", "No")
    with pytest.raises(Refused, match="--yes"):
        run("remove", "No")
    run("remove", "No", "--yes")
    assert run("list", "--json") == "[]\n"


async def test_dev_has_a_default_agent_with_every_loaded_tool(tmp_path, model):
    model.script(call("count"), "Counted.")
    local = Settings(data=str(tmp_path), model="openai-chat:scripted")
    async with open_folders(local, [APPS / "office", bundled.SURFACES], "") as served:
        agents.start(core := served.core)
        user = await agents.caller_in(core.access, "local", "local")
        [agent] = await agents.list_agents(core, user)
        chat = Chat(core, user, await agents.create_conversation(core, user, agent.id))
        assert (await (await chat.say()).answer("approve")).last.text == "Counted."
        with pytest.raises(Forbidden, match="built in"):
            await agents.delete_agent(core, user, agent.id)
    assert {"pay", "show_form"} <= set(model.tools) and "form" in model.messages[0]["content"]
