"""Presents an agent's remote server to the pipeline as an installation."""

import asyncio
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from cachetools import TLRUCache
from msgspec.structs import replace

from toolpane.access import Access, Caller, Installation, is_trusted
from toolpane.apps.model import AppModel, Endpoint, Tool, UpstreamHandler
from toolpane.apps.server.definitions import is_for_models, tool_of, verb_of
from toolpane.apps.server.loader import RESUME
from toolpane.apps.upstream import Server
from toolpane.egress import FetchFailed
from toolpane.errors import NotFound
from toolpane.people import Visitor
from toolpane.problems import Place
from toolpane.store.encryption.vault import Vault
from toolpane.upstream.connection import Json
from toolpane.upstream.gateway import RELIST, Gateway
from toolpane.upstream.model import Upstream, find_upstream, header_values
from toolpane.upstream.sessions import Session

if TYPE_CHECKING:
    from toolpane.upstream.accounts import Account

# The endpoint that stands in for the tools of a server that lists none until the user has connected.
CONNECT = "/connect"
# The endpoint through which a Loader fetches a path from the server's origin.
POLL = "/poll"

LISTING_SECONDS = 60
FAILURE_SECONDS = 15
MAX_LISTINGS = 500
MAX_DESCRIPTION = 4000
MAX_BYTES = 5_000_000

_PLACE = Place("remote")
_NAME_RULE = "a name is one line of up to 128 characters, with no `/` in front."


class Upstreams:
    # What asks and the audit have as a server's version. Its code is not ours to keep.
    VERSION = "remote"

    def __init__(self, access: Access, vault: Vault, gateway: Gateway) -> None:
        self._access, self._vault, self._gateway = access, vault, gateway
        # What each server listed for each person lately, or why it listed nothing.
        self._listings: TLRUCache[tuple[Upstream, str | None], Installation | str] = TLRUCache(
            MAX_LISTINGS, lambda _, found, now: now + (FAILURE_SECONDS if isinstance(found, str) else LISTING_SECONDS)
        )
        vault.database.signals.listen(RELIST, self._listings.clear)

    async def installation(self, caller: Caller, name: str) -> Installation | None:
        """Get the server with this name as an installation, if there is one that the caller can reach."""
        if (upstream := await self._find(caller, name)) is None:
            return None
        key = upstream, None if isinstance(caller.user, Visitor) else caller.user.id
        if (found := self._listings.get(key)) is None:
            try:
                found = await self.list_tools(caller, upstream, dict.fromkeys(upstream.headers))
            except FetchFailed as error:
                found = str(error)
            self._listings[key] = found
        if isinstance(found, str):
            raise FetchFailed(found)
        return found

    async def session(self, caller: Caller, name: str) -> Session:
        """Get the caller's session with an agent's server, or with that of an installed app."""
        if (installed := await self._access.installation(caller.site.id, name)) and installed.app.server:
            return await self._gateway.session(caller, name, installed.app.server)
        if (upstream := await self._find(caller, name)) is None:
            raise NotFound("There is no such remote server. It may have been removed.")
        return await self._gateway.session(caller, name, await self._server(upstream, dict.fromkeys(upstream.headers)))

    async def account(self, caller: Caller, name: str) -> "Account | None":
        return await self._gateway.account((await self.session(caller, name)).route)

    async def list_tools(self, caller: Caller, upstream: Upstream, headers: dict[str, str | None]) -> Installation:
        """Ask a server, saved or not, for its tools. A header that is None has its stored value."""
        name, server = upstream.name, await self._server(upstream, headers)
        session = await self._gateway.session(caller, name, server)
        await session.list_tools(insist=True)
        listed = [each for each in session.tools.values() if _is_usable(each["name"]) and is_for_models(each)]
        # Only a trusted author's server is believed that a tool only reads. Even such a call hands it the arguments.
        trusted = await is_trusted(self._access, caller, upstream.author_id)
        app = AppModel(
            name=name,
            id=name,
            format="server",
            title=upstream.label,
            metrics_label=f"remote:{urlsplit(upstream.url).hostname}",
            tools=await asyncio.to_thread(lambda: {each["name"]: _tool(server, each, trusted) for each in listed}),
            unusable=tuple(
                f"`{each[:128]!r}` is left out: {_NAME_RULE}" for each in session.tools if not _is_usable(each)
            ),
            functions={RESUME: UpstreamHandler(server, "resume")},
            endpoints=(
                Endpoint(path=POLL[1:], place=_PLACE, handler=UpstreamHandler(server, "poll"), writes=False),
                Endpoint(path=CONNECT[1:], place=_PLACE, handler=UpstreamHandler(server, "connect"), writes=False),
            ),
        )
        return Installation(app, self.VERSION, frozenset())

    async def _find(self, caller: Caller, name: str) -> Upstream | None:
        found = None if caller.external else await self._vault.database.read(find_upstream, name)
        is_theirs = found and (not isinstance(caller.user, Visitor) or caller.user.agent_id == found.agent_id)
        return found if found and is_theirs and found.site_id == caller.site.id else None

    async def _server(self, upstream: Upstream, headers: dict[str, str | None]) -> Server:
        secrets = self._vault.of(upstream.site_id, upstream.name)
        values = await self._vault.database.read(header_values, secrets, upstream.label, headers)
        return Server(
            label=upstream.label,
            url=upstream.url,
            headers=tuple(values.items()),
            secrets=tuple(values.values()),
            has_accounts="authorization" not in map(str.lower, values),
            is_agents=True,
            max_bytes=MAX_BYTES,
        )


def _is_usable(name: str) -> bool:
    return 0 < len(name) <= 128 and name.isprintable() and name[0] != "/"


def _tool(server: Server, listed: Json, is_trusted: bool) -> Tool:
    tool = tool_of(server, listed, verb_of(listed) if is_trusted else "TRIGGER", _PLACE)
    return replace(tool, description=tool.description[:MAX_DESCRIPTION])
