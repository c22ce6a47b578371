"""`tools/call`, and a result as MCP carries it."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from typing import Any

import msgspec

from toolpane import jsontext
from toolpane.asks.outcomes import additions
from toolpane.calls.call import Call
from toolpane.calls.pipeline import UnknownTool
from toolpane.calls.results import Result, text_block
from toolpane.mcp import elicitation
from toolpane.mcp.messages import INVALID_PARAMS, MODERN, Params, RpcError, notification
from toolpane.mcp.peers import Client, Peer
from toolpane.upstream.model import Extras


async def call_tool(peer: Peer, params: Params, extras: Extras | None = None) -> dict[str, Any]:
    started, may_prompt = time.monotonic(), True
    if params.request_state is not None or params.input_responses:
        result, may_prompt = await elicitation.resume(peer, params)
    else:
        result = await _perform(peer, params, extras)
    if result.ask and peer.client.version != MODERN:
        result = await elicitation.hold(peer, params.name, result, started)
    elif result.ask and may_prompt and (prompt := elicitation.prompt_for(peer, result.ask)):
        return elicitation.input_required(peer, params.name, result.ask, prompt)
    if error := result.error:
        raise RpcError(error["code"], error["message"], status=200, data=error["data"])
    return wire_result(result, peer.client, peer.core.public_url)


def progress_of(peer: Peer, params: Params | None) -> "_Progress | None":
    token = params and params.meta and params.meta.progress_token
    return None if token is None or peer.send is None else _Progress(peer.send, token)


async def _perform(peer: Peer, params: Params, extras: Extras | None) -> Result:
    progress = progress_of(peer, params)
    try:
        return await peer.core.perform(
            Call(peer.caller, peer.app, _name(params), arguments_of(params), progress, None, extras)
        )
    except UnknownTool as error:
        raise RpcError(INVALID_PARAMS, str(error), status=200) from None
    finally:
        if progress:
            progress.close()


def _name(params: Params) -> str:
    # A name with a slash would reach an endpoint or an app's resources, with a request of the caller's making.
    if not params.name or "/" in params.name:
        raise RpcError(INVALID_PARAMS, "Invalid params: `name` must be the name of a tool", status=200)
    return params.name


def arguments_of(params: Params) -> dict[str, Any]:
    arguments = params.arguments or {}
    try:
        parsed = jsontext.decode(arguments, exact=True) if isinstance(arguments, str) else arguments
    except msgspec.DecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        raise RpcError(INVALID_PARAMS, "Invalid params: `arguments` must be an object", status=200)
    return parsed


class _Progress:
    def __init__(self, send: Callable[[bytes], None], token: object) -> None:
        self._send = send
        self._token = token
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._last = -math.inf

    def __call__(self, done: float, total: float | None, message: str | None) -> None:
        if threading.get_ident() == self._thread:
            self._report(done, total, message)
        elif done > self._last:
            self._loop.call_soon_threadsafe(self._report, done, total, message)

    def close(self) -> None:
        """A sync handler runs on after its call is cancelled or times out, but may no longer be heard."""
        self._last = math.inf

    def _report(self, done: float, total: float | None, message: str | None) -> None:
        if done > self._last:  # MCP requires each value to exceed the one before
            self._last = done
            params = {"progressToken": self._token, "progress": done, "total": total, "message": message}
            self._send(notification("notifications/progress", {k: v for k, v in params.items() if v is not None}))


def wire_result(result: Result, client: Client, public_url: str) -> dict[str, Any]:
    """Write a result for a client. A model may get only the text or only `structuredContent`, so each says it all."""
    ask, surface = result.ask, result.callers_surface
    wire: dict[str, Any] = {"content": result.content, "isError": result.is_error}
    if result.rest is not None:
        wire = {"content": result.content, **result.rest}
    meta = dict(result.meta or ())
    added: dict[str, Any] = additions(result, public_url) if ask or surface is not None else {}
    if surface is not None:
        # A client that drew this itself would take the answer, and the server would never hear it.
        if not (ask and ask.needs_server):
            wire["__surface"] = surface
        if client.apps:
            meta["toolpane/surface"] = jsontext.for_relay({"surface": surface, "imageHosts": result.image_hosts})
    if added:
        wire["content"] = [*result.content, text_block("\n\n".join(added.values()))]
    if ask:
        added["ask"] = meta["toolpane/ask"] = {"id": ask.id, "url": ask.url(public_url), "status": ask.status}
    # Before 2026, it had to be an object.
    if result.structured is not None and not ("structuredContent" in wire and client.version == MODERN):
        wire["structuredContent"] = result.structured | added if added else result.structured
    elif ask:
        wire["structuredContent"] = {"text": result.text} | added
    if client.version == "2025-03-26":
        wire["content"] = list(map(_without_links, wire["content"]))
    if meta:
        wire["_meta"] = meta
    return wire


def _without_links(block: dict[str, Any]) -> dict[str, Any]:
    return text_block(f"{block['name']}: {block['uri']}") if block["type"] == "resource_link" else block
