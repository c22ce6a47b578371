"""`tools/call`."""

import asyncio
import threading
from typing import Any

import msgspec

from toolpane import jsontext
from toolpane.apps.context import Progress
from toolpane.calls.call import Call
from toolpane.calls.path import UnknownTool, perform
from toolpane.mcp import elicitation
from toolpane.mcp.messages import INVALID_PARAMS, MODERN, Params, RpcError, notification
from toolpane.mcp.peers import Peer
from toolpane.mcp.results import wire_result


async def call_tool(peer: Peer, params: Params) -> dict[str, Any]:
    may_prompt = True
    if params.request_state is not None or params.input_responses:
        result, may_prompt = await elicitation.resume(peer, params)
    else:
        token = params.meta and params.meta.progress_token
        progress = None if token is None or peer.send is None else _progress(peer, token)
        try:
            result = await perform(peer.core, Call(peer.caller, peer.app, _name(params), _arguments(params), progress))
        except UnknownTool as error:
            raise RpcError(INVALID_PARAMS, str(error), status=200) from None
    if result.ask and peer.client.version != MODERN:
        result = await elicitation.hold(peer, result)
    elif result.ask and may_prompt and (prompt := elicitation.prompt_for(peer, result.ask)):
        return elicitation.input_required(peer, result.ask, prompt)
    return wire_result(peer.core, result, peer.client)


def _name(params: Params) -> str:
    # A name with a leading slash would reach a workspace's endpoint, with a request of the caller's making.
    if not params.name or params.name[0] == "/":
        raise RpcError(INVALID_PARAMS, "Invalid params: `name` must be the name of a tool", status=200)
    return params.name


def _arguments(params: Params) -> dict[str, Any]:
    arguments = params.arguments or {}
    try:
        parsed = jsontext.decode(arguments) if isinstance(arguments, str) else arguments
    except msgspec.DecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        raise RpcError(INVALID_PARAMS, "Invalid params: `arguments` must be an object", status=200)
    return parsed


def _progress(peer: Peer, token: object) -> Progress:
    loop, thread, send = asyncio.get_running_loop(), threading.get_ident(), peer.send
    assert send
    last = float("-inf")

    def report(done: float, total: float | None, message: str | None) -> None:
        nonlocal last
        if done <= last:  # MCP requires each value to exceed the one before
            return
        last = done
        optional = {key: value for key, value in (("total", total), ("message", message)) if value is not None}
        encoded = notification("notifications/progress", {"progressToken": token, "progress": done, **optional})
        if threading.get_ident() == thread:
            send(encoded)
        else:
            loop.call_soon_threadsafe(send, encoded)

    return report
