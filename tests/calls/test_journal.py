"""The journal on its own, on both databases."""

import asyncio

import pytest
from sqlalchemy import func, select

from tests.postgres import settings_of
from toolpane.calls.journal import Journal
from toolpane.jobs.scheduler import Scheduler
from toolpane.store.audit import Record
from toolpane.store.database import Database
from toolpane.store.database.outages import Outage, Unrecorded
from toolpane.store.tables import audit, started_calls

pytestmark = pytest.mark.anyio


@pytest.fixture
async def database(new_data):
    data = new_data()
    yield (database := Database(data, settings_of(data).get("database_url", "")))
    database.close()


@pytest.fixture
async def journal(database):
    scheduler = Scheduler(database, 15)
    yield (journal := Journal(database, scheduler, 15))
    await scheduler.close(0)
    await journal.close()


def record(target):
    return Record(1, None, "someone", "mcp", "call", target=target)


def stored(connection):
    """How many calls are under way, and the targets in the audit."""
    under_way = connection.scalar(select(func.count()).select_from(started_calls))
    return under_way, sorted(connection.scalars(select(audit.c.target)))


async def test_calls_share_commits_and_one_given_up_at_its_start_leaves_nothing(database, journal, monkeypatch):
    writes, write = [], database.write
    monkeypatch.setattr(database, "write", lambda *change: writes.append(change) or write(*change))
    targets = [f"{number:03}" for number in range(300)]
    given_up, *starts = (asyncio.create_task(journal.begin(record(each))) for each in ["given up", *targets])
    await asyncio.sleep(0)
    given_up.cancel()
    numbers = await asyncio.gather(*starts)
    assert (await database.read(stored))[0] >= 300
    await asyncio.gather(*map(journal.end, numbers, map(record, targets)))
    assert await database.read(stored) == (0, targets)
    assert len(writes) <= 3


async def test_while_nothing_can_be_written_no_call_starts_and_an_end_is_kept(database, journal):
    def rename(old, new):
        return database.write(
            lambda connection: connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}").close()
        )

    number = await journal.begin(record("ran"))
    await rename("started_calls", "away")
    with pytest.raises(Outage):
        await journal.begin(record("refused"))
    with pytest.raises(Unrecorded):
        await journal.end(number, record("ran"))
    await rename("away", "started_calls")
    await journal.close()
    assert await database.read(stored) == (0, ["ran"])
