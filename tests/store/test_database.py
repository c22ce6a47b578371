import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from toolpane.errors import Refused
from toolpane.store import facts, tables
from toolpane.store.signals import announce

pytestmark = pytest.mark.anyio


async def test_the_migrations_make_exactly_the_tables(database):
    assert await database.scan(lambda c: compare_metadata(MigrationContext.configure(c), tables.metadata)) == []


async def test_data_from_a_newer_release_is_refused_untouched(database, connect):
    await database.write(lambda c: c.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'").close())
    with pytest.raises(Refused, match="newer Toolpane"):
        connect()
    assert await database.read(lambda c: c.exec_driver_sql("SELECT * FROM alembic_version").scalar()) == "9999"


async def test_a_failing_change_takes_none_of_its_group_with_it(database):
    def change(connection, number):
        facts.set_fact(connection, str(number), "set")
        if number % 7 == 0:
            raise ValueError(number)
        return number

    results = await asyncio.gather(*(database.write(change, n) for n in range(50)), return_exceptions=True)
    for number, result in enumerate(results):
        stored = await database.read(facts.get_fact, str(number))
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
