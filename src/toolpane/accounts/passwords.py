"""Passwords: hashing, checking and setting them."""

import asyncio
import contextlib
import secrets
import unicodedata
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, select, update

from toolpane.accounts import attempts, passkeys, sessions
from toolpane.accounts.connections import revoke_all
from toolpane.errors import Refused, Unavailable
from toolpane.sites.authority import Actor
from toolpane.store.tables import links, users

T = TypeVar("T")

MIN_LENGTH, MAX_LENGTH = 8, 1000

_HASHER = PasswordHasher()
# A hash takes 64 MB and several cores, so a rush of sign-ins queues here instead of starving tool calls.
_THREAD = ThreadPoolExecutor(1, "toolpane-passwords")


class Queue:
    """Those who wait to have a password hashed, in the order in which they came."""

    def __init__(self, places: int) -> None:
        self._places = asyncio.Semaphore(places)
        self._front = asyncio.Lock()

    @property
    def is_full(self) -> bool:
        return self._places.locked()

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self.is_full:
            raise Unavailable("Too many people are signing in at once. Try again in a moment.")
        async with self._places, self._front:
            yield


# The two take turns, so no number of strangers holds up someone with a link, a session or a known browser.
STRANGERS, KNOWN = Queue(500), Queue(50)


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
    """Hash a password for someone who has a link or a session."""
    async with KNOWN.turn():
        return await in_turn(work, *arguments)


async def in_turn(work: Callable[..., T], *arguments: str | None) -> T:
    """Hash a password for whoever is at the front of a `Queue`."""
    return await asyncio.get_running_loop().run_in_executor(_THREAD, work, *arguments)


def set_password(connection: Connection, user_id: str, password_hash: str | None) -> None:
    """Set a password, sign the person out everywhere, void their reset links, and lift a lock on their address."""
    changed = update(users).where(users.c.id == user_id).values(password_hash=password_hash)
    email = connection.scalar(changed.returning(users.c.email))
    connection.execute(delete(links).filter_by(kind="reset", email=email))
    sessions.end_all(connection, user_id)
    attempts.forgive(connection, attempts.at_address(email))


def replace_password(connection: Connection, actor: Actor, user_id: str, password_hash: str | None) -> None:
    """Set a password without proof of the old one, and end its holder's connections and passkeys."""
    if can_sign_in(connection, user_id):
        revoke_all(connection, actor, user_id)
    confirm_owner(connection, actor, user_id)
    set_password(connection, user_id, password_hash)
    passkeys.clear(connection, actor, user_id)


def can_sign_in(connection: Connection, user_id: str) -> bool:
    return any(connection.execute(select(users.c.password_hash, users.c.oidc_subject).filter_by(id=user_id)).one())


def confirm_owner(connection: Connection, actor: Actor, user_id: str) -> None:
    """Mark an account as its true owner's. If only site admins had vouched for it, its holder so far loses all."""
    unconfirmed = update(users).where(users.c.id == user_id, users.c.vouched_by.is_not(None))
    if connection.execute(unconfirmed.values(vouched_by=None, password_hash=None)).rowcount:
        sessions.end_all(connection, user_id)
        revoke_all(connection, actor, user_id)
        passkeys.clear(connection, actor, user_id)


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
