"""What waits for a person, what they wait for, and what was decided, across their sites."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct
from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Select,
    Text,
    and_,
    bindparam,
    case,
    false,
    func,
    or_,
    select,
    true,
)

from toolpane.access import Access
from toolpane.approval import CALLER, approvers_of
from toolpane.asks.views import label_of, note_on, variant_of
from toolpane.people import Site, User
from toolpane.sites.members import sites_of
from toolpane.store.ask_search import REJECTED, Field, Search, narrowest
from toolpane.store.asks import Ask, change, inbox_topic, lock, with_decisions
from toolpane.store.database import Database
from toolpane.store.pagination import Page
from toolpane.store.tables import asks, decisions, earlier_deciders

ListName = Literal["you", "others", "decided"]
Order = Literal["oldest", "newest", "expiring"]
Outcome = Literal["pending", "approved", "rejected", "failed", "interrupted", "expired", "cancelled"]

PAGE_SIZE = 25
# Counting stops here, so that it costs no more than a page does.
MAX_COUNT = 1000

# An ask in a list comes without its body.
_NO_BODY: dict[str, Any] = {"surface": {}, "content": []}
_LISTED = [str(column.name) for column in asks.columns if column.name != "search_text"]
_BY_IDS = select(*asks.c[*_LISTED]).where(asks.c.id.in_(bindparam("ids", expanding=True)))


class Narrowing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What any list of asks can be narrowed by."""

    search: str = ""
    app: str = ""
    outcome: Outcome | None = None


class InboxFilter(Narrowing, frozen=True, kw_only=True):
    """Which part of an inbox to show."""

    # With None, the start of all three.
    list: ListName | None = None
    site: str = ""
    # Of those that wait. The decided ones always come newest first.
    order: Order = "oldest"


class Entry(Struct, frozen=True):
    id: str
    title: str
    # Its values, with those that its neighbours do not share first.
    preview: list[Field]
    app: str
    caller_email: str
    at: float
    # Set while it is pending.
    expires_at: float | None
    label: str
    variant: str
    note: str
    comment: str
    # Whether this person may approve or reject it now.
    can_decide: bool


class Listed(Struct, frozen=True):
    entries: list[Entry]
    # The `after` of the next page, if there is one.
    next: tuple[str, ...]


class Inbox(Struct, frozen=True):
    lists: dict[ListName, Listed]
    # Of the lists that wait, whatever the search and the filters.
    counts: dict[ListName, int]


class Owner(Struct, frozen=True):
    """The person whose inbox it is."""

    id: str
    memberships: dict[Site, User]
    # The one user of a local server may answer anything.
    answers_all: bool

    @property
    def topics(self) -> set[str]:
        """The signals that tell of a change to this inbox, and to nobody else's unless they share a role."""
        sites = self.memberships.items()
        by_role = {inbox_topic(site.id, each) for site, user in sites for each in approvers_of(user)}
        return by_role | {inbox_topic(site.id, self.id) for site in self.memberships}


async def owner_of(database: Database, access: Access, user_id: str) -> Owner:
    found = [await access.member(site, user_id) for site in await database.read(sites_of, user_id)]
    return Owner(user_id, {site: user for user, site in filter(None, found)}, access.author is not None)


def read_inbox(connection: Connection, owner: Owner, wanted: InboxFilter, after: tuple[str, ...] = ()) -> Inbox:
    """Read a page of a person's asks. `after` counts only where one list is wanted."""
    queries = _Queries(connection, owner, wanted)
    names = [wanted.list] if wanted.list else get_args(ListName)
    lists = {name: _read_list(connection, owner, queries, name, after if wanted.list else ()) for name in names}
    return Inbox(lists, {"you": count(connection, owner, "you"), "others": count(connection, owner, "others")})


def count(connection: Connection, owner: Owner, name: ListName) -> int:
    """Count the asks in a list, up to `MAX_COUNT`."""
    queries = (
        each.with_only_columns(each.selected_columns.id) for each in _Queries(connection, owner, InboxFilter()).of(name)
    )
    return min(len({id for query in queries for id in connection.scalars(query.limit(MAX_COUNT)).all()}), MAX_COUNT)


