"""SQLite: one file, shared by the workers of one machine, which signal each other through a table."""

import asyncio
import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from sqlalchemy import URL, Connection, bindparam, create_engine, delete, event, func, insert, select
from sqlalchemy.engine import ExceptionContext

from toolpane.errors import Refused
from toolpane.store.database.outages import Busy, Deleted, Outage, Unconfirmed, Unwritable
from toolpane.store.database.signals import EVERYTHING, Signals
from toolpane.store.tables import signals

T = TypeVar("T")

FILE_NAME = "toolpane.db"
KEEP_SIGNALS_SECONDS = 60
# The first with `RETURNING`.
MIN_VERSION = (3, 35)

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
        if sqlite3.sqlite_version_info < MIN_VERSION:
            raise Refused(
                f"Toolpane needs SQLite {'.'.join(map(str, MIN_VERSION))} or later, and this Python has "
                f"{sqlite3.sqlite_version}. Upgrade the system's SQLite, or use a Python from `uv python install`."
            )
        self._path, self._restore_lock = path, path.with_name("restore.lock")
        # The files that this worker has open, each with its inode.
        self._files: dict[Path, int] = {}
        # Transactions are begun by hand, since SQLite must take its write lock at the start of one.
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            connect_args={"timeout": 30},
        )
        # Connecting would put an empty database in the place of a deleted one.
        event.listen(self.engine, "do_connect", lambda *_: self.check())
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "handle_error", _explain)
        self._reader: Connection | None = None
        self._reading = threading.Lock()
        self._swept_at = time.time()
        self._scanners = ThreadPoolExecutor(4, "toolpane-scanner")

    def check(self) -> None:
        """Refuse files that are gone. SQLite would go on writing to them, and all would be lost at the next start."""
        for file, inode in self._files.items():
            if _inode(file) != inode:
                raise Deleted(f"{file} is not the file that was opened. Put it back, or restart and restore a backup")

    @contextlib.contextmanager
    def restore_lock(self) -> Iterator[None]:
        # An empty database, since SQLite's file locks work on every system.
        with contextlib.closing(Sqlite(self._restore_lock)) as file, file.engine.connect() as lock:
            lock.exec_driver_sql("BEGIN EXCLUSIVE")
            yield

    def is_restoring(self, connection: Connection) -> bool:
        if not self._restore_lock.exists():
            return False
        try:
            with contextlib.closing(sqlite3.connect(self._restore_lock, timeout=0)) as lock:
                lock.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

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
        self.check()
        connection.exec_driver_sql("COMMIT")

    def start(self, heard_by: Signals, /) -> None:
        self._signals, self._reader, self._polled_at = heard_by, self.engine.connect(), time.time()
        self._seen: int = self._reader.scalar(select(func.max(signals.c.id))) or 0
        self._files = {file: inode for file in (self._path, Path(f"{self._path}-wal")) if (inode := _inode(file))}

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


def _inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except FileNotFoundError:
        return None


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
