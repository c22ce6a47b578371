"""What only a database across a network can do to a worker."""

import asyncio
import contextlib
import sys
import threading

import pytest
from sqlalchemy.exc import DBAPIError

from tests.postgres import KEY, PASSWORD, settings_of
from tests.store.relay import relay_to
from toolpane.errors import Refused
from toolpane.server.data import open_server_core
from toolpane.settings import from_environment
from toolpane.store.audit import Audit, Record
from toolpane.store.audit.search import Filter, search
from toolpane.store.database import postgres as backend
from toolpane.store.database import writer
from toolpane.store.database.outages import Unconfirmed, Unreachable, Unrecorded
from toolpane.store.database.signals import announce, until
from toolpane.store.server_metadata import get_metadata, set_metadata
from toolpane.store.storage import Storage

pytestmark = pytest.mark.anyio


@pytest.fixture
def data(postgres, tmp_path):
    return postgres.attach(tmp_path)


@pytest.fixture
def relay(postgres):
    with relay_to(postgres.port) as relay:
        yield relay


@pytest.fixture
async def far(data, postgres, relay, connect, database):
    """A worker that reaches the database through the relay."""
    yield connect(settings_of(data)["database_url"].replace(f":{postgres.port}/", f":{relay.port}/"))
    relay.mend()


async def test_no_query_runs_on_the_event_loop(database):
    for run in (database.read, database.scan, database.write):
        assert await run(lambda connection: threading.current_thread()) is not threading.current_thread()


async def test_an_outage_gives_clear_errors_and_ends_by_itself(far, relay, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE_SECONDS", 0.3)
    relay.cut()
    for attempt in (far.read(get_metadata, "a"), far.scan(get_metadata, "a"), far.write(set_metadata, "a", "lost")):
        with pytest.raises(Unreachable, match=r"^The database cannot be reached\. Try again shortly\.$"):
            await attempt
    relay.mend()
    assert await far.read(get_metadata, "a") is None
    await far.write(set_metadata, "a", "kept")
    assert await far.scan(get_metadata, "a") == "kept"


async def test_a_write_outlasts_a_short_outage(far, relay):
    relay.cut()
    asyncio.get_running_loop().call_later(0.3, relay.mend)
    await far.write(set_metadata, "a", "kept")
    assert await far.read(get_metadata, "a") == "kept"


async def test_a_silent_database_makes_caches_lapse_and_reads_fail(far, relay, monkeypatch):
    monkeypatch.setattr(backend, "READ_SECONDS", 0.2)
    with far.signals.watch("cache") as dropped, far.signals.watch("!order") as ordered:
        relay.flowing.clear()
        assert [await until(dropped, 10) for _ in range(2)] == [True, True]
        assert not ordered.is_set()
    with pytest.raises(Unreachable):
        await far.read(get_metadata, "a")


async def test_a_signal_sent_while_cut_off_is_made_up_for_and_later_ones_arrive(database, far, relay):
    with far.signals.watch("missed") as missed, far.signals.watch("!later") as later:
        relay.cut()
        await database.write(announce, "missed")
        relay.mend()
        await far.hear_others()
        assert missed.is_set()
        for _ in range(100):
            await database.write(announce, "!later")
            if await until(later, 0.1):
                return
    pytest.fail("it never listened again")


async def test_a_commit_whose_outcome_is_unknown_is_not_run_again(database, far, relay):
    runs = []

    def change(connection, name):
        runs.append(name)
        set_metadata(connection, name, "set")
        announce(connection, "changed")

    with far.signals.watch("changed") as changed:
        relay.hang_up_after = b"COMMIT"
        outcomes = await asyncio.gather(*(far.write(change, name) for name in "abcde"), return_exceptions=True)
        assert isinstance(outcomes[0], Unconfirmed) and changed.is_set()
    assert runs == list("abcde")
    assert await database.read(get_metadata, "a") == "set"


async def test_an_audit_batch_waits_out_an_outage_and_is_never_written_twice(far, relay, monkeypatch):
    monkeypatch.setattr(writer, "PATIENCE_SECONDS", 0)
    (audit := Audit(far)).note(Record(1, None, "someone", "mcp", "call"))
    relay.cut()
    with pytest.raises(Unrecorded, match="may have taken effect"):
        await audit.commit(Record(2, None, "someone", "mcp", "call"))
    await audit.flush()
    relay.mend()
    relay.hang_up_after = b"COMMIT"
    await audit.flush()
    await audit.flush()
    assert len((await far.scan(search, Filter(), 10)).entries) == 2


async def test_a_deadlock_between_nodes_is_survived(database, connect):
    met = threading.Barrier(2)

    def change(connection, first, second, tries):
        set_metadata(connection, first, first + second)
        if not tries:
            tries.append(met.wait(20))
        set_metadata(connection, second, first + second)

    await asyncio.gather(database.write(change, "a", "b", []), connect().write(change, "b", "a", []))
    assert await database.read(get_metadata, "a") == await database.read(get_metadata, "b")


async def test_groups_that_lock_in_opposite_orders_all_commit(database, connect):
    stores = [Storage(each, "local", "app") for each in (database, connect())]
    keys = [str(number) for number in range(20)]
    orders = zip(stores, (keys, keys[::-1]), strict=True)
    await asyncio.gather(*(store.update(key, lambda n: n + 1, 0) for store, order in orders for key in order * 3))
    assert await stores[0].query() == dict.fromkeys(keys, 6)


async def test_a_change_that_swallows_an_error_is_not_reported_as_saved(database):
    def change(connection):
        set_metadata(connection, "a", "set")
        with contextlib.suppress(DBAPIError):
            connection.exec_driver_sql("SELECT * FROM nowhere")

    with pytest.raises(DBAPIError):
        await database.write(change)


async def test_nul_fails_only_its_own_change(database):
    values = ["a", "b\0", "c"]
    outcomes = await asyncio.gather(
        *(database.write(set_metadata, each, each) for each in values), return_exceptions=True
    )
    assert list(map(str, outcomes)) == ["None", "Text cannot hold the NUL character.", "None"]
    with pytest.raises(Refused, match="NUL"):
        await database.read(get_metadata, "b\0")


async def test_each_mistake_in_the_settings_is_named_and_the_password_is_not(postgres, tmp_path, monkeypatch):
    url = postgres.url("postgres")
    mistakes = [
        (url, "", "the same TOOLPANE_SECRET_KEY"),
        (url.replace(PASSWORD, PASSWORD + "x"), KEY, "password authentication failed"),
        (url.replace(PASSWORD, PASSWORD + "%zz"), KEY, "`%25`"),
        (url.replace(PASSWORD, f"a@{PASSWORD}"), KEY, "`%40`"),
        (postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0").replace("ql:", ":"), KEY, "UTF8"),
    ]
    for wrong, key, cause in mistakes:
        monkeypatch.setenv("TOOLPANE_SECRET_KEY", key)
        with pytest.raises(Refused, match=cause) as refusal:
            async with open_server_core(from_environment(data=str(tmp_path), database_url=wrong)):
                pass
        assert PASSWORD not in str(refusal.value)


async def test_a_start_names_a_server_that_is_down(far, relay, connect):
    relay.cut()
    with pytest.raises(Refused, match=f"Cannot open the database: .*port {relay.port}"):
        connect(f"postgresql://toolpane:{PASSWORD}@127.0.0.1:{relay.port}/postgres")


async def test_a_start_names_the_missing_extra(connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, backend.__name__)
    with pytest.raises(Refused, match=r"toolpane\[postgres\]"):
        connect()
