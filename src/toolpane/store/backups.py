"""A backup is a SQLite file with the same tables, whichever database it came from or goes to."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from sqlalchemy import Column, Connection, MetaData, Table, delete, func, insert, inspect, select, update

from toolpane.errors import Refused, Unavailable
from toolpane.store import asks as stored
from toolpane.store import rotation, tables
from toolpane.store.audit import Record, append
from toolpane.store.database.backend import Backend
from toolpane.store.database.migrate import is_current, migrate, revision
from toolpane.store.database.outages import Outage
from toolpane.store.database.signals import EVERYTHING, announce
from toolpane.store.database.sqlite import Sqlite
from toolpane.store.encryption.keys import sync_folder
from toolpane.store.encryption.vault import Vault
from toolpane.store.server_metadata import KEY_ID, PUBLIC_URL, get_metadata, set_metadata
from toolpane.store.tables import asks, connections, conversations, jobs, sessions, started_calls, users

_LEFT_OUT = {"alembic_version", "signals", "started_calls", "call_allowances"}
# Rows in memory at a time. One row of most tables can be megabytes, and a version far more.
_BATCH, _BATCHES = 100, {"versions": 1, "audit": 5000}

_REASON = "This came back with a backup, and may have ended since, so it may have run. Check before you repeat it."
_UNFINISHED = "This had started when the backup was made, so it may have taken effect."


class Revoked(Struct, frozen=True):
    """What is valid in a backup and has ended since, or may have. A restore ends it again."""

    connections: list[str]
    sessions: list[str]
    asks: list[str]
    passkeys: list[str]


def back_up(source: Backend, path: Path) -> str | None:
    """Returns the id of the key that its secrets are under. The file appears whole or not at all."""
    with source.engine.connect() as live, tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        source.begin_snapshot(live)
        if not revision(live):
            raise Refused("There is no data to back up. Check TOOLPANE_DATA and TOOLPANE_DATABASE_URL.")
        if not is_current(live):
            raise Refused("This data is from an earlier Toolpane. Back it up with that release.")
        (draft := Path(scratch, "draft")).touch(0o600)
        with _migrated(draft) as copy:
            copy.exec_driver_sql("PRAGMA journal_mode=OFF").close()
            copy.exec_driver_sql("BEGIN")
            _copy(live, copy, [*_names(copy), started_calls.name])
            copy.exec_driver_sql("COMMIT")
        draft.replace(path)
        sync_folder(path.parent)
        return get_metadata(live, KEY_ID)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Connection]:
    """The backup, in this release's format. The file stays as it is."""
    if not path.is_file():
        raise Refused(f"There is no file {path}.")
    with contextlib.closing(Sqlite(path)) as file, file.engine.connect() as backup:
        if not revision(backup) or backup.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
            raise Refused(f"{path} is not a backup of Toolpane, or is damaged.")
        if is_current(backup):
            yield backup
            return
    with tempfile.TemporaryDirectory() as scratch, _migrated(shutil.copyfile(path, Path(scratch, "old"))) as backup:
        yield backup


def restore(
    connection: Connection,
    backup: Connection,
    vault: Vault,
    *,
    replace: bool,
    with_secrets: bool,
    is_move: bool = False,
) -> Revoked:
    """Make the data that of the backup. The server keeps its key, its address and its later audit records.

    In a move, the server that made the backup has not run since, so what was pending there still is.
    """
    targets = _tables(connection, names := _names(backup))
    if is_postgres := connection.dialect.name == "postgresql":
        listed = ", ".join(map(connection.dialect.identifier_preparer.format_table, targets))
        connection.exec_driver_sql(f"LOCK {listed} IN EXCLUSIVE MODE")
    if not replace and _has_data(connection):
        raise Refused("This server already has data. To delete all of it and restore the backup, add --replace.")
    key_id, public_url = get_metadata(connection, KEY_ID), get_metadata(connection, PUBLIC_URL)
    assert key_id
    ended = _revoked_since(backup, connection, is_move=is_move)
    with _keeping_later_audit(connection, backup):
        for table in reversed(targets):
            connection.execute(delete(table))
        _copy(backup, connection, names)
        if is_postgres:
            _advance_sequences(connection, targets)
    _audit_unfinished(connection, backup)
    if public_url:
        set_metadata(connection, PUBLIC_URL, public_url)
    if not with_secrets:
        rotation.forget_sealed(connection)
    _adopt_secrets(connection, vault, key_id)
    _revoke_again(connection, ended)
    _halt_work(connection)
    _end_leave_to_run(connection)
    announce(connection, EVERYTHING)
    return ended


def _end_leave_to_run(connection: Connection) -> None:
    """Since the backup, a standing approval may have been revoked, and a failed call been run again."""
    connection.execute(delete(tables.standing_approvals))
    connection.execute(update(tables.asks).filter_by(status="failed").values(expires_at=tables.asks.c.closed_at))


