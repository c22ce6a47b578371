"""An approver's inbox and a site's evidence, with 100,000 approvals that are all that person's to decide."""

import time
from collections import defaultdict
from statistics import median

import psutil
from sqlalchemy import insert, literal, select

from bench.client import MODERN, Session, check, connect
from bench.servers import EMAIL, SITE, toolpane
from bench.table import row
from tests.postgres import Cluster
from toolpane.sites.members import find_user
from toolpane.store import ask_search, tables

ASKS, WAITING, VENDORS, LOADS = 100_000, 200, 50, 12
CLERK, EVIDENCE = "clerk@example.com", f"/admin/sites/{SITE}/approvals"
PAGES = {
    "the inbox": "/asks",
    "soonest to expire": "/asks?list=you&order=expiring",
    "decided, half way back": "/asks?list=decided&after={half_way}&after=0",
    "search for one invoice": "/asks?search=INV-612345",
    "search that finds nothing": "/asks?search=zeppelin",
    "search that finds one in 50": "/asks?search=vendorha",
    "two common words that no ask shares": "/asks?search=vendorha+vendorka",
    "search that finds all": "/asks?search=clerk",
    "an outcome that none has": "/asks?outcome=expired",
    "evidence": EVIDENCE,
    "evidence of one in 50": f"{EVIDENCE}?search=vendorha",
    "evidence of one invoice": f"{EVIDENCE}?search=INV-612345",
}


def _fill(setup, now):
    """Copies the one ask. The newest wait, and the approver has rejected the rest."""
    first = setup.write(lambda connection: dict(connection.execute(select(tables.asks)).mappings().one()))
    approver = setup.write(find_user, EMAIL)
    copies, having = [], defaultdict(list)
    for n in range(ASKS):
        at, vendor = now - 10 * n, "Vendor" + chr(97 + n % VENDORS % 25) + chr(97 + n % VENDORS // 25)
        values = {"invoice": f"INV-{600_000 + n}", "vendor": vendor, "amount": n * 7 % 9000}
        preview, searched = ask_search.summarize("Run pay?", ["invoices", CLERK], ask_search.fields_in(values))
        ask = first | {"id": f"{int(at):08x}{n:016x}", "created_at": at, "expires_at": at + 604_800}
        ask |= {"fingerprint": None, "preview": preview, "search_text": searched}
        if n >= WAITING:
            answer = {"name": "reject", "component_id": "reject", "data_model": {}, "at": at, "email": EMAIL}
            ask |= {"status": "answered", "closed_at": at, "answerer_id": approver, "answer_summary": answer}
        copies.append(ask)
        for word in set(searched.split()):
            having[word].append({"site_id": ask["site_id"], "word": word, "ask_id": ask["id"]})
    setup.write(_insert, first, copies, having)


def _insert(connection, first, copies, having):
    for start in range(0, ASKS, 5000):
        connection.execute(insert(tables.asks), copies[start : start + 5000])
    words = [each for rows in having.values() if len(rows) < ASKS for each in rows]
    for start in range(0, len(words), 20_000):
        connection.execute(insert(tables.ask_words), words[start : start + 20_000])
    ask = tables.asks.c
    for word in (word for word, rows in having.items() if len(rows) == ASKS):
        of_all = select(ask.site_id, literal(word), ask.id).where(ask.id != first["id"])
        connection.execute(insert(tables.ask_words).from_select(["site_id", "word", "ask_id"], of_all))
    decided = select(ask.id, ask.stage, ask.answerer_id, *map(literal, [EMAIL, "reject", ""]), ask.closed_at)
    names = ["ask_id", "stage", "user_id", "email", "verdict", "comment", "at"]
    connection.execute(insert(tables.decisions).from_select(names, decided.where(ask.closed_at.is_not(None))))


async def _milliseconds(target, connection, path):
    """The CPU for one load, that of a database server included."""
    before = target.cpu_seconds()
    for _ in range(LOADS):
        check(await connection.request(f"GET {path}", target.cookie), b"</html>")
    return (target.cpu_seconds() - before) / LOADS * 1000


async def _compare(database, cluster=None):
    urls = [cluster and cluster.new_database() for _ in range(2)]
    with toolpane("invoices", urls[0]) as full, toolpane("invoices", urls[1]) as empty:
        full.setup.user(CLERK, SITE)
        full.headers = f"Authorization: Bearer {full.setup.token(CLERK, SITE, 'invoices')}\r\n"
        await Session(full, MODERN, {}).call(await connect(full.port), "pay", invoice="INV-1", vendor="A", amount=1)
        _fill(full.setup, now := time.time())
        if cluster:
            # PostgreSQL would do this by itself, in the middle of the measurement.
            full.setup.run(lambda core: core.database.scan(lambda each: each.exec_driver_sql("VACUUM ANALYZE").close()))
            for target in (full, empty):
                target.processes.append(psutil.Process(cluster.pid))
        for name, pattern in PAGES.items():
            path = pattern.format(half_way=now - 5 * ASKS)
            loads = [
                [await _milliseconds(each, await connect(each.port), path) for each in (full, empty)] for _ in range(5)
            ]
            ours, bare = (median(times) for times in zip(*loads, strict=True))
            yield row(f"{ASKS:,} approvals, {database}: {name}", ours, "ms", "empty", bare, 0.5)


async def inbox():
    async for each in _compare("SQLite"):
        yield each
    cluster = Cluster().create()
    try:
        async for each in _compare("PostgreSQL", cluster):
            yield each
    finally:
        cluster.remove()
