"""Signs in an identity from the single sign-on provider, and links it to an account."""

import time

from msgspec import Struct
from sqlalchemy import Connection, select, update

from toolpane.accounts import links, passwords, sessions
from toolpane.errors import Forbidden
from toolpane.sites.authority import Actor, record
from toolpane.sites.members import checked_email, ensure_user, find_user
from toolpane.store.tables import users


class Identity(Struct, frozen=True):
    issuer: str
    subject: str
    # Only one that the provider has verified.
    email: str | None
    # When they last proved who they are to the provider, which may have let them through on an old session.
    auth_time: float = 0


def sign_in(connection: Connection, identity: Identity) -> str:
    """Start a session, and return its cookie. An address matters only the first time, as it can change hands."""
    known = select(users.c.id).filter_by(oidc_issuer=identity.issuer, oidc_subject=identity.subject)
    user_id = connection.scalar(known) or _link(connection, identity)
    _drop_password(connection, user_id)
    return sessions.start(
        connection, user_id, "single sign-on", sessions.SSO_SECONDS, max(0, time.time() - identity.auth_time)
    )


def _drop_password(connection: Connection, user_id: str) -> None:
    """Remove the password and what was granted with it, which would let in someone the provider has disabled."""
    user = connection.execute(select(users).filter_by(id=user_id).with_for_update()).one()
    if user.password_hash:
        passwords.replace_password(connection, person := Actor(user_id, user.email, "page"), user_id, None)
        record(connection, person, "remove password")


def _link(connection: Connection, identity: Identity) -> str:
    if not identity.email:
        raise Forbidden("The provider has not verified your email address, so it cannot be matched to an account.")
    email = checked_email(identity.email)
    # Some letters, such as the Kelvin sign, turn into ASCII ones in lower case.
    is_lookalike = email.isascii() and not identity.email.isascii()
    if is_lookalike or not (find_user(connection, email) or links.is_invited(connection, email)):
        raise Forbidden(f"{identity.email} has no account here. Ask an admin for an invitation.")
    person = Actor(ensure_user(connection, email), email, "page")
    unlinked = update(users).where(users.c.id == person.id, users.c.oidc_issuer.is_distinct_from(identity.issuer))
    if not connection.execute(unlinked.values(oidc_issuer=identity.issuer, oidc_subject=identity.subject)).rowcount:
        raise Forbidden(f"The account of {email} belongs to another identity at this provider. Ask an org admin.")
    passwords.confirm_owner(connection, person, person.id)
    record(connection, person, "link identity", detail=identity.issuer)
    return person.id
