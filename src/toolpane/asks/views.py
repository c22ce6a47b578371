"""How an ask stands, as a person sees it: on its page, in the chat or in an MCP Apps host."""

import time
import zlib
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from toolpane import jsontext
from toolpane.access import Access, mark_if_stranded
from toolpane.approval import duration_in_words
from toolpane.asks.lifecycle import Asks
from toolpane.asks.outcomes import edit_in_words, result_of, who_answered, why_stranded
from toolpane.calls.approval_surface import APPROVE
from toolpane.calls.opening import loaders_of
from toolpane.calls.results import Result
from toolpane.errors import NotFound
from toolpane.people import User, Visitor
from toolpane.store.asks import Answer, Ask, Briefing, Decision, equal_calls
from toolpane.surfaces.passwords import without_passwords
from toolpane.surfaces.values import line

# How long after a call has run the approver of an equal one is told of it.
RECENT_SECONDS = 7 * 86_400

_VARIANTS = {
    "Pending": "warning",
    "Running": "info",
    "Answered": "secondary",
    "Approved": "success",
    "Finished": "secondary",
    "Expired": "secondary",
    "Cancelled": "secondary",
}
_NOTES = {
    "expired": "Nobody answered in time, and nothing ran.",
    "cancelled": "It was cancelled.",
    "interrupted": "The server stopped while this ran. Check whether it took effect before running it again.",
}


class View(Struct, kw_only=True, rename="camel"):
    id: str
    url: str
    status: str
    stage: int
    # How many decisions it has had. An edit can take an approval back to an earlier stage, but this only grows.
    decided: int
    # Changes whenever there is something new to show.
    revision: str
    label: str
    variant: str
    note: str
    # What the viewer should know before they decide: of edits, a condition that failed, and equal calls.
    alerts: list[str]
    briefings: list[Briefing]
    # Changes with an approval's surface, which is made again for an edit and for a stage with other inputs.
    edition: str
    # Left out for a viewer who already has it, unless it may have changed.
    surface: dict[str, Any] | None
    image_hosts: tuple[str, ...]
    data_model: dict[str, Any] | None
    chosen: str | None
    loaders: dict[str, dict[str, Any]]
    result: dict[str, Any] | None
    # The ask that followed from this one, if this person may see it.
    next_id: str | None
    can_answer: bool
    needs_page: bool
    can_cancel: bool
    can_run_again: bool
    # Only in the reply to an answer: whether that answer is the one on record.
    counted: bool | None = None


def label_of(ask: Ask) -> str:
    if ask.status == "answered" and ask.is_approval and ask.answer_summary:
        return "Approved" if ask.answer_summary.name == APPROVE else "Rejected"
    if ask.status == "answered" and (answer := ask.answer_summary) and not answer.email:
        return "Gave up" if answer.name.endswith("_error") else "Finished"
    return ask.status.capitalize()


def variant_of(ask: Ask) -> str:
    """Give the colour of an ask's label."""
    return _VARIANTS.get(label_of(ask), "destructive")


async def next_view(asks: Asks, ask: Ask, user: User, seen: str | None) -> View:
    """Return the view once it differs from the revision that the viewer has seen."""
    await asks.watch(ask, user.id, asks.longest_wait, lambda current: _revision(current) != seen)
    return await view_of(asks, *await asks.find(ask.id, user.id), with_surface=seen is None)


async def view_of(asks: Asks, ask: Ask, user: User, *, with_surface: bool = True) -> View:
    installation = await asks.access.installation_if_loaded(ask.site_id, ask.app)
    ask, changes = shown_to(asks.access, ask, user), _has_editions(ask)
    result, answer = result_of(ask, user.id), ask.answer
    can_answer = ask.status == "pending" and asks.access.may_answer(ask, user)
    can_run_again, is_caller = asks.follow_ups.may_run_again(ask, user), user.id == ask.caller_id
    return View(
        id=ask.id,
        url=ask.url(asks.public_url),
        status=ask.status,
        stage=ask.stage,
        decided=len(ask.decisions),
        revision=_revision(ask),
        label=label_of(ask),
        variant=variant_of(ask),
        note=note_on(ask if can_answer else await mark_if_stranded(asks.access, ask), user, can_answer),
        alerts=await _alerts(asks, ask, user, decides=can_answer or can_run_again),
        briefings=[each for each in ask.briefings or () if each.for_caller or not is_caller or asks.access.author],
        edition=f"{zlib.crc32(jsontext.encode(ask.surface)):x}" if ask.is_approval else "",
        surface=ask.surface if with_surface or changes else None,
        image_hosts=installation.image_hosts if installation else (),
        data_model=_answered(ask, answer) if answer else None,
        chosen=answer.component_id if answer else None,
        loaders=_loaders(ask),
        result=None if ask.next_id or not result else shown_result(result),
        next_id=await _visible(asks, ask.next_id, user),
        can_answer=can_answer,
        needs_page=ask.answered_by is not None,
        can_cancel=ask.status == "pending" and user.id == ask.caller_id,
        can_run_again=can_run_again,
    )


