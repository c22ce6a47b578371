"""Limits how often a password or a token may be guessed. The count is in the database, so it holds across workers."""

import math
import time

from sqlalchemy import Connection, delete, select, update

from toolpane.accounts.tokens import hashed
from toolpane.store.database import insert_new
from toolpane.store.tables import sign_in_attempts as attempts

MAX_ATTEMPTS = 10
SECONDS = 15 * 60


def at_address(email: str | None, browser: str = "") -> str:
    """The subject under which wrong passwords for an address count: from one browser, or from all unknown ones."""
    return f"{browser}:{email}"


def spend(connection: Connection, subject: str) -> int:
    """Count an attempt before it is checked, so that a burst gains nothing. Returns the minutes to wait, or 0."""
    # People type their password into the wrong field, so what was typed is not kept.
    now, ours = time.time(), attempts.c.subject == hashed(subject)
    connection.execute(delete(attempts).where(ours, attempts.c.at <= now - SECONDS))
    insert_new(connection, attempts, subject=hashed(subject), count=0, at=now)
    counted = update(attempts).where(ours, attempts.c["count"] < MAX_ATTEMPTS).values(count=attempts.c["count"] + 1)
    return 0 if connection.execute(counted).rowcount else minutes_to_wait(connection, subject) or 1


def minutes_to_wait(connection: Connection, subject: str) -> int:
    """The minutes until the next attempt, or 0."""
    since = connection.scalar(select(attempts.c.at).filter_by(subject=hashed(subject), count=MAX_ATTEMPTS)) or 0
    return max(0, math.ceil((since + SECONDS - time.time()) / 60))


def forgive(connection: Connection, subject: str) -> None:
    connection.execute(delete(attempts).where(attempts.c.subject == hashed(subject)))
