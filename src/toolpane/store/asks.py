"""Stored asks, and the decisions that people have made on them."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, update

from toolpane.approval import CALLER, Approver, Stage, with_site_stages
from toolpane.errors import NotFound
from toolpane.jsontext import iso
from toolpane.store import ask_search
from toolpane.store.audit import Record, append
from toolpane.store.database.signals import announce
from toolpane.store.jobs import Job, schedule, unschedule
from toolpane.store.records import CallRecord, ValuePath
from toolpane.store.tables import ask_bodies, ask_secrets, asks, decisions, earlier_deciders

Status = Literal["pending", "running", "answered", "expired", "cancelled", "failed", "interrupted"]
Verdict = Literal["approve", "reject"]


class Answer(Struct, frozen=True, kw_only=True):
    """What ended an ask: a press of one of its buttons, or a Loader."""

    name: str
    component_id: str
    # The button's, as the person saw it.
    label: str = ""
    # With a mask at each of the paths `secrets`.
    data_model: dict[str, Any]
    secrets: list[ValuePath] = []
    at: float
    # Who gave it. A Loader's outcome has nobody.
    user_id: str | None = None
    email: str | None = None
    verified: bool = False


class Decision(Struct, frozen=True):
    """One person's verdict on one stage of an approval."""

    stage: int
    user_id: str
    email: str
    verdict: Verdict
    comment: str
    at: float
    # That of the ask, once the verdict was given. An approval of an earlier revision is void.
    revision: int = 0
    # The end that a standing approval was given with. This stays once that has expired or been revoked.
    stands_until: float | None = None
    # Whether they confirmed it with a passkey.
    passkey: bool = False


class Edit(Struct, frozen=True):
    """An approver's change to a held call. No secret can be edited, so it holds none."""

    user_id: str
    email: str
    at: float
    # The arguments that changed. One that had no value, or now has none, is missing from its side.
    before: dict[str, Any]
    after: dict[str, Any]
    # Those before the edit, to which the decisions of that revision refer.
    stages: tuple[Stage, ...]
    # Of the values `before`, as a `CallRecord` has them.
    types: dict[str, Any] = {}
    # Whether the tool's validation made other values of those entered, so that the editor has not seen them.
    is_adjusted: bool = False

    @property
    def names(self) -> list[str]:
        return list(self.before | self.after)


class Briefing(Struct, frozen=True, rename="camel"):
    """What a rule's `preview` returned. It is only for those who decide or audit."""

    text: str
    surface: dict[str, Any] | None
    is_error: bool
    # Whether the caller decides under its rule.
    for_caller: bool = False


class LoaderState(Struct, frozen=True, kw_only=True):
    next_poll_at: float = 0
    failures: int = 0
    response: dict[str, Any] | None = None
    error: str | None = None


