"""Stored jobs: work that some worker must do once it is due, and the lease under which one does it.

Times come from the database's clock, so a node whose own is wrong neither loses its leases nor takes others'.
"""

import secrets
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Double, FunctionElement, bindparam, delete, select, update
from sqlalchemy.ext.compiler import compiles

from toolpane.store.database import insert_new, upsert
from toolpane.store.database.signals import announce
from toolpane.store.tables import jobs

Kind = Literal[
    "follow-up",
    "timeout",
    "poll",
    "remind",
    "escalate",
    "turn",
    "ending",
    "delivery",
    "mail",
    "link mail",
    "retention",
    "calls",
]

SCHEDULED = "jobs"


class Now(FunctionElement[float]):
    """The time by the database's clock."""

    type = Double()
    inherit_cache = True


@compiles(Now)
def _now(element: Now, compiler: Any, **options: Any) -> str:
    if compiler.dialect.name == "sqlite":
        return "((julianday('now') - 2440587.5) * 86400)"
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"


_IN_SECONDS = Now() + bindparam("seconds", type_=Double())
_THIS = [jobs.c[name] == bindparam(f"job_{name}") for name in ("kind", "subject", "part")]
_OURS = [*_THIS, jobs.c.lease == bindparam("token")]
_SET = update(jobs).values(due_at=_IN_SECONDS, lease=bindparam("holder"))
_TAKE, _CLAIM, _RESCHEDULE = _SET.where(*_THIS), _SET.where(*_THIS, jobs.c.due_at <= Now()), _SET.where(*_OURS)
_HELD = select(jobs.c.lease).where(*_OURS).with_for_update()
_FINISH = delete(jobs).where(*_OURS)
_NEXT = (
    select(jobs.c.kind, jobs.c.subject, jobs.c.part, jobs.c.due_at - Now())
    .where(jobs.c.kind.in_(bindparam("kinds", expanding=True)))
    .order_by(jobs.c.due_at)
    .limit(100)
)


class Job(Struct, frozen=True):
    kind: Kind
    # The id of what it works on, such as an ask or a conversation.
    subject: str = ""
    # Tells apart one subject's jobs of one kind, such as the polls of an ask's two Loaders.
    part: str = ""

    @property
    def _key(self) -> dict[str, str]:
        return {"job_kind": self.kind, "job_subject": self.subject, "job_part": self.part}


class Lease(Struct, frozen=True):
    """One worker's sole right to do a job. It lapses unless it is renewed, and the job is then due again."""

    job: Job
    token: str

    def is_held(self, connection: Connection) -> bool:
        """Check the lease, and keep others from taking it until the transaction ends."""
        return connection.execute(_HELD, self.job._key | {"token": self.token}).first() is not None

    def finish(self, connection: Connection) -> bool:
        """Remove the job. Returns false, and does nothing, if the lease is lost."""
        return connection.execute(_FINISH, self.job._key | {"token": self.token}).rowcount == 1

    def reschedule(self, connection: Connection, seconds: float) -> bool:
        """Let go of the job, and make it due again later. Returns false, and does nothing, if the lease is lost."""
        announce(connection, SCHEDULED)
        values = {"token": self.token, "holder": None, "seconds": seconds}
        return connection.execute(_RESCHEDULE, self.job._key | values).rowcount == 1


class LeaseLost(Exception):
    """The job is no longer this worker's to do."""


def schedule(connection: Connection, job: Job, seconds: float = 0) -> None:
    """Make a job due in so many seconds, unless it is already scheduled or under way."""
    if insert_new(connection, jobs, **asdict(job), due_at=0):
        connection.execute(_TAKE, job._key | {"holder": None, "seconds": seconds})
        announce(connection, SCHEDULED)


def unschedule(connection: Connection, job: Job) -> None:
    """Remove a job. A worker that is doing it loses its lease."""
    connection.execute(delete(jobs).where(*_THIS), job._key)


def take(connection: Connection, job: Job, seconds: float) -> Lease:
    """Lease a job to this worker, whether it is new, scheduled or another's."""
    insert_new(connection, jobs, **asdict(job), due_at=0)
    connection.execute(_TAKE, job._key | {"holder": (token := secrets.token_hex(8)), "seconds": seconds})
    return Lease(job, token)


def hold(connection: Connection, lease: Lease, seconds: float) -> None:
    """Make a lease good for so many seconds, even if it has lapsed or its job has been done."""
    upsert(connection, jobs, **asdict(lease.job), due_at=0, lease=lease.token)
    renew(connection, [lease], seconds)


def claim(connection: Connection, job: Job, seconds: float) -> Lease | None:
    """Lease a job to this worker if it is due. Of all who try, one gets it."""
    values = {"holder": (token := secrets.token_hex(8)), "seconds": seconds}
    return Lease(job, token) if connection.execute(_CLAIM, job._key | values).rowcount else None


def renew(connection: Connection, leases: Collection[Lease], seconds: float) -> None:
    held = update(jobs).where(jobs.c.lease.in_([each.token for each in leases]))
    connection.execute(held.values(due_at=_IN_SECONDS), {"seconds": seconds})


def upcoming(connection: Connection, kinds: Collection[Kind]) -> dict[Job, float]:
    """List the jobs that are due first, each with the seconds until it is."""
    rows = connection.execute(_NEXT, {"kinds": list(kinds)})
    return {Job(kind, subject, part): seconds for kind, subject, part, seconds in rows}