@contextlib.contextmanager
def _keeping_later_audit(connection: Connection, backup: Connection) -> Iterator[None]:
    """A restore cannot undo what a call did elsewhere, so the record of it stays."""
    ended_at = tables.audit.c.at + func.coalesce(tables.audit.c.milliseconds, 0) / 1000
    later = select(tables.audit).where(ended_at > (backup.scalar(select(func.max(ended_at))) or 0))
    connection.execute(set_aside := later.into("later_audit", temporary=True))
    yield
    kept, fields = set_aside.table, Record.__struct_fields__
    connection.execute(insert(tables.audit).from_select(fields, select(*kept.c[fields]).order_by(kept.c.id)))
    kept.drop(connection)


def _audit_unfinished(connection: Connection, backup: Connection) -> None:
    """Record the calls that were under way in the backup as interrupted, unless this server knows more of them."""
    under_way = select(started_calls.c.record)
    lost = set(backup.scalars(under_way)).difference(connection.scalars(under_way))
    if records := [msgspec.json.decode(each, type=Record) for each in sorted(lost)]:
        audit = tables.audit.c
        ended = set(
            connection.execute(select(audit.at, audit.actor).where(audit.at.in_({each.at for each in records})))
        )
        for record in (each for each in records if (each.at, each.actor) not in ended):
            record.outcome, record.detail = "interrupted", _UNFINISHED
            append(connection, record)


@contextlib.contextmanager
def _migrated(path: Path) -> Iterator[Connection]:
    with contextlib.closing(Sqlite(path)) as file:
        migrate(file)
        with file.engine.connect() as connection:
            yield connection


def _names(backup: Connection) -> list[str]:
    return sorted(set(inspect(backup).get_table_names()) - _LEFT_OUT)


def _tables(connection: Connection, names: list[str]) -> list[Table]:
    """As the database has them, so that JSON is copied as the text that it is. Each follows those it refers to."""
    found = MetaData()
    found.reflect(connection, only=names)
    return found.sorted_tables


def _copy(source: Connection, target: Connection, names: list[str]) -> None:
    origins = {table.name: table for table in _tables(source, names)}
    for table in _tables(target, names):
        batched = select(origins[table.name]).execution_options(yield_per=_BATCHES.get(table.name, _BATCH))
        with source.execute(batched) as rows:
            for batch in rows.partitions():
                target.execute(insert(table), [row._asdict() for row in batch])


def _has_data(connection: Connection) -> bool:
    some = (select(*table.primary_key).limit(1) for table in (tables.sites, tables.users, tables.versions))
    return any(connection.execute(query).first() for query in some)


def _advance_sequences(connection: Connection, targets: Iterable[Table]) -> None:
    """A sequence is not rolled back with its transaction, so it is never set back."""
    for table in targets:
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, column.name)
            connection.scalar(select(func.setval(sequence, func.greatest(func.max(column), func.nextval(sequence)))))


def _adopt_secrets(connection: Connection, vault: Vault, key_id: str) -> None:
    theirs = get_metadata(connection, KEY_ID)
    try:
        rotation.rotate(connection, vault, key_id)
    except Outage:
        raise
    except Unavailable:
        raise Refused(
            f"The backup's secrets are encrypted with the key {theirs}, which this server lacks. Nothing was changed. "
            "Name that key's file with --key-file, or if it is lost, add --without-secrets."
        ) from None


def _halt_work(connection: Connection) -> None:
    """Mark what was about to run when the backup was made as started, so that it does not run again by itself."""
    connection.execute(update(tables.asks).filter_by(status="running").values(started_at=time.time()))
    connection.execute(update(conversations).filter_by(status="running").values(stopped=True))
    connection.execute(update(jobs).where(jobs.c.lease.is_not(None)).values(lease=None, due_at=0))


def _revoked_since(backup: Connection, live: Connection, *, is_move: bool) -> Revoked:
    """Of a person whom the live data lacks, what they had is restored. An ask that it lacks may have run."""
    known = set(live.scalars(select(users.c.id)))

    def revoked(key: Column[str]) -> list[str]:
        alive, then = set(live.scalars(select(key))), backup.execute(select(key, key.table.c.user_id))
        return [each for each, user_id in then if user_id in known and each not in alive]

    pending = select(asks.c.id).filter_by(status="pending")
    then = set(backup.scalars(pending))
    if is_move:
        ended = [each for each in live.scalars(select(asks.c.id).where(asks.c.status != "pending")) if each in then]
    else:
        ended = sorted(then.difference(live.scalars(pending)))
    return Revoked(revoked(connections.c.id), revoked(sessions.c.hash), ended, revoked(tables.passkeys.c.id))


def _revoke_again(connection: Connection, revoked: Revoked) -> None:
    keys = (connections.c.id, sessions.c.hash, tables.passkeys.c.id)
    for key, values in zip(keys, (revoked.connections, revoked.sessions, revoked.passkeys), strict=True):
        for value in values:
            connection.execute(delete(key.table).where(key == value))
    for ask_id in revoked.asks:
        stored.cancel_pending(connection, "Toolpane", "restore", _REASON, asks.c.id == ask_id)