class Ask(Struct, frozen=True, kw_only=True):
    id: str
    # An approval holds a call that has not run. A question is a surface that a handler returned. An alias is the id
    # that format 0002 gave to an earlier stage of the approval `next_id`.
    kind: Literal["approval", "question", "alias"]
    # The id of the first of the asks that led to this one, or its own.
    chain_id: str
    site_id: str
    app: str
    version: str
    tool: str
    caller_id: str
    caller_email: str
    external: bool
    # The conversation whose turn waits for it.
    conversation_id: str | None = None
    # The name of the connection that it came through, or of the agent.
    client: str | None = None
    agent: str | None = None
    title: str
    # For lists. `add` fills these in, and each change keeps them true.
    preview: list[ask_search.Field] = []
    search_text: str = ""
    # Whether it has ever waited for someone other than its caller. Only then may admins and auditors read it.
    has_second_person: bool = False
    # In whose inbox it waits to be run again.
    rerun_by: str | None = None
    # The bytes of its body, as it opened.
    size: int = 0
    status: Status = "pending"
    created_at: float
    expires_at: float
    # As the person sees it: without `on_action`, `state` and `answered_by`.
    surface: dict[str, Any]
    # What the tool told the model beside the surface.
    content: list[dict[str, Any]]
    # Who must answer, on its page; of an approval, at its present stage. With None, the caller may in any client.
    answered_by: Approver | None = None
    on_action: str | None = None
    state: Any = None
    # An approval's frozen arguments, its rules in order, and the index of the one that it has reached.
    call: CallRecord | None = None
    stages: tuple[Stage, ...] = ()
    stage: int = 0
    # Who may decide the present stage as well, now that it has waited.
    escalated_to: Approver | None = None
    # How many edits it has had, and those edits in order.
    revision: int = 0
    edits: tuple[Edit, ...] | None = None
    briefings: tuple[Briefing, ...] | None = None
    # The same for every ask that an equal call by this caller has opened.
    call_hash: str | None = None
    # Held while it is pending by an approval, or a question for a second person,
    # so that the same call finds it again.
    fingerprint: str | None = None
    # How often the follow-up's handler has started, and when the present attempt's did, if it has.
    runs: int = 0
    started_at: float | None = None
    closed_at: float | None = None
    answerer_id: str | None = None
    answer: Answer | None = None
    # The answer for lists, with no more of its data model than the start of a comment.
    answer_summary: Answer | None = None
    # Why it was cancelled, unless its caller withdrew it.
    reason: str | None = None
    # Whether a webhook or a mailbox may want to hear how it ends.
    tells_of_end: bool | None = None
    loaders: dict[str, LoaderState] | None = None
    result: dict[str, Any] | None = None
    next_id: str | None = None
    # From the table of their own, in order.
    decisions: tuple[Decision, ...] = ()
    # Whether nobody in the site may answer it. Members come and go, so this is looked up and never stored.
    is_stranded: bool = False

    @property
    def is_approval(self) -> bool:
        return self.kind == "approval"

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "running")

    @property
    def needs_server(self) -> bool:
        """Whether an answer counts only if this server hears it."""
        return bool(self.on_action or self.answered_by)

    @property
    def needs_second_person(self) -> bool:
        return self.answered_by is not None and self.answered_by.kind != "caller"

    @property
    def is_private(self) -> bool:
        """Whether its surface is an app's own for a second person, and so none of its caller's business."""
        return self.kind == "question" and self.needs_second_person

    def as_shown_to(self, user_id: str) -> "Ask":
        """Give the ask as someone may see it. Of a private one, its caller gets the text and how it stands."""
        if not (self.is_private and user_id == self.caller_id):
            return self
        text = "\n".join(block["text"] for block in self.content if block["type"] == "text")
        shown = [{"id": "text", "component": "Text", "content": text or f"This is for {self.answerer_in_words}."}]
        surface = {key: self.surface[key] for key in ("surface_id", "catalog_id") if key in self.surface}
        answer = self.answer_summary and replace(self.answer_summary, label="", data_model={})
        return replace(
            self,
            title=self.tool,
            preview=[],
            surface=surface | {"components": shown},
            answer=answer,
            answer_summary=answer,
        )

    @property
    def deciders(self) -> set[str]:
        return {each.user_id for each in self.decisions}

    @property
    def approvals(self) -> list[Decision]:
        """Those that no edit has voided."""
        return [each for each in self.decisions if each.verdict == "approve" and each.revision == self.revision]

    @property
    def needs_passkey(self) -> bool:
        """Whether approving its present stage needs a passkey."""
        return self.is_approval and self.stages[self.stage].passkey

    @property
    def answerers(self) -> list[Approver]:
        """Who may answer it now."""
        return [self.answered_by or CALLER, *filter(None, [self.escalated_to])]

    @property
    def answers_needed(self) -> int:
        """How many more of those who may answer it now must do so, at this stage and at later ones."""
        same = [index for index, stage in enumerate(self.stages) if stage.by == self.answered_by]
        return max(1, sum(map(self.lacks, same)))

    def lacks(self, stage: int) -> int:
        """Count the approvals that a stage still needs."""
        return max(0, self.stages[stage].count - sum(each.stage == stage for each in self.approvals))

    def first_open_stage(self) -> int | None:
        return next((index for index in range(len(self.stages)) if self.lacks(index)), None)

    def under_site_stages(self, site: Iterable[Stage]) -> "Ask":
        """Give the ask with the stages of the site's present rules."""
        given = [each.stage for each in self.approvals]
        passed = [given.count(index) for index in range(max([self.stage, *given]) + 1)]
        return replace(self, stages=with_site_stages(self.stages, site, passed))

    @property
    def answerer_in_words(self) -> str:
        return " or ".join(self.caller_email if each == CALLER else each.in_words() for each in self.answerers)

    def loader(self, loader_id: str) -> LoaderState:
        return (self.loaders or {}).get(loader_id) or LoaderState()

    def action(self, answer: Answer) -> dict[str, Any]:
        """Describe an answer as A2UI's `action` does."""
        surface_id, at = self.surface.get("surface_id") or self.id, iso(answer.at)
        return {"name": answer.name, "surfaceId": surface_id, "sourceComponentId": answer.component_id, "timestamp": at}

    def url(self, public_url: str) -> str:
        return f"{public_url}/asks/{self.id}"

    def record(self, actor: str, door: str, event: str, outcome: str = "ok", detail: str | None = None) -> Record:
        """Make the audit record of something that happened to this ask."""
        where = (self.app, self.version, self.tool)
        return Record(
            time.time(), self.site_id, actor, door, event, *where, outcome, None, self.id, detail, self.chain_id
        )


