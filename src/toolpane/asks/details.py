"""What stands beside a request: why it is held, its stages, and each decision and edit."""

from typing import Literal

from msgspec import Struct

from toolpane import jsontext
from toolpane.access import Access
from toolpane.approval import duration_in_words
from toolpane.people import User
from toolpane.store.ask_search import printable
from toolpane.store.asks import Ask, Decision, Edit

State = Literal["approved", "rejected", "waiting", "later", "undecided"]

_HELD_BY = {
    "app": "The app requires this approval.",
    "site": "The site's admins require this approval.",
    "chat": "An agent wants to change data, so it asks first.",
}


class Step(Struct, frozen=True):
    """One stage of an approval, in words."""

    who: str
    why: str
    # Who may decide it as well, now or later.
    escalation: str
    state: State
    # How many approvals it has, and needs.
    given: int
    count: int
    decisions: list[Decision]


class Change(Struct, frozen=True):
    """One edit, with the approvals that it voided."""

    email: str
    at: float
    # Each argument's name, and its JSON before and after.
    values: list[tuple[str, str, str]]
    voided: list[Decision]


class Details(Struct, frozen=True):
    app_title: str
    # Both are empty for a question.
    steps: list[Step]
    changes: list[Change]
    # Whether it waits in the reader's inbox to be run again.
    can_dismiss: bool


async def details_of(access: Access, ask: Ask, reader: User | None) -> Details:
    """With no reader, describe it as evidence."""
    installation = await access.installation_if_loaded(ask.site_id, ask.app)
    return Details(
        installation.app.title if installation else ask.app,
        [_step(ask, number) for number in range(len(ask.stages))],
        [_change(ask, revision, edit) for revision, edit in enumerate(ask.edits or ())],
        reader is not None and ask.rerun_by == reader.id,
    )


def _step(ask: Ask, number: int) -> Step:
    stage = ask.stages[number]
    made = [each for each in ask.decisions if (each.stage, each.revision) == (number, ask.revision)]
    state, escalation = _state(ask, number, made), ""
    if number == ask.stage and ask.escalated_to:
        escalation = f"Escalated to {ask.escalated_to.in_words()}."
    elif stage.escalate and state in ("waiting", "later"):
        escalation = f"After {duration_in_words(stage.escalate.after)}, {stage.escalate.to.in_words()} may decide too."
    why, given = stage.why or _HELD_BY[stage.set_by], stage.count - ask.lacks(number)
    return Step(stage.by.in_words(stage.count), why, escalation, state, given, stage.count, made)


def _state(ask: Ask, number: int, made: list[Decision]) -> State:
    if any(each.verdict == "reject" for each in made):
        return "rejected"
    if not ask.lacks(number):
        return "approved"
    if ask.status != "pending":
        return "undecided"
    return "waiting" if number == ask.stage else "later"


def _change(ask: Ask, revision: int, edit: Edit) -> Change:
    def shown(values: dict[str, object], name: str) -> str:
        return printable(jsontext.dumps(values[name])) if name in values else "nothing"

    values = [(name, shown(edit.before, name), shown(edit.after, name)) for name in edit.names]
    return Change(edit.email, edit.at, values, [each for each in ask.decisions if each.revision == revision])
