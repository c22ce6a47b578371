"""What waits for a person, what they wait for, and what was decided, across their sites."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, select

from toolpane.access import Access
from toolpane.approval import CALLER, approvers_of
from toolpane.asks.views import comment_of, label_of, note_on, variant_of
from toolpane.calls.approval_surface import preview
from toolpane.people import User
from toolpane.sites.members import sites_of
from toolpane.store.asks import Ask, with_decisions
from toolpane.store.database import Database
from toolpane.store.tables import asks, decisions

# A list of open asks needs none of an ask's large columns.
_LARGE: dict[str, Any] = {"surface": {}, "content": [], "result": None, "state": None, "loaders": None}
_SMALL = [column for column in asks.columns if column.name not in _LARGE]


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


async def inbox_of(database: Database, access: Access, user_id: str, limit: int) -> Inbox:
    """List a person's asks. Each list holds its newest entries, up to the limit."""
    found = [await access.member(site, user_id) for site in await database.read(sites_of, user_id)]
    memberships = {site.id: user for user, site in filter(None, found)}
    pending, decided = await database.scan(_read, user_id, memberships, limit)
    mine = {ask.id for ask in pending if access.may_answer(ask, memberships[ask.site_id])}
    lists = [ask for ask in pending if ask.id in mine], [ask for ask in pending if ask.id not in mine], decided
    return Inbox(*([_entry(ask, memberships[ask.site_id], ask.id in mine) for ask in each[:limit]] for each in lists))


def _read(
    connection: Connection, user_id: str, memberships: dict[str, User], limit: int
) -> tuple[list[Ask], list[Ask]]:
    def newest(order: str, *filters: Sequence[ColumnElement[bool]]) -> list[Ask]:
        # One query for each filter, so that each can follow its own index.
        columns = _SMALL if order == "created_at" else [*_SMALL, asks.c.surface]
        queries = (select(*columns).where(*each).order_by(asks.c[order].desc()).limit(limit) for each in filters)
        rows = {row["id"]: row for query in queries for row in connection.execute(query).mappings()}
        ordered = sorted(rows.values(), key=lambda row: row[order], reverse=True)
        theirs = (_LARGE | {str(name): row[name] for name in row} for row in ordered if row["site_id"] in memberships)
        return with_decisions(connection, (msgspec.convert(row, Ask) for row in theirs))

    called, pending = asks.c.caller_id == user_id, asks.c.status == "pending"
    closed = asks.c.closed_at.is_not(None) & (asks.c.kind != "alias")
    by_caller = asks.c.answered_by.is_(None) | (asks.c.answered_by == CALLER)
    latest = select(decisions.c.ask_id).filter_by(user_id=user_id).order_by(decisions.c.at.desc()).limit(2 * limit)
    approved_a_stage = asks.c.id.in_(latest)
    assigned = [
        [asks.c.site_id == site_id, asks.c.answered_by == approver, pending, ~called]
        for site_id, user in memberships.items()
        for approver in approvers_of(user)
    ]
    waiting = [called, pending, by_caller], [called, pending, ~by_caller], [approved_a_stage, pending], *assigned
    ended = [called, closed], [asks.c.answerer_id == user_id, closed], [approved_a_stage, closed]
    return newest("created_at", *waiting), newest("closed_at", *ended)


def _entry(ask: Ask, viewer: User, can_answer: bool) -> Entry:
    shown = label_of(ask), variant_of(ask), note_on(ask, viewer, can_answer), comment_of(ask)
    at = ask.closed_at or ask.created_at
    return Entry(ask.id, ask.title, preview(ask.arguments or {}), ask.app, ask.caller_email, at, *shown)
