"""The audit record: who did what, through which door, and how it ended. It holds no arguments or results."""

import asyncio
import logging
from functools import cache

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, insert
from sqlalchemy.engine import Dialect

from toolpane.store.database import Database
from toolpane.store.tables import audit

FLUSH_SECONDS = 0.25
MAX_WAITING = 200_000

log = logging.getLogger("toolpane")


class Record(Struct, gc=False):
    """Its fields are in the order of the table's columns."""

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


def append(connection: Connection, *records: Record) -> None:
    """Write records in the transaction of the change that they describe."""
    connection.exec_driver_sql(_statement(connection.dialect), list(map(astuple, records)))


@cache
def _statement(dialect: Dialect) -> str:
    # Rows go to the driver as tuples: binding them by name would cost more than inserting them.
    positional = type(dialect)(paramstyle="qmark" if dialect.positional else "format")  # type: ignore[call-arg]
    return str(insert(audit).inline().compile(dialect=positional, column_keys=list(Record.__struct_fields__)))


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
        await self._database.write(append, record)

    async def flush(self) -> None:
        records, self._waiting = self._waiting, []
        self._any.clear()
        try:
            if records:
                await self._database.write(append, *records)
        except Exception:
            log.exception("Could not write %d audit records; trying again shortly", len(records))
            self._waiting[:0] = records[-MAX_WAITING:]
            self._any.set()

    async def flush_forever(self) -> None:
        while await self._any.wait():
            await asyncio.sleep(FLUSH_SECONDS)
            await self.flush()
