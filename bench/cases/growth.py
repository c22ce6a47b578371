"""A server with much data, and one with many clients that wait."""

import asyncio
import time
from statistics import median

from msgspec.json import decode
from sqlalchemy import insert, select

from bench.cases.calls import ask_and_answer, show_card
from bench.client import MODERN, Session, check, connect
from bench.load import compare
from bench.servers import SITE, toolpane
from bench.table import row
from toolpane.accounts.tokens import hashed
from toolpane.store import tables

SITES, TOKENS, ASKS, RECORDS, WAITERS = 1000, 100_000, 100_000, 1_000_000, 1000
PAGES = [
    *("/", "/studio", "/asks", "/asks/{ask}", "/account"),
    *(f"/admin{path}" for path in ("", "/people", "/library", "/audit", "/audit?ask_id={ask}")),
    *(f"/admin/sites/{SITE}/{path}" for path in ("apps", "apps/cards", "members", "settings", "audit")),
]


def _fill(connection):
    """Adds sites that are copies of the one there is, each with a user and an equal share of the rest."""

    def add(table, changes):
        original = dict(connection.execute(select(table)).mappings().first())
        connection.execute(insert(table), [original | each for each in changes])

    def spread(count):
        return ((hashed(str(n)), f"site-{n % SITES}", f"user-{n % SITES}") for n in range(count))

    add(tables.sites, ({"id": site, "slug": site} for _, site, _ in spread(SITES)))
    add(tables.users, ({"id": u, "email": f"{u}@example.com", "is_org_admin": False} for _, _, u in spread(SITES)))
    add(tables.members, ({"site_id": site, "user_id": user} for _, site, user in spread(SITES)))
    for table in (tables.products, tables.installations, tables.switches):
        add(table, ({"site_id": site} for _, site, _ in spread(SITES)))
    add(tables.connections, ({"id": id, "site_id": site, "user_id": user} for id, site, user in spread(TOKENS)))
    add(tables.tokens, ({"hash": id, "connection_id": id} for id, _, _ in spread(TOKENS)))
    add(tables.asks, ({"id": id[:24], "site_id": site, "caller_id": user} for id, site, user in spread(ASKS)))
    call = {"id": None, "event": "call", "app": "cards", "target": "show_card"}
    add(tables.audit, (call | {"site_id": site} for _, site, _ in spread(SITES)))
    columns = [column for column in tables.audit.columns if column.name != "id"]
    copies = (
        select(*columns)
        .join(tables.sites, tables.sites.c.id.like("site-%"))
        .where(tables.audit.c.site_id.like("site-%"))
    )
    connection.execute(insert(tables.audit).from_select(columns, copies.limit(RECORDS - SITES)))


async def _open_ask(session, connection):
    """A client with no way to prompt leaves its ask pending."""
    return decode(await session.call(connection, "ask_name", question="Name?"))["result"]["_meta"]["toolpane/ask"]["id"]


async def _page_milliseconds(target, connection, path):
    started = time.perf_counter()
    check(await connection.request(f"GET {path}", target.cookie), b"</html>")
    return (time.perf_counter() - started) * 1000


async def growth():
    with toolpane("cards") as full, toolpane("cards") as empty:
        asks = {each: await _open_ask(Session(each, MODERN, {}), await connect(each.port)) for each in (full, empty)}
        full.setup.write(_fill)
        visits = [(target, await connect(target.port), ask) for target, ask in asks.items()]
        pages = {}
        for path in PAGES:
            loads = [[await _page_milliseconds(*at, path.format(ask=ask)) for *at, ask in visits] for _ in range(15)]
            pages[path] = [median(times) for times in zip(*loads, strict=True)]
        worst = max(pages, key=lambda path: pages[path][0] / pages[path][1])
        for path, (ours, bare) in pages.items():
            if path == worst or ours > 2 * bare:
                name = f"full database: `{path}`" + (f", the worst of {len(pages)} pages" if path == worst else "")
                yield row(name, ours, "ms", "empty", bare, 0.5)
        for name, work in [("card", show_card), ("open and answer an ask", ask_and_answer)]:
            ours, bare = await compare(work, (full, MODERN), (empty, MODERN))
            yield row(f"full database: {name}", ours, "µs", "empty", bare, 1 / 1.2)


async def waiters():
    """One whole wait of 25 seconds, so the cost of asking again is counted."""
    with toolpane("cards") as ours, toolpane("cards") as idle:
        session = Session(ours, MODERN, {})
        connections = [await connect(ours.port) for _ in range(WAITERS)]
        asks = await asyncio.gather(*(_open_ask(session, each) for each in connections))
        await asyncio.sleep(1)
        before, started = [ours.cpu_seconds(), idle.cpu_seconds()], time.monotonic()
        waits = (session.call(each, "wait_for_answer", id=ask) for each, ask in zip(connections, asks, strict=True))
        for reply in await asyncio.gather(*waits):
            check(reply, b'"status":"pending"')
        spent = [target.cpu_seconds() - at for target, at in zip((ours, idle), before, strict=True)]
        for name, seconds in zip([f"{WAITERS:,} idle waiters", "an idle server"], spent, strict=True):
            yield row(name, seconds / (time.monotonic() - started) * 100, "% of a core")
