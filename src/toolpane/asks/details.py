"""What stands beside a request: who asked and how, why it is held, its stages, and each decision."""

from typing import Literal

from msgspec import Struct

from toolpane.access import Access
from toolpane.approval import Approval, Approver
from toolpane.people import User
from toolpane.store.asks import Ask, Decision

_HELD_BY = {
    "app": "The app requires this approval.",
    "site": "The site's admins require this approval.",
    "chat": "An agent wants to change data, so it asks first.",
}


class Stage(Struct, frozen=True):
    who: str
    why: str
    state: Literal["approved", "rejected", "waiting", "later", "undecided"]
    decisions: list[Decision]


class Details(Struct, frozen=True):
    app_title: str
    # Empty for a question.
    stages: list[Stage]
    # Whether it waits in the reader's inbox to be run again.
    can_dismiss: bool


async def details_of(access: Access, ask: Ask, reader: User | None) -> Details:
    """With no reader, describe it as evidence."""
    installation = await access.installation(ask.site_id, ask.app)
    stages = [_stage(ask, number, rule) for number, rule in enumerate(ask.stages)]
    return Details(
        installation.app.title if installation else ask.app, stages, bool(reader and ask.rerun_by == reader.id)
    )


def _stage(ask: Ask, number: int, rule: Approval) -> Stage:
    made = [each for each in ask.decisions if each.stage == number]
    state: Literal["approved", "rejected", "waiting", "later", "undecided"]
    if any(each.verdict == "reject" for each in made):
        state = "rejected"
    elif number < ask.stage or (number == ask.stage and ask.answerer_id):
        state = "approved"
    elif ask.status != "pending":
        state = "undecided"
    else:
        state = "waiting" if number == ask.stage else "later"
    return Stage(_who(rule.by), _HELD_BY[rule.set_by], state, made)


def _who(approver: Approver) -> str:
    return (
        f"A member of {approver.group}"
        if approver.group
        else "A site admin"
        if approver.kind == "admin"
        else "The caller"
    )