def dismiss(connection: Connection, ask_id: str, user: User) -> None:
    """Take an ask that could be run again out of what waits for this person."""
    if (ask := lock(connection, ask_id)) and ask.rerun_by == user.id:
        change(connection, ask, rerun_by=None)


def candidates(connection: Connection, site_ids: Collection[str], wanted: Narrowing) -> FromClause:
    """Give the table of asks, or a small part of it that has all the matches among those with a second person."""
    supersets = Search(wanted.search, wanted.app, REJECTED if wanted.outcome == "rejected" else "").having(site_ids)
    if wanted.outcome not in (None, "approved", "rejected"):
        supersets.append(select(asks.c.id).filter_by(status=wanted.outcome).correlate(None))
    return narrowest(connection, supersets)


def filters(source: FromClause, wanted: Narrowing) -> list[ColumnElement[bool]]:
    """Give the conditions for the app and the outcome that are wanted."""
    ask = source.c
    conditions = [ask.app == wanted.app] if wanted.app else []
    if wanted.outcome not in ("approved", "rejected"):
        return [*conditions, ask.status == wanted.outcome] if wanted.outcome else conditions
    is_rejected = select(decisions.c.at).filter_by(ask_id=ask.id, verdict="reject").exists()
    is_approved = (ask.kind == "approval") & ask.status.in_(["running", "answered"]) & ~is_rejected
    return [*conditions, is_rejected if wanted.outcome == "rejected" else is_approved]


