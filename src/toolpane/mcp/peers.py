"""The client at the other end of a request, and what it can do."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from toolpane import jsontext
from toolpane.access import Caller
from toolpane.calls.core import Core
from toolpane.mcp.messages import INVALID_PARAMS, LEGACY, MODERN, Message, RpcError, unsupported_version

APPS_EXTENSION = "io.modelcontextprotocol/ui"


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
        return _signed(self.core.key, self._salt(purpose), urlsafe_b64encode(jsontext.encode(value)).decode())

    def unseal(self, purpose: str, sealed: str) -> Any:
        return _unsealed(self.core.key, self._salt(purpose), sealed) if len(sealed) < 1000 else None

    def _salt(self, purpose: str) -> str:
        return f"mcp {purpose} {self.caller.user.id} {self.caller.site.id} {self.app}"


def _signed(key: str, salt: str, text: str) -> str:
    return f"{text}.{hmac.digest(key.encode(), jsontext.encode([salt, text]), 'sha256').hex()}"


@lru_cache(maxsize=10_000)
def _unsealed(key: str, salt: str, sealed: str) -> Any:
    text = sealed.partition(".")[0]
    is_ours = sealed.isascii() and hmac.compare_digest(sealed, _signed(key, salt, text))
    return jsontext.decode(urlsafe_b64decode(text)) if is_ours else None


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