_COLUMNS = [str(column.name) for column in asks.columns]
BODY = [str(column.name) for column in ask_bodies.columns][1:]
_WHOLE = select(asks, *ask_bodies.c[*BODY]).join_from(asks, ask_bodies)
_GET = _WHOLE.where(asks.c.id == bindparam("ask"))
_LOCK = _GET.with_for_update()
_SAME_CALL = select(asks.c.id).where(asks.c.fingerprint == bindparam("same")).with_for_update()
_INSERT, _INSERT_BODY = insert(asks), insert(ask_bodies)
_UPDATE_BODY = update(ask_bodies).where(ask_bodies.c.ask_id == bindparam("ask"))
_UPDATE = update(asks).where(asks.c.id == bindparam("ask"))
_CLOSE = _UPDATE.where(asks.c.status == "pending")
_PENDING = select(func.count(), func.sum(asks.c.size)).where(
    asks.c.caller_id == bindparam("user"), asks.c.status == "pending"
)
_OVERDUE = select(asks.c.id).where(asks.c.status == "pending", asks.c.expires_at <= bindparam("now")).limit(200)
_DECISIONS = (
    select(decisions.c.ask_id, *decisions.c[Decision.__struct_fields__])
    .where(decisions.c.ask_id.in_(bindparam("asks", expanding=True)))
    .order_by(decisions.c.number)
)
_ADD_EARLIER = insert(earlier_deciders).from_select(
    ["ask_id", "user_id", "closed_at"],
    select(asks.c.id, decisions.c.user_id, asks.c.closed_at)
    .join_from(asks, decisions)
    .where(asks.c.id == bindparam("ask"), decisions.c.user_id.is_distinct_from(asks.c.answerer_id))
    .distinct(),
)


def ask_topic(ask_id: str) -> str:
    return f"ask:{ask_id}"


def inbox_topic(site_id: str, whose: str | Approver) -> str:
    """Name the signal for a change to the asks of one user, or of all who count as an approver."""
    return f"inbox:{site_id}:{whose}"


def _inbox_topics(ask: Ask) -> list[str]:
    approvers = {ask.answered_by, ask.escalated_to, *(each.by for each in ask.stages)} - {CALLER}
    concerned: list[str | Approver | None] = [ask.caller_id, ask.answerer_id, *ask.deciders, *approvers]
    return [inbox_topic(ask.site_id, each) for each in concerned if each]


def get(connection: Connection, ask_id: str) -> Ask | None:
    ask = _ask(connection, connection.execute(_GET, {"ask": ask_id}).first())
    return get(connection, str(ask.next_id)) if ask and ask.kind == "alias" else ask


def get_many(connection: Connection, ids: list[str]) -> list[Ask]:
    """Read those of some asks that still exist, in the order given."""
    rows = connection.execute(_WHOLE.where(asks.c.id.in_(ids))).all()
    return with_decisions(connection, sorted(map(_converted, rows), key=lambda ask: ids.index(ask.id)))


def lock(connection: Connection, ask_id: str) -> Ask | None:
    """Read an ask, and keep other workers from changing it until this transaction ends."""
    return _ask(connection, connection.execute(_LOCK, {"ask": ask_id}).first())


