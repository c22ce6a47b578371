"""One-time links, and what each does: the first admin's, invitations and password resets."""

import secrets
import time
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select, update

from toolpane.accounts import passkeys, passwords, sessions
from toolpane.accounts.connections import revoke_all
from toolpane.accounts.people import set_org_admin, user_named
from toolpane.accounts.tokens import hashed
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.notify.mail import LinkMail
from toolpane.notify.outbox import Outbox
from toolpane.people import Role
from toolpane.sites import members
from toolpane.sites.authority import OPERATOR, Actor, administer, record, site_named
from toolpane.sites.directory import add_site
from toolpane.store.database import insert_new
from toolpane.store.tables import links, sites, users

Kind = Literal["setup", "invitation", "reset"]

DAYS: dict[Kind, int] = {"setup": 1, "invitation": 7, "reset": 1}

_GONE = "This link has been used, has expired or was withdrawn. "
_NEW_ONE: dict[Kind, str] = {
    "setup": "While there is no org admin, each start of the server prints a new one.",
    "invitation": "Ask an admin of the site for a new invitation.",
    "reset": "Ask an org admin for a new one.",
}


class Link(Struct, frozen=True):
    issuer: Actor
    email: str
    # Whoever has that address already.
    user_id: str | None
    site_id: str
    site: str
    role: Role
    groups: list[str]


def setup(connection: Connection) -> str | None:
    """Make a link that creates the first admin, and return its path. None if there is an org admin."""
    return None if _has_org_admin(connection) else _add(connection, OPERATOR, "setup")


def invitation(
    connection: Connection,
    actor: Actor,
    email: str,
    site_id: str,
    role: str,
    groups: Iterable[str],
    outbox: Outbox | None = None,
) -> str:
    """Make an invitation link, and return its path. Nobody is added until it is accepted."""
    site, email, groups = (
        administer(connection, actor, site_id),
        members.checked_email(email),
        members.checked_groups(groups),
    )
    members.check_role(role)
    members.require_newcomer(connection, site, email)
    path = _add(connection, actor, "invitation", email=email, site_id=site_id, role=role, groups=groups)
    if outbox:
        inviter = "You are invited" if actor == OPERATOR else f"{actor.email} invites you"
        text = f"{inviter} to the Toolpane site {site.slug}. This link works once, within seven days."
        outbox.mail_link(connection, LinkMail("invitation", email, site_id, text, path, _hash_in(path)))
    return path


def reset(connection: Connection, actor: Actor, email: str, outbox: Outbox | None = None) -> str:
    """Make a link that sets a new or first password, and return its path.

    The account may be in the wrong hands, so its password, passkeys, sessions, connections and links end now.
    """
    if not actor.is_org_admin:
        raise Forbidden("People span sites, so only an org admin can reset a password.")
    if not (user_id := members.find_user(connection, email := members.checked_email(email))):
        raise NotFound(f"Nobody has the address {email}.")
    if passwords.can_sign_in(connection, user_id):
        passwords.set_password(connection, user_id, None)
        revoke_all(connection, actor, user_id)
        passkeys.clear(connection, actor, user_id)
        connection.execute(delete(links).filter_by(issuer_id=user_id))
    path = _add(connection, actor, "reset", email=email)
    if outbox:
        text = "An admin has made you a link that sets your Toolpane password. It works once, within a day."
        outbox.mail_link(connection, LinkMail("reset", email, None, text, path, _hash_in(path)))
    return path


def find(connection: Connection, kind: Kind, token: str) -> Link:
    """Return the link with this token. It is good only while its issuer could issue it again."""
    query = select(links, sites.c.slug).select_from(links.outerjoin(sites)).where(members.LINK_IS_BACKED)
    row = connection.execute(query.where(links.c.hash == hashed(token), links.c.kind == kind)).first()
    if row and row.expires_at > time.time() and not (kind == "setup" and _has_org_admin(connection)):
        issuer, user_id = _issuer(connection, row.issuer_id), members.find_user(connection, row.email)
        return Link(issuer, row.email, user_id, row.site_id, row.slug, row.role, row.groups)
    raise NotFound(_GONE + _NEW_ONE[kind])