def shown_to(access: Access, ask: Ask, user: User) -> Ask:
    """Keep a private ask's surface from its caller, unless they are the one local user, who answers it too."""
    return ask if access.author else ask.as_shown_to(user.id)


def relayed(view: View, ask: Ask, user: User) -> View:
    """Leave out of a view what is only for those who decide, since a model may read what goes over MCP."""
    if (shown := ask.as_shown_to(user.id)) is not ask:
        view = replace(view, surface=view.surface and shown.surface, data_model=None, note=note_on(shown, user, False))
    return replace(view, briefings=[])


def _has_editions(ask: Ask) -> bool:
    return bool(ask.revision) or any(
        stage.edit or stage.standing or stage.unmerged or stage.set_by == "site" for stage in ask.stages
    )


def _answered(ask: Ask, answer: Answer) -> dict[str, Any]:
    if ask.is_approval:
        return dict(ask.surface.get("data_model") or {}) | answer.data_model
    return without_passwords(ask.surface, answer.data_model)


async def _alerts(asks: Asks, ask: Ask, viewer: User, *, decides: bool) -> list[str]:
    alerts = [edit_in_words(each, isinstance(viewer, Visitor)) for each in ask.edits or ()]
    if ask.edits and ask.edits[-1].is_adjusted:
        alerts[-1] += " The tool made that of what was entered, so the edit did not count as an approval."
    elif any(each.revision < ask.revision for each in ask.decisions):
        alerts[-1] += " Earlier approvals no longer count."
    if not decides:
        return alerts
    alerts += await asks.passkeys.advice(ask, viewer)
    alerts += [stage.why for stage in ask.stages if stage.is_unsure]
    ran_at, is_open = await asks.database.read(equal_calls, ask, time.time() - RECENT_SECONDS)
    if ran_at:
        ago = max(60, int(time.time() - ran_at))
        lapse = duration_in_words(ago - ago % next(unit for unit in (86_400, 3600, 60) if unit <= ago))
        did = "already ran" if ask.is_approval else "was already answered"
        alerts.append(f"The same call by {ask.caller_email} {did} about {lapse} ago. Check that this is no repeat.")
    return alerts + [f"The same call by {ask.caller_email} is also waiting in another request."] * is_open


def shown_result(result: Result) -> dict[str, Any]:
    return {"text": result.text, "surface": result.surface, "isError": result.is_error}


def _revision(ask: Ask) -> str:
    polled = [(state.response, state.error) for state in (ask.loaders or {}).values()]
    moves = [len(ask.decisions), ask.stages, ask.escalated_to, ask.runs]
    return f"{ask.status}.{ask.stage}.{zlib.crc32(jsontext.encode([polled, moves])):x}"


def note_on(ask: Ask, viewer: User, can_answer: bool) -> str:
    """Say who has approved an ask so far, and what it waits for or how it ended."""
    earlier = [each for each in ask.approvals if not (ask.answer_summary and each is ask.decisions[-1])]
    approvals = [] if isinstance(viewer, Visitor) else map(_approval, earlier)
    return " ".join(filter(None, [*approvals, _state(ask, viewer, can_answer)]))


def _approval(decision: Decision) -> str:
    return f"Approved by {decision.email}" + (f": “{line(decision.comment, 300)}”" if decision.comment else ".")


def _state(ask: Ask, viewer: User, can_answer: bool) -> str:
    if ask.is_stranded:
        return why_stranded(ask)
    if ask.status == "pending":
        if failed := next((state.error for state in (ask.loaders or {}).values() if state.error), None):
            return f"The last check failed. {failed}"
        if can_answer and (lacking := sum(map(ask.lacks, range(len(ask.stages))))) > 1:
            return f"It needs {lacking} more approvals before it runs."
        return "" if can_answer else f"Waiting for {ask.answerer_in_words}."
    if ask.status in _NOTES or not (answer := ask.answer_summary):
        return ask.reason or _NOTES.get(ask.status, "")
    if not answer.email:
        return "Its loader gave up." if answer.name.endswith("_error") else "Its loader finished."
    did = "Answered" if not ask.is_approval else "Approved" if answer.name == APPROVE else "Rejected"
    choice = "" if ask.is_approval else f" with “{answer.label or line(answer.name)}”"
    how = "." if answer.verified else ", through their MCP client."
    return f"{did} by {who_answered(ask, answer, isinstance(viewer, Visitor))}{choice}{how}"


def _loaders(ask: Ask) -> dict[str, dict[str, Any]]:
    shown = {}
    for loader in loaders_of(ask):
        response = ask.loader(loader.id).response or {}
        shown[loader.id] = {key: response[key] for key in ("progress", "message") if key in response} | {
            "elapsed": (ask.closed_at or time.time()) - ask.created_at,
            "done": ask.status != "pending",
        }
    return shown


async def _visible(asks: Asks, ask_id: str | None, user: User) -> str | None:
    try:
        return ask_id and (await asks.find(ask_id, user.id))[0].id
    except NotFound:
        return None
