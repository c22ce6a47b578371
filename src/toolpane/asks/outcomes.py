"""How an ask stands, as its caller's model reads it."""

import re
import time
from typing import Any

import msgspec

from toolpane import jsontext, surfaces
from toolpane.access import Access, mark_if_stranded
from toolpane.asks.lifecycle import Asks
from toolpane.calls.approval_surface import APPROVE
from toolpane.calls.results import Result, text_block
from toolpane.people import Visitor
from toolpane.store import asks as stored
from toolpane.store.ask_secrets import unmasked
from toolpane.store.asks import Answer, Ask, Edit
from toolpane.surfaces.passwords import without_passwords
from toolpane.surfaces.values import flag, line

# How a Decimal is stored.
_NUMERAL = re.compile(r'"-?[0-9.]+"')
_MEANINGS = {
    "running": "It was answered, and what follows from that is running. Call `wait_for_answer` again.",
    "expired": "Nobody answered in time, and nothing ran.",
    "cancelled": "It was cancelled, and nothing ran.",
    "interrupted": "The server stopped while this ran, so it may or may not have taken effect. "
    "Do not repeat the call: a person can check, and run it again at {url}",
}


async def wait_for_outcome(asks: Asks, ask: Ask, user_id: str, seconds: float = float("inf")) -> Result:
    if ask.is_open:
        await asks.watch(ask, user_id, min(seconds, asks.longest_wait), lambda current: not current.is_open)
        # The person may have lost the right to see it while they waited.
        ask, _ = await asks.find(ask.id, user_id)
    return await outcome(asks, ask, user_id)


async def outcome(asks: Asks, ask: Ask, user_id: str) -> Result:
    """Make the reply `{status, action, dataModel, result}`, with the follow-up's surface and ask if it made them."""
    ask = ask.as_shown_to(user_id)
    state: dict[str, Any] = {"status": ask.status}
    if ask.answer:
        state |= {"action": ask.action(ask.answer), "dataModel": await _data_model(asks, ask, ask.answer)}
    result = result_of(ask, user_id)
    if result and (result.content or result.structured is not None):
        state["result"] = result.value
        if result.structured is not None and result.text not in ("", jsontext.dumps(result.value)):
            state["text"] = result.text
    said = [await _meaning(asks, await mark_if_stranded(asks.access, ask), user_id)]
    if ask.edits:
        hides = await hides_members(asks.access, ask, user_id)
        state["edits"] = [
            {
                "by": None if hides else each.email,
                "at": jsontext.iso(each.at),
                "before": each.before,
                "after": each.after,
            }
            for each in ask.edits
        ]
        said[:0] = (edit_in_words(each, hides) for each in ask.edits)
    if meaning := " ".join(filter(None, said)):
        state["message"] = meaning
    told = Result([text_block(jsontext.dumps(state))], state, is_error=ask.status == "failed")
    if result:
        told.content += [block for block in result.content if block["type"] != "text"]
        told.surface, told.image_hosts, told.meta = result.surface, result.image_hosts, result.meta
    if ask.next_id and user_id == ask.caller_id and (following := await asks.database.read(stored.get, ask.next_id)):
        told.ask, told.surface = await mark_if_stranded(asks.access, following), following.surface
    return told


def result_of(ask: Ask, user_id: str) -> Result | None:
    """Get what the follow-up returned. An approver vouches for a call, but its result is the caller's."""
    if ask.result is None:
        return None
    result = msgspec.convert(ask.result, Result)
    is_private = ask.is_approval and user_id != ask.caller_id and not result.is_error
    return None if is_private else result


def additions(result: Result, public_url: str) -> dict[str, str]:
    """Give what a model is told besides a result's own content: what its surface shows, and what to do next."""
    added = {}
    if (surface := result.callers_surface) is not None and (shown := surfaces.as_text(surface)):
        added["shown"] = shown
    if ask := result.ask:
        if ask.edits:
            added["edited"] = " ".join(edit_in_words(each, hide_members=True) for each in ask.edits)
        ended = f"This ask is now {ask.status}. For its outcome, {_wait_on(ask)}."
        added["next"] = _next_step(ask, public_url) if ask.status == "pending" else ended
    return added


def why_stranded(ask: Ask) -> str:
    others = "its caller and those who have approved it" if ask.approvals else "its caller"
    if (needed := ask.answers_needed) > 1:
        who = " or ".join(each.in_words(needed) for each in ask.answerers)
        lacking = "the site has fewer. An admin must add some."
        return f"This cannot be approved yet: it needs {who} other than {others}, and {lacking}"
    return (
        f"Nobody can answer this yet: it needs {ask.answerer_in_words} other than {others}, and the site has none. "
        "An admin must add one."
    )


def edit_in_words(edit: Edit, hide_members: bool) -> str:
    def value(side: dict[str, Any], name: str) -> str:
        written = line(jsontext.dumps(side[name]), 200) if name in side else "nothing"
        return written.strip('"') if _NUMERAL.fullmatch(written) else written

    changes = (f"{name} from {value(edit.before, name)} to {value(edit.after, name)}" for name in edit.names)
    return f"{'An approver' if hide_members else edit.email} changed {', and '.join(changes)}."


async def hides_members(access: Access, ask: Ask, user_id: str) -> bool:
    """Whether the reader is a widget's visitor, who is not told a member's address."""
    member = await access.member(ask.site_id, user_id)
    return member is None or isinstance(member[0], Visitor)


def who_answered(ask: Ask, answer: Answer, hide_members: bool) -> str:
    return ask.answerer_in_words if hide_members else answer.email or "its Loader"


def _wait_on(ask: Ask) -> str:
    return f'call `wait_for_answer` with {{"id": "{ask.id}"}}'


def _next_step(ask: Ask, public_url: str) -> str:
    url, wait = ask.url(public_url), _wait_on(ask)
    if not ask.needs_second_person:
        return f"Waiting for the user at {url}\nGive them that link, then {wait}."
    if ask.is_stranded:
        return f"{why_stranded(ask)} Tell the user. It stays open at {url}\nOnce that is done, {wait}."
    then = f"Tell the user, then {wait}. This may take a while."
    return f"Waiting for {ask.answerer_in_words} at {url}\nIt is in their inbox. {then}"


async def _meaning(asks: Asks, ask: Ask, user_id: str) -> str:
    if ask.status == "pending":
        given, needed = len(ask.approvals), sum(stage.count for stage in ask.stages)
        so_far = f"It has {given} of its {needed} approvals. " if given else "No answer yet. "
        return so_far + _next_step(ask, asks.public_url)
    if ask.is_approval and ask.answer and ask.answer.name != APPROVE:
        who = who_answered(ask, ask.answer, await hides_members(asks.access, ask, user_id))
        return f"The call was rejected by {who}, so it did not run."
    if ask.status == "failed" and ask.is_approval and ask.runs and time.time() < ask.expires_at:
        return f"Its approver can run it again at {ask.url(asks.public_url)}"
    return ask.reason or _MEANINGS.get(ask.status, "").format(url=ask.url(asks.public_url))


async def _data_model(asks: Asks, ask: Ask, answer: Answer) -> dict[str, Any]:
    if not flag(ask.surface.get("send_data_model")):
        return {key: value for key, value in answer.data_model.items() if key.startswith("__loader_")}
    # A password that the app's own code has taken has no business with the model.
    if ask.on_action:
        return without_passwords(ask.surface, answer.data_model)
    if not answer.secrets:
        return answer.data_model
    return await asks.database.read(unmasked, asks.vault, ask.id, answer.data_model, answer.secrets)
