"""Answers one request, whichever transport brought it."""

import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from toolpane import __version__, jsontext
from toolpane.access import Installation
from toolpane.errors import Refused
from toolpane.mcp import view
from toolpane.mcp.listing import listing
from toolpane.mcp.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    LEGACY,
    METHOD_NOT_FOUND,
    MODERN,
    Message,
    Params,
    RpcError,
    notification,
)
from toolpane.mcp.peers import APPS_EXTENSION, Peer
from toolpane.mcp.tools import call_tool
from toolpane.sites.authority import ACCESS_CHANGED

log = logging.getLogger("toolpane")

_CAPABILITIES = {"tools": {"listChanged": True}, "resources": {}, "extensions": {APPS_EXTENSION: {}}}
# What a caller is shown depends on who they are, and an admin can change it at any time.
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_NO_PARAMS = Params()


async def respond(peer: Peer, message: Message) -> tuple[int, bytes]:
    """The reply, and the HTTP status that goes with it."""
    is_modern = peer.client.version == MODERN
    try:
        if message.method == "tools/call":
            result = await call_tool(peer, message.params or _NO_PARAMS)
        elif method := (_MODERN_METHODS if is_modern else _LEGACY_METHODS).get(message.method or ""):
            result = await method(peer, message)
        else:
            raise RpcError(METHOD_NOT_FOUND, f"Method not found: {str(message.method)[:100]}", status=404)
        if is_modern:
            result.setdefault("resultType", "complete")
            result.setdefault("_meta", {})["io.modelcontextprotocol/serverInfo"] = _server_info(peer)
        return 200, jsontext.encode({"jsonrpc": "2.0", "id": message.id, "result": result})
    except RpcError as error:
        # A 2025 client takes any other status for a broken transport, and 404 for a lost session.
        return error.status if is_modern else 200, error.reply(message.id)
    except Refused as error:
        return 200, RpcError(INVALID_REQUEST, str(error)).reply(message.id)
    except Exception:
        log.exception("Could not answer %s", message.method)
        text = "Internal error. A call may or may not have taken effect; the server's log has the cause."
        return 500 if is_modern else 200, RpcError(INTERNAL_ERROR, text).reply(message.id)


async def tell_of_changes(peer: Peer, params: dict[str, Any], *, wanted: bool = True) -> None:
    """Notify the client whenever its list of tools changes, until the server stops."""
    core, caller = peer.core, peer.caller
    known = None
    with core.watches.open(caller.user.id, ACCESS_CHANGED, seconds=math.inf) as watch:
        async for _ in watch:
            if not (member := await core.access.member(caller.site.id, caller.user.id)):
                break
            peer.caller = replace(caller, user=member[0])
            installation = await core.access.installation(caller.site.id, peer.app)
            current = bytes(listing(peer, installation)) if installation else b""
            if wanted and peer.send and known not in (None, current):
                peer.send(notification("notifications/tools/list_changed", params))
            known = current


def _server_info(peer: Peer) -> dict[str, str]:
    return {"name": peer.app, "version": __version__}


async def _installation(peer: Peer) -> Installation:
    if installation := await peer.core.access.installation(peer.caller.site.id, peer.app):
        return installation
    raise Refused(f"The app `{peer.app}` is not installed on the site `{peer.caller.site.slug}`.")


async def _about(peer: Peer) -> dict[str, Any]:
    description = (await _installation(peer)).app.description
    return {"capabilities": _CAPABILITIES} | ({"instructions": description} if description else {})


async def _initialize(peer: Peer, message: Message) -> dict[str, Any]:
    info = _server_info(peer) | {"title": (await _installation(peer)).app.title}
    return {"protocolVersion": peer.client.version, "serverInfo": info, **await _about(peer)}


async def _discover(peer: Peer, message: Message) -> dict[str, Any]:
    return {"supportedVersions": [MODERN, *LEGACY], **await _about(peer), **_UNCACHED}


async def _ping(peer: Peer, message: Message) -> dict[str, Any]:
    return {}


async def _list_tools(peer: Peer, message: Message) -> dict[str, Any]:
    return {"tools": listing(peer, await _installation(peer)), **_UNCACHED}


async def _list_resources(peer: Peer, message: Message) -> dict[str, Any]:
    return {"resources": [view.resource_entry()] if peer.client.apps else [], **_UNCACHED}


async def _list_templates(peer: Peer, message: Message) -> dict[str, Any]:
    return {"resourceTemplates": [], **_UNCACHED}


async def _read_resource(peer: Peer, message: Message) -> dict[str, Any]:
    uri = (message.params and message.params.uri) or ""
    if not uri.startswith(view.URI_PREFIX):
        code = INVALID_PARAMS if peer.client.version == MODERN else -32002
        raise RpcError(code, "Resource not found", status=200, data={"uri": uri[:1000]})
    return {"contents": [view.resource_contents(uri, await _installation(peer))], **_UNCACHED}


async def _listen(peer: Peer, message: Message) -> dict[str, Any]:
    if peer.send is None:
        raise RpcError(INVALID_REQUEST, "A subscription needs `Accept: text/event-stream`", status=406)
    tag = {"_meta": {"io.modelcontextprotocol/subscriptionId": message.id}}
    wanted = ((message.params and message.params.notifications) or {}).get("toolsListChanged") is True
    agreed = {"notifications": {"toolsListChanged": True} if wanted else {}}
    peer.send(notification("notifications/subscriptions/acknowledged", tag | agreed))
    await tell_of_changes(peer, tag, wanted=wanted)
    return tag


_Method = Callable[[Peer, Message], Awaitable[dict[str, Any]]]
_METHODS: dict[str, _Method] = {
    "tools/list": _list_tools,
    "resources/list": _list_resources,
    "resources/templates/list": _list_templates,
    "resources/read": _read_resource,
}
_MODERN_METHODS = _METHODS | {"server/discover": _discover, "subscriptions/listen": _listen}
_LEGACY_METHODS = _METHODS | {"initialize": _initialize, "ping": _ping}
