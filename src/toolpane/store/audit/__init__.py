"""The audit record: who did what, through which door, and how it ended. It holds no arguments or results."""

import asyncio
import contextlib
import logging
import re
from functools import cache
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, Table, insert
from sqlalchemy.engine import Dialect

from toolpane.store.database import Database
from toolpane.store.database.outages import Outage, Unconfirmed, Unrecorded
from toolpane.store.tables import audit

FLUSH_SECONDS = 0.25
MAX_BATCH = 5000
MAX_WAITING = 200_000
# A statement takes this many rows, or else up to a few. After each, the writer must win the interpreter back from the
# event loop, and each size is compiled and kept.
MANY_ROWS, FEW_ROWS = 256, 32

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

log = logging.getLogger("toolpane")


class Record(Struct, gc=False):
    """One row of the audit. Its fields are in the order of the table's columns."""

    at: float
    site_id: str | None
    actor: str
    door: str
    event: str
    app: str | None = None
    version: str | None = None
    target: str | None = None
    outcome: str = "ok"
    milliseconds: float | None = None
    ask_id: str | None = None
    detail: str | None = None
    chain_id: str | None = None


def append(connection: Connection, *records: Record) -> None:
    """Write records in the transaction of the change that they describe."""
    insert_rows(connection, audit, Record.__struct_fields__, _storable(list(map(astuple, records))))


def insert_rows(connection: Connection, table: Table, columns: tuple[str, ...], rows: list[tuple[Any, ...]]) -> None:
    """Insert rows in few statements. The columns must be in the table's order."""
    done = 0
    while left := len(rows) - done:
        size = MANY_ROWS if left >= MANY_ROWS else min(left, FEW_ROWS)
        values = tuple(chain.from_iterable(rows[done : (done := done + size)]))
        connection.exec_driver_sql(_statement(connection.dialect, table, columns, size), values)


def _storable(rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """A record may quote what a caller sent. A NUL or half a character in it must not keep it out of the log."""
    with contextlib.suppress(UnicodeEncodeError):
        if rb"\u0000" not in msgspec.json.encode(rows):
            return rows
    return [tuple(_UNSTORABLE.sub("\ufffd", each) if isinstance(each, str) else each for each in row) for row in rows]


@cache
def _statement(dialect: Dialect, table: Table, columns: tuple[str, ...], rows: int) -> str:
    # Rows go to the driver as tuples: binding them by name would cost more than inserting them.
    positional = type(dialect)(paramstyle="qmark" if dialect.positional else "format")  # type: ignore[call-arg]
    return str(insert(table).values([dict.fromkeys(columns, "")] * rows).inline().compile(dialect=positional))


class Audit:
    """Batches the records of calls that changed nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: list[Record] = []
        self._any = asyncio.Event()

    def note(self, record: Record) -> None:
        if not self._waiting:
            self._any.set()
        self._waiting.append(record)

    async def commit(self, record: Record) -> None:
        """Return once the record is on disk."""
        try:
            await self._database.write(append, record)
        except Outage as outage:
            if not isinstance(outage, Unconfirmed):
                self.note(record)
            raise Unrecorded(outage.cause) from None

    async def flush(self) -> None:
        records, self._waiting = self._waiting, []
        self._any.clear()
        try:
            while records:
                await self._database.write(append, *records[:MAX_BATCH])
                del records[:MAX_BATCH]
        except Unconfirmed:
            log.error("Up to %d audit records may be lost", min(len(records), MAX_BATCH))
            self._put_back(records[MAX_BATCH:])
        except asyncio.CancelledError:
            self._put_back(records[MAX_BATCH:])  # the writer still has the first batch
            raise
        except Exception as error:
            if not isinstance(error, Outage):
                log.exception("Could not write %d audit records; trying again shortly", len(records))
            self._put_back(records)

    async def close(self) -> None:
        await self.flush()
        if self._waiting:
            log.error("%d audit records are lost, since the database would not take them", len(self._waiting))

    async def flush_forever(self) -> None:
        while await self._any.wait():
            await asyncio.sleep(FLUSH_SECONDS)
            await self.flush()

    def _put_back(self, records: list[Record]) -> None:
        if len(records) > MAX_WAITING:
            log.error("%d audit records are lost, since too many are waiting", len(records) - MAX_WAITING)
        self._waiting[:0] = records[-MAX_WAITING:]
        self._any.set()
