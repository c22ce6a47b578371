"""Takes an approver's decision on a held call: their edit, their standing approval, and the move to the next stage."""

import time
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane import jsontext, surfaces
from toolpane.access import Access, Caller
from toolpane.approval import Stage, seconds_in
from toolpane.apps.arguments import Values, revise_call
from toolpane.apps.conditions import condition_in_words, expression, for_cel
from toolpane.calls.approval_surface import APPROVE, EDITS, REVISION, STANDING, approval_surface
from toolpane.calls.pipeline import Pipeline
from toolpane.calls.stages import Screening
from toolpane.errors import Conflict, Forbidden, Refused, ToolError
from toolpane.installs import standing
from toolpane.notify.outbox import Outbox
from toolpane.people import User
from toolpane.problems import sentence
from toolpane.settings import Settings
from toolpane.store import ask_secrets, audit
from toolpane.store import asks as stored
from toolpane.store.asks import Answer, Ask, Briefing, Decision, Edit
from toolpane.store.encryption.vault import Vault
from toolpane.store.records import CallRecord

MAX_EDITS = 20

_EDITED = "This call has been edited since you saw it, so your approval was not counted. Look at its values again."
_MOVED = "This call has moved on to another stage since you saw it, so your approval was not counted. Look again."
_RULES_CHANGED = "The rules for this call have changed since you saw it, so your approval was not counted. Look again."


class Revised(Struct, frozen=True):
    """A held call as an edit would leave it."""

    edit: Edit
    # With its secrets masked.
    call: CallRecord
    stages: tuple[Stage, ...]
    # The one that the editor's own approval counts for.
    stage: int
    briefings: tuple[Briefing, ...]


class Press(Struct, frozen=True):
    """A checked press of Approve or Reject, with all that it takes to record it."""

    # The ask that it was checked against.
    seen: Ask
    user: User
    answer: Answer
    screening: Screening | None
    revised: Revised | None = None
    standing_seconds: int | None = None
    passkey: bool = False


