"""A site's agents, and who may do what with them."""

import secrets
import time
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, func, select, update

from toolpane.access import Access, Caller
from toolpane.accounts.tokens import hashed
from toolpane.agents.built_in import find_built_in, list_built_in
from toolpane.agents.definitions import Agent, Capability, Definition, checked
from toolpane.agents.models import require_offered
from toolpane.apps.model import AppModel
from toolpane.core import Core
from toolpane.errors import Conflict, Forbidden, NotFound, Refused
from toolpane.people import Visitor
from toolpane.problems import did_you_mean
from toolpane.sites.authority import lock_site
from toolpane.sites.visitors import remove_widget
from toolpane.store import audit
from toolpane.store.database import upsert
from toolpane.store.encryption.vault import Vault
from toolpane.store.tables import agents, widgets
from toolpane.upstream.model import Upstream, remove_upstreams, save_upstream

MAX_AGENTS = 500

_GET = select(agents).where(agents.c.id == bindparam("agent"), agents.c.site_id == bindparam("site"))
_WIDGETS = select(widgets.c.agent_id).where(widgets.c.site_id == bindparam("site"))


async def caller_in(access: Access, site_id: str, user_id: str) -> Caller:
    """Get a member or a visitor as a caller from the chat, with the rights that they have now."""
    if site_id.isprintable() and (member := await access.member(site_id, user_id)):
        return Caller(*member, "widget" if isinstance(member[0], Visitor) else "chat", external=False)
    raise NotFound("You are not a member of this site.")


def may_create(caller: Caller) -> bool:
    """Whether the caller may make agents. Viewers, auditors and visitors only chat."""
    return not caller.user.only_reads and not isinstance(caller.user, Visitor)


def require_author(caller: Caller) -> None:
    if not may_create(caller):
        raise Forbidden("Only a member or an admin of the site can make agents. An admin can change your role.")


async def installed_apps(access: Access, caller: Caller) -> list[AppModel]:
    """The apps that can be attached to an agent."""
    require_author(caller)
    names = await access.app_names(caller.site.id)
    found = [await access.installation_if_loaded(caller.site.id, name) for name in names]
    return [each.app for each in found if each]


async def list_agents(core: Core, caller: Caller) -> list[Agent]:
    """List the agents that the caller can chat with: the built-in ones, then the rest by name."""
    if isinstance(caller.user, Visitor):
        return [await get_agent(core, caller, caller.user.agent_id)]
    found = await list_built_in(core.access, caller.site.id) + await core.database.scan(_saved, caller.site.id)
    with_widget = await core.database.read(_with_widget, caller.site.id)
    return [_shown_to(caller, agent, with_widget) for agent in found]


async def get_agent(core: Core, caller: Caller, agent_id: str) -> Agent:
    """Get an agent, without `instructions` or `capabilities` if the caller may neither change it nor copy it."""
    agent = await find_agent(core, caller, agent_id)
    return _shown_to(caller, agent, await core.database.read(_with_widget, caller.site.id))


async def find_agent(core: Core, caller: Caller, agent_id: str) -> Agent:
    """The whole of an agent that the caller can chat with."""
    site_id = caller.site.id
    if (
        agent_id.isprintable()
        and (not isinstance(caller.user, Visitor) or caller.user.agent_id == agent_id)
        and (
            agent := await find_built_in(core.access, site_id, agent_id)
            or await core.database.read(_get, site_id, agent_id)
        )
    ):
        return agent
    raise NotFound("No such agent. It may have been removed.")


async def save_agent(
    core: Core,
    caller: Caller,
    definition: Definition | dict[str, Any],
    agent_id: str | None = None,
    *,
    seen: float | None = None,
    key: str | None = None,
) -> Agent:
    """Make an agent, or with `agent_id` replace that one's definition.

    Its author and the site's admins may change an agent. While its widget is on, only the admins may.
    `seen` is the `updated_at` of the definition that was edited. If the agent has changed since, this raises.
    A new agent that is saved again with the same `key`, as after a lost reply, is the same agent.
    """
    require_author(caller)
    definition = checked(definition)
    if definition.model:
        require_offered(core.settings, definition.model)
    earlier = await find_agent(core, caller, agent_id) if agent_id else None
    for app in (each.app for each in definition.capabilities if each.app):
        if not (earlier and earlier.capability(app)):
            await require_installed(core.access, caller, app)
    new_id = hashed(f"{caller.site.id} {caller.user.id} {key}")[:16] if key else secrets.token_hex(8)
    return _shown_to(caller, *await core.database.write(_save, core.vault, caller, definition, agent_id, new_id, seen))


async def delete_agent(core: Core, caller: Caller, agent_id: str) -> None:
    """Delete an agent with its secrets and its widget. People keep their conversations, to read."""
    await core.database.write(_delete, caller, (await find_agent(core, caller, agent_id)).id)


async def require_installed(access: Access, caller: Caller, app: str) -> None:
    if app not in (known := await access.app_names(caller.site.id)):
        raise NotFound(
            f"The app `{app}` is not installed on the site `{caller.site.slug}`{did_you_mean(app, known) or '.'}"
        )


def upstream_of(agent: Agent, capability: Capability) -> Upstream:
    return Upstream(
        name=capability.app_in(agent.id),
        site_id=agent.site_id,
        agent_id=agent.id,
        url=capability.url,
        label=capability.label,
        headers=tuple(capability.headers),
        author_id=agent.author_id,
        updated_at=agent.updated_at,
    )


