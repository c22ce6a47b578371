"""Puts an ask to the user through their client's own prompt.

The prompt carries the ask's id, sealed. So the answer can reach any worker, and the handler never runs again.
"""

import math
import secrets
import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from toolpane import jsontext, surfaces
from toolpane.apps.model import WAIT_TOOL
from toolpane.asks.outcomes import result_of, wait_for_outcome
from toolpane.calls.opening import loaders_of
from toolpane.calls.results import Result, text_block
from toolpane.errors import NotFound, Refused
from toolpane.jobs.watch import MAX_SECONDS
from toolpane.mcp.messages import INVALID_PARAMS, Params, RpcError, notification
from toolpane.mcp.peers import Peer
from toolpane.store.asks import Ask
from toolpane.store.database.signals import ORDER, announce
from toolpane.upstream.forms import SUBMIT, data_model_of, question_of

# Clients give up on a call near 60 seconds. The prompt stays up, and a later answer still counts.
HOLD_SECONDS = 50


def prompt_for(peer: Peer, ask: Ask | None) -> dict[str, Any] | None:
    """Make the parameters of `elicitation/create`, if the client has a way to put this ask to its user."""
    client = peer.client
    question = ask and question_of(ask)
    if not ask or ask.status != "pending" or (client.apps and question is None) or not (client.forms or client.urls):
        return None
    if not peer.core.access.may_answer(ask, peer.caller.user) or loaders_of(ask):
        return None
    has_arrays = client.version >= "2025-11-25"
    if question and client.forms and "requestedSchema" in question:
        return {"mode": "form", "message": question.get("message", ""), "requestedSchema": question["requestedSchema"]}
    if form := client.forms and not ask.answered_by and surfaces.elicitation_form(ask.surface, arrays=has_arrays):
        return {"mode": "form", "message": form.message, "requestedSchema": form.schema}
    return {"mode": "url", "message": ask.title, "url": ask.url(peer.core.public_url)} if client.urls else None


def input_required(peer: Peer, tool: str | None, ask: Ask, prompt: dict[str, Any]) -> dict[str, Any]:
    return {
        "resultType": "input_required",
        "inputRequests": {_key(ask): {"method": "elicitation/create", "params": prompt}},
        "requestState": _seal(peer, _retry(peer, tool), ask, prompt),
    }


async def resume(peer: Peer, params: Params) -> tuple[Result, bool]:
    """Take the retry of a 2026 call. Also says whether its result may prompt the user (again)."""
    ask, mode = await _asked(peer, _retry(peer, params.name), params.request_state)
    response = (params.input_responses or {}).get(_key(ask))
    if response is None and ask.status == "pending":
        return _still_pending(ask, None), True
    if isinstance(taken := await _take(peer, ask, mode, response), str):
        return _still_pending(ask, taken), False
    return await _outcome(peer, taken, math.inf), True


async def hold(peer: Peer, tool: str | None, result: Result, started: float) -> Result:
    """Prompt a 2025 client from within its call, and go on while each answer leads to another ask."""
    seconds = MAX_SECONDS if tool == WAIT_TOOL else HOLD_SECONDS
    deadline = started + min(seconds, peer.core.settings.call_seconds)
    while (ask := result.ask) and peer.send and (prompt := prompt_for(peer, ask)):
        ask = await _prompt(peer, peer.send, ask, prompt, deadline - time.monotonic())
        if ask.status == "pending" and ask.stage == result.ask.stage:
            result.content = [*result.content, text_block("The prompt in the client has brought no valid answer.")]
            break
        result = await _outcome(peer, ask, 0)
    return result


async def take_response(peer: Peer, sealed: object, response: Any) -> None:
    """Take a 2025 client's response to `hold`'s prompt, which another worker may have sent."""
    ask, mode = await _asked(peer, "response", sealed)
    if isinstance(await _take(peer, ask, mode, response), str):
        await peer.core.database.write(announce, _dropped(ask))


