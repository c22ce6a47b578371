"""The client at the other end of a request, and what it can do."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from toolpane.access import Caller
from toolpane.core import Core
from toolpane.mcp.headers import Headers
from toolpane.mcp.messages import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    Message,
    RpcError,
    notification,
    unsupported_version,
)
from toolpane.signed import sign, verify

APPS_EXTENSION = "io.modelcontextprotocol/ui"

# A 2025 client sends its session id with every request.
_verified = lru_cache(maxsize=10_000)(verify)


class Client(Struct, frozen=True, gc=False):
    version: str
    apps: bool = False
    forms: bool = False
    urls: bool = False

    @classmethod
    def declaring(cls, version: str, capabilities: dict[str, Any]) -> "Client":
        extensions, modes = capabilities.get("extensions"), capabilities.get("elicitation")
        apps = isinstance(extensions, dict) and APPS_EXTENSION in extensions
        if not isinstance(modes, dict) or version == "2025-03-26":
            return cls(version, apps)
        # An empty `elicitation` means forms only.
        return cls(version, apps, "form" in modes or "url" not in modes, "url" in modes)


class Peer(Struct, gc=False):
    core: Core
    caller: Caller
    app: str
    client: Client
    # Sends a message ahead of the reply, where the transport and the client allow one.
    send: Callable[[bytes], None] | None = None

    def seal(self, purpose: str, value: Any) -> str:
        """Sign a value for the client to hand back. It opens only for this user, site and app."""
        return sign(self.core.vault.key, self._salt(purpose), value)

    def unseal(self, purpose: str, sealed: str) -> Any:
        return _verified(self.core.vault.key, self._salt(purpose), sealed) if len(sealed) < 1000 else None

    def _salt(self, purpose: str) -> str:
        return f"mcp {purpose} {self.caller.user.id} {self.caller.site.id} {self.app}"


class SitePeer(Peer, kw_only=True, gc=False):
    """A client of `/mcp`. Its `app` is the server's own name until a request has been routed to one."""

    # Which of them must agree with a call's arguments is known only once its tool is.
    headers: Headers

    def _salt(self, purpose: str) -> str:
        return f"mcp site {purpose} {self.caller.user.id} {self.caller.site.id}"


def acknowledge(peer: Peer, message: Message, lists: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """Accept a `subscriptions/listen`. Returns the tag of its notifications, and those of `lists` that it follows."""
    if peer.send is None:
        raise RpcError(INVALID_REQUEST, "A subscription needs `Accept: text/event-stream`", status=406)
    tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": message.id}}
    asked = (message.params and message.params.notifications) or {}
    wanted = [name for name in lists if asked.get(f"{name}ListChanged") is True]
    agreed = {"notifications": {f"{name}ListChanged": True for name in wanted}}
    peer.send(notification("notifications/subscriptions/acknowledged", tag | agreed))
    return tag, wanted


def stated_client(message: Message, expected: bool = False) -> Client | None:
    """The client as the message itself describes it. A 2025 client does so only in `initialize`."""
    params = message.params
    meta = params and params.meta
    if meta and meta.version is not None and meta.version not in LEGACY:
        if meta.version != MODERN:
            raise unsupported_version(meta.version)
        if meta.capabilities is not None:
            return Client.declaring(MODERN, meta.capabilities)
    elif message.method == "initialize":
        wanted = params and params.protocol_version
        version = wanted if wanted and wanted in LEGACY else LEGACY[0]
        return Client.declaring(version, (params and params.capabilities) or {})
    elif not expected and message.method != "server/discover":
        return None
    keys = "`io.modelcontextprotocol/protocolVersion` and `io.modelcontextprotocol/clientCapabilities`"
    raise RpcError(INVALID_PARAMS, f"Invalid params: in {MODERN}, `params._meta` must hold {keys}")
