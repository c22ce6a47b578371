"""The Streamable HTTP transport, as a plain ASGI handler. It keeps nothing between requests."""

import asyncio
import re
import secrets
from urllib.parse import quote

from msgspec import UNSET
from msgspec.structs import astuple
from starlette.types import Receive, Scope, Send

from toolpane.access import Installation
from toolpane.bodies import read_body
from toolpane.core import Core
from toolpane.errors import NotFound, Refused, Unauthorized
from toolpane.mcp import site
from toolpane.mcp.elicitation import take_response
from toolpane.mcp.headers import Headers, check_mirrors
from toolpane.mcp.messages import (
    HEADER_MISMATCH,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    Message,
    RpcError,
    parse,
    unsupported_version,
)
from toolpane.mcp.methods import respond, tell_of_changes
from toolpane.mcp.peers import Client, Peer, SitePeer, stated_client
from toolpane.mcp.replies import CancelOnDisconnect, DisconnectMonitor, Reply
from toolpane.store.database.signals import ORDER, announce

# An app's name, or its id, or a workspace's name and the path of its MCP entry. With none, it is the site's.
ENDPOINT = re.compile(r"/(?:mcp(?:/([^/]+))?|forge/([^/]+)|v2/workspaces/slug:([^/]+)/webhooks/((?:.+/)?mcp))/?")

_CORS = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-expose-headers", b"WWW-Authenticate, Mcp-Session-Id"),
]
_UNKNOWN_CLIENT = Client(LEGACY[-1])


class Endpoint:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._monitor = DisconnectMonitor()

    async def serve(self, scope: Scope, receive: Receive, send: Send, headers: Headers, url: re.Match[str]) -> None:
        reply = Reply(send, headers.get(b"accept", b""))
        if b"origin" in headers:
            reply.headers += _CORS
        try:
            if scope["method"] == "OPTIONS":
                reply.headers += _preflight(headers)
                await reply.finish(200 if reply.takes_json else 202)
                return
            core, push = self._core, reply.push if reply.takes_stream else None
            app = url[1] or url[3] or (url[2] and (await core.access.app_with_id(url[2].lower()) or ""))
            caller = await core.access.authenticate(headers.get(b"authorization"), app)
            peer: Peer
            if app is None:
                peer, installation = SitePeer(core, caller, "toolpane", _UNKNOWN_CLIENT, push, headers=headers), None
            else:
                installation = await core.access.installation(caller.site.id, app)
                if installation is None or url[4] not in (None, installation.app.mcp_path):
                    raise NotFound(f"No app answers at {url[0][:200]} on the site `{caller.site.slug}`.")
                peer = Peer(core, caller, app, _UNKNOWN_CLIENT, push)
            exchange = _Exchange(peer, installation, headers, CancelOnDisconnect(self._monitor, receive), reply)
            del installation  # here and in the exchange, or an open stream would keep this version loaded
            if scope["method"] == "POST":
                status, body = await exchange.post(parse(await read_body(receive, headers.get(b"content-length"))))
            else:
                status, body = await exchange.other(scope["method"])
        except RpcError as error:
            status, body = error.status, error.reply()
        except Refused as error:
            if isinstance(error, Unauthorized):
                reply.headers.append((b"www-authenticate", self._challenge(scope, headers)))
            status, body = error.status, RpcError(INVALID_REQUEST, str(error)).reply()
        await reply.finish(status, body)

    def _challenge(self, scope: Scope, headers: Headers) -> bytes:
        path = quote(scope["path"].rstrip("/"), safe="/:")
        error = 'error="invalid_token", ' if b"authorization" in headers else ""
        metadata = f"{self._core.public_url}/.well-known/oauth-protected-resource{path}"
        return f'Bearer {error}resource_metadata="{metadata}"'.encode()


def _preflight(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [
        (b"access-control-allow-methods", b"GET, POST, DELETE"),
        (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"*")),
        (b"access-control-max-age", b"7200"),
    ]