class Decisions:
    def __init__(self, settings: Settings, vault: Vault, access: Access, calls: Pipeline) -> None:
        self._settings, self._vault, self._access, self._calls = settings, vault, access, calls
        self._outbox = Outbox(settings, vault)

    async def screen(self, ask: Ask, caller: Caller) -> Screening | None:
        """Get a held call's values with its tool and the site's rules, unless no decision could depend on them."""
        served = await self._access.installation(ask.site_id, ask.app)
        varies = any(each.set_by == "site" or each.unmerged or each.edit or each.standing for each in ask.stages)
        if not (ask.call and (varies or (served and ask.tool in served.approvals))):
            return None
        installation = await self._calls.resolve(caller, ask.app, ask.version)
        tool = (installation.app.tools | installation.app.agent_tools)[ask.tool]
        unmasking = (self._vault, ask.id, ask.call.values, ask.call.secrets)
        record = replace(ask.call, values=await self._vault.database.read(ask_secrets.unmasked, *unmasking))
        try:
            return Screening(caller, installation, Values.recorded(tool, record))
        except ToolError as error:
            raise Refused(f"This call can no longer run. {error}") from None

    async def follow_site(self, ask: Ask, screening: Screening) -> Ask:
        """Bring an ask's stages in line with the site's rules, which may have changed since the call."""
        site = screening.site_stages()

        def follow(connection: Connection) -> Ask:
            current = stored.required(stored.lock(connection, ask.id))
            if current.status != "pending" or current.revision != ask.revision:
                return current
            following = current.under_site_stages(site)
            if following.first_open_stage() is None:
                # A rule that has been eased runs nothing by itself: that takes the press which is on its way.
                stages, given = list(following.stages), sum(each.stage == current.stage for each in current.approvals)
                stages[current.stage] = replace(stages[current.stage], count=given + 1)
                following = replace(following, stages=tuple(stages))
            return self._move(connection, current, following, screening)

        return ask if ask.under_site_stages(site) == ask else await self._vault.database.write(follow)

    async def check(self, ask: Ask, user: User, button: str, data_model: Any, screening: Screening | None) -> Press:
        """Check a press against the ask's page and its rule, or raise `Refused`."""
        if button == APPROVE and isinstance(data_model, dict | None):
            # Only the page of an edited call has this key, so an answer without it names the values as they were asked.
            if (data_model or {}).get(REVISION, 0) != ask.revision:
                raise Conflict(_EDITED)
            if data_model and _has_lost_inputs(ask, data_model):
                raise Conflict(_RULES_CHANGED)
        elif isinstance(data_model, dict):
            # A rejection runs nothing, so it counts whatever was on the page.
            data_model = {key: value for key, value in data_model.items() if key not in (EDITS, REVISION, STANDING)}
        checked = surfaces.check_answer(ask.surface, button, data_model)
        entered = checked.data_model
        answer = Answer(
            name=checked.name,
            component_id=checked.component_id,
            label=checked.label,
            data_model={"comment": _comment_in(entered)},
            at=time.time(),
            user_id=user.id,
            email=user.email,
            verified=True,
        )
        if button != APPROVE or screening is None:
            return Press(ask, user, answer, screening)
        seconds = seconds_in(entered.get(STANDING))
        if seconds and not (self._access.author or ask.stages[ask.stage].by.includes(user, ask.caller_id)):
            raise Forbidden(f"Only {ask.stages[ask.stage].by.in_words()} can give a standing approval for this rule.")
        changes = _changes(ask, entered)
        revised = await self._revise(ask, user, changes, screening) if changes else None
        return Press(ask, user, answer, screening, revised, seconds)

    def record(self, connection: Connection, ask: Ask, press: Press) -> tuple[Ask, bool]:
        """Add a decision to a locked, pending ask. Returns the ask, and whether it is now to be closed."""
        user, answer, revised, seen = press.user, press.answer, press.revised, press.seen
        comment = answer.data_model["comment"]
        decision = Decision(
            ask.stage, user.id, user.email, "approve", comment, answer.at, ask.revision, passkey=press.passkey
        )
        if answer.name != APPROVE:
            return stored.add_decision(connection, ask, replace(decision, verdict="reject")), True
        if ask.revision != seen.revision:
            raise Conflict(_EDITED)
        # A plain approval of these values holds for whichever stage a colleague's has just led to.
        is_plain = not (revised or press.standing_seconds or press.passkey or ask.needs_passkey)
        if not is_plain and (ask.stage, ask.stages) != (seen.stage, seen.stages):
            raise Conflict(_MOVED)
        # What a validator made of an edit is stored and shown, but nobody has approved it yet.
        counts = not (revised and revised.edit.is_adjusted)
        if press.standing_seconds and counts:
            standing.give(connection, ask, decision, press.standing_seconds)
            decision = replace(decision, stands_until=decision.at + press.standing_seconds)
        after = ask
        if revised:
            audit.append(connection, ask.record(user.email, "page", "edit", detail=", ".join(revised.edit.names)))
            after = replace(ask, call=revised.call, stages=revised.stages, briefings=revised.briefings or None)
            after = replace(after, edits=(*(ask.edits or ()), revised.edit), revision=ask.revision + 1)
            if counts:
                decision = replace(decision, stage=revised.stage, revision=after.revision)
        after = stored.add_decision(connection, after, decision)
        is_approved = after.first_open_stage() is None
        if is_approved and not revised:
            return after, True
        return self._move(connection, ask, after, press.screening), is_approved

    def _move(self, connection: Connection, before: Ask, after: Ask, screening: Screening | None) -> Ask:
        """Store an ask's new stages and values, and put it to the first stage that lacks an approval."""
        open_stage = after.first_open_stage()
        index = after.decisions[-1].stage if open_stage is None else open_stage
        old, new, is_edited = before.stages[before.stage], after.stages[index], after.revision != before.revision
        changes: dict[str, Any] = {"stages": after.stages, "stage": index}
        if is_edited and after.call:
            changes |= {name: getattr(after, name) for name in ("call", "edits", "revision", "briefings")}
        if screening and after.call and (is_edited or (old.edit, old.standing) != (new.edit, new.standing)):
            changes["surface"] = approval_surface(
                screening.values.tool, after.call, after.stages, index, after.revision
            )
        is_entered = is_edited or index != before.stage
        if open_stage is None or not (is_entered or old.times != new.times):
            if new.by != old.by:
                changes |= {"answered_by": new.by, "escalated_to": None}
            return stored.change(connection, after, **changes)
        expires_at = time.time() + (new.expires or self._settings.ask_days * 86_400)
        ask = stored.change(connection, after, **changes, answered_by=new.by, escalated_to=None, expires_at=expires_at)
        stored.set_clocks(connection, ask)
        return self._outbox.tell(connection, ask, "ask.opened") if is_entered else ask

    async def _revise(self, ask: Ask, user: User, changes: dict[str, Any], screening: Screening) -> Revised | None:
        """Check an edit as a call is checked, and evaluate the rules again. Returns None if it changes nothing."""
        tool, old, stage = screening.values.tool, screening.values.record(), ask.stages[ask.stage]
        try:
            new = revise_call(tool, old, changes)
            values, asked = Values.recorded(tool, new), Values.recorded(tool, _as_asked(old, ask.edits or ()))
        except ToolError as error:
            raise Refused(f"The edit was not accepted. {error}") from None
        names = [name for name in changes if jsontext.encode(_of(old, [name])) != jsontext.encode(_of(new, [name]))]
        if not names:
            return None
        if new.secrets != old.secrets or any(path[0] in names for path in new.secrets):
            raise Refused("The edit was not accepted. An approver cannot change a secret.")
        if ask.revision >= MAX_EDITS:
            raise Refused(f"This call has been edited {MAX_EDITS} times, which is the limit. Approve or reject it.")
        for condition in stage.edit_when:
            if not _allows(condition, values, asked):
                raise Refused(
                    sentence(f"The edit was not accepted. It is allowed when {condition_in_words(condition)}")
                )
        again = Screening(screening.caller, screening.installation, values)
        types = {name: each for name, each in (old.types or {}).items() if name in names}
        is_adjusted = not all(_is_as_entered(changes[name], new.values.get(name)) for name in names)
        edit = Edit(user.id, user.email, time.time(), _of(old, names), _of(new, names), ask.stages, types, is_adjusted)
        stages, index = _with_editor(again.stages(), stage, user, ask.caller_id, is_author=bool(self._access.author))
        return Revised(edit, ask_secrets.masked(new), stages, index, await self._calls.brief(again))


