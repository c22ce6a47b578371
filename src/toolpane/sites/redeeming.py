"""What each one-time link does. Those that sign someone in return the session's cookie."""

import secrets
import time

from sqlalchemy import Connection, select, update

from toolpane.errors import Forbidden, Refused
from toolpane.sites import links, passwords, sessions
from toolpane.sites.actors import Actor
from toolpane.sites.directory import add_site
from toolpane.sites.members import checked_email, ensure_user, set_member
from toolpane.sites.people import set_org_admin, user_named
from toolpane.sites.stored import site_named, standing
from toolpane.store import audit
from toolpane.store.database import insert_new
from toolpane.store.tables import users


def make_first_admin(connection: Connection, token: str, email: str, password_hash: str, slug: str) -> str:
    """The operator may have added the person or the site already."""
    links.take(connection, "setup", token)
    admin = Actor(ensure_user(connection, email), checked_email(email), "page", is_org_admin=True)
    passwords.replace_password(connection, admin, admin.id, password_hash)
    set_org_admin(connection, admin, admin.email, True)
    site = site_named(connection, slug) or add_site(connection, admin, slug)
    member = standing(connection, site.id, admin.id)
    set_member(connection, admin, site.id, admin.id, "admin", member[0].groups if member else [])
    return sessions.start(connection, admin.id, "setup link")


def join_as_new(connection: Connection, token: str, password_hash: str) -> str:
    link, user_id = links.take(connection, "invitation", token), secrets.token_hex(8)
    account = {"email": link.email, "password_hash": password_hash, "created_at": time.time(), "is_org_admin": False}
    if not insert_new(connection, users, id=user_id, vouched_by=[], **account):
        raise Refused(f"{link.email} has an account already. Sign in to accept the invitation.")
    _join(connection, link, user_id)
    return sessions.start(connection, user_id, "invitation")


def join(connection: Connection, token: str, person: Actor) -> None:
    link = links.take(connection, "invitation", token)
    if link.user_id != person.id:
        raise Forbidden(f"This invitation is for {link.email}, and you are signed in as {person.email}.")
    _join(connection, link, person.id)


def reset_password(connection: Connection, token: str, password_hash: str) -> str:
    email = links.take(connection, "reset", token).email
    person = Actor(user_named(connection, email), email, "page")
    passwords.replace_password(connection, person, person.id, password_hash)
    audit.append(connection, audit.Record(time.time(), None, email, "page", "reset password"))
    return sessions.start(connection, person.id, "reset link")


def _join(connection: Connection, link: links.Link, user_id: str) -> None:
    this = users.c.id == user_id
    if (vouched_by := connection.scalar(select(users.c.vouched_by).where(this).with_for_update())) is not None:
        vouched_by = None if link.issuer.is_org_admin else [*vouched_by, link.site_id]
        connection.execute(update(users).where(this).values(vouched_by=vouched_by))
    # An old invitation must not undo what admins have decided since.
    if not standing(connection, link.site_id, user_id):
        set_member(connection, Actor(user_id, link.email, "page"), link.site_id, user_id, link.role, link.groups)
