"""What waits for a person, what they wait for, and what was decided, across their sites."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, select

from toolpane.access import Access
from toolpane.approval import CALLER, approvers_of
from toolpane.asks.views import label_of, note_on, variant_of
from toolpane.people import User
from toolpane.sites.members import sites_of
from toolpane.store.asks import Ask, inbox_topic, with_decisions
from toolpane.store.database import Database
from toolpane.store.tables import asks, decisions

# An ask in a list comes without its body.
_NO_BODY: dict[str, Any] = {"surface": {}, "content": []}


class Entry(Struct, frozen=True):
    id: str
    title: str
    # Of an approval's arguments.
    preview: str
    app: str
    caller_email: str
    at: float
    label: str
    variant: str
    note: str
    comment: str


class Inbox(Struct, frozen=True):
    for_me: list[Entry]
    for_others: list[Entry]
    decided: list[Entry]


async def topics_of(database: Database, access: Access, user_id: str) -> set[str]:
    """List the signals that tell of a change to a person's inbox, and to nobody else's unless they share a role."""
    memberships = await _memberships(database, access, user_id)
    by_role = {inbox_topic(site_id, each) for site_id, user in memberships.items() for each in approvers_of(user)}
    return by_role | {inbox_topic(site_id, user_id) for site_id in memberships}


async def _memberships(database: Database, access: Access, user_id: str) -> dict[str, User]:
    found = [await access.member(site, user_id) for site in await database.read(sites_of, user_id)]
    return {site.id: user for user, site in filter(None, found)}


async def inbox_of(database: Database, access: Access, user_id: str, limit: int) -> Inbox:
    """List a person's asks. Each list holds its newest entries, up to the limit."""
    memberships = await _memberships(database, access, user_id)
    pending, decided = await database.scan(_read, user_id, memberships, limit)
    mine = {ask.id for ask in pending if access.may_answer(ask, memberships[ask.site_id])}
    lists = [ask for ask in pending if ask.id in mine], [ask for ask in pending if ask.id not in mine], decided
    return Inbox(*([_entry(ask, memberships[ask.site_id], ask.id in mine) for ask in each[:limit]] for each in lists))


def _read(
    connection: Connection, user_id: str, memberships: dict[str, User], limit: int
) -> tuple[list[Ask], list[Ask]]:
    def newest(order: str, *filters: Sequence[ColumnElement[bool]]) -> list[Ask]:
        # One query for each filter, so that each can follow its own index.
        queries = (select(asks).where(*each).order_by(asks.c[order].desc()).limit(limit) for each in filters)
        rows = {row["id"]: row for query in queries for row in connection.execute(query).mappings()}
        ordered = sorted(rows.values(), key=lambda row: row[order], reverse=True)
        theirs = (_NO_BODY | {str(name): row[name] for name in row} for row in ordered if row["site_id"] in memberships)
        return with_decisions(connection, (msgspec.convert(row, Ask) for row in theirs))

    called, pending = asks.c.caller_id == user_id, asks.c.status == "pending"
    closed = asks.c.closed_at.is_not(None) & (asks.c.kind != "alias")
    by_caller = asks.c.answered_by.is_(None) | (asks.c.answered_by == CALLER)
    latest = select(decisions.c.ask_id).filter_by(user_id=user_id).order_by(decisions.c.at.desc()).limit(2 * limit)
    approved_a_stage = asks.c.id.in_(latest)
    assigned = [
        [asks.c.site_id == site_id, column == approver, pending, ~called]
        for site_id, user in memberships.items()
        for approver in approvers_of(user)
        for column in (asks.c.answered_by, asks.c.escalated_to)
    ]
    waiting = [called, pending, by_caller], [called, pending, ~by_caller], [approved_a_stage, pending], *assigned
    ended = [called, closed], [asks.c.answerer_id == user_id, closed], [approved_a_stage, closed]
    return newest("created_at", *waiting), newest("closed_at", *ended)


def _entry(ask: Ask, viewer: User, can_answer: bool) -> Entry:
    ask = ask if can_answer else ask.as_shown_to(viewer.id)
    comment = ask.answer_summary.data_model.get("comment", "") if ask.answer_summary else ""
    shown = label_of(ask), variant_of(ask), note_on(ask, viewer, can_answer), comment
    at = ask.closed_at or ask.created_at
    return Entry(ask.id, ask.title, ask.preview, ask.app, ask.caller_email, at, *shown)
