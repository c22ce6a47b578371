"""The tools that an agent has for one person."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from toolpane.access import Caller, Installation, refusal
from toolpane.agents.built_in import tools_for
from toolpane.agents.definitions import Agent, AgentTool, Capability, Definition, checked, fit_name
from toolpane.agents.directory import find_agent, get_agent, require_author, require_installed, upstream_of
from toolpane.agents.model_tools import unused
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.people import Visitor
from toolpane.upstream.installations import CONNECT
from toolpane.upstream.model import NeedsConnection


class Toolbox(Struct):
    tools: list[AgentTool] = []
    # Why a capability gave no tools, in a sentence each.
    problems: list[str] = []
    # The labels of those capabilities.
    missing: list[str] = []
    # The `app` of each server that lists its tools only once this person has connected. A stand-in is in `tools`.
    to_connect: list[str] = []
    # Of a probe: why each tool that the server lists, and `tools` lacks, cannot be used.
    unusable: list[str] = []


async def tools_of(core: Core, caller: Caller, agent_id: str) -> Toolbox:
    """List an agent's tools that this caller may run, the user-first ones included."""
    return await open_toolbox(core, caller, await find_agent(core, caller, agent_id))


async def probe(core: Core, caller: Caller, capability: Capability, agent_id: str | None = None) -> Toolbox:
    """All the tools of a capability, saved or not, or in `problems` why there are none.

    With the id of the agent that is being edited, it uses the stored headers and the caller's own connection.
    """
    require_author(caller)
    core.calls.rate.spend(caller.user.id, time.time())
    editing = await get_agent(core, caller, agent_id) if agent_id else None
    try:
        capability = replace(checked(Definition(name="-", capabilities=(capability,))).capabilities[0], tools=None)
        agent_id = editing.id if editing and editing.can_edit else ""
        app = capability.app_in(agent_id)
        if capability.app:
            await require_installed(core.access, caller, app)
            installation = await core.calls.resolve(caller, app)
        else:
            draft = Agent(id=agent_id, site_id=caller.site.id, definition=Definition(name="-"))
            installation = await core.calls.upstreams.list_tools(
                caller, upstream_of(draft, capability), capability.headers
            )
    except NeedsConnection:
        return Toolbox(to_connect=[app])
    except Refused as error:
        return Toolbox(problems=[str(error)])
    return Toolbox(list(_offered(caller, "", capability, installation)), unusable=list(installation.app.unusable))


async def open_toolbox(core: Core, caller: Caller, agent: Agent) -> Toolbox:
    box = Toolbox()
    capabilities = {each.app_in(agent.id): each for each in agent.definition.capabilities}
    listed = caller.user.tools if isinstance(caller.user, Visitor) else None
    if listed is not None:
        capabilities = {app: each for app, each in capabilities.items() if any(t.startswith(f"{app}/") for t in listed)}

    async def tools(app: str) -> Iterable[AgentTool]:
        try:
            return _offered(caller, agent.id, capabilities[app], await core.calls.resolve(caller, app))
        except NeedsConnection:
            box.to_connect.append(app)
            return [_stand_in(app, capabilities[app])]
        except Refused as error:
            # Why a server failed is the site's business, and not a visitor's.
            box.problems.append(str(error) if listed is None else f"{capabilities[app].label} is unavailable.")
            box.missing.append(capabilities[app].label)
            return []

    # Servers are asked together. Apps load one by one, since two threads that import at once can upset each other.
    by_app = {app: await tools(app) for app, each in capabilities.items() if each.app}
    remote = [app for app, each in capabilities.items() if each.url]
    by_app.update(zip(remote, await asyncio.gather(*map(tools, remote)), strict=True))
    found = [tool for app in capabilities for tool in by_app[app]]
    box.tools = _named([tool for tool in found if listed is None or tool.id in listed])
    return box


def _offered(caller: Caller, agent_id: str, capability: Capability, installation: Installation) -> Iterable[AgentTool]:
    app = installation.app
    return (
        AgentTool(
            id=f"{app.name}/{tool.name}",
            name=tool.name,
            title=tool.title or tool.name,
            description=tool.description,
            schema=tool.input.listed,
            source=capability.name or app.title,
            app=app.name,
            tool=tool.name,
            writes=tool.verb != "GET",
            user_first=tool.name in capability.user_first,
            is_remote=bool(capability.url),
        )
        for tool in tools_for(agent_id, app).values()
        if (capability.tools is None or tool.name in capability.tools) and not refusal(caller, installation, tool, "")
    )


def _stand_in(app: str, capability: Capability) -> AgentTool:
    label = capability.label
    return AgentTool(
        id=f"{app}/{CONNECT}",
        name=f"connect_{label.lower()}",
        title=f"Connect {label}",
        description=f"Ask the user to connect their account at {label}. Call this when they need something from "
        f"{label}: its tools appear once they have connected.",
        schema={"type": "object", "properties": {}},
        source=label,
        app=app,
        tool=CONNECT,
        is_remote=True,
    )


def _named(tools: list[AgentTool]) -> list[AgentTool]:
    counts = Counter(fit_name(tool.name) for tool in tools)
    taken = {name for name, count in counts.items() if count == 1}
    named = []
    for tool in tools:
        if counts[name := fit_name(tool.name)] > 1:
            name = unused(fit_name(f"{tool.source.lower()[:20]}_{tool.name}"), taken)
        named.append(tool if name == tool.name else replace(tool, name=name))
    return named
