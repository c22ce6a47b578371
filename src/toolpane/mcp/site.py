"""`/mcp`: all that the caller may use in their site, as one MCP server."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from toolpane import __version__, jsontext
from toolpane.access import Installation, refusal
from toolpane.apps.model import RESOURCES
from toolpane.errors import Refused
from toolpane.mcp import features, routing
from toolpane.mcp.listing import URI_PREFIX, listing, resource_contents, resource_entry
from toolpane.mcp.messages import (
    INVALID_PARAMS,
    LEGACY,
    MODERN,
    UNCACHED,
    Message,
    RpcError,
    notification,
    unknown_method,
)
from toolpane.mcp.names import qualified
from toolpane.mcp.peers import APPS_EXTENSION, Client, Peer, SitePeer, acknowledge
from toolpane.mcp.relay import sent_params
from toolpane.mcp.routing import Json, objects_in, with_site_uri
from toolpane.sites.authority import ACCESS_CHANGED

# For how long a list of resources waits for the apps, some of which are other servers.
RESOURCES_SECONDS = 3
# Of each app's description, in the instructions that a client gives its model.
MAX_ABOUT = 1000
# No signal tells that an import has ended, so a stream looks again for a missing app, ever less often.
MAX_PAUSE_SECONDS = 300

_LISTS = ("tools", "prompts", "resources")
_CAPABILITIES: Json = {name: {"listChanged": True} for name in _LISTS} | {
    "completions": {},
    "extensions": {APPS_EXTENSION: {}},
}

# By site, app and user: a request for resources that was too late for its list, and is still unanswered.
_late: dict[tuple[str, str, str], asyncio.Task[Json]] = {}


def answer(peer: SitePeer, message: Message) -> Awaitable[Json]:
    methods = _MODERN_METHODS if peer.client.version == MODERN else _LEGACY_METHODS
    if method := methods.get(message.method or ""):
        return method(peer, message)
    raise unknown_method(message)


async def tell_of_changes(peer: Peer, params: Json, wanted: Collection[str] = _LISTS) -> None:
    """Notify the client whenever one of its lists changes, until the server stops."""
    core, caller = peer.core, peer.caller
    known: dict[str, int] = {}
    pause = 1
    with core.watches.open(caller.user.id, ACCESS_CHANGED, seconds=math.inf) as watch:
        async for _ in watch:
            if not (member := await core.access.member(caller.site.id, caller.user.id)):
                break
            peer.caller = replace(caller, user=member[0])
            exposed = await core.access.exposed(caller.site.id)
            current = _fingerprints(peer, exposed.installations)
            for name in wanted:
                if known and peer.send and known[name] != current[name]:
                    peer.send(notification(f"notifications/{name}/list_changed", params))
            known, pause = current, 1 if exposed.is_complete else min(pause * 2, MAX_PAUSE_SECONDS)
            if not exposed.is_complete:
                watch.look_again_at(time.time() + pause)
            del exposed  # or an idle stream would keep old versions loaded


def _fingerprints(peer: Peer, installations: list[Installation]) -> dict[str, int]:
    return {
        "tools": hash(bytes(listing(peer, *installations))),
        "prompts": hash(jsontext.encode(_prompts(peer, installations))),
        "resources": hash(tuple(each.version for each in installations if features.is_offered(peer, each, RESOURCES))),
    }


async def _exposed(peer: Peer) -> list[Installation]:
    return (await peer.core.access.exposed(peer.caller.site.id)).installations


async def _usable(peer: Peer) -> list[Installation]:
    return [
        each
        for each in await _exposed(peer)
        if any(not refusal(peer.caller, each, tool, "") for tool in (each.app.tools | each.app.features).values())
    ]


async def _about(peer: Peer) -> Json:
    apps = [each.app for each in await _usable(peer)]
    described = [f"{app.name}: {app.description[:MAX_ABOUT]}" for app in apps if app.description]
    opening = "Each tool and prompt is named APP__NAME. Where an app's text names one of its tools, it gives NAME only."
    return {"capabilities": _CAPABILITIES, "instructions": "\n\n".join([opening, *described])}


async def _initialize(peer: Peer, message: Message) -> Json:
    info = {"name": peer.app, "version": __version__, "title": f"Toolpane ({peer.caller.site.slug})"}
    return {"protocolVersion": peer.client.version, "serverInfo": info, **await _about(peer)}


async def _discover(peer: Peer, message: Message) -> Json:
    return {"supportedVersions": [MODERN, *LEGACY], **await _about(peer), **UNCACHED}


async def _listen(peer: Peer, message: Message) -> Json:
    tag, wanted = acknowledge(peer, message, _LISTS)
    await tell_of_changes(peer, tag, wanted)
    return tag


async def _list_tools(peer: Peer, message: Message) -> Json:
    """List other servers' tools as they are pinned. To ask each would start a process of each for every member."""
    return {"tools": listing(peer, *await _exposed(peer)), **UNCACHED}


