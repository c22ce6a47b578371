"""A person's connections: their consents to clients, and their personal tokens."""

import time
from collections.abc import Iterable

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, func, or_, select, true

from toolpane.accounts import tokens
from toolpane.apps.model import AppModel
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.installs.versions import serving
from toolpane.sites.authority import Actor, record, record_change
from toolpane.sites.members import find_member
from toolpane.store import tables
from toolpane.store.pagination import ALL_ROWS, Page
from toolpane.store.tables import connections, installations, members, sites, users

MAX_NAME = 100
MAX_DAYS = 3650
# The fields by which their list is ordered.
KEY = ("created_at", "id")


class ListedConnection(Struct, frozen=True):
    id: str
    site_id: str
    user_id: str
    # None if it is for the site's `/mcp`.
    app: str | None
    # A personal token has none.
    client_id: str | None
    name: str
    scopes: list[str]
    created_at: float
    site: str
    email: str
    # A client pushes this back each time that it refreshes.
    expires_at: float | None

    def lacks(self, scopes: Iterable[str]) -> list[str]:
        """Return those of an app's scopes that the person has not agreed to. With any, the connection does not work."""
        # Whoever connects to a whole site agrees to what its admins choose, now and later.
        return sorted(set(scopes) - set(self.scopes)) if self.app else []


def personal_token(
    connection: Connection,
    actor: Actor,
    site_id: str,
    user_id: str,
    app: AppModel | None,
    name: str,
    days: float | None,
) -> str:
    """Make a personal token for an app, or with None for the site's `/mcp`.

    With no `days`, it lasts until revoked, or as long as a single sign-on allows.
    """
    if actor.id != user_id and not actor.is_org_admin:
        raise Forbidden("A token acts as its owner, so only they or an org admin can make one.")
    if not (member := find_member(connection, site_id, user_id)):
        raise NotFound("That person is not a member of the site. Add them to it first.")
    if app and not serving(connection, site_id, app.name):
        raise NotFound(f"`{app.name}` is not installed on the site `{member[1].slug}`.")
    if not 0 < len(name := name.strip()) <= MAX_NAME or not name.isprintable():
        raise Refused(f"Give the token a name of 1 to {MAX_NAME} characters, on one line.")
    if days is not None and not 0 < days <= MAX_DAYS:
        raise Refused(f"A token that expires lasts for more than 0 days, and at most {MAX_DAYS:,}.")
    app_name, scopes = (app.name, app.scopes) if app else (None, ())
    connection_id = tokens.add_connection(connection, site_id, user_id, app_name, name=name, scopes=scopes)
    record(connection, actor, "token create", site_id, app=app_name, target=member[0].email, detail=name)
    return tokens.issue(connection, connection_id, "access", tokens.expiry(days and days * 86_400, actor.until))


def list_connections(
    connection: Connection,
    *,
    site_id: str | None = None,
    user_id: str | None = None,
    app: str | None = None,
    page: Page = ALL_ROWS,
) -> list[ListedConnection]:
    """List the connections that have not expired, the newest first. Those of an app include its sites' own."""
    given = {"site_id": site_id, "user_id": user_id}
    expires_at = tables.tokens.c.expires_at
    has_app = connections.c.site_id.in_(select(installations.c.site_id).filter_by(app=app))
    query = (
        select(connections, sites.c.slug, users.c.email, func.max(expires_at))
        .select_from(connections.join(members).join(sites).join(users).join(tables.tokens))
        .where(*(connections.c[name] == value for name, value in given.items() if value is not None))
        .where(true() if app is None else or_(connections.c.app == app, connections.c.app.is_(None) & has_app))
        .where(or_(expires_at.is_(None), expires_at > time.time()))
        .where(page.finds(users.c.email, connections.c.name, connections.c.app, sites.c.slug))
        .group_by(connections.c.id, sites.c.slug, users.c.email)
    )
    query = page.of(query, connections.c.created_at, connections.c.id, descending=True)
    return [ListedConnection(*row) for row in connection.execute(query)]


def list_broken(connection: Connection, site_id: str, app: AppModel) -> list[ListedConnection]:
    """List a site's connections that do not work with this version of an app."""
    return [each for each in list_connections(connection, site_id=site_id, app=app.name) if each.lacks(app.scopes)]


def revoke(connection: Connection, actor: Actor, connection_id: str) -> None:
    """Revoke a connection, if the actor owns it or administers its site."""
    which = [connections.c.id == connection_id]
    if not actor.is_org_admin:
        administered = select(members.c.site_id).filter_by(user_id=actor.id, role="admin")
        which.append((connections.c.user_id == actor.id) | connections.c.site_id.in_(administered))
    if not connection_id.isprintable() or not end(connection, actor, *which):
        raise NotFound("No such connection. It may have been revoked already.")


def revoke_all(connection: Connection, actor: Actor, user_id: str) -> None:
    end(connection, actor, connections.c.user_id == user_id)


def end(connection: Connection, actor: Actor, *which: ColumnElement[bool], why: str = "") -> bool:
    """Revoke connections, with no check of the actor's rights. Returns whether there were any."""
    ended = connection.execute(delete(connections).where(*which).returning(connections)).all()
    for row in ended:
        owner = connection.scalar(select(users.c.email).where(users.c.id == row.user_id))
        detail = f"{row.name}: {why}" if why else row.name
        record_change(connection, actor, "revoke", row.site_id, app=row.app, target=owner, detail=detail)
    return bool(ended)
