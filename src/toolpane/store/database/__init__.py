"""Runs a worker's queries and changes, on SQLite or PostgreSQL.

A query is a plain function of a connection, run through `read`, `scan` or `write`. Each raises an `Outage` if the
database is down or full, and works again once it is back.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Insert, Table
from sqlalchemy.dialects.sqlite import insert as sqlite_insert
from sqlalchemy.exc import DBAPIError

from toolpane.errors import Refused
from toolpane.store.database.backend import backend_for
from toolpane.store.database.migrate import migrate
from toolpane.store.database.outages import Outage
from toolpane.store.database.signals import Signals, announce
from toolpane.store.database.writer import RESTORE, Writer

P = ParamSpec("P")
T = TypeVar("T")

TICK_SECONDS = 0.1


class Database:
    def __init__(self, folder: Path, url: str = "") -> None:
        """Open and migrate PostgreSQL if there is a URL, and otherwise SQLite in the folder."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.signals = Signals()
        self._backend = backend_for(folder, url)
        with operator_errors("open the database"), contextlib.ExitStack() as on_failure:
            on_failure.callback(self._backend.close)
            self._backend.check()
            migrate(self._backend)
            self._backend.start(self.signals)
            self._writer = Writer(self._backend, self.signals)
            on_failure.pop_all()
        self._ticking = asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query that reads a few rows by an index."""
        return await self._backend.read(lambda connection: query(connection, *args, **kwargs))

    async def scan(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query that may take long, on a thread."""
        return await self._backend.scan(lambda connection: query(connection, *args, **kwargs))

    async def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `change` atomically, and return once it is on disk.

        It may be rolled back and run again, so it must touch nothing but the connection. On PostgreSQL, other
        workers write at the same time, so it must lock the rows that it decides by.
        """
        value: T = await self._writer.submit(lambda connection: change(connection, *args, **kwargs))
        return value

    def write_blocking(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `change` on this thread, with no help from the event loop. Each of its statements commits by itself."""
        with self._backend.engine.connect() as connection:
            return change(connection, *args, **kwargs)

    @contextlib.asynccontextmanager
    async def restoring(self) -> AsyncIterator[None]:
        """Have other workers refuse changes with `Restoring`, which would otherwise hang on this one's locks."""
        with self._backend.restore_lock(), self._writer.restoring():
            await self.write(announce, RESTORE)
            await asyncio.sleep(3 * TICK_SECONDS)  # for them to hear of it
            yield

    async def hear_others(self) -> None:
        """Deliver every signal committed so far. What a cache says next is as fresh as the database."""
        await self._backend.hear_others()

    def close(self) -> None:
        self._ticking.cancel()
        self._writer.close()
        self._backend.close()

    def _tick(self) -> None:
        self._ticking = asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)
        self._backend.tick()


@contextlib.contextmanager
def operator_errors(action: str) -> Iterator[None]:
    """Turn a database or file error into a refusal that quotes its cause, which only the operator may see."""
    try:
        yield
    except Outage as outage:
        raise Refused(f"Cannot {action}: {outage.cause}") from None
    except DBAPIError as error:
        raise Refused(f"Cannot {action}: {str(error.orig).splitlines()[0]}") from None
    except OSError as error:
        raise Refused(f"Cannot {action}: {error}") from None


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
        statement = sqlite_insert(table)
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
