"""Connections, and the one thread that writes.

A query is a plain function of a connection, run through `read`, `scan` or `write`.
"""

import asyncio
import contextlib
import queue
import secrets
import sqlite3
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Insert, Table, create_engine, event
from sqlalchemy.dialects import sqlite

from toolpane.store.migrations import migrate
from toolpane.store.signals import Signals, take_announced

P = ParamSpec("P")
T = TypeVar("T")

FILE_NAME = "toolpane.db"
MAX_GROUP = 256

_Job = tuple[Callable[[Connection], Any], asyncio.Future[Any]]


class Database:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Transactions are begun by hand, since SQLite must take its write lock at the start of one.
        self._engine = create_engine(
            URL.create("sqlite", database=str(folder / FILE_NAME)),
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            connect_args={"timeout": 30},
            execution_options={"sender": secrets.token_hex(4)},
        )
        event.listen(self._engine, "connect", _configure_sqlite)
        try:
            with self._engine.connect() as connection:
                migrate(connection)
        except Exception:
            self._engine.dispose()
            raise
        self._reader = self._engine.connect()
        self._reading = threading.Lock()
        self.signals = Signals(self._reader)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_forever, name="toolpane-writer", daemon=True)
        self._writer.start()

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For a few rows by an index. On SQLite that costs less than a hop to a thread, so it runs here."""
        with self._reading:
            return query(self._reader, *args, **kwargs)

    async def scan(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For a read that may take long."""

        def run() -> T:
            with self._engine.connect() as connection:
                return query(connection, *args, **kwargs)

        return await asyncio.to_thread(run)

    async def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `change` atomically, and return once it is on disk.

        Changes that wait together share one commit. If one of them raises, all are rolled back and run
        again one by one, so `change` must touch nothing but the connection.
        """
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((lambda connection: change(connection, *args, **kwargs), future))
        return await future

    async def hear_others(self) -> None:
        """Deliver every signal committed so far. What a cache says next is as fresh as the database."""
        await self.read(self.signals.poll)

    def close(self) -> None:
        self._jobs.put(None)
        self._writer.join()
        self._reader.close()
        self._engine.dispose()

    def _write_forever(self) -> None:
        with self._engine.connect() as connection:
            while True:
                group = [self._jobs.get()]
                while len(group) < MAX_GROUP and not self._jobs.empty():
                    group.append(self._jobs.get())
                if jobs := [job for job in group if job]:
                    self._commit(connection, jobs)
                if None in group:
                    return

    def _commit(self, connection: Connection, jobs: list[_Job]) -> None:
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            values = [change(connection) for change, _ in jobs]
            connection.exec_driver_sql("COMMIT")
        except Exception as error:
            connection.rollback()
            take_announced(connection)
            if len(jobs) == 1:
                _settle(jobs[0][1], partial(jobs[0][1].set_exception, error))
            else:
                for job in jobs:
                    self._commit(connection, [job])
            return
        # Listeners hear first, so that whoever made a change never reads a cache from before it.
        if topics := take_announced(connection):
            self.signals.deliver_soon(topics)
        for (_, future), value in zip(jobs, values, strict=True):
            _settle(future, partial(future.set_result, value))


def _settle(future: asyncio.Future[Any], outcome: Callable[[], None]) -> None:
    with contextlib.suppress(RuntimeError):  # its loop has closed
        future.get_loop().call_soon_threadsafe(lambda: None if future.done() else outcome())


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")


def upsert(connection: Connection, table: Table, /, **values: Any) -> None:
    """Insert a row, or update the given columns of the row that has its primary key."""
    connection.execute(_insert(connection.dialect.name, table, tuple(values)), values)


def insert_new(connection: Connection, table: Table, /, **values: Any) -> bool:
    """Insert a row unless one of its unique keys is taken. Returns whether it was inserted."""
    return connection.execute(_insert(connection.dialect.name, table, ()), values).first() is not None


@cache
def _insert(dialect: str, table: Table, updated: tuple[str, ...]) -> Insert:
    statement: Any
    if dialect == "sqlite":
        statement = sqlite.insert(table)
    else:
        from sqlalchemy.dialects import postgresql

        statement = postgresql.insert(table)
    key = table.primary_key.columns
    changes = {name: statement.excluded[name] for name in updated if name not in key}
    built: Insert = (
        statement.on_conflict_do_update(index_elements=list(key), set_=changes)
        if updated
        else statement.on_conflict_do_nothing().returning(*key)
    )
    return built
