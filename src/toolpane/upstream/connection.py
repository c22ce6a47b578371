"""Toolpane's MCP client: the handshake and the requests under way, whichever transport carries them.

Nothing that comes back is trusted. Messages stay plain JSON, so that what this code does not know passes through.
"""

import asyncio
import contextlib
import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from toolpane import __version__, jsontext
from toolpane.apps.context import Progress
from toolpane.apps.upstream import LEGACY, MODERN, Server
from toolpane.egress import FetchFailed

Json = dict[str, Any]

MAX_LISTED = 500
MAX_PAGES = 50
# After a chunk with more lines than this, a transport rests, so that a flood leaves time for other servers.
BUSY_LINES, REST_SECONDS = 100, 0.01

_US = {"name": "Toolpane", "version": __version__}
_VIEWS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
_REVISIONS = (*LEGACY, "2024-11-05")
_CHANGES = ("notifications/tools/list_changed", "notifications/prompts/list_changed")


class ServerError(FetchFailed):
    """The server answered with a JSON-RPC error."""

    def __init__(self, server: Server, error: Any) -> None:
        error = error if isinstance(error, dict) else {}
        self.code: int = error["code"] if type(error.get("code")) is int else -32603
        self.message, self.data = server.masked(str(error.get("message"))), error.get("data")
        super().__init__(f"{server.label} answered with an error: {self.message[:500]}")

    def as_json(self) -> Json:
        return {"code": self.code, "message": self.message, "data": self.data}


class Rejected(FetchFailed):
    """The server turned a request away with an HTTP status, as it does one of a revision that it does not speak."""


class SessionLost(FetchFailed):
    """The server no longer knows the session, so it did not act on the request."""


class Question(Struct, frozen=True):
    """A 2025 server's `elicitation/create`. The request that led to it waits for the response."""

    id: Any
    params: Json


class Listener(Struct, gc=False):
    """For whom a request is made, and who hears what the server says while it runs."""

    user_id: str
    progress: Progress | None = None
    # Takes the parameters of each `notifications/message`.
    log: Callable[[Json], None] | None = None


class Exchange:
    """One request under way."""

    __slots__ = ("connection", "events", "id", "is_asking", "listener", "sending")

    def __init__(self, connection: "Connection", id: int, listener: Listener | None) -> None:
        self.connection, self.id, self.listener = connection, id, listener
        self.events: asyncio.Queue[Json | Question | Exception] = asyncio.Queue()
        self.is_asking = False
        # The task that carries it, where the transport has one for each request.
        self.sending: asyncio.Task[None] | None = None

    async def next(self) -> Json | Question:
        """Wait for the result, or for a question that comes first."""
        try:
            event = await self.events.get()
        except asyncio.CancelledError:
            self.connection.cancel(self)
            raise
        if isinstance(event, Exception):
            raise event
        return event

    def answer(self, question: Question, result: Json) -> None:
        self.is_asking = False
        self.connection.tell({"id": question.id, "result": result})


