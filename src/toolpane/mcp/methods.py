"""Answers one request, whichever transport brought it."""

import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from toolpane import __version__, jsontext
from toolpane.access import Installation
from toolpane.errors import Refused
from toolpane.mcp import features, site
from toolpane.mcp.listing import URI_PREFIX, listing, resource_contents, resource_entry
from toolpane.mcp.messages import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    LEGACY,
    MODERN,
    UNCACHED,
    Message,
    Params,
    RpcError,
    notification,
    unknown_method,
)
from toolpane.mcp.peers import APPS_EXTENSION, Peer, SitePeer, acknowledge
from toolpane.mcp.relay import relay_call
from toolpane.mcp.tools import call_tool
from toolpane.sites.authority import ACCESS_CHANGED

log = logging.getLogger("toolpane")

_CAPABILITIES = {"tools": {"listChanged": True}, "resources": {}, "extensions": {APPS_EXTENSION: {}}}
_NO_PARAMS = Params()


async def respond(peer: Peer, message: Message) -> tuple[int, bytes]:
    """The reply, and the HTTP status that goes with it."""
    is_modern = peer.client.version == MODERN
    try:
        if type(peer) is SitePeer and message.method != "ping":
            result = await site.answer(peer, message)
        elif message.method == "tools/call":
            installation = await peer.core.access.installation(peer.caller.site.id, peer.app)
            if installation and installation.app.server:
                result = await relay_call(peer, installation, message)
            else:
                result = await call_tool(peer, message.params or _NO_PARAMS)
        elif method := (_MODERN_METHODS if is_modern else _LEGACY_METHODS).get(message.method or ""):
            result = await method(peer, message)
        else:
            raise unknown_method(message)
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
    known, changes = None, features.Changes(peer)
    with core.watches.open(caller.user.id, ACCESS_CHANGED, changes.topic, seconds=math.inf) as watch:
        async for _ in watch:
            if not (member := await core.access.member(caller.site.id, caller.user.id)):
                break
            peer.caller = replace(caller, user=member[0])
            installation = await core.access.installation(caller.site.id, peer.app)
            current = bytes(listing(peer, installation)) if installation else b""
            if wanted and peer.send and known not in (None, current):
                peer.send(notification("notifications/tools/list_changed", params))
            known = current
            if installation:
                await changes.tell(installation)


def _server_info(peer: Peer) -> dict[str, str]:
    return {"name": peer.app, "version": __version__}


async def _installation(peer: Peer) -> Installation:
    if installation := await peer.core.access.installation(peer.caller.site.id, peer.app):
        return installation
    raise Refused(f"The app `{peer.app}` is not installed on the site `{peer.caller.site.slug}`.")


async def _about(peer: Peer) -> dict[str, Any]:
    description = (installation := await _installation(peer)).app.description
    capabilities = _CAPABILITIES | features.capabilities_of(peer, installation)
    return {"capabilities": capabilities} | ({"instructions": description} if description else {})


async def _initialize(peer: Peer, message: Message) -> dict[str, Any]:
    info = _server_info(peer) | {"title": (await _installation(peer)).app.title}
    return {"protocolVersion": peer.client.version, "serverInfo": info, **await _about(peer)}


async def _discover(peer: Peer, message: Message) -> dict[str, Any]:
    return {"supportedVersions": [MODERN, *LEGACY], **await _about(peer), **UNCACHED}


async def _ping(peer: Peer, message: Message) -> dict[str, Any]:
    return {}


async def _list_tools(peer: Peer, message: Message) -> dict[str, Any]:
    peer.core.calls.gateway.look(peer.caller, installation := await _installation(peer))
    return {"tools": listing(peer, installation), **UNCACHED}


async def _list_resources(peer: Peer, message: Message) -> dict[str, Any]:
    page = await features.list_resources(peer, await _installation(peer), message)
    if peer.client.apps and "nextCursor" not in page:
        page["resources"] = [*page.get("resources", ()), resource_entry()]
    return page | UNCACHED


async def _list_templates(peer: Peer, message: Message) -> dict[str, Any]:
    return await features.list_resources(peer, await _installation(peer), message) | UNCACHED


async def _list_prompts(peer: Peer, message: Message) -> dict[str, Any]:
    if not (installation := await _installation(peer)).app.prompts:
        raise unknown_method(message)
    return {"prompts": features.listed_prompts(peer, installation), **UNCACHED}


def _of_app(method: Callable[[Peer, Installation, Message], Awaitable[dict[str, Any]]]) -> "_Method":
    async def answer(peer: Peer, message: Message) -> dict[str, Any]:
        return await method(peer, await _installation(peer), message)

    return answer


async def _read_resource(peer: Peer, message: Message) -> dict[str, Any]:
    uri = (message.params and message.params.uri) or ""
    if not uri.startswith(URI_PREFIX):
        read = await features.read_resource(peer, await _installation(peer), message)
        return read | UNCACHED if peer.client.version == MODERN and "contents" in read else read
    return {"contents": [resource_contents(uri, await _installation(peer))], **UNCACHED}


async def _listen(peer: Peer, message: Message) -> dict[str, Any]:
    tag, wanted = acknowledge(peer, message, ["tools"])
    await tell_of_changes(peer, tag, wanted=bool(wanted))
    return tag


_Method = Callable[[Peer, Message], Awaitable[dict[str, Any]]]
_METHODS: dict[str, _Method] = {
    "tools/list": _list_tools,
    "resources/list": _list_resources,
    "resources/templates/list": _list_templates,
    "resources/read": _read_resource,
    "prompts/list": _list_prompts,
    "prompts/get": _of_app(features.get_prompt),
    "completion/complete": _of_app(features.complete),
}
_MODERN_METHODS = _METHODS | {"server/discover": _discover, "subscriptions/listen": _listen}
_LEGACY_METHODS = _METHODS | {
    "initialize": _initialize,
    "ping": _ping,
    "logging/setLevel": _of_app(features.set_log_level),
    "resources/subscribe": _of_app(features.subscribe),
    "resources/unsubscribe": _of_app(features.subscribe),
}
