"""Finds the app that a request to `/mcp` is for, and hands the request on as that app's own URL would get it."""

import time
from collections.abc import Iterable
from typing import Any, Literal
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from toolpane import jsontext
from toolpane.access import Installation, refusal
from toolpane.apps.model import RESOURCES
from toolpane.calls.results import failure
from toolpane.errors import NotFound
from toolpane.mcp import features
from toolpane.mcp.headers import check_arguments
from toolpane.mcp.messages import INVALID_PARAMS, METHOD_NOT_FOUND, MODERN, Message, Params, RpcError
from toolpane.mcp.names import hashed_prefix, qualified, qualified_uri, split_name, split_uri
from toolpane.mcp.peers import Peer, SitePeer
from toolpane.mcp.relay import relay_call, sent_params
from toolpane.mcp.tools import arguments_of, call_tool, wire_result
from toolpane.problems import did_you_mean

Json = dict[str, Any]
Kind = Literal["tool", "prompt"]

# For each installation that has been searched: its own name for each name that `/mcp` lists.
_own_names: WeakKeyDictionary[Installation, dict[str, str]] = WeakKeyDictionary()


async def call(peer: SitePeer, message: Message) -> Json:
    params = message.params or Params()
    if params.name in peer.core.builtin_tools:
        try:
            installation = await _with_ask(peer, arguments_of(params).get("id"))
        except NotFound as error:
            return wire_result(failure(str(error)), peer.client, peer.core.public_url)
    else:
        installation, params.name = await _with_name(peer, "tool", params.name or "")
    if peer.client.version == MODERN:
        check_arguments(peer.headers, params, installation)
    app = installation.app
    routed = replace(peer, app=app.name)
    result = await (relay_call(routed, installation, message) if app.server else call_tool(routed, params))
    if RESOURCES in app.features and "content" in result:
        result["content"] = [_block_at_site(app.name, block) for block in result["content"]]
    return result


async def get_prompt(peer: Peer, message: Message) -> Json:
    installation, name = await _with_name(peer, "prompt", (message.params and message.params.name) or "")
    app = installation.app
    result = await features.get_prompt(replace(peer, app=app.name), installation, with_params(message, name=name))
    if RESOURCES in app.features:
        for each in objects_in(result, "messages"):
            each["content"] = _block_at_site(app.name, each.get("content"))
    return result


async def read_resource(peer: Peer, message: Message) -> Json:
    installation, uri = await _with_uri(peer, (message.params and message.params.uri) or "")
    app = installation.app.name
    result = await features.read_resource(replace(peer, app=app), installation, with_params(message, uri=uri))
    if "contents" in result:
        result["contents"] = [with_site_uri(app, each, "uri") for each in objects_in(result, "contents")]
    return result


async def complete(peer: Peer, message: Message) -> Json:
    ref: Any = sent_params(message).get("ref")
    match ref:
        case {"type": "ref/prompt", "name": str(name)}:
            installation, ref["name"] = await _with_name(peer, "prompt", name)
        case {"type": "ref/resource", "uri": str(uri)}:
            installation, ref["uri"] = await _with_uri(peer, uri)
        case _:
            raise RpcError(INVALID_PARAMS, "Invalid params: `ref` must name a prompt or a resource", status=200)
    routed = replace(peer, app=installation.app.name)
    try:
        return await features.complete(routed, installation, with_params(message, ref=ref))
    except RpcError as error:
        if error.code != METHOD_NOT_FOUND:
            raise
        return {"completion": {"values": []}}  # `/mcp` declares completions for all of its apps


def with_params(message: Message, **changed: Any) -> Message:
    """Make the request with some parameters changed, both where it is parsed and where it is as it was sent."""
    parsed = {key: each for key, each in changed.items() if key in Params.__struct_fields__}
    source = jsontext.encode({"params": sent_params(message) | changed})
    return replace(message, params=replace(message.params or Params(), **parsed), source=source)


def objects_in(result: Json, key: str) -> list[Json]:
    """Give a list out of a result. That of another server may have any shape."""
    return [each for each in found if type(each) is dict] if type(found := result.get(key)) is list else []


def with_site_uri(app: str, entry: Json, key: str) -> Json:
    return entry | {key: qualified_uri(app, entry[key])} if type(entry.get(key)) is str else entry


def _block_at_site(app: str, block: Any) -> Any:
    """Give a content block the URI by which `/mcp` reads its resource. A client opens a web link by itself."""
    match block:
        case {"type": "resource_link", "uri": str(uri)} if not uri.startswith(("https://", "http://")):
            return with_site_uri(app, block, "uri")
        case {"type": "resource", "resource": dict(resource)}:
            return block | {"resource": with_site_uri(app, resource, "uri")}
    return block


async def _with_name(peer: Peer, kind: Kind, name: str) -> tuple[Installation, str]:
    """Find the app that a name is of, and its own name for it. Only an app that could be meant is loaded."""
    access, site_id = peer.core.access, peer.caller.site.id
    if plain := split_name(name):
        if installation := await access.installation(site_id, plain[0]):
            return installation, plain[1]
    else:
        for app in await access.app_names(site_id):
            installation = await access.installation(site_id, app) if name.startswith(hashed_prefix(app)) else None
            if installation and (own := _names_in(installation).get(name)) is not None:
                return installation, own
    peer.core.calls.rate.spend(peer.caller.user.id, time.time())
    hint = did_you_mean(name, _tools_of(peer, (await access.exposed(site_id)).installations) if kind == "tool" else ())
    raise RpcError(INVALID_PARAMS, f"Unknown {kind} `{name[:200]}`{hint or '.'} Names here are APP__NAME.", status=200)


def _names_in(installation: Installation) -> dict[str, str]:
    if (names := _own_names.get(installation)) is None:
        app = installation.app
        names = _own_names[installation] = {qualified(app.name, name): name for name in (*app.tools, *app.prompts)}
    return names


def _tools_of(peer: Peer, installations: list[Installation]) -> Iterable[str]:
    for each in installations:
        tools = [tool for tool in each.app.tools.values() if not refusal(peer.caller, each, tool, "")]
        yield from (qualified(each.app.name, tool.name) for tool in tools)


async def _with_uri(peer: Peer, uri: str) -> tuple[Installation, str]:
    parts = split_uri(uri)
    if parts and (installation := await peer.core.access.installation(peer.caller.site.id, parts[0])):
        return installation, parts[1]
    code = INVALID_PARAMS if peer.client.version == MODERN else features.RESOURCE_NOT_FOUND
    raise RpcError(code, "Resource not found", status=200, data={"uri": uri[:1000]})


async def _with_ask(peer: Peer, ask_id: object) -> Installation:
    """Find the app of an ask. One from the chat, of an app that exposes nothing, is out of any client's reach."""
    core, caller = peer.core, peer.caller
    try:
        ask, _ = await core.asks.find(ask_id if type(ask_id) is str else "", caller.user.id)
        installation = await core.access.installation(ask.site_id, ask.app) if ask.site_id == caller.site.id else None
        if installation and (ask.external or installation.exposed):
            return installation
    except NotFound:
        pass
    core.calls.rate.spend(caller.user.id, time.time())
    raise NotFound("No such ask. Check its `id`: only its caller and those who must answer it can see an ask.")
