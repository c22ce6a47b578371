"""Lets an agent be embedded in other sites' pages, and says who their visitors are."""

import re
import secrets
from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType, convert
from sqlalchemy import Connection, select, update

from toolpane.access import Access, Caller
from toolpane.accounts.tokens import hashed
from toolpane.agents.built_in import tools_for
from toolpane.agents.definitions import Agent
from toolpane.agents.directory import caller_in, find_agent, record
from toolpane.core import Core
from toolpane.errors import Conflict, Forbidden, NotFound, Refused, Unauthorized
from toolpane.signed import sign, verify
from toolpane.sites import visitors
from toolpane.sites.authority import lock_site
from toolpane.store.database import Database, upsert
from toolpane.store.encryption.vault import Vault
from toolpane.store.tables import widgets

VISITOR_SECONDS = 900
MAX_LISTED = 1000

_ORIGIN = re.compile(r"https?://([a-z0-9-]+(\.[a-z0-9-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?")


class Widget(Struct, frozen=True):
    # Those of the pages that may show it.
    origins: tuple[str, ...]
    # The `id` of each `AgentTool` that visitors may reach.
    tools: tuple[str, ...]


class StoredWidget(Widget, frozen=True):
    agent_id: str
    site_id: str
    key_hash: str


async def get_widget(core: Core, caller: Caller, agent_id: str) -> Widget | None:
    """Get an agent's widget, or None while it is off. This and the three changes below are for a site's admins."""
    found = await core.database.read(stored_widget, (await _administered(core, caller, agent_id)).id)
    return found and Widget(found.origins, found.tools)


async def set_widget(
    core: Core, caller: Caller, agent_id: str, widget: Widget, *, seen: Widget | UnsetType | None = UNSET
) -> str | None:
    """Turn it on, or change it. Turning it on returns the key for the host's back end, which cannot be read again.

    `seen` is the widget that was edited, or None if it was off. A change that would undo a later one raises.
    """
    agent = await _administered(core, caller, agent_id)
    if core.access.author:
        raise Refused("A widget needs `toolpane serve`: `dev` has one user, and answers no other origin.")
    if max(len(widget.origins), len(widget.tools)) > MAX_LISTED:
        raise Refused(f"A widget lists up to {MAX_LISTED:,} origins, and as many tools.")
    for tool in widget.tools:
        if not await _has_tool(core.access, agent, tool):
            raise Refused(f"`{tool[:300]}` is not a tool of `{agent.name}`.")
    widget = Widget(tuple(_origins(widget.origins)), widget.tools)
    row = {"agent_id": agent.id, "site_id": agent.site_id, "origins": widget.origins, "tools": widget.tools}
    key = _new_key()

    def change(connection: Connection) -> str | None:
        lock_site(connection, agent.site_id)
        earlier = stored_widget(connection, agent.id)
        if seen is not UNSET and (_grants(seen) ^ _grants(earlier)) & (_grants(widget) ^ _grants(earlier)):
            raise Conflict(
                "This widget was changed elsewhere after you opened it, so nothing was saved. Reload the page."
            )
        upsert(connection, widgets, **row, key_hash=earlier.key_hash if earlier else hashed(key))
        record(connection, caller, "change widget" if earlier else "add widget", agent)
        return None if earlier else key

    return await core.database.write(change)


async def new_widget_key(core: Core, caller: Caller, agent_id: str) -> str:
    """Replace a widget's key. The tokens that the earlier one made stop working too."""
    agent, key = await _administered(core, caller, agent_id), _new_key()

    def change(connection: Connection) -> None:
        if not connection.execute(update(widgets).filter_by(agent_id=agent.id).values(key_hash=hashed(key))).rowcount:
            raise NotFound("This agent's widget is off. Turn it on first.")
        record(connection, caller, "change widget key", agent)

    await core.database.write(change)
    return key


async def remove_widget(core: Core, caller: Caller, agent_id: str) -> None:
    agent = await _administered(core, caller, agent_id)

    def change(connection: Connection) -> None:
        if visitors.remove_widget(connection, caller.user.email, caller.door, agent.id):
            record(connection, caller, "remove widget", agent)

    await core.database.write(change)


async def widget_origins(database: Database, agent_id: str) -> tuple[str, ...]:
    """List a widget's origins, for a preflight, which carries no token. There are none while it is off."""
    found = await database.read(stored_widget, agent_id) if agent_id.isprintable() else None
    return found.origins if found else ()


async def visitor_token(vault: Vault, key: str, name: str) -> str:
    """Make a token that lasts `VISITOR_SECONDS`, for one of the host's users and the agent whose key this is."""
    query = select(widgets.c.site_id, widgets.c.agent_id).where(widgets.c.key_hash == hashed(key))
    if not (widget := await vault.database.read(lambda connection: connection.execute(query).first())):
        raise Unauthorized("This widget key is not known. An admin of the site can make a new one in the studio.")
    if not (0 < len(name) <= 200 and name.isprintable()):
        raise Refused("A visitor's id is one line of 1 to 200 characters.")
    visitor_id = await vault.database.write(visitors.admit_visitor, widget.site_id, widget.agent_id, name)
    return sign(vault.key, "visitor", [widget.agent_id, visitor_id, hashed(key)[:16]])


async def visitor_of(core: Core, token: str, origin: str | None) -> Caller:
    """Find the visitor whose token this is. `origin` is the request's `Origin`."""
    if not (signed := verify(core.vault.key, "visitor", token, VISITOR_SECONDS)):
        raise Unauthorized("This visitor token has expired, or is not valid. Get a new one.")
    agent_id, visitor_id, key_id = signed
    widget = await core.database.read(stored_widget, agent_id)
    if not widget or not widget.key_hash.startswith(key_id):
        raise Unauthorized("This widget has been turned off, or its key has changed.")
    if origin not in widget.origins:
        raise Forbidden("This page's origin is not listed for the widget. An admin of the site can add it.")
    return await caller_in(core.access, widget.site_id, visitor_id)


def stored_widget(connection: Connection, agent_id: str) -> StoredWidget | None:
    row = connection.execute(select(widgets).filter_by(agent_id=agent_id)).mappings().first()
    return None if row is None else convert(row, StoredWidget)


async def _has_tool(access: Access, agent: Agent, tool: str) -> bool:
    """Whether a widget may list a tool: one that has gone would be granted on its return. A server may only be down."""
    app, _, name = tool.partition("/")
    if not (capability := agent.capability(app)) or capability.url:
        return capability is not None
    installation = await access.installation(agent.site_id, app)
    return installation is not None and name in tools_for(agent.id, installation.app)


async def _administered(core: Core, caller: Caller, agent_id: str) -> Agent:
    if caller.user.role != "admin":
        raise Forbidden("Only an admin of the site can manage a widget.")
    return await find_agent(core, caller, agent_id)


def _grants(widget: Widget | None) -> set[str]:
    return {*widget.origins, *widget.tools} if widget else set()


def _origins(given: Iterable[str]) -> list[str]:
    """Write origins as browsers send them."""
    origins = [re.sub(r"^(https:.*):443$|^(http:.*):80$", r"\1\2", each.strip().lower().rstrip("/")) for each in given]
    if not origins or not all(map(_ORIGIN.fullmatch, origins)):
        raise Refused("A widget needs one origin or more, each like `https://www.example.com`, with no path or `*`.")
    return list(dict.fromkeys(origins))


def _new_key() -> str:
    return f"tpw_{secrets.token_urlsafe(32)}"
