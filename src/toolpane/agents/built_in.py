"""The agents that nobody saved: those that apps declare, and the default one of `dev`."""

from toolpane.access import Access, Installation
from toolpane.agents.definitions import Agent, Capability, Definition
from toolpane.apps.model import AppAgent, AppModel, Tool

DEFAULT_ID = "default"

_INSTRUCTIONS = """\
Help the user by calling the tools that you have. Some of them show the user a card, a table, a chart, a form or a \
choice. Prefer those to prose: a table for records, one form in place of several questions, buttons for a decision. \
The user sees what such a tool shows, so do not repeat it. A tool that waits for the user returns what they chose. \
Never make up a tool's result."""


async def list_built_in(access: Access, site_id: str) -> list[Agent]:
    found = [await _default(access, site_id)] if access.author else []
    for name in await access.app_names(site_id):
        found += _declared(site_id, name, await access.installation_if_loaded(site_id, name))
    return found


async def find_built_in(access: Access, site_id: str, agent_id: str) -> Agent | None:
    if access.author and agent_id == DEFAULT_ID:
        return await _default(access, site_id)
    app = agent_id.split(".", 2)[-1]
    declared = _declared(site_id, app, await access.installation(site_id, app)) if "." in agent_id else []
    return next((each for each in declared if each.id == agent_id), None)


def tools_for(agent_id: str, app: AppModel) -> dict[str, Tool]:
    """List an app's tools for one agent. An action that only an app's agent lists is for that agent alone."""
    _, _, rest = agent_id.partition(".")
    key, _, name = rest.partition(".")
    return app.agents[key].tools if name == app.name and key in app.agents else app.tools


def _declared(site_id: str, app: str, installation: Installation | None) -> list[Agent]:
    """Read an app's agents from the version that serves the site, so that they come, change and go with it."""
    return [
        Agent(id=f"{site_id}.{each.key}.{app}", site_id=site_id, definition=_of(each, app), built_in=True, app=app)
        for each in (installation.app.agents.values() if installation else ())
    ]


def _of(agent: AppAgent, app: str) -> Definition:
    return Definition(
        name=agent.name,
        description=agent.description,
        instructions=agent.instructions,
        starters=agent.starters,
        capabilities=(Capability(app=app, tools=tuple(agent.tools)),),
    )


async def _default(access: Access, site_id: str) -> Agent:
    definition = Definition(
        name="Assistant",
        description="Has the tools of every loaded app.",
        instructions=_INSTRUCTIONS,
        capabilities=tuple(Capability(app=name) for name in await access.app_names(site_id)),
    )
    return Agent(id=DEFAULT_ID, site_id=site_id, definition=definition, built_in=True)
