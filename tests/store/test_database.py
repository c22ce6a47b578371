import asyncio
import runpy
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations

from tests.servers import toolpane
from toolpane.errors import Refused, Unavailable
from toolpane.store import server_metadata, tables
from toolpane.store.audit import Audit, Record
from toolpane.store.audit.search import Filter, search
from toolpane.store.database import Database
from toolpane.store.database.signals import announce

pytestmark = pytest.mark.anyio


async def test_the_migrations_make_exactly_the_tables(database):
    assert await database.scan(lambda c: compare_metadata(MigrationContext.configure(c), tables.metadata)) == []


async def test_data_from_a_newer_release_is_refused_untouched(database, connect):
    await database.write(lambda c: c.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'").close())
    with pytest.raises(Refused, match="newer Toolpane"):
        connect()
    assert await database.read(lambda c: c.exec_driver_sql("SELECT * FROM alembic_version").scalar()) == "9999"


async def test_stored_addresses_are_brought_into_nfc_unless_that_is_taken(database):
    [path] = Path(tables.__file__).parent.glob("migrations/versions/*_form_submissions.py")

    def migrate_again(connection):
        tables.submissions.drop(connection)
        for number, name in enumerate(["e\u0301", "a\u0301", "\u00e1"]):
            connection.execute(tables.users.insert().values(id=str(number), email=f"{name}@x", created_at=0))
        with Operations.context(MigrationContext.configure(connection)):
            runpy.run_path(str(path))["upgrade"]()

    await database.write(migrate_again)
    rows = await database.read(lambda c: c.execute(tables.users.select().order_by("id")).all())
    assert [row.email for row in rows[:3]] == ["\u00e9@x", "a\u0301@x", "\u00e1@x"]


async def test_a_failing_change_takes_none_of_its_group_with_it(database):
    def change(connection, number):
        server_metadata.set_metadata(connection, str(number), "set")
        if number % 7 == 0:
            raise ValueError(number)
        return number

    results = await asyncio.gather(*(database.write(change, n) for n in range(50)), return_exceptions=True)
    for number, result in enumerate(results):
        stored = await database.read(server_metadata.get_metadata, str(number))
        assert (type(result), stored) == ((int, "set") if number % 7 else (ValueError, None))


async def test_a_signal_reaches_this_worker_and_others_only_if_committed(database, connect):
    other = connect()

    def undone(connection):
        announce(connection, "undone")
        raise ValueError

    with (
        database.signals.watch("done") as here,
        other.signals.watch("done") as there,
        other.signals.watch("undone") as never,
    ):
        with pytest.raises(ValueError):
            await database.write(undone)
        await database.write(announce, "done")
        assert here.is_set()
        await other.hear_others()
        assert (there.is_set(), never.is_set()) == (True, False)


async def test_hearing_others_misses_no_committed_signal(database, connect):
    other = connect()
    for number in range(50):
        with other.signals.watch(topic := f"!{number}") as heard:
            await database.write(announce, topic)
            await other.hear_others()
            assert heard.is_set()


def test_workers_that_start_together_migrate_once(data):
    with ThreadPoolExecutor() as threads:
        started = list(threads.map(lambda slug: toolpane(data, "site", "add", slug), "abc"))
    assert [each.returncode for each in started] == [0, 0, 0], [each.stderr for each in started]


async def test_two_workers_that_check_and_then_insert_both_succeed(database, connect):
    def add(connection, name):
        if not server_metadata.get_metadata(connection, name):
            connection.execute(tables.server_metadata.insert().values(name=name, value="set"))
            return 1
        return 0

    workers = [database, connect()]
    assert [sum(await asyncio.gather(*(each.write(add, str(n)) for each in workers))) for n in range(30)] == [1] * 30


async def test_odd_text_keeps_no_record_out_of_the_audit(database):
    audit = Audit(database)
    for target in ("a\0b", "half \ud800", "plain"):
        audit.note(Record(1, None, "someone", "mcp", "call", target=target))
    await audit.flush()
    found = await database.scan(search, Filter(), 10)
    assert {each.target for each in found.entries} == {"a\ufffdb", "half \ufffd", "plain"}


async def test_a_full_sqlite_refuses_writes_until_there_is_room(tmp_path):
    def limit(connection, pages):
        connection.exec_driver_sql(f"PRAGMA max_page_count={pages}").close()

    with closing(Database(tmp_path)) as database:
        await database.write(limit, 1)
        with pytest.raises(Unavailable, match="disk is full"):
            await database.write(server_metadata.set_metadata, "large", "x" * 100_000)
        assert await database.read(server_metadata.get_metadata, "large") is None
        await database.write(limit, 10**6)
        await database.write(server_metadata.set_metadata, "large", "x" * 100_000)


@pytest.mark.parametrize("name", ["toolpane.db", "toolpane.db-wal"])
@pytest.mark.parametrize("is_replaced", [False, True])
async def test_a_deleted_sqlite_file_fails_writes_and_is_named_in_the_log(
    tmp_path, caplog, monkeypatch, name, is_replaced
):
    monkeypatch.setattr("toolpane.store.database.outages.LOG_EVERY_SECONDS", 0)
    with closing(Database(tmp_path)) as database:
        moved = (file := tmp_path / name).rename(tmp_path / "moved")
        if is_replaced:
            file.touch()
        with pytest.raises(Unavailable, match="deleted or replaced"):
            await database.write(server_metadata.set_metadata, "a", "lost")
        with pytest.raises(Unavailable, match="deleted or replaced"):
            await database.scan(server_metadata.get_metadata, "a")
        assert str(file) in caplog.text and file.exists() == is_replaced
        moved.replace(file)
        await database.write(server_metadata.set_metadata, "b", "kept")
        assert [await database.read(server_metadata.get_metadata, each) for each in "ab"] == [None, "kept"]


async def test_an_old_sqlite_is_refused_by_its_version(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Refused, match=r"needs SQLite 3\.35 or later"):
        Database(tmp_path)
    assert not list(tmp_path.iterdir())
