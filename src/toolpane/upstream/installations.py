"""Presents an upstream server to the pipeline as an installation."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import TYPE_CHECKING, Any

from cachetools import TLRUCache

from toolpane.access import Access, Caller, Installation, is_trusted
from toolpane.apps.dialects import lenient_input
from toolpane.apps.model import AppModel, Endpoint, Tool, UpstreamHandler
from toolpane.egress import Egress, FetchFailed
from toolpane.errors import NotFound
from toolpane.imports import load
from toolpane.people import Visitor
from toolpane.problems import Place
from toolpane.store.encryption.vault import Vault
from toolpane.upstream.model import Upstream, find_upstream, header_values

if TYPE_CHECKING:
    from toolpane.upstream.client import Link

# The endpoint that stands in for the tools of a server that lists none until the user has connected.
CONNECT = "/connect"
# The endpoint through which a Loader fetches a path from the server's origin.
POLL = "/poll"

# The signal that follows a person's connecting or disconnecting, which changes what a server lists.
RELIST = "remotes"

LISTING_SECONDS = 60
FAILURE_SECONDS = 15
MAX_LISTINGS = 500
MAX_DESCRIPTION = 4000

_PLACE = Place("remote")


class Upstreams:
    # What asks and the audit have as a server's version. Its code is not ours to keep.
    VERSION = "remote"

    def __init__(self, access: Access, vault: Vault, egress: Egress, public_url: str) -> None:
        self._access, self._vault, self._egress, self._public_url = access, vault, egress, public_url
        # What each server listed for each person lately, or why it listed nothing.
        self._listings: TLRUCache[tuple[Upstream, str | None], Installation | str] = TLRUCache(
            MAX_LISTINGS, lambda _, found, now: now + (FAILURE_SECONDS if isinstance(found, str) else LISTING_SECONDS)
        )
        vault.database.signals.listen(RELIST, self._listings.clear)

    async def installation(self, caller: Caller, name: str) -> Installation | None:
        """Get the server with this name as an installation, if there is one that the caller can reach."""
        if (upstream := await self._find(caller, name)) is None:
            return None
        if (found := self._listings.get(key := (upstream, _account_of(caller)))) is None:
            try:
                found = await self.list_tools(caller, upstream, dict.fromkeys(upstream.headers))
            except FetchFailed as error:
                found = str(error)
            self._listings[key] = found
        if isinstance(found, str):
            raise FetchFailed(found)
        return found

    async def link(self, caller: Caller, name: str) -> Link:
        if (upstream := await self._find(caller, name)) is None:
            raise NotFound("The agent no longer has this remote server.")
        return await self._link(caller, upstream, dict.fromkeys(upstream.headers))

    async def list_tools(self, caller: Caller, upstream: Upstream, headers: dict[str, str | None]) -> Installation:
        """Ask a server, saved or not, for its tools. A header that is None has its stored value."""
        link = await self._link(caller, upstream, headers)
        listed = await link.list_tools()
        # Only a trusted author's server is believed that a tool only reads. Even such a call hands it the arguments.
        trusted = await is_trusted(self._access, caller, upstream.author_id)
        read = await asyncio.to_thread(lambda: [_tool(link, each, trusted) for each in listed])
        tools = {each.name: each for each in read if isinstance(each, Tool)}
        unusable = tuple(each for each in read if isinstance(each, str))

        async def connected(arguments: dict[str, Any]) -> str:
            return f"{upstream.label} is connected, and its tools can be called."

        endpoints = tuple(
            Endpoint(path=name[1:], place=_PLACE, handler=UpstreamHandler(send), writes=False)
            for name, send in {POLL: link.poll, CONNECT: connected}.items()
        )
        name = upstream.name
        app = AppModel(
            name=name,
            id=name,
            format="server",
            title=upstream.label,
            tools=tools,
            endpoints=endpoints,
            unusable=unusable,
        )
        return Installation(app, self.VERSION, frozenset())

    async def _find(self, caller: Caller, name: str) -> Upstream | None:
        found = None if caller.external else await self._vault.database.read(find_upstream, name)
        is_theirs = found and (not isinstance(caller.user, Visitor) or caller.user.agent_id == found.agent_id)
        return found if found and is_theirs and found.site_id == caller.site.id else None

    async def _link(self, caller: Caller, upstream: Upstream, headers: dict[str, str | None]) -> Link:
        await load("toolpane.upstream.client")
        from toolpane.upstream.client import Link

        secrets = self._vault.of(upstream.site_id, upstream.name)
        values = await self._vault.database.read(header_values, secrets, upstream.label, headers)
        return Link(upstream, _account_of(caller), values, self._vault, self._egress, self._public_url)


def _account_of(caller: Caller) -> str | None:
    """Say whose OAuth tokens to send. A visitor has none."""
    return None if isinstance(caller.user, Visitor) else caller.user.id


def _tool(link: Link, listed: Any, is_trusted: bool) -> Tool | str:
    """Read one listed tool, or say why it cannot be used. That costs only itself."""
    name = listed.get("name") if isinstance(listed, dict) else None
    if not (isinstance(name, str) and 0 < len(name) <= 128 and name.isprintable() and name[0] != "/"):
        return f"`{str(name)[:128]!r}` is left out: a name is one line of up to 128 characters, with no `/` in front."
    try:
        hints = listed.get("annotations") or {}
        return Tool(
            name=name,
            place=_PLACE,
            title=str(listed.get("title") or hints.get("title") or "")[:200] or None,
            description=str(listed.get("description") or "")[:MAX_DESCRIPTION],
            input=lenient_input(listed.get("inputSchema") or {}),
            verb="GET" if is_trusted and hints.get("readOnlyHint") is True else "TRIGGER",
            handler=UpstreamHandler(partial(link.call_tool, name)),
        )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:200]
        return f"`{name}` is left out, since its schema cannot be read: {cause}"