class _Exchange:
    """One authenticated HTTP request."""

    __slots__ = ("_disconnect", "_headers", "_installation", "_peer", "_reply", "_session")

    def __init__(
        self,
        peer: Peer,
        installation: Installation | None,
        headers: Headers,
        disconnect: CancelOnDisconnect,
        reply: Reply,
    ) -> None:
        self._peer = peer
        self._installation = installation
        self._headers = headers
        self._disconnect = disconnect
        self._reply = reply
        self._session: str | None = None

    async def post(self, message: Message | list[Message | RpcError]) -> tuple[int, bytes]:
        if isinstance(message, list):
            return await self._batch(message)
        try:
            self._identify(message)
            if message.method is None or message.id is UNSET:
                await self._take(message)
                return 202, b""
        except RpcError as error:
            return error.status, error.reply(message.id)
        if self._peer.client.version != MODERN:
            return await self._until_cancelled(message)
        del self._installation
        with self._disconnect:  # in 2026, a client cancels by closing the connection
            return await respond(self._peer, message)
        return 202, b""

    async def other(self, method: str) -> tuple[int, bytes]:
        if method != "GET" or b"mcp-session-id" not in self._headers or not self._reply.takes_stream:
            self._reply.headers.append((b"allow", b"POST, OPTIONS"))
            raise RpcError(INVALID_REQUEST, "This is an MCP endpoint. Add its URL to an MCP client.", status=405)
        self._resume_session()
        self._reply.open_stream()
        tell = tell_of_changes if self._installation else site.tell_of_changes
        del self._installation
        with self._disconnect:
            await tell(self._peer, {})
        return 200, b""

    def _identify(self, message: Message) -> None:
        header = self._headers.get(b"mcp-protocol-version", b"").decode("latin-1")
        is_request = message.method is not None and message.id is not UNSET
        meta = message.params and message.params.meta
        if meta and meta.version and meta.version != header and (is_request or header):
            raise RpcError(HEADER_MISMATCH, "Header mismatch: `Mcp-Protocol-Version` differs from the body")
        if header == MODERN and message.method == "initialize" and not (meta and meta.version):
            header = ""  # a client that falls back to the handshake may still send the newer header
        client = stated_client(message, expected=header == MODERN) if is_request else None
        if client is None:
            if header and header != MODERN and header not in LEGACY:
                raise unsupported_version(header)
            self._peer.client = Client(header) if header else _UNKNOWN_CLIENT
            return self._resume_session()
        self._peer.client = client
        if client.version == MODERN:
            return check_mirrors(self._headers, message, self._installation)
        # The session id carries the client's capabilities, so that no worker has to remember them.
        sealed = self._peer.seal("session", [secrets.token_urlsafe(9), *astuple(client)])
        self._reply.headers.append((b"mcp-session-id", sealed.encode()))
        return None

    def _resume_session(self) -> None:
        if (sealed := self._headers.get(b"mcp-session-id")) and self._peer.client.version != MODERN:
            if not (session := self._peer.unseal("session", sealed.decode("latin-1"))):
                raise RpcError(INVALID_REQUEST, "Unknown session. Send `initialize` again.", status=404)
            self._session, self._peer.client = session[0], Client(*session[1:])

    async def _take(self, message: Message) -> None:
        if message.method is None:
            await take_response(self._peer, message.id, message.result)
        elif message.method == "notifications/cancelled" and self._session and message.params:
            await self._peer.core.database.write(announce, self._cancel_topic(message.params.request_id))

    async def _batch(self, messages: list[Message | RpcError]) -> tuple[int, bytes]:
        if self._headers.get(b"mcp-protocol-version", b"2025-03-26") != b"2025-03-26":
            raise RpcError(INVALID_REQUEST, "Invalid request: only protocol 2025-03-26 has batches")
        self._resume_session()
        replies = [each.owed() if isinstance(each, RpcError) else (await self.post(each))[1] for each in messages]
        return (200, b"[%b]" % b",".join(filter(None, replies))) if any(replies) else (202, b"")

    async def _until_cancelled(self, message: Message) -> tuple[int, bytes]:
        """In 2025, a lost connection cancels nothing. A notification does, and it may reach another worker."""
        task = asyncio.current_task()
        if not task or not self._session:
            return await respond(self._peer, message)
        signals, topic = self._peer.core.database.signals, self._cancel_topic(message.id)
        signals.listen(topic, task.cancel)
        try:
            return await respond(self._peer, message)
        except asyncio.CancelledError:
            if self._peer.core.jobs.stopping:
                raise
            task.uncancel()
            return 202, b""
        finally:
            signals.ignore(topic, task.cancel)

    def _cancel_topic(self, request_id: object) -> str:
        return f"{ORDER}cancel:{self._session}:{request_id!a:.200}"
