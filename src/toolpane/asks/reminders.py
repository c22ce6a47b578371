"""The jobs of a stage that waits too long: its reminders, and its escalation."""

import time

from sqlalchemy import Connection

from toolpane.notify.outbox import Outbox
from toolpane.store import asks, audit
from toolpane.store.database import Database
from toolpane.store.jobs import Lease, schedule


async def remind(database: Database, outbox: Outbox, lease: Lease) -> None:
    """Do the job `remind` or `escalate`. An ask that leaves a stage takes that stage's jobs away."""
    await database.write(_remind, outbox, lease)


def _remind(connection: Connection, outbox: Outbox, lease: Lease) -> None:
    ask = asks.lock(connection, lease.job.subject)
    if not (lease.finish(connection) and ask and ask.status == "pending" and ask.expires_at > time.time()):
        return
    stage = ask.stages[ask.stage]
    if lease.job.kind == "escalate" and stage.escalate:
        ask = asks.change(connection, ask, escalated_to=stage.escalate.to)
    elif stage.remind:
        schedule(connection, lease.job, stage.remind)
    audit.append(connection, ask.record("Toolpane", "clock", lease.job.kind, detail=ask.answerer_in_words))
    outbox.tell(connection, ask, "ask.reminder")