def required(ask: Ask | None) -> Ask:
    if ask is None:
        raise NotFound("This ask has been deleted.")
    return ask


def lock_same_call(connection: Connection, fingerprint: str) -> Ask | None:
    ask_id = connection.scalar(_SAME_CALL, {"same": fingerprint})
    return get(connection, ask_id) if ask_id else None


def equal_calls(connection: Connection, ask: Ask, since: float) -> tuple[float | None, bool]:
    """Find when another ask of the same call last took effect since a time, and whether one is pending."""
    if ask.call_hash is None:
        return None, False
    others = select(asks.c.status, asks.c.kind, asks.c.runs, asks.c.closed_at).where(
        asks.c.call_hash == ask.call_hash, asks.c.id != ask.id, asks.c.closed_at.is_(None) | (asks.c.closed_at > since)
    )
    rows = connection.execute(others).all()
    ran = [row.closed_at for row in rows if row.runs or (row.kind, row.status) == ("question", "answered")]
    return max(ran, default=None), any(row.status == "pending" for row in rows)


def set_clocks(connection: Connection, ask: Ask) -> None:
    """Schedule the reminder and the escalation of the stage that an ask has just reached, in place of any earlier."""
    stage, reminder, escalation = ask.stages[ask.stage], Job("remind", ask.id), Job("escalate", ask.id)
    for job, seconds in [(escalation, stage.escalate and stage.escalate.after), (reminder, stage.remind)]:
        unschedule(connection, job)
        if seconds:
            schedule(connection, job, seconds)


def chain_from(connection: Connection, ask_id: str | None) -> list[Ask]:
    """List an ask, and those that have followed from it."""
    chain = []
    while ask_id and (ask := get(connection, ask_id)):
        chain.append(ask)
        ask_id = ask.next_id
    return chain


def with_decisions(connection: Connection, found: Iterable[Ask]) -> list[Ask]:
    made, listed = defaultdict(list), list(found)
    if ids := [ask.id for ask in listed if ask.is_approval]:
        for ask_id, *fields in connection.execute(_DECISIONS, {"asks": ids}):
            made[ask_id].append(Decision(*fields))
    return [replace(ask, decisions=tuple(made[ask.id])) if ask.id in made else ask for ask in listed]


def count_pending(connection: Connection, user_id: str) -> tuple[int, int]:
    """Count a caller's pending asks, and their bytes."""
    count, size = connection.execute(_PENDING, {"user": user_id}).one()
    return count, size or 0


def add(connection: Connection, ask: Ask) -> None:
    ask = replace(ask, **_summary(ask))
    connection.execute(_INSERT, {name: value for name in _COLUMNS if (value := getattr(ask, name)) is not None})
    connection.execute(_INSERT_BODY, {"ask_id": ask.id} | {name: getattr(ask, name) for name in BODY})
    if ask.has_second_person:
        ask_search.index(connection, ask.site_id, ask.id, ask.search_text, is_new=True)
    announce(connection, *_inbox_topics(ask))


def add_decision(connection: Connection, ask: Ask, decision: Decision) -> Ask:
    connection.execute(insert(decisions), {"ask_id": ask.id, "number": len(ask.decisions), **asdict(decision)})
    return replace(ask, decisions=(*ask.decisions, decision))


def change(connection: Connection, ask: Ask, /, **changes: Any) -> Ask:
    """Change a locked ask, and wake those who wait for it."""
    if "status" in changes:
        is_unfinished = changes["status"] == "interrupted" or (changes["status"] == "failed" and ask.is_approval)
        changes["rerun_by"] = (ask.answerer_id or ask.caller_id) if is_unfinished else None
    if listed := _without_body(changes):
        connection.execute(_UPDATE, {"ask": ask.id, **listed})
    return _changed(connection, ask, changes)


def close(connection: Connection, ask: Ask, status: Status, record: Record, /, **changes: Any) -> Ask | None:
    """End an ask if it is still pending, and audit that. Of all who try, one gets it back."""
    changes = {"status": status, "closed_at": time.time(), "fingerprint": None} | changes
    if not connection.execute(_CLOSE, {"ask": ask.id, **_without_body(changes)}).rowcount:
        return None
    append(connection, record)
    return _changed(connection, ask, changes)