def has_decided(ask: Ask, user: User, button: str, data_model: dict[str, Any], stage: int | None) -> bool:
    """Whether this person's press on the page of some revision and stage is among an ask's decisions."""
    seen, said = data_model.get(REVISION, 0), (user.id, button, _comment_in(data_model))
    edited = {number + 1 for number, edit in enumerate(ask.edits or ()) if (number, edit.user_id) == (seen, user.id)}
    return any(
        each.revision in edited or (stage in (None, each.stage) and (each.revision == seen or button != APPROVE))
        for each in ask.decisions
        if (each.user_id, each.verdict, each.comment) == said
    )


def _comment_in(data_model: dict[str, Any]) -> str:
    return str(data_model.get("comment") or "").replace("\0", "")


def _changes(ask: Ask, entered: dict[str, Any]) -> dict[str, Any]:
    """Find what was typed over. An input may answer a value that nobody touched in another form than it had."""
    if not (names := ask.stages[ask.stage].edit):
        return {}
    untouched, typed = (
        surfaces.check_answer(ask.surface, "reject", None).data_model.get(EDITS, {}),
        entered.get(EDITS, {}),
    )
    return {name: typed.get(name) for name in names if not surfaces.is_same(typed.get(name), untouched.get(name))}


def _has_lost_inputs(ask: Ask, data_model: dict[str, Any]) -> bool:
    """Whether an answer comes from a page with inputs that a site's rule has since taken away."""
    stage = ask.stages[ask.stage]
    if not (own := stage.unmerged):
        return False
    entered, kept = data_model.get(EDITS), {name for each in ask.stages for name in each.edit}
    has_lost_edit = isinstance(entered, dict) and any(name in entered for name in set(own.edit) - kept)
    return has_lost_edit or bool(data_model.get(STANDING) and own.standing and not stage.standing)


def _is_as_entered(entered: Any, value: Any) -> bool:
    """Whether a recorded value is the one that was entered, however it is spelt."""
    if isinstance(entered, dict) and isinstance(value, dict):
        return all(_is_as_entered(entered.get(key), value.get(key)) for key in entered | value)
    if isinstance(entered, list) and isinstance(value, list):
        return len(entered) == len(value) and all(map(_is_as_entered, entered, value))
    return bool(_meaning(entered) == _meaning(value))


def _meaning(value: Any) -> Any:
    """Read a value as a number or a time, if it is one."""
    for read in (Decimal, datetime.fromisoformat):
        with suppress(ArithmeticError, ValueError):
            if (found := read(str(value))) == found:  # NaN is only a word
                return found
    return value


def _of(record: CallRecord, names: list[str]) -> dict[str, Any]:
    return {name: record.values[name] for name in names if name in record.values}


def _as_asked(record: CallRecord, edits: tuple[Edit, ...]) -> CallRecord:
    """Undo a call's edits."""
    values, types = record.values, record.types or {}
    for edit in reversed(edits):
        values = {name: each for name, each in values.items() if name not in edit.names} | edit.before
        types = {name: each for name, each in types.items() if name not in edit.names} | edit.types
    return replace(record, values=values, types=types)


def _allows(condition: str, values: Values, asked: Values) -> bool:
    """Evaluate an `edit_when`. One that fails allows nothing."""
    try:
        names = (compiled := expression(condition)).arguments
        return compiled.holds({"args": for_cel(values.plain(names)), "asked": for_cel(asked.plain(names))})
    except Exception:  # a condition is an author's or an admin's own code
        return False


def _with_editor(
    stages: tuple[Stage, ...], pressed: Stage, user: User, caller_id: str, *, is_author: bool
) -> tuple[tuple[Stage, ...], int]:
    """Find the stage for which an editor's approval counts. If the new values have none, one is added to record it."""

    def may_decide(stage: Stage) -> bool:
        # Someone to whom a stage has escalated speaks for that rule alone, and not for its group's other rules.
        is_same = stage.by == pressed.by and (is_author or stage.rule_id == pressed.rule_id)
        return is_same or stage.by.includes(user, caller_id)

    theirs = [index for index, each in enumerate(stages) if may_decide(each) and (pressed.passkey or not each.passkey)]
    if same := [index for index in theirs if stages[index].rule_id == pressed.rule_id] or theirs:
        return stages, same[0]
    return (Stage(pressed.by, why="An approver edited the call, and their rule no longer holds it."), *stages), 0
