"""The sessions of browsers that are signed in."""

import secrets
import time

from msgspec import Struct
from sqlalchemy import Connection, bindparam, case, delete, insert, or_, select

from toolpane.accounts.tokens import hashed
from toolpane.errors import Forbidden
from toolpane.people import AUDITING_ROLES
from toolpane.sites.authority import Actor, record
from toolpane.store.tables import members, sessions, users

SECONDS = 14 * 86_400
# A provider does not say when it disables someone, so its word holds only so long: for a browser, and for all that
# is granted from that browser.
SSO_SECONDS, SSO_GRANT_SECONDS = 86_400, 7 * 86_400
# For how long after signing in someone may add a passkey.
FRESH_SECONDS = 300

_OVERSEES = (
    select(members)
    .where(members.c.user_id == users.c.id, or_(*(members.c.role == role for role in AUDITING_ROLES)))
    .exists()
)
# A single sign-on removes the password, and any change of password ends all sessions.
_IS_SSO = users.c.oidc_subject.is_not(None) & users.c.password_hash.is_(None)
_UNTIL = case((_IS_SSO, sessions.c.expires_at + (SSO_GRANT_SECONDS - SSO_SECONDS)))
_PEOPLE = select(users.c.id, users.c.email, users.c.is_org_admin, users.c.vouched_by, _OVERSEES, _UNTIL)
_FIND = (
    _PEOPLE.add_columns(sessions.c.signed_in_at)
    .join_from(users, sessions)
    .where(sessions.c.hash == bindparam("hash"), sessions.c.expires_at > bindparam("now"))
)


class Session(Struct, frozen=True):
    person: Actor
    # Whether there is anything for them under `/admin`.
    administers: bool
    # Whether they have only just proved who they are.
    is_fresh: bool = False


def start(connection: Connection, user_id: str, method: str, seconds: int = SECONDS, age: float = 0) -> str:
    """Start a session, and return its cookie's value. `age` is how long ago the person proved who they are."""
    token, now = secrets.token_urlsafe(32), time.time()
    connection.execute(
        insert(sessions).values(
            hash=hashed(token), user_id=user_id, expires_at=now + seconds, signed_in_at=max(0, now - age)
        )
    )
    if not (session := find(connection, token)):
        raise Forbidden(
            "This account was made from a site admin's invitation, and has since been given wider access. "
            "Ask an org admin for a reset link, which confirms that the address is yours."
        )
    record(connection, session.person, "sign in", detail=method)
    return token


def find(connection: Connection, token: str) -> Session | None:
    if not (row := connection.execute(_FIND, {"hash": hashed(token), "now": time.time()}).first()):
        return None
    user_id, email, is_org_admin, vouched_by, oversees, until, signed_in_at = row
    # A site admin can accept their own invitation for any address. What others later give to that address
    # must not fall to them, so such an account works only while its access is what invitations gave it.
    if vouched_by is not None and (is_org_admin or _has_site_besides(connection, user_id, vouched_by)):
        return None
    is_fresh = (signed_in_at or 0) > time.time() - FRESH_SECONDS
    return Session(Actor(user_id, email, "page", is_org_admin, until), is_org_admin or oversees, is_fresh)


def end(connection: Connection, token: str) -> None:
    if session := find(connection, token):
        record(connection, session.person, "sign out")
    connection.execute(delete(sessions).where(sessions.c.hash == hashed(token)))


def end_all(connection: Connection, user_id: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.user_id == user_id))


def _has_site_besides(connection: Connection, user_id: str, site_ids: list[str]) -> bool:
    others = select(members).where(members.c.user_id == user_id, members.c.site_id.not_in(site_ids))
    return connection.execute(others).first() is not None