def take(connection: Connection, kind: Kind, token: str) -> Link:
    """Use the link up. Of two transactions that race, one deletes the row. One setup link uses up all."""
    link = find(connection, kind, token)
    which = links.c.kind == kind if kind == "setup" else links.c.hash == hashed(token)
    if hashed(token) not in connection.scalars(delete(links).where(which).returning(links.c.hash)).all():
        raise NotFound(_GONE + _NEW_ONE[kind])
    return link


def is_invited(connection: Connection, email: str) -> bool:
    query = select(links).filter_by(kind="invitation", email=email).where(links.c.expires_at > time.time())
    return connection.execute(query.where(members.LINK_IS_BACKED)).first() is not None


def _add(connection: Connection, actor: Actor, kind: Kind, **terms: Any) -> str:
    """Store a link, and return its path. One for an address is audited, and replaces any earlier one like it."""
    if email := terms.get("email"):
        connection.execute(delete(links).filter_by(kind=kind, email=email, site_id=terms.get("site_id")))
        record(connection, actor, f"{kind} link", terms.get("site_id"), target=email, detail=terms.get("role"))
    token, expires_at = secrets.token_urlsafe(32), time.time() + DAYS[kind] * 86_400
    row = {"hash": hashed(token), "kind": kind, "issuer_id": actor.id or None, "expires_at": expires_at}
    connection.execute(insert(links).values(row | terms))
    return f"/{kind}/{token}"


def _hash_in(path: str) -> str:
    return hashed(path.rpartition("/")[2])


def _issuer(connection: Connection, user_id: str | None) -> Actor:
    row = connection.execute(select(users).where(users.c.id == user_id)).first()
    return Actor(row.id, row.email, "link", row.is_org_admin) if row else OPERATOR


def _has_org_admin(connection: Connection) -> bool:
    return connection.scalar(select(users.c.id).where(users.c.is_org_admin).limit(1)) is not None


def make_first_admin(connection: Connection, token: str, email: str, password_hash: str, slug: str) -> str:
    """Use a setup link, and return a session's cookie. The person or the site may exist already."""
    take(connection, "setup", token)
    admin = Actor(members.ensure_user(connection, email), members.checked_email(email), "page", is_org_admin=True)
    passwords.replace_password(connection, admin, admin.id, password_hash)
    set_org_admin(connection, admin, admin.email, True)
    site = site_named(connection, slug) or add_site(connection, admin, slug)
    member = members.find_member(connection, site.id, admin.id)
    members.set_member(connection, admin, site.id, admin.id, "admin", member[0].groups if member else [])
    return sessions.start(connection, admin.id, "setup link")


def join_as_new(connection: Connection, token: str, password_hash: str) -> str:
    link, user_id = take(connection, "invitation", token), secrets.token_hex(8)
    account = {"email": link.email, "password_hash": password_hash, "created_at": time.time(), "is_org_admin": False}
    if not insert_new(connection, users, id=user_id, vouched_by=[], **account):
        raise Refused(f"{link.email} has an account already. Sign in to accept the invitation.")
    _join(connection, link, user_id)
    return sessions.start(connection, user_id, "invitation")


def join(connection: Connection, token: str, person: Actor) -> None:
    link = take(connection, "invitation", token)
    if link.user_id != person.id:
        raise Forbidden(f"This invitation is for {link.email}, and you are signed in as {person.email}.")
    _join(connection, link, person.id)


def reset_password(connection: Connection, token: str, password_hash: str) -> str:
    email = take(connection, "reset", token).email
    person = Actor(user_named(connection, email), email, "page")
    passwords.replace_password(connection, person, person.id, password_hash)
    record(connection, person, "reset password")
    return sessions.start(connection, person.id, "reset link")


def _join(connection: Connection, link: Link, user_id: str) -> None:
    this = users.c.id == user_id
    if (vouched_by := connection.scalar(select(users.c.vouched_by).where(this).with_for_update())) is not None:
        vouched_by = None if link.issuer.is_org_admin else [*vouched_by, link.site_id]
        connection.execute(update(users).where(this).values(vouched_by=vouched_by))
    # An old invitation must not undo what admins have decided since.
    if not members.find_member(connection, link.site_id, user_id):
        members.set_member(
            connection, Actor(user_id, link.email, "page"), link.site_id, user_id, link.role, link.groups
        )
