"""An approver's inbox and a site's evidence, with 100,000 approvals that are all that person's to decide."""

import time
from collections import defaultdict
from statistics import median

from sqlalchemy import insert, literal, select, text

from bench.cases.growth import page_milliseconds
from bench.client import MODERN, Session, connect
from bench.servers import EMAIL, SITE, toolpane
from bench.table import row
from tests.postgres import Cluster
from toolpane.store import ask_search, tables

ASKS, WAITING, VENDORS = 100_000, 200, 50
CLERK, EVIDENCE = "clerk@example.com", f"/admin/sites/{SITE}/approvals"
PAGES = {
    "the inbox": "/asks",
    "soonest to expire": "/asks?list=you&order=expiring",
    "decided, half way back": "/asks?list=decided&after={half_way}&after=0",
    "search for one invoice": "/asks?search=INV-612345",
    "search that finds nothing": "/asks?search=zeppelin",
    "search that finds one in 50": "/asks?search=vendorh",
    "search that finds all": "/asks?search=clerk",
    "an outcome that none has": "/asks?outcome=expired",
    "evidence": EVIDENCE,
    "evidence of one invoice": f"{EVIDENCE}?search=INV-612345",
}


def _fill(connection, now):
    """Copies the one ask. The newest wait, and the approver has rejected the rest."""
    first = dict(connection.execute(select(tables.asks)).mappings().one())
    approver = connection.scalar(select(tables.users.c.id).filter_by(email=EMAIL))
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
    connection.execute(insert(tables.asks), copies)
    connection.execute(
        insert(tables.ask_words), [each for rows in having.values() if len(rows) < ASKS for each in rows]
    )
    ask = tables.asks.c
    for word in (word for word, rows in having.items() if len(rows) == ASKS):
        of_all = select(ask.site_id, literal(word), ask.id).where(ask.id != first["id"])
        connection.execute(insert(tables.ask_words).from_select(["site_id", "word", "ask_id"], of_all))
    decided = select(ask.id, ask.stage, ask.answerer_id, *map(literal, [EMAIL, "reject", ""]), ask.closed_at)
    names = ["ask_id", "stage", "user_id", "email", "verdict", "comment", "at"]
    connection.execute(insert(tables.decisions).from_select(names, decided.where(ask.closed_at.is_not(None))))
    # PostgreSQL does this by itself within a minute. SQLite never does.
    if connection.dialect.name == "postgresql":
        connection.execute(text("ANALYZE"))


async def _compare(database, new_url):
    with toolpane("invoices", new_url()) as full, toolpane("invoices", new_url()) as empty:
        full.setup.user(CLERK, SITE)
        full.headers = f"Authorization: Bearer {full.setup.token(CLERK, SITE, 'invoices')}\r\n"
        await Session(full, MODERN, {}).call(await connect(full.port), "pay", invoice="INV-1", vendor="A", amount=1)
        full.setup.write(_fill, now := time.time())
        visits = [(target, await connect(target.port)) for target in (full, empty)]
        for name, pattern in PAGES.items():
            path = pattern.format(half_way=now - 5 * ASKS)
            loads = [[await page_milliseconds(*visit, path) for visit in visits] for _ in range(31)]
            ours, bare = (median(times) for times in zip(*loads, strict=True))
            yield row(f"{ASKS:,} approvals, {database}: {name}", ours, "ms", "empty", bare, 0.5)


async def inbox():
    async for each in _compare("SQLite", lambda: None):
        yield each
    cluster = Cluster().create()
    try:
        async for each in _compare("PostgreSQL", cluster.new_database):
            yield each
    finally:
        cluster.remove()
