"""Puts an ask to the user through their client's own prompt.

The prompt carries the ask's id, sealed. So the answer can reach any worker, and the handler never runs again.
"""

import asyncio
from typing import Any

from toolpane import jsontext, surfaces
from toolpane.calls import answers
from toolpane.calls.asks import ask_url, find_ask, loaders_of, may_answer
from toolpane.calls.results import Result, text_block
from toolpane.calls.waiting import wait_for_outcome, watch
from toolpane.errors import NotFound, Refused
from toolpane.mcp.messages import INVALID_PARAMS, Params, RpcError, notification
from toolpane.mcp.peers import Peer
from toolpane.store.asks import Ask
from toolpane.store.signals import ORDER, announce

KEY = "answer"
# Clients give up on a call near 60 seconds. The prompt stays up, and a later answer still counts.
HOLD_SECONDS = 50


def prompt_for(peer: Peer, ask: Ask | None) -> dict[str, Any] | None:
    """The parameters of `elicitation/create`, if the client has a way to put this ask to its user."""
    client = peer.client
    if not ask or ask.status != "pending" or client.apps or not (client.forms or client.urls):
        return None
    if not may_answer(peer.core, ask, peer.caller.user) or loaders_of(ask.surface, ask.answered_by):
        return None
    if form := client.forms and not ask.answered_by and surfaces.elicitation_form(ask.surface):
        return {"mode": "form", "message": form.message, "requestedSchema": form.schema}
    return {"mode": "url", "message": ask.title, "url": ask_url(peer.core, ask.id)} if client.urls else None


def input_required(peer: Peer, ask: Ask, prompt: dict[str, Any]) -> dict[str, Any]:
    return {
        "resultType": "input_required",
        "inputRequests": {KEY: {"method": "elicitation/create", "params": prompt}},
        "requestState": peer.seal("ask", [ask.id, prompt["mode"]]),
    }


async def resume(peer: Peer, params: Params) -> tuple[Result, bool]:
    """Take the retry of a 2026 call. Also says whether its result may prompt the user (again)."""
    ask, mode = await _asked(peer, params.request_state)
    response = (params.input_responses or {}).get(KEY)
    if response is None and ask.status == "pending":
        return _still_pending(ask, None), True
    if obstacle := await _take(peer, ask, mode, response):
        return _still_pending(ask, obstacle), False
    return await wait_for_outcome(peer.core, ask, peer.caller.user.id), True


async def hold(peer: Peer, result: Result) -> Result:
    """Prompt a 2025 client from within its call, and go on while each answer leads to another ask."""
    deadline = asyncio.get_running_loop().time() + HOLD_SECONDS
    while (ask := result.ask) and peer.send and (prompt := prompt_for(peer, ask)):
        params = prompt | {"elicitationId": ask.id} if prompt["mode"] == "url" else prompt
        sealed = peer.seal("ask", [ask.id, prompt["mode"]])
        peer.send(jsontext.encode({"jsonrpc": "2.0", "id": sealed, "method": "elicitation/create", "params": params}))
        ask = await _until_dropped(peer, ask, deadline - asyncio.get_running_loop().time())
        if ask.status == "pending":
            break
        if prompt["mode"] == "url":
            peer.send(notification("notifications/elicitation/complete", {"elicitationId": ask.id}))
        result = await wait_for_outcome(peer.core, ask, peer.caller.user.id, 0)
    return result


async def take_response(peer: Peer, sealed: object, response: Any) -> None:
    """Take a 2025 client's response to `hold`'s prompt, which another worker may have sent."""
    ask, mode = await _asked(peer, sealed)
    if await _take(peer, ask, mode, response):
        await peer.core.database.write(announce, _dropped(ask))


async def _until_dropped(peer: Peer, ask: Ask, seconds: float) -> Ask:
    with peer.core.database.signals.watch(_dropped(ask)) as dropped:
        return await watch(peer.core, ask.id, seconds, lambda now: dropped.is_set() or not now.is_open, _dropped(ask))


def _dropped(ask: Ask) -> str:
    return f"{ORDER}drop:{ask.id}"


async def _asked(peer: Peer, sealed: object) -> tuple[Ask, str]:
    try:
        if state := isinstance(sealed, str) and peer.unseal("ask", sealed):
            return (await find_ask(peer.core, state[0], peer.caller.user.id))[0], state[1]
    except NotFound:
        pass
    raise RpcError(INVALID_PARAMS, "This answers a question that this server did not ask you. Nothing ran.")


async def _take(peer: Peer, ask: Ask, mode: str, response: Any) -> str | None:
    """Record the answer in a response, or say why the ask is still pending."""
    if ask.status != "pending":
        return None
    # Some clients decline without showing anything, so a decline is no rejection.
    if not isinstance(response, dict) or response.get("action") != "accept":
        return "The prompt in the client was closed without an answer."
    if mode == "form":
        content = response.get("content")
        try:
            given = surfaces.answer_from_form(ask.surface, content if isinstance(content, dict) else {})
            await answers.answer(peer.core, ask, peer.caller.user, *given, verified=False)
        except Refused as error:
            return f"The answer was not accepted. {error}"
    return None


def _still_pending(ask: Ask, reason: str | None) -> Result:
    return Result([*ask.content, *([text_block(reason)] if reason else [])], surface=ask.surface, ask=ask)
