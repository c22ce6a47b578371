"""What waits for a person, what they wait for, and what was decided, across their sites."""

from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, select

from toolpane.calls.approvals import preview
from toolpane.calls.asks import duties, may_answer
from toolpane.calls.core import Core
from toolpane.calls.views import comment_of, label_of, note_on, variant_of
from toolpane.people import User
from toolpane.store.asks import Ask
from toolpane.store.tables import asks, members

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


def sites_of(connection: Connection, user_id: str) -> list[str]:
    return list(connection.scalars(select(members.c.site_id).where(members.c.user_id == user_id)))


async def inbox_of(core: Core, user_id: str, limit: int) -> Inbox:
    """Each list holds its newest entries, up to the limit."""
    found = [await core.access.member(site, user_id) for site in await core.database.read(sites_of, user_id)]
    memberships = {site.id: user for user, site in filter(None, found)}
    pending, decided = await core.database.scan(_read, user_id, memberships, limit)
    mine = {ask.id for ask in pending if may_answer(core, ask, memberships[ask.site_id])}
    return Inbox(
        [_entry(ask, True) for ask in pending if ask.id in mine][:limit],
        [_entry(ask, False) for ask in pending if ask.id not in mine][:limit],
        [_entry(ask, False) for ask in decided][:limit],
    )


def _read(
    connection: Connection, user_id: str, memberships: dict[str, User], limit: int
) -> tuple[list[Ask], list[Ask]]:
    def newest(order: str, *filters: list[ColumnElement[bool]]) -> list[Ask]:
        # One query for each filter, so that each can follow its own index.
        columns = _SMALL if order == "created_at" else [*_SMALL, asks.c.surface]
        queries = (select(*columns).where(*each).order_by(asks.c[order].desc()).limit(limit) for each in filters)
        rows = {row["id"]: row for query in queries for row in connection.execute(query).mappings()}
        ordered = sorted(rows.values(), key=lambda row: row[order], reverse=True)
        return [
            msgspec.convert(_LARGE | {str(name): row[name] for name in row}, Ask)
            for row in ordered
            if row["site_id"] in memberships
        ]

    called, pending, closed = (
        asks.c.caller_id == user_id,
        asks.c.status == "pending",
        asks.c.closed_at.is_not(None),
    )
    by_caller = asks.c.answered_by.is_(None) | (asks.c.answered_by == "caller")
    assigned = [
        [asks.c.site_id == site_id, asks.c.answered_by == duty, pending, ~called]
        for site_id, user in memberships.items()
        for duty in duties(user)
    ]
    return (
        newest("created_at", [called, pending, by_caller], [called, pending, ~by_caller], *assigned),
        newest("closed_at", [called, closed], [asks.c.answerer_id == user_id, closed]),
    )


def _entry(ask: Ask, can_answer: bool) -> Entry:
    shown = label_of(ask), variant_of(ask), note_on(ask, can_answer), comment_of(ask)
    at = ask.closed_at or ask.created_at
    return Entry(ask.id, ask.title, preview(ask.arguments or {}), ask.app, ask.caller_email, at, *shown)
