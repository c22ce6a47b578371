"""SQLite: one file, shared by the workers of one machine, which signal each other through a table."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sqlalchemy import URL, Connection, bindparam, create_engine, delete, event, func, insert, select
from sqlalchemy.engine import ExceptionContext

from toolpane.store.database.outages import Busy, Outage, Unconfirmed, Unwritable
from toolpane.store.database.signals import EVERYTHING, Signals
from toolpane.store.tables import signals

T = TypeVar("T")

FILE_NAME = "toolpane.db"
KEEP_SIGNALS_SECONDS = 60

_SINCE = select(signals.c.id, signals.c.topic, signals.c.sender).where(signals.c.id > bindparam("seen"))
_INSERT = insert(signals)
_OUTAGES: dict[int, type[Outage]] = {
    sqlite3.SQLITE_BUSY: Busy,
    sqlite3.SQLITE_FULL: Unwritable,
    sqlite3.SQLITE_IOERR: Unwritable,
    sqlite3.SQLITE_CANTOPEN: Unwritable,
    sqlite3.SQLITE_READONLY: Unwritable,
}


class Sqlite:
    def __init__(self, path: Path) -> None:
        # Transactions are begun by hand, since SQLite must take its write lock at the start of one.
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            connect_args={"timeout": 30},
        )
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "handle_error", _explain)
        self._reader: Connection | None = None
        self._reading = threading.Lock()
        self._swept_at = time.time()
        self._scanners = ThreadPoolExecutor(4, "toolpane-scanner")

    def begin(self, connection: Connection, *, is_group: bool = False) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def begin_migration(self, connection: Connection) -> None:
        _use_wal(connection)
        self.begin(connection)

    def begin_snapshot(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def publish(self, connection: Connection, sender: str, topics: Collection[str]) -> None:
        now = time.time()
        connection.execute(_INSERT, [{"topic": topic, "sender": sender, "at": now} for topic in topics])
        if now - self._swept_at > KEEP_SIGNALS_SECONDS:
            connection.execute(delete(signals).where(signals.c.at < now - KEEP_SIGNALS_SECONDS))
            self._swept_at = now

    def commit(self, connection: Connection) -> None:
        connection.exec_driver_sql("COMMIT")

    def start(self, heard_by: Signals, /) -> None:
        self._signals, self._reader, self._polled_at = heard_by, self.engine.connect(), time.time()
        self._seen: int = self._reader.scalar(select(func.max(signals.c.id))) or 0

    def tick(self) -> None:
        rows = self._read(lambda connection: connection.execute(_SINCE, {"seen": self._seen}).all())
        slept, self._polled_at = time.time() - self._polled_at > KEEP_SIGNALS_SECONDS / 2, time.time()
        self._seen = max((row.id for row in rows), default=self._seen)
        topics = {row.topic for row in rows if row.sender != self._signals.sender}
        self._signals.deliver(topics | {EVERYTHING} if slept else topics)

    async def hear_others(self) -> None:
        self.tick()

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Run a query on the event loop, since a few rows cost less than a hop to a thread."""
        return self._read(query)

    async def scan(self, query: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self.engine.connect() as connection:
                return query(connection)

        return await asyncio.get_running_loop().run_in_executor(self._scanners, run)

    def close(self) -> None:
        # A scan whose caller was cancelled still holds a connection.
        self._scanners.shutdown(cancel_futures=True)
        if self._reader:
            self._reader.close()
        self.engine.dispose()

    def _read(self, query: Callable[[Connection], T]) -> T:
        assert self._reader
        with self._reading:
            return query(self._reader)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")


def _explain(context: ExceptionContext) -> Outage | None:
    error = context.original_exception
    # The low byte is the primary code.
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_IOERR and context.statement == "COMMIT":
        return Unconfirmed(error)
    return _OUTAGES[code](error) if code in _OUTAGES else None


def _use_wal(connection: Connection, tries: int = 100) -> None:
    try:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
    except Busy:
        # SQLite does not wait for this lock, as it does for others.
        if not tries:
            raise
        time.sleep(0.05)
        _use_wal(connection, tries - 1)
