"""Speaks to an upstream MCP server through the official client. Nothing that comes back is trusted."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import msgspec
from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthApp, OAuthError, UserAuth
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp_types import Implementation
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolpane import __version__, jsontext
from toolpane.egress import Egress, FetchFailed
from toolpane.errors import Refused
from toolpane.store.encryption.vault import Vault
from toolpane.surfaces.waits import OUR_KEYS
from toolpane.upstream.model import CALLBACK_PATH, NeedsConnection, Upstream
from toolpane.upstream.tokens import TokenStore

MAX_BYTES = 5_000_000
MAX_TOOLS = 500
MAX_PAGES = 50
LIST_SECONDS = 10

_US = Implementation(name="Toolpane", version=__version__)


class Link:
    """A way to one server as one person. Each request has its own connection, so none is held while a turn waits."""

    def __init__(
        self,
        upstream: Upstream,
        user_id: str | None,
        headers: dict[str, str],
        vault: Vault,
        egress: Egress,
        public_url: str,
    ) -> None:
        self._egress, self._url, self._label = egress, upstream.url, upstream.label
        self._headers = headers | {"accept-encoding": "identity"}
        self._mode = "auto"
        self.oauth = OAuthApp(
            "Toolpane",
            store=TokenStore(vault, upstream.site_id, upstream.name),
            redirect_uri=public_url + CALLBACK_PATH.replace("{app}", upstream.name),
            http_client_factory=egress.new_client,
        )
        self.auth: UserAuth | None = None
        if user_id and "authorization" not in map(str.lower, headers):
            self.auth = self.oauth.auth(self._url, user_id=user_id)

    async def list_tools(self) -> list[Any]:
        tools: list[Any] = []
        async with self._session(LIST_SECONDS) as (client, wire):
            self._mode = "auto" if client.protocol_version in MODERN_PROTOCOL_VERSIONS else "legacy"
            for _ in range(MAX_PAGES):
                await client.list_tools(cursor=wire.result.get("nextCursor"))
                tools += wire.result["tools"]
                if len(tools) > MAX_TOOLS:
                    break
                if not wire.result.get("nextCursor"):
                    return tools
        raise FetchFailed(f"{self._label} lists over the limit of {MAX_TOOLS} tools, or of {MAX_PAGES} pages.")

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        async with self._session(None) as (client, wire):
            wire.hides = "tools/call"
            await client.call_tool(name, arguments)
        result = {key: wire.result.get(key) for key in ("content", "structuredContent", "isError", "__surface")}
        if isinstance(surface := result["__surface"], dict):
            result["__surface"] = {key: value for key, value in surface.items() if key not in OUR_KEYS}
        return result

    async def poll(self, arguments: dict[str, Any]) -> dict[str, Any]:
        path: str = arguments["path"]
        if not path.startswith("/") or path[1:2] in ("/", "\\"):
            raise Refused("A Loader can poll only a path on its server's own origin.")
        async with self._http(None) as (http, _):
            if self.auth and await self.auth.get_tokens():
                http.headers["authorization"] = f"Bearer {await self.auth.get_access_token()}"
            origin = httpx2.URL(self._url)
            response = await http.get(f"{origin.scheme}://{origin.netloc.decode()}{path}", auth=None)
            progress = jsontext.decode(response.raise_for_status().content)
        # As data, so that it cannot pass for a result with a surface.
        return {"content": [], "structuredContent": progress}

    @contextlib.asynccontextmanager
    async def _session(self, seconds: float | None) -> AsyncIterator[tuple[Client, "_Wire"]]:
        async with self._http(seconds) as (http, wire):
            transport = streamable_http_client(self._url, http_client=http, max_sse_event_size=MAX_BYTES)
            options: dict[str, Any] = {"mode": self._mode, "client_info": _US, "validate_tool_results": False}
            async with Client(transport, middleware=[wire.keep], **options) as client:
                yield client, wire

    @contextlib.asynccontextmanager
    async def _http(self, seconds: float | None) -> AsyncIterator[tuple[httpx2.AsyncClient, "_Wire"]]:
        wire = _Wire()
        options = {"headers": self._headers, "auth": self.auth, "event_hooks": {"response": [wire.watch]}}
        try:
            async with (
                asyncio.timeout(seconds),
                self._egress.new_client(timeout=httpx2.Timeout(None, connect=LIST_SECONDS), **options) as http,
            ):
                yield http, wire
        except Exception as raised:
            error = _first(raised)
            if isinstance(error, AuthorizationRequiredError) and await self._offers_oauth(error.challenge):
                raise NeedsConnection(f"{self._label} needs the user to connect their account.") from error
            raise FetchFailed(f"{self._label} {wire.fault or _in_words(error, wire.status)}") from None

    async def _offers_oauth(self, challenge: Challenge | None) -> bool:
        """Whether a 401 comes from OAuth. One that wants a key in a header answers so too, and the SDK would guess."""
        if challenge is None or challenge.resource_metadata_url:
            return True
        assert self.auth
        with contextlib.suppress(OAuthError, TimeoutError):
            async with asyncio.timeout(LIST_SECONDS):
                # RFC 8414 requires this field, so only the SDK's guess lacks it.
                return "response_types_supported" in (await self.auth.discover()).authorization_server.model_dump()
        return False


class _Wire:
    """What passes in one session, before the SDK reads it."""

    def __init__(self) -> None:
        self.hides = "tools/list"
        self.result: dict[str, Any] = {}
        self.status = 0
        self.fault = ""
        self.received = 0

    async def keep(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        """Keep a result, and give the SDK a blank one. It would drop `__surface`, or a listing with one odd tool."""
        result = await call_next(message)
        if message.method != self.hides or result.get("resultType", "complete") != "complete":
            return result
        self.result = jsontext.decode(jsontext.encode(result))
        return {"resultType": "complete", "content": [], "tools": [], "ttlMs": 0, "cacheScope": "private"}

    async def watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST" or "mcp-protocol-version" not in response.request.headers:
            self.status = response.status_code
        if response.headers.get("content-encoding", "identity") != "identity":
            raise self.refuse("sent a compressed reply, which was not asked for.")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Counted(response.stream, self)

    def refuse(self, fault: str) -> Exception:
        self.fault = fault
        return httpx2.ReadError(fault)


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, wire: _Wire) -> None:
        self._stream, self._wire = stream, wire

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._wire.received += len(chunk)
            if self._wire.received > MAX_BYTES:
                raise self._wire.refuse(f"sent over the limit of {MAX_BYTES:,} bytes.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _in_words(error: BaseException, status: int) -> str:
    """Describe a failure. A library's own message may quote the URL or a header, and either may hold a secret."""
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        return "did not answer in time."
    if isinstance(error, httpx2.ConnectError):
        return f"could not be reached: {error}"
    if isinstance(error, httpx2.TransportError):
        return "broke off the connection."
    if status in (401, 403):
        return f"refused the credentials (HTTP status {status}). The agent's author can check its headers."
    if isinstance(error, OAuthError):
        return f"could not be authorized: {error}."
    if status >= 300 and (status != 400 or not isinstance(error, MCPError)):
        return f"answered with HTTP status {status}."
    if isinstance(error, MCPError):
        return f"answered with an error: {error.message[:500]}"
    if isinstance(error, msgspec.DecodeError):
        return f"sent a reply that cannot be read: {error}."
    return "did not answer as an MCP server does."