class Lines:
    """Splits a stream into lines."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self.rest:
            lines[0] = bytes(self.rest) + lines[0]
            self.rest.clear()
        self.rest += rest
        return lines


class Connection(ABC):
    def __init__(self, server: Server) -> None:
        self.server = server
        # The revision, and what the server said of itself. Both are empty until the handshake ends.
        self.version = ""
        self.about: Json = {}
        self.pending: dict[int, Exchange] = {}
        # Why it can no longer be used. The future is done from then on.
        self.ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        # Called when the server says that its tools or prompts have changed, and with the URI of a resource that has.
        self.on_change: Callable[[], None] = lambda: None
        self.on_update: Callable[[str], None] = lambda uri: None
        self._ids = itertools.count(1)
        self._capabilities: Json = {"elicitation": {"form": {}, "url": {}}} | ({} if server.is_agents else _VIEWS)
        self._envelope = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientInfo": _US,
            "io.modelcontextprotocol/clientCapabilities": self._capabilities,
        }

    @abstractmethod
    async def open(self) -> None:
        """Reach the server, and shake hands."""

    @abstractmethod
    async def close(self) -> None:
        """Let go of the process or the session."""

    @abstractmethod
    def send(self, message: Json, exchange: Exchange | None, tool: Json | None = None) -> None:
        """Start to send a message. `tool` is the definition of the one that it calls."""

    @property
    def error_lines(self) -> list[str]:
        """The last that the server wrote to its standard error."""
        return []

    def has(self, capability: str) -> bool:
        declared = self.about.get("capabilities")
        return isinstance(declared, dict) and declared.get(capability) is not None

    def begin(self, method: str, params: Json, listener: Listener | None = None, tool: Json | None = None) -> Exchange:
        if self.ended.done():
            raise FetchFailed(self.ended.result())
        exchange = Exchange(self, next(self._ids), listener)
        meta = params.get("_meta", {})
        if self.version == MODERN:
            meta = meta | self._envelope
        if listener and listener.progress:
            meta = meta | {"progressToken": exchange.id}
        self.pending[exchange.id] = exchange
        params = params | {"_meta": meta} if meta else params
        self.send({"jsonrpc": "2.0", "id": exchange.id, "method": method, "params": params}, exchange, tool)
        return exchange

    async def request(self, method: str, params: Json) -> Json:
        """Make a request of Toolpane's own, for which nobody can answer a question."""
        result = await self.begin(method, params).next()
        assert not isinstance(result, Question)
        return result

    async def listed(self, kind: str) -> dict[str, Json]:
        """List all `tools` or `prompts`, by name. An entry without a name costs only itself."""
        found: dict[str, Json] = {}
        params: Json = {}
        for _ in range(MAX_PAGES):
            page = await self.request(f"{kind}/list", params)
            if not isinstance(entries := page.get(kind), list):
                raise self.failure("did not answer as an MCP server does.")
            found |= {each["name"]: each for each in entries if type(each) is dict and type(each.get("name")) is str}
            if len(found) > MAX_LISTED:
                break
            if not page.get("nextCursor"):
                return found
            params = {"cursor": page["nextCursor"]}
        raise self.failure(f"lists over the limit of {MAX_LISTED} {kind}, or of {MAX_PAGES} pages.")

    def tell(self, message: Json) -> None:
        """Send a notification or a response."""
        if not self.ended.done():
            self.send({"jsonrpc": "2.0", **message}, None)

    def cancel(self, exchange: Exchange) -> None:
        if self.pending.pop(exchange.id, None) is None:
            return
        if exchange.sending:
            exchange.sending.cancel()
        # Over HTTP, a 2026 request is cancelled by closing its connection.
        if self.version and not (exchange.sending and self.version == MODERN):
            self.tell({"method": "notifications/cancelled", "params": {"requestId": exchange.id}})

    def settle(self, id: Any, outcome: Json | Exception) -> None:
        if type(id) is int and (exchange := self.pending.pop(id, None)):
            exchange.events.put_nowait(outcome)

    def end(self, what: str) -> None:
        """Fail the requests under way, and all later ones. `what` finishes a sentence about the server."""
        if not self.ended.done():
            self.ended.set_result(str(self.failure(what)))
        for id in list(self.pending):
            self.settle(id, self.failure(what))

    def failure(self, what: str) -> FetchFailed:
        return FetchFailed(f"{self.server.label} {self.server.masked(what)}")

    def receive(self, data: bytes, via: Exchange | None = None) -> None:
        """Take one message, or ignore noise. `via` is the request on whose own stream it came."""
        try:
            message = jsontext.decode(data, exact=True)
        except msgspec.DecodeError as error:
            # Such as NaN, or half an emoji. Its request should not have to wait for its time to run out.
            with contextlib.suppress(ValueError, RecursionError, AttributeError):
                self.settle(json.loads(data).get("id"), self.failure(f"sent a reply that cannot be read: {error}."))
            return
        for each in message if type(message) is list else (message,):
            if type(each) is dict:
                self._take(each, via)

    async def shake_hands(self, modern_first: bool) -> None:
        if self.server.protocol:
            return await (self._discover() if self.server.protocol == MODERN else self._initialize())
        first, second = (self._discover, self._initialize) if modern_first else (self._initialize, self._discover)
        try:
            return await first()
        except ServerError as error:
            supported = error.data.get("supported") if isinstance(error.data, dict) else None
            return await (self._discover() if isinstance(supported, list) and MODERN in supported else second())
        except Rejected:
            return await second()

    async def initialized(self) -> None:
        self.tell({"method": "notifications/initialized"})

    async def _discover(self) -> None:
        self.version = MODERN
        about = await self.request("server/discover", {})
        if not isinstance(versions := about.get("supportedVersions"), list) or MODERN not in versions:
            raise Rejected(f"{self.server.label} speaks no revision of MCP that Toolpane does.")
        self.about = about

    async def _initialize(self) -> None:
        self.version = ""
        offer = {"protocolVersion": self.server.protocol or LEGACY[0], "capabilities": self._capabilities}
        about = await self.request("initialize", offer | {"clientInfo": _US})
        if about.get("protocolVersion") not in _REVISIONS:
            raise self.failure("speaks no revision of MCP that Toolpane does.")
        self.version, self.about = about["protocolVersion"], about
        await self.initialized()

    def _take(self, message: Json, via: Exchange | None) -> None:
        method, params = message.get("method"), message.get("params")
        params = params if type(params) is dict else {}
        if method is None:
            if type(result := message.get("result")) is dict:
                self.settle(message.get("id"), result)
            elif "error" in message:
                # A server that could not read a request cannot name it.
                self.settle(via.id if via else message.get("id"), ServerError(self.server, message["error"]))
            elif "result" in message:
                self.settle(message.get("id"), self.failure("did not answer as an MCP server does."))
        elif "id" in message:
            self._take_request(message["id"], method, params, via)
        elif method == "notifications/progress":
            self._take_progress(params)
        elif method == "notifications/message":
            if (exchange := via or self._likely_cause()) and exchange.listener and exchange.listener.log:
                exchange.listener.log(params)
        elif method == "notifications/resources/updated":
            self.on_update(str(params.get("uri")))
        elif method in _CHANGES:
            self.on_change()

    def _take_request(self, id: Any, method: Any, params: Json, via: Exchange | None) -> None:
        if method == "ping":
            self.tell({"id": id, "result": {}})
        elif method != "elicitation/create":
            self.tell({"id": id, "error": {"code": -32601, "message": "Method not found"}})
        elif (exchange := via or self._likely_cause()) and exchange.listener and not exchange.is_asking:
            exchange.is_asking = True
            exchange.events.put_nowait(Question(id, params))
        else:
            self.tell({"id": id, "result": {"action": "cancel"}})

    def _take_progress(self, params: Json) -> None:
        token, done, total, message = map(params.get, ("progressToken", "progress", "total", "message"))
        exchange = self.pending.get(token) if type(token) is int else None
        if exchange and exchange.listener and exchange.listener.progress and isinstance(done, int | float):
            total = total if isinstance(total, int | float) else None
            exchange.listener.progress(done, total, message if isinstance(message, str) else None)

    def _likely_cause(self) -> Exchange | None:
        """Find the request that a message on a common stream belongs to. With two people's under way, none is known."""
        if len({each.listener.user_id for each in self.pending.values() if each.listener}) != 1:
            return None
        return next((each for each in reversed(self.pending.values()) if each.listener and not each.is_asking), None)