def record(connection: Connection, caller: Caller, event: str, agent: Agent) -> None:
    who = (caller.site.id, caller.user.email, caller.door)
    audit.append(connection, audit.Record(time.time(), *who, event, target=agent.name, detail=agent.id))


def _shown_to(caller: Caller, agent: Agent, with_widget: set[str]) -> Agent:
    agent = replace(agent, has_widget=agent.id in with_widget)
    can_edit = _may_edit(caller, agent)
    if can_edit or (agent.built_in and may_create(caller)):
        return replace(agent, can_edit=can_edit)
    # A URL may hold a key.
    return replace(agent, definition=replace(agent.definition, instructions="", capabilities=()))


def _may_edit(caller: Caller, agent: Agent) -> bool:
    is_theirs = caller.user.id == agent.author_id and may_create(caller) and not agent.has_widget
    return not agent.built_in and (is_theirs or caller.user.role == "admin")


def _to_change(connection: Connection, caller: Caller, agent_id: str) -> Agent:
    if (agent := _get(connection, caller.site.id, agent_id)) is None:
        raise Forbidden("This agent is built in, so it cannot be changed. Make a copy of it.")
    if not _may_edit(caller, replace(agent, has_widget=agent_id in _with_widget(connection, agent.site_id))):
        raise Forbidden(f"Only an admin of the site can change `{agent.name}`, or its author while its widget is off.")
    return agent


def _save(
    connection: Connection,
    vault: Vault,
    caller: Caller,
    definition: Definition,
    agent_id: str | None,
    new_id: str,
    seen: float | None,
) -> tuple[Agent, set[str]]:
    site = lock_site(connection, caller.site.id)
    kept = tuple(replace(each, headers=dict.fromkeys(each.headers)) for each in definition.capabilities)
    if not agent_id and (made := _get(connection, site.id, new_id)):
        if made.definition != replace(definition, capabilities=kept):
            raise Conflict(
                f"Your earlier try did make `{made.name}`, so this was not saved. "
                "Copy what you have changed since, and open it under All agents."
            )
        agent_id = new_id
    earlier = _to_change(connection, caller, agent_id) if agent_id else None
    if connection.scalar(select(agents.c.id).filter_by(site_id=site.id, name=definition.name)) not in (None, agent_id):
        raise Refused(f"The site already has an agent named `{definition.name}`. Choose another name.")
    count = select(func.count()).where(agents.c.site_id == site.id)
    if not earlier and connection.execute(count).scalar_one() >= MAX_AGENTS:
        raise Refused(f"The site has {MAX_AGENTS} agents, which is the limit. Delete one first.")
    agent = earlier or Agent(id=new_id, site_id=site.id, definition=definition, author_id=caller.user.id)
    agent = replace(agent, definition=replace(definition, capabilities=kept), updated_at=time.time())
    # A save that comes twice undoes nothing.
    if earlier and seen not in (None, earlier.updated_at) and agent.definition != earlier.definition:
        raise Conflict(
            "This agent was changed elsewhere after you opened it, so nothing was saved. "
            "Copy what you want to keep, and reload the page."
        )
    upsert(connection, agents, **{column.name: getattr(agent, column.name) for column in agents.columns})
    servers = {upstream_of(agent, each): each.headers for each in definition.capabilities if each.url}
    for upstream, headers in servers.items():
        save_upstream(connection, vault.of(site.id, upstream.name), upstream, headers)
    remove_upstreams(connection, caller, agent.id, but=[each.name for each in servers])
    _trim_widget(connection, agent)
    record(connection, caller, "change agent" if earlier else "add agent", agent)
    return agent, _with_widget(connection, site.id)


def _trim_widget(connection: Connection, agent: Agent) -> None:
    """Take the tools that an agent has lost off its widget, so that visitors do not get one back with the agent."""

    def has(app: str, _: str, tool: str) -> bool:
        return (capability := agent.capability(app)) is not None and (
            capability.tools is None or tool in capability.tools
        )

    if ticked := connection.scalar(select(widgets.c.tools).filter_by(agent_id=agent.id)):
        kept = [each for each in ticked if has(*each.partition("/"))]
        connection.execute(update(widgets).filter_by(agent_id=agent.id).values(tools=kept))


def _delete(connection: Connection, caller: Caller, agent_id: str) -> None:
    lock_site(connection, caller.site.id)
    agent = _to_change(connection, caller, agent_id)
    remove_upstreams(connection, caller, agent_id)
    remove_widget(connection, caller.user.email, caller.door, agent_id)
    connection.execute(delete(agents).filter_by(id=agent_id))
    record(connection, caller, "remove agent", agent)


def _get(connection: Connection, site_id: str, agent_id: str) -> Agent | None:
    row = connection.execute(_GET, {"agent": agent_id, "site": site_id}).mappings().first()
    return None if row is None else msgspec.convert(row, Agent)


def _saved(connection: Connection, site_id: str) -> list[Agent]:
    rows = connection.execute(select(agents).filter_by(site_id=site_id)).mappings()
    return sorted((msgspec.convert(row, Agent) for row in rows), key=lambda agent: agent.name.casefold())


def _with_widget(connection: Connection, site_id: str) -> set[str]:
    return set(connection.scalars(_WIDGETS, {"site": site_id}))