def expire(connection: Connection, ask: Ask) -> Ask | None:
    return close(connection, ask, "expired", ask.record("Toolpane", "clock", "expire"))


def cancel(connection: Connection, ask: Ask, actor: str, door: str, reason: str | None = None) -> Ask | None:
    return close(connection, ask, "cancelled", ask.record(actor, door, "cancel", detail=reason), reason=reason)


def cancel_pending(connection: Connection, actor: str, door: str, reason: str, *which: ColumnElement[bool]) -> int:
    """Cancel the pending asks that match, telling everyone why. Returns how many there were."""
    found = connection.scalars(select(asks.c.id).where(asks.c.status == "pending", *which).order_by(asks.c.id)).all()
    locked = filter(None, (lock(connection, ask_id) for ask_id in found))
    return sum(cancel(connection, ask, actor, door, reason) is not None for ask in locked)


def overdue(connection: Connection) -> list[str]:
    """List some of the asks that should have expired."""
    return list(connection.scalars(_OVERDUE, {"now": time.time()}))


def _without_body(changes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in changes.items() if name not in BODY}


def _is_for_handler(ask: Ask) -> bool:
    """Whether an ask has secrets that only its follow-up needs, and that can go once that cannot run any more."""
    return bool((ask.call and ask.call.secrets) or (ask.on_action and ask.answer and ask.answer.secrets))


def readable(call: CallRecord) -> dict[str, Any]:
    """Give a call's values as lists and evidence may show them."""
    return ask_search.masked_by_name(call.values) if call.types is None else call.values


def _summary(ask: Ask) -> dict[str, Any]:
    fields = ask_search.fields_in(readable(ask.call)) if ask.call else ask_search.fields_on(ask.surface)
    people = [ask.caller_email, *(each.email for each in ask.decisions), ask.answer.email if ask.answer else None]
    verdict = ask_search.REJECTED if any(each.verdict == "reject" for each in ask.decisions) else None
    names = dict.fromkeys(filter(None, [ask.app, verdict, ask.tool, ask.client, ask.agent, *people]))
    preview, text = ask_search.summarize(ask.title, names, fields)
    has_second_person = ask.has_second_person or any(each != CALLER for each in ask.answerers)
    return {"preview": preview, "search_text": text, "has_second_person": has_second_person}


def _relist(connection: Connection, ask: Ask) -> Ask:
    """Bring what lists read of an ask up to date with its values and its people."""
    summary = _summary(ask)
    if (listed := replace(ask, **summary)) != ask:
        connection.execute(_UPDATE, {"ask": ask.id, **summary})
        if listed.has_second_person:
            ask_search.index(connection, ask.site_id, ask.id, listed.search_text, is_new=False)
    if ask.is_approval:
        connection.execute(delete(earlier_deciders).filter_by(ask_id=ask.id))
        connection.execute(_ADD_EARLIER, {"ask": ask.id})
    return listed


def _changed(connection: Connection, ask: Ask, changes: dict[str, Any]) -> Ask:
    before, ask = ask, replace(ask, **changes)
    if before.status == "pending" and ask.answered_by:
        ask = _relist(connection, ask)
    if body := {name: changes[name] for name in BODY if name in changes}:
        connection.execute(_UPDATE_BODY, {"ask": ask.id, **body})
    if "status" in changes and ask.status in ("answered", "cancelled", "expired") and _is_for_handler(ask):
        connection.execute(delete(ask_secrets).filter_by(ask_id=ask.id))
    if changes.keys() & {"status", "stage", "escalated_to", "rerun_by"}:
        announce(connection, ask_topic(ask.id), *{*_inbox_topics(before), *_inbox_topics(ask)})
    elif "loaders" in changes:
        announce(connection, ask_topic(ask.id))
    if "status" in changes and ask.conversation_id and not ask.is_open:
        schedule(connection, Job("turn", ask.conversation_id))
    if "status" in changes and ask.tells_of_end and not ask.is_open:
        schedule(connection, Job("ending", ask.id))
    return ask


def _ask(connection: Connection, row: Any) -> Ask | None:
    return row and with_decisions(connection, [_converted(row)])[0]


def _converted(row: Any) -> Ask:
    return msgspec.convert(dict(zip([*_COLUMNS, *BODY], row, strict=True)), Ask)
