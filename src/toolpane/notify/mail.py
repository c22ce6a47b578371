"""Mail that waits to be sent: notices of asks, gathered into one message for each person, and one-time links.

A notice is put into words only as it is sent, so nobody is asked for a decision that is no longer theirs to make.
"""

import asyncio
import hashlib
import logging
import secrets
import time
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select, update

from toolpane.approval import CALLER
from toolpane.notify import smtp
from toolpane.notify.events import Event, in_words
from toolpane.notify.smtp import Letter, NotSent
from toolpane.people import User
from toolpane.settings import Settings
from toolpane.store import asks, audit
from toolpane.store.asks import Ask
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Job, Lease, schedule
from toolpane.store.tables import mails, members, users

# How long a first notice waits for others to join it, and the least time between two messages to one person.
GATHER_SECONDS, QUIET_SECONDS = 20, 120
MAX_LISTED = 20
# About a day in all. A person's newer notices wait with a failed one, so no wait is long.
MAX_TRIES, MAX_RETRY_SECONDS = 100, 900
# For each worker.
MAX_CONNECTIONS = 4

log = logging.getLogger("toolpane")


class LinkMail(Struct, frozen=True):
    """An invitation or a reset link, and whom it is for."""

    kind: Literal["invitation", "reset"]
    email: str
    site_id: str | None
    # Says what it is for.
    text: str
    path: str
    token_hash: str


def wants_mail(connection: Connection, user_id: str) -> bool:
    return not connection.scalar(select(users.c.is_muted).filter_by(id=user_id))


def set_wants_mail(connection: Connection, user_id: str, wants: bool) -> None:
    connection.execute(update(users).filter_by(id=user_id).values(is_muted=not wants))


def queue(connection: Connection, ask: Ask, event: Event) -> None:
    found = _recipients(connection, ask, event)
    notice = {"site_id": ask.site_id, "ask_id": ask.id, "event": event}
    if rows := [notice | {"id": _new_id(), "user_id": each.id, "email": each.email} for each in found]:
        # Before the jobs: see `_settle`.
        connection.execute(insert(mails), rows)
    for each in found:
        schedule(connection, Job("mail", each.id), GATHER_SECONDS)


def queue_link(connection: Connection, vault: Vault, link: LinkMail, public_url: str) -> None:
    """The link is a credential, so its text waits encrypted. It goes if the link is used, replaced or withdrawn."""
    row = {"id": (mail_id := _new_id()), "email": link.email, "site_id": link.site_id, "event": link.kind}
    sealed = vault.seal(connection, f"{link.text}\n\n{public_url}{link.path}", mail_id)
    connection.execute(insert(mails).values(link_hash=link.token_hash, sealed=sealed, **row))
    schedule(connection, Job("link mail", mail_id))


class Mailer:
    def __init__(self, settings: Settings, vault: Vault) -> None:
        self._settings, self._vault, self._database = settings, vault, vault.database
        self._connections = asyncio.Semaphore(MAX_CONNECTIONS)

    async def send(self, lease: Lease) -> None:
        """Do the job `mail` or `link mail`: try once to send all that waits for it, as one message."""
        async with self._connections:
            rows, letter = await self._database.scan(self._compose, lease.job)
            try:
                if letter:
                    await smtp.send(self._settings, letter)
            except NotSent as failure:
                log.warning("Mail to %s was not sent: %s", rows[0].email, failure)
                await self._database.write(_fail, lease, rows, failure)
            else:
                await self._database.write(_settle, lease, rows, was_sent=bool(letter))

    def _compose(self, connection: Connection, job: Job) -> tuple[Sequence[Any], Letter | None]:
        rows = connection.execute(select(mails).where(_waiting_for(job)).order_by(mails.c.id)).all()
        if not (rows and self._settings.smtp_url):
            return rows, None
        first, letter_id = rows[0], hashlib.sha256("".join(row.id for row in rows).encode()).hexdigest()[:32]
        if first.sealed:
            subject = "You are invited to Toolpane" if first.event == "invitation" else "Set your Toolpane password"
            return rows, Letter(letter_id, first.email, subject, self._vault.open(first.sealed, first.id).split("\n"))
        notices = []
        # Of an ask's several notices, the last says it all.
        for ask_id, event in {row.ask_id: row.event for row in rows}.items():
            ask = asks.get(connection, ask_id)
            if ask and _recipients(connection, ask, event, users.c.id == job.subject):
                notices.append(
                    _Notice(ask.tool, ask.app, event, in_words(ask, event), ask.url(self._settings.public_url))
                )
        if not notices:
            return rows, None
        return rows, Letter(letter_id, first.email, _subject(notices), _body(notices, self._settings.public_url))


