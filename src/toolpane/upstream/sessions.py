"""The processes and sessions that a worker keeps with other servers: started on demand, bounded, and restarted."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from msgspec import Struct

from toolpane.apps.server.definitions import is_same_tool
from toolpane.apps.upstream import Definitions, Server
from toolpane.egress import FetchFailed
from toolpane.errors import Refused, TooMany
from toolpane.installs.server_status import Failure
from toolpane.upstream.connection import Connection, Json, ServerError, SessionLost
from toolpane.upstream.model import NeedsConnection

MAX_SESSIONS = 2000
# A launcher such as `npx` may first have to download the server.
START_SECONDS, CONNECT_SECONDS, LIST_SECONDS = 120, 10, 10
# How long a listing vouches for a server that has not said that it changed.
FRESH_SECONDS = 5
MAX_BACK_OFF_SECONDS = 30

log = logging.getLogger("toolpane")


class Route(Struct, frozen=True, cache_hash=True):
    """Whose process or session it is. A shared one has no user."""

    site_id: str
    app: str
    user_id: str | None
    # With its secrets filled in.
    server: Server


Connect = Callable[[Route], Awaitable[Connection]]
# Told of each start, with None, and of each failure.
Report = Callable[[Route, Failure | None], None]


class Session:
    """One route's connection, through its restarts."""

    def __init__(self, route: Route, pool: "Sessions") -> None:
        self.route, self._pool = route, pool
        self.connection: Connection | None = None
        self.used_at = time.monotonic()
        # Starts and crashes since the server last answered a call.
        self.failures = 0
        # What the server last listed, and how that differs from the pins that it was last held against.
        self.tools: dict[str, Json] = {}
        self.pins: Definitions | None = None
        self.differing: frozenset[str] = frozenset()
        # For each resource, the people who want to hear of its changes.
        self.subscribers: dict[str, set[str]] = {}
        # The last `NeedsConnection.challenge` of a call. A server may list its tools for anyone.
        self.challenge: Any = None
        self._fresh_until = self._retry_at = 0.0
        self._fault = ""
        self._starting: asyncio.Task[Connection | Refused] | None = None
        self._listing = asyncio.Lock()

    @property
    def is_up(self) -> bool:
        return self.connection is not None and not self.connection.ended.done()

    @property
    def is_busy(self) -> bool:
        return bool(self._starting or (self.connection and self.connection.pending))

    @property
    def is_fresh(self) -> bool:
        return self.used_at < self._fresh_until and self.is_up

    def doubt(self) -> None:
        """Have the tools listed again before the next call."""
        self._fresh_until = 0

    async def connected(self, *, insist: bool = False) -> Connection:
        """Get the connection, starting it if need be. Only with `insist` is a back-off ignored."""
        if self.connection and self.is_up:
            return self.connection
        if self._pool.open.get(self.route) is not self:
            raise FetchFailed(f"{self.route.server.label} was stopped just now. Try again.")
        if not self._starting:
            if not insist and (wait := self._retry_at - time.monotonic()) > 0:
                raise FetchFailed(f"{self._fault} It will be tried again in {math.ceil(wait)} s.")
            self._starting = self._pool.spawn(self._start())
        if isinstance(started := await asyncio.shield(self._starting), Refused):
            raise started
        return started

    async def list_tools(self, *, insist: bool = False) -> None:
        """Bring `tools` up to date."""
        async with self._listing:
            if insist or not self.is_fresh:
                was_up = self.is_up
                try:
                    await self._list_tools(insist)
                except FetchFailed as error:
                    # A listing is safe to repeat, and finding a lost session here spares the call that follows.
                    if not isinstance(error, SessionLost) and (not was_up or self.is_up):
                        raise
                    await self._list_tools(insist)

    def compare(self, pins: Definitions) -> None:
        found = self.tools
        self.differing = frozenset(n for n, each in pins.tools.items() if not is_same_tool(each, found.get(n, {})))
        self.pins = pins

    async def close(self) -> None:
        if starting := self._starting:
            starting.cancel()
            await asyncio.wait([starting])
        if connection := self.connection:
            self.connection = None
            await connection.close()

    async def _list_tools(self, insist: bool) -> None:
        connection = await self.connected(insist=insist)
        # Set first, so that a change which the server announces meanwhile is not forgotten.
        self._fresh_until = -1
        try:
            # A server that does one thing at a time is not hung while it has other work.
            async with asyncio.timeout(None if connection.pending else LIST_SECONDS):
                tools = await connection.listed("tools")
        except TimeoutError:
            if not connection.pending:
                connection.end("did not answer in time.")
            raise connection.failure("did not answer in time.") from None
        except ServerError:
            if connection.has("tools"):
                raise
            tools = {}
        if tools != self.tools:
            self.tools, self.pins = tools, None
        if self._fresh_until:
            self._fresh_until = time.monotonic() + FRESH_SECONDS

    async def _start(self) -> Connection | Refused:
        connection = None
        try:
            connection = await self._pool.connect(self.route)
            connection.on_change = lambda: self._pool.on_change(self)
            connection.on_update = lambda uri: self._pool.on_update(self, uri)
            try:
                async with asyncio.timeout(START_SECONDS if self.route.server.command else CONNECT_SECONDS):
                    await connection.open()
            except TimeoutError:
                raise connection.failure("did not answer in time.") from None
            self.doubt()
            self.subscribers.clear()
            self.connection, started, connection = connection, connection, None
            started.ended.add_done_callback(lambda _: self._lost(started))
            self._pool.report(self.route, None)
            return started
        except Refused as error:
            if not isinstance(error, NeedsConnection):
                self._failed(str(error), connection.error_lines if connection else [])
            return error
        finally:
            self._starting = None
            if connection:
                self._pool.spawn(connection.close())

    def _lost(self, connection: Connection) -> None:
        if self.connection is connection:
            self.connection = None
            self._failed(connection.ended.result(), connection.error_lines)
            self._pool.spawn(connection.close())

    def _failed(self, cause: str, lines: list[str]) -> None:
        """Back off. The first failure in a row costs no wait."""
        self._fault, self.failures = cause, self.failures + 1
        self._retry_at = time.monotonic() + min(2 ** min(self.failures - 1, 10) - 1, MAX_BACK_OFF_SECONDS)
        log.warning("%s: %s", self.route.app, "\n  ".join([cause, *lines]))
        self._pool.report(self.route, Failure(time.time(), cause, lines))


