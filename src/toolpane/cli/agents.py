"""`toolpane agent`, which lists, exports, imports and removes a site's agents."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from msgspec import Struct

from toolpane import agents
from toolpane.access import Caller
from toolpane.cli.operator import SiteName, Yes, confirm, on_site
from toolpane.cli.output import AsJson, print_rows, say
from toolpane.core import Core
from toolpane.documents import MAX_BYTES
from toolpane.errors import NotFound, Refused
from toolpane.people import Site, User
from toolpane.problems import did_you_mean
from toolpane.sites.authority import OPERATOR

commands = App(name="agent")

AgentName = Annotated[str, Parameter(help="The agent's name or id.")]


class _Row(Struct):
    name: str
    id: str
    model: str
    capabilities: list[str]
    from_app: str
    widget: bool


@commands.command(name="list")
async def list_agents(*, site: SiteName, as_json: AsJson = False) -> None:
    """List a site's agents."""
    async with on_site(site) as (core, found):
        rows = [_row(agent) for agent in await agents.list_agents(core, _operator(found))]
    print_rows(
        rows, as_json, f"The site has no agent. Make one in /studio, or: toolpane agent import FILE --site {site}"
    )


@commands.command(name="export")
async def export_agent(agent: AgentName, /, *, site: SiteName) -> None:
    """Print an agent as YAML, without the values of its headers."""
    async with on_site(site) as (core, found):
        text = await agents.export_agent(core, _operator(found), (await _named(core, found, agent)).id)
    print(text, end="")


@commands.command(name="import")
async def import_agent(file: Path, /, *, site: SiteName, replace: bool = False) -> None:
    """Make an agent from a YAML file.

    Args:
        replace: Let it take the place of the agent that has its name.
    """
    try:
        with file.open("rb") as opened:
            source = opened.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refused(f"{file} cannot be read: {error.strerror}.") from None
    async with on_site(site) as (core, found):
        agent = await agents.import_agent(core, _operator(found), source, replace=replace)
    say(f"Saved the agent {agent.name}, with the id {agent.id}.")


@commands.command(name="remove")
async def remove_agent(agent: AgentName, /, *, site: SiteName, yes: Yes = False) -> None:
    """Delete an agent with its secrets and its widget. People can still read their conversations with it."""
    async with on_site(site) as (core, found):
        named = await _named(core, found, agent)
        confirm(yes, f"the agent `{named.name}` with its headers and everyone's connections")
        await agents.delete_agent(core, _operator(found), named.id)
    say(f"Removed the agent {named.name}.")


def _operator(site: Site) -> Caller:
    return Caller(User(OPERATOR.id, OPERATOR.email, "admin"), site, OPERATOR.door, external=False)


def _row(agent: agents.Agent) -> _Row:
    labels = [each.label for each in agent.definition.capabilities]
    return _Row(agent.name, agent.id, agent.definition.model, labels, agent.app, agent.has_widget)


async def _named(core: Core, site: Site, name: str) -> agents.Agent:
    """Find an agent by name or id. Where an app's agent and a saved one share a name, it is the saved one."""
    listed = await agents.list_agents(core, _operator(site))
    known = {each.name: each for each in listed} | {each.id: each for each in listed}
    if name not in known:
        raise NotFound(f"The site `{site.slug}` has no agent `{name}`{did_you_mean(name, known) or '.'}")
    return known[name]
