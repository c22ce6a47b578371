import asyncio
import time
from functools import partial

import pytest
from sqlalchemy import insert, select, update

from tests.servers import APPS
from tests.sites.setup import Setup
from toolpane.access import Caller
from toolpane.calls.call import Call
from toolpane.jobs.scheduler import Scheduler
from toolpane.server import retention
from toolpane.store import jobs, tables
from toolpane.store.audit import Record, append
from toolpane.store.database import insert_new
from toolpane.store.storage import Storage
from toolpane.store.tables import conversations

DAY = 86_400


def column(connection, wanted):
    return sorted(connection.scalars(select(wanted)))


@pytest.mark.anyio
async def test_what_is_old_goes_in_batches_and_the_rest_stays(database, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 3)
    now, store = time.time(), Storage(database, "local", "app")
    await asyncio.gather(*(store.set(f"gone {n}", n, ttl=-1) for n in range(10)), store.set("for ever", 1))
    await store.set("for now", 1, ttl=60)
    clients = [("unused", 31, False), ("new", 29, False), ("allowed", 900, True)]
    rows = [{"id": name, "created_at": now - days * DAY, "was_allowed": allowed} for name, days, allowed in clients]
    await database.write(lambda c: c.execute(insert(tables.clients).values(name="", redirect_uris=[]), rows).close())
    ages = [("install", 20), *[("call", 11)] * 7, ("answer", 9)]
    await database.write(append, *(Record(now - days * DAY, None, "", "", event) for event, days in ages))

    await retention.clean(database, 10)
    assert await database.read(column, tables.storage.c.key) == ["for ever", "for now"]
    assert await database.read(column, tables.clients.c.id) == ["allowed", "new"]
    assert await database.read(column, tables.audit.c.event) == ["answer", "install"]


def test_asks_go_once_long_closed_and_connections_with_their_last_token(data):
    setup = Setup(data)
    site = setup.site("acme")
    user_id = setup.user("member@example.com", "acme")
    setup.install(APPS / "office", "acme", expose=True)
    for name, days in {"brief": 1e-9, "lasting": None}.items():
        setup.token("member@example.com", "acme", "office", name, days)
    states = [("pending", None), ("running", 1), ("cancelled", time.time()), ("answered", 1)]

    async def work(core):
        caller = Caller(*await core.access.member(site.id, user_id), "test")
        for amount, (status, closed_at) in enumerate(states):
            ask = (await core.calls.perform(Call(caller, "office", "pay", {"ledger": "", "amount": amount}))).ask
            change = update(tables.asks).filter_by(id=ask.id).values(status=status, closed_at=closed_at, created_at=1)
            await core.database.write(lambda connection, change=change: connection.execute(change).close())
        await retention.clean(core.database, 10)

    setup.run(work)
    assert setup.write(column, tables.asks.c.status) == ["cancelled", "pending", "running"]
    assert setup.write(column, tables.connections.c.name) == ["lasting"]


@pytest.mark.anyio
async def test_one_worker_cleans_each_hour(database, connect, monkeypatch):
    cleaned, workers = [], [Scheduler(each, 10) for each in (database, connect())]
    monkeypatch.setattr(retention, "clean", lambda *_: asyncio.sleep(0, cleaned.append(1)))
    for worker in workers:
        worker.handle("retention", partial(retention.clean_hourly, database, 10))
        await database.write(jobs.schedule, jobs.Job("retention"))
    while max((await database.read(jobs.upcoming, ["retention"])).values()) < retention.EVERY_SECONDS - 60:
        await asyncio.sleep(0.01)
    await asyncio.gather(*(worker.close(1) for worker in workers))
    assert len(cleaned) == 1


@pytest.mark.anyio
async def test_only_conversations_that_no_member_can_open_go(database):
    fixed = {"site_id": "local", "agent_id": "a", "title": "", "status": "idle", "revision": 0, "length": 0}
    rows = [("member's", "local", 1), ("old", "visitor:a:1", 1), ("recent", "visitor:a:2", time.time())]
    for name, user_id, at in rows:
        await database.write(
            insert_new, conversations, id=name, user_id=user_id, updated_at=at, stopped=False, turn={}, **fixed
        )
    await retention.clean(database, 10)
    assert await database.read(column, conversations.c.id) == ["member's", "recent"]