async def _outcome(peer: Peer, ask: Ask, seconds: float) -> Result:
    """Tell how an ask stands. Where that has ended the request to another server, give that server's own answer."""
    told = await wait_for_outcome(peer.core.asks, ask, peer.caller.user.id, seconds)
    installation = await peer.core.access.installation(ask.site_id, ask.app)
    if told.ask or not (installation and installation.app.server):
        return told
    ask, _ = await peer.core.asks.find(ask.id, peer.caller.user.id)
    return result_of(ask, peer.caller.user.id) or (replace(told, ask=ask) if ask.is_open and question_of(ask) else told)


async def _prompt(peer: Peer, send: Callable[[bytes], None], ask: Ask, prompt: dict[str, Any], seconds: float) -> Ask:
    """Send a prompt, and return the ask once it has moved on, its prompt is dropped, or the time is up."""
    is_form, sealed = prompt["mode"] == "form", _seal(peer, "response", ask, prompt)
    params = prompt if is_form else prompt | {"elicitationId": ask.id}
    stage = ask.stage

    def is_over(now: Ask) -> bool:
        return dropped.is_set() or not now.is_open or now.stage != stage

    with peer.core.database.signals.watch(_dropped(ask)) as dropped:
        send(jsontext.encode({"jsonrpc": "2.0", "id": sealed, "method": "elicitation/create", "params": params}))
        ask = await peer.core.asks.watch(ask, peer.caller.user.id, seconds, is_over, _dropped(ask))
    if (ask.status != "pending" or ask.stage != stage) and not is_form:
        send(notification("notifications/elicitation/complete", {"elicitationId": ask.id}))
    elif ask.status != "pending" and (not ask.answer or ask.answer.verified):
        # It ended elsewhere, so the client can take down a form that would no longer count.
        send(notification("notifications/cancelled", {"requestId": sealed}))
    return ask


def _key(ask: Ask) -> str:
    return str(ask.surface.get("surface_id") or ask.id)


def _dropped(ask: Ask) -> str:
    return f"{ORDER}drop:{ask.id}"


def _retry(peer: Peer, tool: str | None) -> str:
    return f"retry {peer.app} {tool!a:.200}"


def _seal(peer: Peer, purpose: str, ask: Ask, prompt: dict[str, Any]) -> str:
    # One ask can be put twice, and a request's id may not repeat.
    return peer.seal(purpose, [ask.id, prompt["mode"], secrets.token_hex(4)])


async def _asked(peer: Peer, purpose: str, sealed: object) -> tuple[Ask, str]:
    try:
        if state := isinstance(sealed, str) and peer.unseal(purpose, sealed):
            return (await peer.core.asks.find(state[0], peer.caller.user.id))[0], state[1]
    except NotFound:
        pass
    raise RpcError(INVALID_PARAMS, "This answers a question that this server did not ask you. Nothing ran.")


async def _take(peer: Peer, ask: Ask, mode: str, response: Any) -> Ask | str:
    """Record the answer in a response. Returns the ask as it now stands, or why it is still pending."""
    if ask.status != "pending":
        return ask
    # Some clients decline without showing anything, so a decline is no rejection.
    if not isinstance(response, dict) or response.get("action") != "accept":
        return "The prompt in the client was closed without an answer."
    if mode == "form":
        content = response.get("content")
        try:
            content, question = content if isinstance(content, dict) else {}, question_of(ask)
            if question and "requestedSchema" in question:
                given = SUBMIT, data_model_of(question, content)
            else:
                given = surfaces.answer_from_form(ask.surface, content)
            return await peer.core.asks.answer(ask, peer.caller.user, *given, verified=False)
        except Refused as error:
            return f"The answer was not accepted. {error}"
    return ask


def _still_pending(ask: Ask, reason: str | None) -> Result:
    return Result([*ask.content, *([text_block(reason)] if reason else [])], surface=ask.surface, ask=ask)
