"""Serves the pipeline's calls from other MCP servers, for installed apps and for agents alike."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from toolpane.access import Access, Caller, Installation, changed_tool
from toolpane.apps.context import Progress
from toolpane.apps.model import UpstreamHandler
from toolpane.apps.upstream import MODERN, Definitions, MissingSecret, Server
from toolpane.egress import Egress, FetchFailed
from toolpane.errors import Refused
from toolpane.imports import load
from toolpane.installs import server_status
from toolpane.jobs.scheduler import Scheduler
from toolpane.people import Site, Visitor
from toolpane.settings import PREFIX, Settings
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.sites.members import ACCOUNTS
from toolpane.store.encryption.vault import Vault
from toolpane.upstream import updates
from toolpane.upstream.connection import Connection, Json, Listener
from toolpane.upstream.model import CALLBACK_PATH, CONNECT_PATH, LOG_LEVEL, LOG_LEVELS, Extras
from toolpane.upstream.relay import Relay
from toolpane.upstream.sessions import LIST_SECONDS, MAX_SESSIONS, Route, Session, Sessions
from toolpane.upstream.stdio import ProcessConnection, basic_environment

if TYPE_CHECKING:
    from toolpane.upstream.accounts import Account

# The signal that follows a person's connecting or disconnecting, which changes what a server lists.
RELIST = "remotes"
# Heard only within a worker: one of its servers may list something else now.
SERVER_CHANGED = "server changed"

SWEEP_SECONDS = 2
_CAPABILITIES = ("resources", "completions", "logging")


class Gateway:
    def __init__(self, settings: Settings, access: Access, vault: Vault, egress: Egress, jobs: Scheduler) -> None:
        self._settings, self._access, self._vault, self._egress, self._jobs = settings, access, vault, egress, jobs
        self._database = vault.database
        self.sessions = Sessions(settings.server_processes, self._connect, self._report, self._changed, self._updated)
        # By site, app and user: the least severe log messages that a 2025 client has asked for.
        self.log_levels: LRUCache[tuple[str, str, str], str] = LRUCache(MAX_SESSIONS)
        self._environment = basic_environment()
        self._filled: dict[tuple[str, str, Server], Server] = {}
        self._slugs: dict[str, str] = {}
        self._looking: set[tuple[str, str, str]] = set()
        self._database.signals.listen(ACCESS_CHANGED, self._forget_secrets)
        self._database.signals.listen(RELIST, self._doubt_all)
        jobs.every(SWEEP_SECONDS, self._sweep)

    def pass_on_environment(self) -> None:
        """Give commands this process's whole environment, where a desktop client has made it for that command."""
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}

    async def ready(self, caller: Caller, installation: Installation, handler: UpstreamHandler, anew: bool) -> Session:
        """Start the server if need be, and hold a tool against its pin. Nothing of the call is sent yet.

        With `anew`, no earlier listing is relied on.
        """
        app = installation.app
        session = await self.session(caller, app.name, handler.server)
        pins = app.pins if handler.kind == "tool" else None
        if anew:
            session.doubt()
        if handler.kind != "resume" and not (session.is_fresh and session.pins is pins if pins else session.is_up):
            try:
                async with asyncio.timeout(self._settings.call_seconds):
                    await (self._verify(session, installation) if pins else session.connected())
            except TimeoutError:
                raise FetchFailed(f"{handler.server.label} did not answer in time.") from None
        if pins and handler.tool and (name := handler.tool["name"]) in session.differing:
            if self._access.author:
                raise Refused(f"The server has just changed `{name}`, so it did not run. List the tools again.")
            raise changed_tool(caller, app.name, name, self._settings.public_url)
        return session

    async def run(
        self,
        session: Session,
        handler: UpstreamHandler,
        payload: Json,
        user_id: str,
        progress: Progress | None,
        extras: Extras | None,
    ) -> Any:
        meta, log = (extras.meta, extras.log) if extras else ({}, None)
        route = session.route
        if log and (level := meta.get(LOG_LEVEL) or self.log_levels.get((route.site_id, route.app, user_id))):
            log = _from_level(level, log)
            meta = meta | {LOG_LEVEL: level} if session.connection and session.connection.version == MODERN else meta
        relay = Relay(session, Listener(user_id, progress, log), self._database, self._jobs, handler.tool)
        passed = {"_meta": meta} if meta else {}
        match handler.kind:
            case "tool":
                assert handler.tool
                return await relay.request("tools/call", {"name": handler.tool["name"], "arguments": payload} | passed)
            case "feature" if payload["method"] in updates.METHODS:
                return await updates.subscribe(relay, payload["method"], payload["params"]["uri"])
            case "feature":
                return await relay.request(payload["method"], payload["params"] | passed)
            case "resume":
                relay.tool = session.tools.get(payload["state"].get("params", {}).get("name"))
                return await relay.resume(payload)
            case "poll":
                return await _poll(await session.connected(), payload["path"])
            case "connect":
                await session.list_tools(insist=True)
                return f"{route.server.label} is connected, and its tools can be called."

    async def session(self, caller: Caller, app: str, server: Server) -> Session:
        filled = await self._fill(caller.site, app, server)
        self._slugs[caller.site.id] = caller.site.slug
        if isinstance(caller.user, Visitor):
            filled = filled.without_accounts()
        return self.sessions.get(Route(caller.site.id, app, None if server.shared else caller.user.id, filled))

    async def definitions(self, caller: Caller, app: str, server: Server) -> Definitions:
        """Ask a server what it offers now."""
        session = await self.session(caller, app, server)
        await session.list_tools(insist=True)
        connection = await session.connected()
        try:
            async with asyncio.timeout(LIST_SECONDS):
                prompts = await connection.listed("prompts") if connection.has("prompts") else {}
        except TimeoutError:
            raise connection.failure("did not answer in time.") from None
        instructions = connection.about.get("instructions")
        return Definitions(
            tools=session.tools,
            prompts=prompts,
            instructions=instructions if isinstance(instructions, str) else "",
            capabilities=(*filter(connection.has, _CAPABILITIES), *updates.capabilities(connection)),
        )

    def look(self, caller: Caller, installation: Installation) -> None:
        """Hold an app's server against its pins in the background. A listing never waits for a server."""
        app = installation.app
        if not (server := app.server) or not app.pins or installation.exposed.isdisjoint(app.tools):
            return

        async def look() -> None:
            try:
                with contextlib.suppress(Refused, TimeoutError):  # the admin's page and the next call tell of it
                    async with asyncio.timeout(self._settings.call_seconds):
                        await self._verify(await self.session(caller, app.name, server), installation)
            finally:
                self._looking.discard(key)

        if (key := (caller.site.id, app.name, caller.user.id)) not in self._looking:
            self._looking.add(key)
            self._jobs.forever(look())

    async def account(self, route: Route) -> Account | None:
        """Get the person's account at a server, if it is one at which people have accounts."""
        if not (route.server.has_accounts and route.user_id):
            return None
        await load("toolpane.upstream.accounts")
        from toolpane.upstream.accounts import Account, TokenStore

        base = self._settings.public_url
        if route.server.is_agents:
            holder, page, callback = route.app, "", base + CALLBACK_PATH.replace("{app}", route.app)
        else:
            page = base + CONNECT_PATH.format(site=self._slugs[route.site_id], app=route.app)
            holder, callback = route.app + ACCOUNTS, page + "/{issuer_hash}"
        store = TokenStore(self._vault, route.site_id, holder)
        return Account(route.server, route.user_id, store, self._egress, callback, page)

    def stop(self, is_meant: Callable[[Session], bool]) -> None:
        for session in list(filter(is_meant, self.sessions.open.values())):
            self.sessions.drop(session)

    async def _verify(self, session: Session, installation: Installation) -> None:
        pins = installation.app.pins
        assert pins
        await session.list_tools()
        if session.pins is pins:
            return
        session.compare(pins)
        if self._access.author:
            if session.tools != pins.tools:
                self._database.signals.deliver([SERVER_CHANGED])
            return
        route = session.route
        # What one person's account may not see is not gone for everyone.
        withheld = session.differing & session.tools.keys() if route.server.has_accounts else session.differing
        if withheld != installation.withheld:
            where = route.site_id, route.app, installation.version
            await self._database.write(server_status.note_withheld, *where, frozenset(withheld))

    async def _fill(self, site: Site, app: str, server: Server) -> Server:
        if server.is_agents:
            return server  # its author's text is never searched for the names of secrets
        cache = self._filled
        if (filled := cache.get((site.id, app, server))) is None:
            stored = self._vault.of_app(site.id, app)
            values = {name: await stored.get(name) or "" for name in server.secret_names}
            if missing := [name for name, value in values.items() if not value]:
                fix = f"An admin can set it: toolpane secret set {missing[0]} --site {site.slug} --app {app}"
                fix = f"Set {stored.variable(missing[0])}." if self._vault.local else fix
                raise MissingSecret(f"{server.label} needs the secret `{missing[0]}`. {fix}")
            filled = cache[site.id, app, server] = server.filled(values)
        return filled

    async def _connect(self, route: Route) -> Connection:
        if route.server.command:
            return ProcessConnection(route.server, self._environment)
        await load("toolpane.upstream.http")
        from toolpane.upstream.http import HttpConnection

        return HttpConnection(route.server, self._egress, await self.account(route))

    def _report(self, route: Route, failure: server_status.Failure | None) -> None:
        async def write() -> None:
            with contextlib.suppress(Refused):
                if failure:
                    await self._database.write(server_status.note_failure, route.site_id, route.app, failure)
                else:
                    await self._database.write(server_status.note_start, route.site_id, route.app)

        if not (route.server.is_agents or self._vault.local):
            self.sessions.spawn(write())

    def _changed(self, session: Session) -> None:
        session.doubt()
        if self._access.author:
            self._database.signals.deliver([SERVER_CHANGED])

    def _updated(self, session: Session, uri: str) -> None:
        updates.note(self._database, self._jobs, session, uri)

    def _forget_secrets(self) -> None:
        self._filled = {}

    def _doubt_all(self) -> None:
        for session in self.sessions.open.values():
            session.doubt()

    async def _sweep(self) -> None:
        idle_since = time.monotonic() - self._settings.server_idle_seconds
        for session in list(self.sessions.open.values()):
            is_wanted = session.used_at > idle_since and await self._is_current(session.route)
            if session.is_busy:
                session.used_at = max(session.used_at, time.monotonic())
            elif not is_wanted and session.used_at < time.monotonic() - SWEEP_SECONDS:
                self.sessions.drop(session)

    async def _is_current(self, route: Route) -> bool:
        """Whether a call would still take this route, after uninstalls, upgrades, new secrets and removed members."""
        if route.server.is_agents:
            return True
        installation = await self._access.installation(route.site_id, route.app)
        if not installation or not (server := installation.app.server):
            return False
        if route.user_id and not await self._access.member(route.site_id, route.user_id):
            return False
        try:
            filled = await self._fill(Site(route.site_id, ""), route.app, server)
        except MissingSecret:
            return False
        return route.server in (filled, filled.without_accounts())


def _from_level(level: Any, log: Callable[[Json], None]) -> Callable[[Json], None]:
    wanted = LOG_LEVELS[LOG_LEVELS.index(level) :] if level in LOG_LEVELS else ()
    return lambda params: log(params) if params.get("level") in wanted else None


async def _poll(connection: Connection, path: str) -> Json:
    from toolpane.upstream.http import HttpConnection

    if not path.startswith("/") or path[1:2] in ("/", "\\") or not isinstance(connection, HttpConnection):
        raise Refused("A Loader can poll only a path on its server's own origin.")
    # As data, so that it cannot pass for a result with a surface.
    return {"content": [], "structuredContent": await connection.fetch_json(path)}