class Sessions:
    def __init__(
        self,
        max_processes: int,
        connect: Connect,
        report: Report,
        on_change: Callable[[Session], None],
        on_update: Callable[[Session, str], None],
    ) -> None:
        self.connect, self.report, self.on_change, self.on_update = connect, report, on_change, on_update
        self.open: dict[Route, Session] = {}
        self._max_processes = max_processes
        self._tasks: set[asyncio.Task[Any]] = set()

    def get(self, route: Route) -> Session:
        if (session := self.open.get(route)) is None:
            self._make_room(bool(route.server.command))
            session = self.open[route] = Session(route, self)
        session.used_at = time.monotonic()
        return session

    def drop(self, session: Session) -> None:
        if self.open.get(session.route) is session:
            del self.open[session.route]
            self.spawn(session.close())

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run work that `close` waits for."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for session in list(self.open.values()):
            self.drop(session)
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _make_room(self, is_process: bool) -> None:
        """Drop the one of this kind that has been idle the longest, if the limit is reached."""
        alike = [each for route, each in self.open.items() if bool(route.server.command) == is_process]
        if len(alike) < (self._max_processes if is_process else MAX_SESSIONS):
            return
        if not (idle := [each for each in alike if not each.is_busy]):
            kind = "processes (TOOLPANE_SERVER_PROCESSES)" if is_process else "sessions"
            raise TooMany(f"All {len(alike):,} {kind} with other MCP servers are busy. Try again soon.")
        self.drop(min(idle, key=lambda each: (each.is_up, each.used_at)))
