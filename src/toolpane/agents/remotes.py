"""Presents a remote MCP server to the call path as an installation."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from toolpane.access import Caller, Installation
from toolpane.access.stored import agent_visited
from toolpane.agents.definitions import Agent, Capability
from toolpane.agents.directory import find_agent, header_values, is_trusted
from toolpane.agents.imports import load
from toolpane.apps.context import Context
from toolpane.apps.model import TOOL_NAME, AppModel, Endpoint, PythonHandler, Tool
from toolpane.apps.schemas import InputSchema
from toolpane.calls.core import Core
from toolpane.calls.loaders import REMOTE_POLL
from toolpane.egress import FetchFailed
from toolpane.errors import NotFound, Refused
from toolpane.problems import Place

if TYPE_CHECKING:
    from toolpane.agents.remote_client import Link

# A Starlette route. Each authorization server gets a path of its own (RFC 9700, section 4.4.2.2).
CALLBACK_PATH = "/chat/connect/{app}/{issuer_hash}"
# The endpoint that stands in for the tools of a server that lists none until the user has connected.
CONNECT = "/connect"

# The signal that follows a person's connecting or disconnecting, which changes what a server lists.
RELIST = "remotes"

LISTING_SECONDS = 60
FAILURE_SECONDS = 15
MAX_LISTINGS = 500
MAX_DESCRIPTION = 4000

_PLACE = Place("remote")


class NeedsConnection(Refused):
    """The server wants this person to authorize Toolpane. Nothing ran."""

    status = 511


class Remote(Struct, frozen=True):
    """A server, as one person reaches it."""

    site_id: str
    app: str
    capability: Capability
    # Whose OAuth tokens to send. A visitor has none.
    user_id: str | None
    # Whether to take its word that a tool only reads. Even such a call hands it the arguments.
    is_trusted: bool = True


class Remotes:
    """The listings that this worker has heard lately, or why it heard none."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.heard: dict[tuple[str, float, str | None], tuple[float, Installation | str]] = {}
        core.database.signals.listen(RELIST, self.heard.clear)

    async def __call__(self, caller: Caller, app: str) -> Installation:
        agent, remote = await find_remote(self.core, caller, app)
        key = (app, agent.updated_at, remote.user_id)
        fresh_until, found = self.heard.get(key, (0, ""))
        if fresh_until < time.time():
            try:
                found, seconds = await installation_of(self.core, remote), LISTING_SECONDS
            except FetchFailed as error:
                found, seconds = str(error), FAILURE_SECONDS
            if len(self.heard) >= MAX_LISTINGS:
                del self.heard[next(iter(self.heard))]
            self.heard[key] = time.time() + seconds, found
        if isinstance(found, str):
            raise FetchFailed(found)
        return found


async def find_remote(core: Core, caller: Caller, app: str) -> tuple[Agent, Remote]:
    agent = await find_agent(core, caller, app.rpartition(":")[2])
    if not (capability := agent.capability(app)) or not capability.url:
        raise NotFound(f"`{agent.name}` no longer has this remote server.")
    user_id = None if agent_visited(caller.user.id) else caller.user.id
    return agent, Remote(caller.site.id, app, capability, user_id, await is_trusted(core, caller, agent))


async def link_to(core: Core, remote: Remote) -> Link:
    await load("toolpane.agents.remote_client")
    from toolpane.agents.remote_client import Link

    headers = await core.database.read(header_values, core.vault.of(remote.site_id, remote.app), remote.capability)
    return Link(core, remote, headers)


async def installation_of(core: Core, remote: Remote) -> Installation:
    link, label = await link_to(core, remote), remote.capability.label
    listed = await link.list_tools()
    tools = await asyncio.to_thread(
        lambda: {tool.name: tool for each in listed if (tool := _tool(link, each, remote.is_trusted))}
    )

    async def connected(arguments: dict[str, Any]) -> str:
        return f"{label} is connected, and its tools can be called."

    endpoints = tuple(
        Endpoint(path=name[1:], place=_PLACE, handler=_handler(function), writes=False)
        for name, function in {REMOTE_POLL: link.poll, CONNECT: connected}.items()
    )
    app = AppModel(name=remote.app, id=remote.app, format="python", title=label, tools=tools, endpoints=endpoints)
    return Installation(app, "remote", frozenset())


def _tool(link: Link, listed: Any, is_trusted: bool) -> Tool | None:
    """One tool that cannot be read costs only itself."""
    try:
        name, hints = listed["name"], listed.get("annotations") or {}
        tool = Tool(
            name=name,
            place=_PLACE,
            title=str(listed.get("title") or hints.get("title") or "")[:200] or None,
            description=str(listed.get("description") or "")[:MAX_DESCRIPTION],
            input=InputSchema(listed.get("inputSchema") or {}),
            verb="GET" if is_trusted and hints.get("readOnlyHint") is True else "TRIGGER",
            handler=_handler(partial(link.call_tool, name)),
        )
        return tool if TOOL_NAME.fullmatch(name) else None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None


def _handler(function: Callable[[dict[str, Any]], Awaitable[Any]]) -> PythonHandler:
    def run(arguments: dict[str, Any], context: Context) -> Awaitable[Any]:
        return function(arguments)

    return PythonHandler(run, is_async=True)