class _Notice(Struct, frozen=True):
    tool: str
    app: str
    event: Event
    text: str
    url: str


def _subject(notices: list[_Notice]) -> str:
    waiting = sum(each.event != "ask.closed" for each in notices)
    if len(notices) == 1:
        lead = {"ask.opened": "Waiting for you", "ask.reminder": "Still waiting for you", "ask.closed": "Ended"}
        return f"{lead[notices[0].event]}: {notices[0].tool} in {notices[0].app}"
    counts = {"waiting for you": waiting, "ended": len(notices) - waiting}
    return "Requests: " + ", ".join(f"{count} {state}" for state, count in counts.items() if count)


def _body(notices: list[_Notice], public_url: str) -> list[str]:
    listed = sorted(notices, key=lambda each: each.event == "ask.closed")[:MAX_LISTED]
    lines = [line for each in listed for line in (f"{each.text}.", each.url, "")]
    if more := len(notices) - len(listed):
        lines += [f"And {more} more, in your inbox:", f"{public_url}/asks", ""]
    return [*lines, f"To turn this mail off: {public_url}/account#mail"]


def _recipients(connection: Connection, ask: Ask, event: Event, *among: ColumnElement[bool]) -> list[User]:
    """List the members who should hear of an event as the ask now stands, and who have not turned mail off."""
    if event == "ask.closed":
        was_withdrawn = ask.status == "cancelled" and not ask.reason
        had_second_person = ask.needs_second_person or any(stage.by != CALLER for stage in ask.stages)
        if ask.is_open or was_withdrawn or ask.answerer_id == ask.caller_id or not had_second_person:
            return []
        approvers, done = [CALLER], set()
    elif ask.status == "pending":
        approvers, done = ask.answerers, {each.user_id for each in ask.approvals}
    else:
        return []
    query = select(users.c.id, users.c.email, members.c.role, members.c.groups).join_from(members, users)
    query = query.where(members.c.site_id == ask.site_id, users.c.is_muted.is_not(True), *among)
    if approvers == [CALLER]:
        query = query.where(users.c.id == ask.caller_id)
    people = (User(*row) for row in connection.execute(query.order_by(users.c.id)) if row.id not in done)
    return [person for person in people if any(each.includes(person, ask.caller_id) for each in approvers)]


def _new_id() -> str:
    """Make an id that sorts by time."""
    return f"{time.time_ns():016x}{secrets.token_hex(4)}"


def _waiting_for(job: Job) -> ColumnElement[bool]:
    return (mails.c.user_id if job.kind == "mail" else mails.c.id) == job.subject


def _settle(connection: Connection, lease: Lease, rows: Sequence[Any], *, was_sent: bool) -> None:
    """Remove mail that is dealt with. A person's job stays while they have more, or have just had a message."""
    is_persons = lease.job.kind == "mail"
    if is_persons:
        # A new notice refers to this row. So it is either seen below, or finds the job gone and schedules another.
        connection.execute(select(users.c.id).filter_by(id=lease.job.subject).with_for_update()).close()
    if rows:
        connection.execute(delete(mails).where(mails.c.id == bindparam("done")), [{"done": row.id} for row in rows])
    if is_persons and was_sent:
        lease.reschedule(connection, QUIET_SECONDS)
    elif connection.scalar(select(mails.c.id).where(_waiting_for(lease.job)).limit(1)):
        lease.reschedule(connection, GATHER_SECONDS)
    else:
        lease.finish(connection)


def _fail(connection: Connection, lease: Lease, rows: Sequence[Any], failure: NotSent) -> None:
    tries = max(row.tries for row in rows)
    if gives_up := failure.is_final or tries + 1 >= MAX_TRIES:
        # Notices that joined late get their own tries.
        _settle(connection, lease, [row for row in rows if failure.is_final or row.tries == tries], was_sent=False)
    elif lease.reschedule(connection, min(10 * 2**tries, MAX_RETRY_SECONDS)):
        connection.execute(update(mails).where(_waiting_for(lease.job)).values(tries=mails.c.tries + 1))
    if tries and not gives_up:
        return
    detail = f"{str(failure)[:300].rstrip('.')}. {'Giving up.' if gives_up else 'It will be retried.'}"
    for site_id in {row.site_id for row in rows}:
        about = {"target": rows[0].email, "outcome": "error", "detail": detail}
        audit.append(connection, audit.Record(time.time(), site_id, "Toolpane", "clock", "mail", **about))
