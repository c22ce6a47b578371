"""Once all is calm again: compares what was acknowledged with what the database holds and what ran."""

import subprocess
import time
from collections import Counter

from sqlalchemy import select

from faults.stage import LEASE_SECONDS
from tests.postgres import programs, settings_of
from toolpane.store.tables import ask_bodies, asks, audit, conversations, entries, started_calls, storage

SETTLE_SECONDS = 10 * LEASE_SECONDS + 30


def check(stage, traffic):
    """Returns the promises that were broken, and some figures."""
    stuck = _settle(stage, traffic)
    traffic.refresh("last")
    values, stored, said, recorded = stage.setup.write(_read)
    runs = Counter(stage.ledger.read_text().split())
    broken = [*traffic.violations, *(f"{each} is stuck" for each in stuck), *_damage(stage)]
    broken += _check_writes(traffic, values, recorded)
    broken += _check_journal(runs, len(stage.setup.audit(target="note", kind="calls")))
    broken += _check_asks(traffic, stored, runs)
    broken += [f"the message {each[1]} is lost" for each in traffic.messages if each not in said]
    broken += [f"{name} ran {count} times" for name, count in runs.items() if count > 1]
    broken += [f"there were no {kind}, so nothing is shown" for kind, count in traffic.counts.items() if not count]
    interrupted = sum(ask.status == "interrupted" for ask in stored.values())
    figures = {**traffic.counts, "messages": len(traffic.messages)}
    figures["interrupted calls"] = len(stage.setup.audit(outcome="interrupted", kind="calls"))
    return broken, figures | {"errors": len(traffic.errors), "interrupted follow-ups": interrupted}


def _settle(stage, traffic):
    """Approves what conversations wait for, and reads none of them. Returns whatever does not come to an end."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        unfinished, awaited = stage.setup.write(_unfinished)
        if not unfinished or time.monotonic() > deadline:
            return unfinished
        for ask_id in awaited:
            traffic.answer(ask_id, "approve")
        time.sleep(0.5)


def _unfinished(connection):
    busy = select("conversation " + conversations.c.id).where(conversations.c.status != "idle")
    running = select("ask " + asks.c.id).where(asks.c.status == "running")
    awaited = select(asks.c.id).where(asks.c.status == "pending", asks.c.conversation_id.is_not(None))
    calling = select("a call of worker " + started_calls.c.worker)
    unfinished = [each for query in (busy, running, calling) for each in connection.scalars(query)]
    return unfinished, connection.scalars(awaited).all()


def _read(connection):
    rows = connection.execute(select(entries.c.conversation_id, entries.c.entry))
    return (
        dict(connection.execute(select(storage.c.key, storage.c.value)).all()),
        {
            ask.id: ask
            for ask in connection.execute(
                select(*asks.c["id", "status"], *ask_bodies.c["answer", "call"]).join_from(asks, ask_bodies)
            )
        },
        {(conversation_id, entry["text"]) for conversation_id, entry in rows if entry["kind"] == "user"},
        len(connection.execute(select(audit.c.id).filter_by(target="put", event="call", outcome="ok")).all()),
    )


def _check_writes(traffic, values, recorded):
    yield from (f"the write {name} is lost" for name in traffic.writes if f"value:{name}" not in values)
    least, most = len(traffic.writes), len(traffic.attempted_writes)
    if len(set(traffic.writes.values())) < least:
        yield "two atomic updates gave the same count"
    for what, count in {"the counter": int(values.get("count", 0)), "the audit": recorded}.items():
        if not least <= count <= most:
            yield f"{what} has {count} writes, where {least} were acknowledged and {most} sent"


def _check_journal(runs, recorded):
    """Each run of `note` that no approval held is in the audit, even if its worker was killed."""
    if (count := sum(name.endswith("-note") for name in runs.elements())) > recorded:
        yield f"`note` ran {count} times, and the audit has {recorded}"


def _check_asks(traffic, stored, runs):
    yield from (f"the ask {each} is lost" for each in {*traffic.asks, *traffic.answers} - stored.keys())
    for ask in stored.values():
        chosen, count = ask.answer and ask.answer["name"], runs[ask.call["values"]["name"]]
        if traffic.answers.get(ask.id, chosen) != chosen:
            yield f"the answer to {ask.id} is lost"
        if count and chosen != "approve":
            yield f"{ask.id} ran without approval"
        if not count and (chosen, ask.status) == ("approve", "answered"):
            yield f"{ask.id} is said to have run, and did not"


def _damage(stage):
    if stage.cluster:
        url = settings_of(stage.setup.data)["database_url"]
        command = [programs() / "pg_amcheck", "--install-missing", "--heapallindexed", url]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        return [done.stdout + done.stderr] if done.returncode else []
    found = stage.setup.write(lambda connection: connection.exec_driver_sql("PRAGMA integrity_check").scalars().all())
    return [each for each in found if each != "ok"]