async def _list_prompts(peer: Peer, message: Message) -> Json:
    return {"prompts": _prompts(peer, await _exposed(peer)), **UNCACHED}


def _prompts(peer: Peer, installations: list[Installation]) -> list[Json]:
    return [
        prompt | {"name": qualified(each.app.name, prompt["name"])}
        for each in installations
        for prompt in features.listed_prompts(peer, each)
    ]


async def _list_resources(key: str, uri_key: str, peer: Peer, message: Message) -> Json:
    """Join one page of each app. The cursor is a JSON object, with that of each app which has more."""
    cursors = _cursors(message)
    installations = [each for each in await _exposed(peer) if cursors is None or each.app.name in cursors]
    pages = await _pages(peer, installations, message, cursors or {})
    listed = [with_site_uri(app, each, uri_key) for app, page in pages.items() for each in objects_in(page, key)]
    if key == "resources" and peer.client.apps and cursors is None:
        listed.append(resource_entry())
    more = {app: page["nextCursor"] for app, page in pages.items() if type(page.get("nextCursor")) is str}
    return {key: listed, **UNCACHED} | ({"nextCursor": jsontext.dumps(more)} if more else {})


def _cursors(message: Message) -> dict[str, str] | None:
    try:
        cursor = sent_params(message).get("cursor")
        return None if cursor is None else msgspec.json.decode(cursor, type=dict[str, str])
    except (msgspec.DecodeError, TypeError):
        raise RpcError(INVALID_PARAMS, "Invalid params: `cursor` is not one that this server gave") from None


async def _pages(
    peer: Peer, installations: list[Installation], message: Message, cursors: dict[str, str]
) -> dict[str, Json]:
    """Ask the apps together. One that is late is left out, and is not waited for again until it has answered."""
    asked: dict[tuple[str, str, str], asyncio.Task[Json]] = {}
    for each in installations:
        key = peer.caller.site.id, each.app.name, peer.caller.user.id
        if features.is_offered(peer, each, RESOURCES) and key not in _late:
            asked[key] = peer.core.jobs.spawn(_page(peer, each, message.method, cursors.get(each.app.name)))
    if asked:
        await asyncio.wait(asked.values(), timeout=RESOURCES_SECONDS)
    for key, task in asked.items():
        if not task.done():
            _late[key] = task
            task.add_done_callback(partial(_late.pop, key))
    return {app: task.result() for (_, app, _), task in asked.items() if task.done()}


async def _page(peer: Peer, installation: Installation, method: str | None, cursor: str | None) -> Json:
    # It may outlast the request, so it can neither report progress nor put a question.
    quiet = Peer(peer.core, peer.caller, installation.app.name, Client(peer.client.version))
    params: dict[str, Any] = {} if cursor is None else {"cursor": cursor}
    request = Message("2.0", method=method, source=jsontext.encode({"params": params}))
    try:
        return await features.list_resources(quiet, installation, request)
    except (RpcError, Refused):
        return {}  # the audit and the app's page tell why


async def _read_resource(peer: Peer, message: Message) -> Json:
    if (uri := (message.params and message.params.uri) or "").startswith(URI_PREFIX):
        return {"contents": [resource_contents(uri, *await _usable(peer))], **UNCACHED}
    read = await routing.read_resource(peer, message)
    return read | UNCACHED if peer.client.version == MODERN and "contents" in read else read


_METHODS: dict[str, Callable[[SitePeer, Message], Awaitable[Json]]] = {
    "tools/list": _list_tools,
    "tools/call": routing.call,
    "prompts/list": _list_prompts,
    "prompts/get": routing.get_prompt,
    "resources/list": partial(_list_resources, "resources", "uri"),
    "resources/templates/list": partial(_list_resources, "resourceTemplates", "uriTemplate"),
    "resources/read": _read_resource,
    "completion/complete": routing.complete,
}
_MODERN_METHODS = _METHODS | {"server/discover": _discover, "subscriptions/listen": _listen}
_LEGACY_METHODS = _METHODS | {"initialize": _initialize}
