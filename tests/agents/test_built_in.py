"""The agents that a Forge manifest declares."""

import pytest

from tests.agents.model import call
from tests.agents.workers import make_agent, new_chat, person
from tests.servers import write_files
from tests.sites.setup import Setup
from toolpane import agents
from toolpane.access import Caller
from toolpane.apps.load import load_app
from toolpane.calls.call import Call
from toolpane.calls.pipeline import UnknownTool
from toolpane.errors import NotFound, Refused, Unauthorized
from toolpane.problems import Report

pytestmark = pytest.mark.anyio

MANIFEST = """
    modules:
      rovo:mcp:
        - {key: library, name: Library, tools: [find]}
      rovo:agent:
        - key: clerk
          name: Clerk
          prompt: resource:prompts;PATH
          conversationStarters: [What is overdue?]
          actions: [find, waive]
      action:
        - {key: find, function: run, actionVerb: GET, description: Find a book.}
        - {key: waive, function: run, actionVerb: UPDATE, description: Waive a fine.}
      function:
        - {key: run, handler: index.run}
    resources:
      - {key: prompts, path: prompts}
"""


def library(folder, prompt="clerk.md"):
    files = {"src/index.py": "def run(payload, context): return 'Ran.'", "prompts/clerk.md": "Be kind.", ".env": "A=1"}
    return write_files(folder, files | {"manifest.yml": MANIFEST.replace("PATH", prompt)})


async def test_it_comes_with_its_app_and_alone_reaches_its_own_actions(core, data, model, tmp_path):
    Setup(data).install(library(tmp_path / "library"), "acme", expose=True)
    member = await person(core)
    [clerk] = await agents.list_agents(core, member)
    assert (clerk.name, clerk.app, clerk.definition.starters) == ("Clerk", "library", ("What is overdue?",))

    model.script(call("waive"), "Waived.")
    await (await (await new_chat(core, agent=clerk)).say()).answer("approve")
    assert (model.messages[0]["content"], model.tools) == ("Be kind.", ["find", "waive"]) and "Ran." in model.results[0]

    other = await make_agent(core, [{"app": "library", "tools": ["find", "waive"]}])
    assert [tool.name for tool in (await agents.tools_of(core, member, other.id)).tools] == ["find"]
    with pytest.raises(UnknownTool):
        await core.calls.perform(Call(Caller(member.user, member.site, "mcp"), "library", "waive", {}))
    with pytest.raises(NotFound):
        await agents.get_agent(core, await person(core, "outsider", "other"), clerk.id)

    Setup(data).uninstall("library", "acme")
    await core.database.hear_others()
    assert [each.id for each in await agents.list_agents(core, member)] == [other.id]


async def test_an_admin_can_require_approval_for_its_own_action_but_not_expose_it(core, data, model, tmp_path):
    (setup := Setup(data)).install(library(tmp_path / "library"), "acme")
    setup.approval("library", "acme", "waive", "group:finance")
    with pytest.raises(Refused, match="only for the app's own agent"):
        setup.expose("library", "acme", "waive")
    [clerk] = await agents.list_agents(core, await person(core))
    chat = await (await new_chat(core, agent=clerk)).run("library/waive")
    assert str((await chat.ask()).answered_by) == "group:finance"
    assert "Ran." in (await chat.answer("approve", by=await person(core, "manager"))).last.text


async def test_its_widget_outlasts_an_upgrade_but_not_an_uninstall(core, data, tmp_path):
    setup, admin = Setup(data), await person(core, "admin")
    setup.install(folder := library(tmp_path / "library"), "acme")
    [clerk] = await agents.list_agents(core, admin)
    key = await agents.set_widget(core, admin, clerk.id, agents.Widget(("https://example.com",), ("library/find",)))
    setup.install(write_files(folder, {"prompts/clerk.md": "Be brief."}), "acme")
    assert await agents.visitor_token(core.vault, key, "1")
    setup.uninstall("library", "acme")
    setup.install(folder, "acme")
    with pytest.raises(Unauthorized):
        await agents.visitor_token(core.vault, key, "1")


@pytest.mark.parametrize(
    ("prompt", "words"),
    [("../../outside.md", "inside the app"), ("../.env", "not hidden"), ("gone.md", "cannot be read")],
)
def test_a_prompts_file_is_one_of_the_apps(tmp_path, prompt, words):
    (tmp_path / "outside.md").write_text("Not the app's.")
    assert load_app(library(tmp_path / "library", prompt), report := Report()) is None
    assert [words in each.message for each in report.problems if each.severity == "error"] == [True]
