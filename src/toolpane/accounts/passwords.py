"""Passwords: hashing, checking and setting them."""

import asyncio
import contextlib
import secrets
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, select, update

from toolpane.accounts import sessions
from toolpane.accounts.connections import revoke_all
from toolpane.errors import Refused
from toolpane.sites.authority import Actor
from toolpane.store.tables import links, users

T = TypeVar("T")

MIN_LENGTH, MAX_LENGTH = 8, 1000

_HASHER = PasswordHasher()
# A hash takes 64 MB and several cores, so a rush of sign-ins queues here instead of starving tool calls.
_THREAD = ThreadPoolExecutor(1, "toolpane-passwords")
_QUEUE = asyncio.Semaphore(50)


class Busy(Refused):
    status = 503


def hash_password(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise Refused(f"A password has at least {MIN_LENGTH} characters, and at most {MAX_LENGTH:,}.")
    return _HASHER.hash(_normal(password))


def matches(password_hash: str | None, password: str) -> bool:
    """Check a password. It takes as long without a hash, so that the time tells nobody which addresses exist."""
    decoy = _decoy()
    with contextlib.suppress(VerificationError):
        return len(password) <= MAX_LENGTH and _HASHER.verify(password_hash or decoy, _normal(password))
    return False


async def off_the_loop(work: Callable[..., T], *arguments: str | None) -> T:
    if _QUEUE.locked():
        raise Busy("Too many people are signing in at once. Try again in a moment.")
    async with _QUEUE:
        return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)


def set_password(connection: Connection, user_id: str, password_hash: str | None) -> None:
    """Set a password, sign the person out everywhere, and void their reset links."""
    changed = update(users).where(users.c.id == user_id).values(password_hash=password_hash)
    email = connection.scalar(changed.returning(users.c.email))
    connection.execute(delete(links).filter_by(kind="reset", email=email))
    sessions.end_all(connection, user_id)


def replace_password(connection: Connection, actor: Actor, user_id: str, password_hash: str | None) -> None:
    """Set a password without proof of the old one, and end the connections that its holder may have made."""
    if can_sign_in(connection, user_id):
        revoke_all(connection, actor, user_id)
    confirm_owner(connection, actor, user_id)
    set_password(connection, user_id, password_hash)


def can_sign_in(connection: Connection, user_id: str) -> bool:
    return any(connection.execute(select(users.c.password_hash, users.c.oidc_subject).filter_by(id=user_id)).one())


def confirm_owner(connection: Connection, actor: Actor, user_id: str) -> None:
    """Mark an account as its true owner's. If only site admins had vouched for it, its holder so far loses all."""
    unconfirmed = update(users).where(users.c.id == user_id, users.c.vouched_by.is_not(None))
    if connection.execute(unconfirmed.values(vouched_by=None, password_hash=None)).rowcount:
        sessions.end_all(connection, user_id)
        revoke_all(connection, actor, user_id)


def password_of(connection: Connection, email: str, *, lock: bool = False) -> tuple[str | None, str | None]:
    """The id of whoever has the address, and their password's hash."""
    query = select(users.c.id, users.c.password_hash).where(users.c.email == email)
    row = connection.execute(query.with_for_update() if lock else query).first()
    return (row.id, row.password_hash) if row else (None, None)


def _normal(password: str) -> bytes:
    """Normalize a password, since keyboards differ in how they encode an accent."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_bytes(32))
