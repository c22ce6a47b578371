"""How an ask stands, as its caller's model reads it."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from toolpane import jsontext
from toolpane.calls.approvals import APPROVE
from toolpane.calls.asks import answerer_in_words, ask_url, mark_if_stranded, who_answered, why_stranded
from toolpane.calls.core import Core
from toolpane.calls.results import Result, text_block
from toolpane.store import asks as stored
from toolpane.store.asks import Answer, Ask
from toolpane.surfaces.passwords import without_passwords
from toolpane.surfaces.values import flag

_MEANINGS = {
    "running": "It was answered, and what follows from that is running. Call `wait_for_answer` again.",
    "expired": "Nobody answered in time, and nothing ran.",
    "cancelled": "It was cancelled, and nothing ran.",
    "interrupted": "The server stopped while this ran, so it may or may not have taken effect. "
    "Do not repeat the call: a person can check, and run it again at {url}",
}


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def action_of(ask: Ask, answer: Answer) -> dict[str, Any]:
    return {
        "name": answer.name,
        "surfaceId": ask.surface.get("surface_id") or ask.id,
        "sourceComponentId": answer.component_id,
        "timestamp": iso(answer.at),
    }


def link_to(core: Core, ask: Ask) -> dict[str, str]:
    return {"id": ask.id, "url": ask_url(core, ask.id), "status": ask.status}


def next_step(core: Core, ask: Ask) -> str:
    wait = f'call `wait_for_answer` with {{"id": "{ask.id}"}}'
    if not ask.answered_by or ask.answered_by == "caller":
        return f"Waiting for the user at {ask_url(core, ask.id)}\nGive them that link, then {wait}."
    if ask.is_stranded:
        return (
            f"{why_stranded(ask)} Tell the user. It stays open at {ask_url(core, ask.id)}\nOnce that is done, {wait}."
        )
    return (
        f"Waiting for {answerer_in_words(ask)} at {ask_url(core, ask.id)}\n"
        f"It is in their inbox. Tell the user, then {wait}. This may take a while."
    )


def result_of(ask: Ask, user_id: str) -> Result | None:
    """What the follow-up returned. An approver vouches for a call, but its result is the caller's."""
    if ask.result is None:
        return None
    result = msgspec.convert(ask.result, Result)
    is_private = ask.is_approval and user_id != ask.caller_id and not result.is_error
    return None if is_private else result


async def outcome(core: Core, ask: Ask, user_id: str) -> Result:
    """`{status, action, dataModel, result}`, with the follow-up's surface and ask if it made them."""
    state: dict[str, Any] = {"status": ask.status}
    if ask.answer:
        state |= {"action": action_of(ask, ask.answer), "dataModel": _data_model(ask, ask.answer)}
    result = result_of(ask, user_id)
    if result and (result.content or result.structured is not None):
        state["result"] = result.value
    if meaning := _meaning(core, await mark_if_stranded(core, ask)):
        state["message"] = meaning
    told = Result([text_block(jsontext.dumps(state))], state, is_error=ask.status == "failed")
    if result:
        told.content += [block for block in result.content if block["type"] != "text"]
        told.surface, told.image_hosts = result.surface, result.image_hosts
    if ask.next_id and user_id == ask.caller_id and (following := await core.database.read(stored.get, ask.next_id)):
        told.ask, told.surface = await mark_if_stranded(core, following), following.surface
    return told


def _meaning(core: Core, ask: Ask) -> str | None:
    if ask.status == "pending":
        return "No answer yet. " + next_step(core, ask)
    if ask.is_approval and ask.answer and ask.answer.name != APPROVE:
        return f"The call was rejected by {who_answered(ask, ask.answer)}, so it did not run."
    if ask.status == "cancelled" and ask.result:
        return None  # the result says why, and whether anything ran
    return _MEANINGS.get(ask.status, "").format(url=ask_url(core, ask.id))


def _data_model(ask: Ask, answer: Answer) -> dict[str, Any]:
    if not flag(ask.surface.get("send_data_model")):
        return {key: value for key, value in answer.data_model.items() if key.startswith("__loader_")}
    # A password that the app's own code has taken has no business with the model.
    return without_passwords(ask.surface, answer.data_model) if ask.on_action else answer.data_model
