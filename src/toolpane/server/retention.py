"""What is deleted once it is old. Nothing relies on this for safety: an expiry is checked on each use."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select, tuple_

from toolpane.accounts import attempts
from toolpane.store import tables
from toolpane.store.database import Database
from toolpane.store.jobs import Lease
from toolpane.store.tables import (
    asks,
    audit,
    clients,
    connections,
    conversations,
    sign_in_attempts,
    tokens,
    visitors,
)

EVERY_SECONDS = 3600
UNUSED_CLIENT_DAYS = 30
# Rows to a transaction. Other writes wait for no more than one batch.
BATCH = 500

_DAY = 86_400


def rules(now: float, keep_days: float) -> dict[Table, ColumnElement[bool]]:
    """Describe the rows to delete, in the order in which to do it."""
    old = now - keep_days * _DAY
    expiring = (tables.sessions, tables.links, tables.submissions, tokens, tables.storage, tables.standing_approvals)
    # Ids rise with time, so the search can end at the first record that is kept.
    first_kept = select(audit.c.id).where(audit.c.at.between(old, now)).order_by(audit.c.id).limit(1).correlate(None)
    before_kept = audit.c.id < func.coalesce(first_kept.scalar_subquery(), 2**62)
    is_members = select(tables.members).filter_by(site_id=conversations.c.site_id, user_id=conversations.c.user_id)
    return {table: table.c.expires_at < now for table in expiring} | {
        sign_in_attempts: sign_in_attempts.c.at < now - attempts.SECONDS,
        tables.call_allowances: tables.call_allowances.c.paid_off_at < now,
        connections: ~select(tokens).where(tokens.c.connection_id == connections.c.id).exists(),
        clients: ~clients.c.was_allowed & (clients.c.created_at < now - UNUSED_CLIENT_DAYS * _DAY),
        asks: (asks.c.closed_at < old) & (asks.c.status != "running"),
        conversations: (conversations.c.updated_at < old) & ~is_members.exists(),
        visitors: (visitors.c.seen_at < old) & ~select(asks).where(asks.c.caller_id == visitors.c.id).exists(),
        audit: before_kept & (audit.c.at < old),
    }


async def clean_hourly(database: Database, keep_days: float, lease: Lease) -> None:
    """Do the job `retention`."""
    await clean(database, keep_days)
    await database.write(lease.reschedule, EVERY_SECONDS)


async def clean(database: Database, keep_days: float) -> None:
    for table, is_old in rules(time.time(), keep_days).items():
        keys: Sequence[Any] = ()
        # The search may be long, so it is kept away from the writer.
        while keys := await database.scan(_find, table, is_old, keys[-1] if keys else None):
            await database.write(_delete, table, is_old, keys)


def _find(connection: Connection, table: Table, is_old: ColumnElement[bool], after: Any) -> list[tuple[Any, ...]]:
    key = table.primary_key.columns
    query = select(*key).where(is_old, *([tuple_(*key) > after] if after else []))
    return [tuple(row) for row in connection.execute(query.order_by(*key).limit(BATCH))]


def _delete(connection: Connection, table: Table, is_old: ColumnElement[bool], keys: Sequence[Any]) -> None:
    """Delete rows by the rule again, since one may have been renewed since it was found."""
    columns = zip(table.primary_key.columns, zip(*keys, strict=True), strict=True)
    connection.execute(delete(table).where(is_old, *(column.in_(set(values)) for column, values in columns)))
