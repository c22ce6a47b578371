"""The agents that nobody saved."""

from toolpane.agents.definitions import Agent, Capability, Definition
from toolpane.calls.core import Core
from toolpane.sites.installations import list_installed
from toolpane.sites.local import LocalAccess

DEFAULT_ID = "default"

_INSTRUCTIONS = """\
Help the user by calling the tools that you have. Some of them show the user a card, a table, a chart, a form or a \
choice. Prefer those to prose: a table for records, one form in place of several questions, buttons for a decision. \
The user sees what such a tool shows, so do not repeat it. A tool that waits for the user returns what they chose. \
Never make up a tool's result."""


async def app_names(core: Core, site_id: str) -> list[str]:
    if isinstance(core.access, LocalAccess):
        return list(core.access.installations)
    return sorted({each.app for each in await core.database.read(list_installed, site_id)})


async def list_built_in(core: Core, site_id: str) -> list[Agent]:
    return [await _default(core, site_id)] if core.local else []


async def find_built_in(core: Core, site_id: str, agent_id: str) -> Agent | None:
    return await _default(core, site_id) if core.local and agent_id == DEFAULT_ID else None


async def _default(core: Core, site_id: str) -> Agent:
    definition = Definition(
        name="Assistant",
        description="Has the tools of every loaded app.",
        instructions=_INSTRUCTIONS,
        capabilities=tuple(Capability(app=name) for name in await app_names(core, site_id)),
    )
    return Agent(id=DEFAULT_ID, site_id=site_id, definition=definition, built_in=True)
