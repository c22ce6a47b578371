"""Reads the audit log, a page at a time."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, func, select

from toolpane.errors import Refused
from toolpane.people import normal_email
from toolpane.store.pagination import Page
from toolpane.store.tables import asks, audit, sites

Kind = Literal["calls", "asks", "changes"]

_IS_CALL = audit.c.event.in_(["call", "on_action", "errand", "read"])
_KINDS: dict[Kind, ColumnElement[bool]] = {
    "calls": _IS_CALL,
    "asks": audit.c.ask_id.is_not(None),
    "changes": ~_IS_CALL & audit.c.ask_id.is_(None),
}


class Filter(Struct, frozen=True, kw_only=True):
    """A field that is left out matches every record."""

    site_id: str | None = None
    actor: str | None = None
    app: str | None = None
    target: str | None = None
    outcome: str | None = None
    # Any ask of a chain stands for all of it.
    ask_id: str | None = None
    kind: Kind | None = None
    # ISO dates or times, in UTC unless they name a zone. Both ends count.
    since: str | None = None
    until: str | None = None
    # The id of a record. Paging by it costs the same however far back the page is.
    before: int | None = None


class Entry(Struct, frozen=True):
    id: int
    at: float
    site_id: str | None
    actor: str
    door: str
    event: str
    app: str | None
    version: str | None
    target: str | None
    outcome: str
    milliseconds: float | None
    ask_id: str | None
    detail: str | None
    # None once the site has been removed.
    site: str | None

    @property
    def is_rejection(self) -> bool:
        """Whether it records the answer "Reject". An answer's outcome says only how it was given."""
        return self.event == "answer" and (self.detail or "").startswith("reject (")


class Found(Struct, frozen=True):
    # The newest first.
    entries: list[Entry]
    # The `before` of the next page, if there is one.
    older: int | None


def search(connection: Connection, wanted: Filter, limit: int) -> Found:
    slug = select(sites.c.slug).where(sites.c.id == audit.c.site_id).scalar_subquery()
    query = select(*audit.c[Entry.__struct_fields__[:-1]], slug).where(*_conditions(connection, wanted))
    page = Page(after=() if wanted.before is None else (str(min(max(wanted.before, 0), 2**62)),), size=limit + 1)
    rows: Sequence[Any] = connection.execute(page.of(query, audit.c.id, descending=True)).all()
    # Calls that only read are written in batches, so ids are not quite in the order of time.
    entries = sorted((Entry(*row) for row in rows[:limit]), key=lambda each: each.at, reverse=True)
    return Found(entries, rows[limit - 1].id if len(rows) > limit else None)


def _conditions(connection: Connection, wanted: Filter) -> list[ColumnElement[bool]]:
    exact = {name: getattr(wanted, name) for name in ("site_id", "app", "target", "outcome")}
    if not all(value.isprintable() for value in (*exact.values(), wanted.actor, wanted.ask_id) if value):
        raise Refused("A filter cannot hold control characters.")
    conditions = [audit.c[name] == value for name, value in exact.items() if value]
    if wanted.actor:
        # SQLite lowers only ASCII, but an address is recorded in lower case.
        conditions.append((func.lower(audit.c.actor) == normal_email(wanted.actor)) | (audit.c.actor == wanted.actor))
    if wanted.ask_id:
        # The log outlives the asks, and an ask may have no record of its own yet.
        recorded = select(audit.c.chain_id).filter_by(ask_id=wanted.ask_id).limit(1)
        chain_id = connection.scalar(select(asks.c.chain_id).filter_by(id=wanted.ask_id)) or connection.scalar(recorded)
        conditions.append(audit.c.chain_id == (chain_id or wanted.ask_id))
    if wanted.kind:
        conditions.append(_KINDS[wanted.kind])
    return conditions + within(audit.c.at, wanted.since, wanted.until)


def within(at: ColumnElement[float], since: str | None, until: str | None) -> list[ColumnElement[bool]]:
    """Bound a time by ISO dates or times, in UTC unless they name a zone. Both ends count."""
    conditions = [at >= _moment(since)] if since else []
    if until:
        is_day = len(until) <= len("2026-01-31")
        conditions.append(at < _moment(until) + timedelta(int(is_day), int(not is_day)).total_seconds())
    return conditions


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise Refused(f"`{text[:100]}` is not a date. Write 2026-01-31, or 2026-01-31T09:30 for a time.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