def row_by_row(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Hide conditions from the planner, so that it follows a list's own index, and stops once a page is full."""
    return case((and_(*conditions), true()), else_=false())


def without_bodies(connection: Connection, ids: Sequence[str]) -> list[Ask]:
    """Read those of some asks that still exist, in the order given."""
    rows = {row.id: row for row in connection.execute(_BY_IDS, {"ids": ids}).all()} if ids else {}
    found = (dict(zip(_LISTED, rows[id], strict=True), **_NO_BODY) for id in ids if id in rows)
    return with_decisions(connection, (msgspec.convert(each, Ask) for each in found))


def previews(listed: Sequence[Ask]) -> list[list[Field]]:
    """Choose a few of each ask's values. Those that all calls of its tool in the list share go last."""
    alike: dict[tuple[str, str], list[set[Field]]] = defaultdict(list)
    for ask in listed:
        alike[ask.app, ask.tool].append(set(ask.preview))
    shared = {tool: set.intersection(*each) for tool, each in alike.items()}
    return [sorted(ask.preview, key=shared[ask.app, ask.tool].__contains__)[:6] for ask in listed]


def in_a_line(fields: list[Field]) -> str:
    return ", ".join(f"{name}: {text}" if name else text for name, text in fields)


class _Queries:
    """Each list is the union of a few queries, so that each can follow an index. They select the time and the id."""

    def __init__(self, connection: Connection, owner: Owner, wanted: InboxFilter) -> None:
        self._owner, self.wanted, self._search = owner, wanted, Search(wanted.search)
        self._sites = {site.id: user for site, user in owner.memberships.items() if wanted.site in ("", site.slug)}
        # Where to look for the asks of other callers.
        self._others = candidates(connection, self._sites, self.wanted)

    def of(self, name: ListName) -> list[Select[Any, Any]]:
        me, own, theirs, earlier = self._owner.id, asks.c, self._others.c, earlier_deciders.c
        called = own.caller_id == me
        is_mine = true() if self._owner.answers_all else own.answered_by.is_(None) | (own.answered_by == CALLER)
        i_decided = (earlier.ask_id == theirs.id) & (earlier.user_id == me)
        if name == "decided":
            is_over = own.closed_at.is_not(None) & (own.kind != "alias") & _needs_rerun(asks, me).is_not(True)
            i_ended = (
                (theirs.answerer_id == me) & (theirs.kind != "alias") & _needs_rerun(self._others, me).is_not(True)
            )
            return [
                self._query(asks, own.closed_at, called, is_over),
                self._query(self._others, theirs.closed_at, i_ended),
                self._query(self._others, earlier.closed_at, i_decided, earlier.closed_at.is_not(None)),
            ]
        at = "expires_at" if self.wanted.order == "expiring" else "created_at"
        of_these_values = select(decisions.c.at).filter_by(ask_id=theirs.id, revision=theirs.revision, user_id=me)
        is_waiting = (theirs.status == "pending") & (theirs.caller_id != me)
        names_me = [
            (theirs.site_id == site) & (column == approver)
            for site, user in self._sites.items()
            for approver in approvers_of(user)
            for column in (theirs.answered_by, theirs.escalated_to)
        ]
        if name == "others":
            is_past_me = of_these_values.exists() | or_(false(), *names_me).is_not(True)
            return [
                self._query(asks, own[at], called, own.status == "pending", ~is_mine),
                self._query(self._others, theirs[at], i_decided, earlier.closed_at.is_(None), is_waiting, is_past_me),
            ]
        return [
            self._query(asks, own[at], called, own.status == "pending", is_mine),
            self._query(asks, own[at], _needs_rerun(asks, me)),
            *(self._query(self._others, theirs[at], each, is_waiting, ~of_these_values.exists()) for each in names_me),
        ]

    def _query(self, source: FromClause, order: ColumnElement[Any], *which: ColumnElement[bool]) -> Select[Any, Any]:
        ask = source.c
        conditions = [ask.site_id.in_(self._sites), *filters(source, self.wanted)]
        if self._search:
            is_hidden = (ask.kind == "question") & ask.has_second_person & (ask.caller_id == self._owner.id)
            # What a caller may not read, they may not search either.
            text = case(
                (
                    false() if self._owner.answers_all else is_hidden,
                    " " + func.replace(func.lower(ask.tool), "_", " ", type_=Text),
                ),
                else_=ask.search_text,
            )
            conditions.append(self._search.finds(text))
        return select(order, ask.id).where(*which, row_by_row(*conditions))


def _needs_rerun(source: FromClause, user_id: str) -> ColumnElement[bool]:
    ask = source.c
    return (ask.rerun_by == user_id) & ((ask.status == "interrupted") | (ask.expires_at > time.time()))


def _read_list(
    connection: Connection, owner: Owner, queries: _Queries, name: ListName, after: tuple[str, ...]
) -> Listed:
    descending = name == "decided" or queries.wanted.order == "newest"
    one_more = Page(after=after, size=PAGE_SIZE + 1)
    paged = (one_more.of(query, *query.selected_columns, descending=descending) for query in queries.of(name))
    keys = sorted({tuple(row) for query in paged for row in connection.execute(query).all()}, reverse=descending)
    listed = without_bodies(connection, [id for _, id in keys[:PAGE_SIZE]])
    users = {site.id: user for site, user in owner.memberships.items()}
    if not owner.answers_all:
        listed = [ask.as_shown_to(owner.id) for ask in listed]
    entries = [
        _entry(ask, preview, users[ask.site_id], name == "you")
        for ask, preview in zip(listed, previews(listed), strict=True)
    ]
    return Listed(entries, tuple(map(str, keys[PAGE_SIZE - 1])) if keys[PAGE_SIZE:] else ())


def badge_of(ask: Ask) -> str:
    """Give an ask's label. An answered question has that of its button, so that yes and no look different."""
    label = label_of(ask)
    return (label == "Answered" and ask.answer_summary and ask.answer_summary.label) or label


def _entry(ask: Ask, preview: list[Field], viewer: User, is_theirs: bool) -> Entry:
    is_pending = ask.status == "pending"
    return Entry(
        id=ask.id,
        title=ask.title,
        preview=preview,
        app=ask.app,
        caller_email=ask.caller_email,
        at=ask.closed_at or ask.created_at,
        expires_at=ask.expires_at if is_pending else None,
        label=badge_of(ask),
        variant=variant_of(ask),
        note=note_on(ask, viewer, is_theirs),
        comment=ask.answer_summary.data_model.get("comment", "") if ask.answer_summary else "",
        can_decide=is_theirs and is_pending and ask.is_approval,
    )
