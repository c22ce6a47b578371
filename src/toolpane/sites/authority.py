"""Who makes a change, whether they may, and the record that it leaves. Each operation checks here."""

import time
from typing import TypedDict, Unpack

from msgspec import Struct
from sqlalchemy import Connection, select

from toolpane.errors import Forbidden, NotFound
from toolpane.people import AUDITING_ROLES, Site, with_article
from toolpane.store import audit
from toolpane.store.database.signals import announce
from toolpane.store.tables import members, sites

# The signal that follows any change to members, installations, switches or tokens.
ACCESS_CHANGED = "access"


class Actor(Struct, frozen=True):
    """A signed-in person, or the operator at the command line."""

    id: str
    email: str
    door: str
    is_org_admin: bool = False
    # When all that they grant must end, if it rests on a single sign-on.
    until: float | None = None


OPERATOR = Actor("", "operator", "cli", is_org_admin=True)


class _Subject(TypedDict, total=False):
    app: str | None
    version: str | None
    target: str | None
    detail: str | None


def record(
    connection: Connection, actor: Actor, event: str, site_id: str | None = None, **of: Unpack[_Subject]
) -> None:
    """Audit what an actor did."""
    audit.append(connection, audit.Record(time.time(), site_id, actor.email, actor.door, event, **of))


def record_change(
    connection: Connection, actor: Actor, event: str, site_id: str | None = None, **of: Unpack[_Subject]
) -> None:
    """Audit a change to who may do what, and make every worker drop what it has cached."""
    record(connection, actor, event, site_id, **of)
    announce(connection, ACCESS_CHANGED)


def site_named(connection: Connection, slug: str) -> Site | None:
    site_id = connection.scalar(select(sites.c.id).where(sites.c.slug == slug)) if slug.isprintable() else None
    return Site(site_id, slug) if site_id else None


def require_org_admin(actor: Actor, action: str) -> None:
    if not actor.is_org_admin:
        raise Forbidden(f"Only an org admin can {action}. Ask one to do it.")


def administered(connection: Connection, actor: Actor, slug: str) -> Site:
    """Return the site with this slug, or refuse an actor who may not administer it."""
    if site := site_named(connection, slug):
        return _checked(connection, actor, site)
    raise _no_site(actor, slug)


def audited(connection: Connection, actor: Actor, slug: str) -> Site:
    """Return the site with this slug, or refuse an actor who may not read its approvals and its audit log."""
    site = site_named(connection, slug)
    if site and role_in(connection, site.id, actor) in AUDITING_ROLES:
        return site
    return administered(connection, actor, slug)


def administer(connection: Connection, actor: Actor, site_id: str) -> Site:
    """Lock a site for a change, or refuse an actor who may not administer it."""
    return _checked(connection, actor, lock_site(connection, site_id))


def lock_site(connection: Connection, site_id: str) -> Site:
    """Lock a site until the transaction ends, so that what a change has checked still holds when it commits."""
    # `key_share` lets rows that only refer to the site, such as stored values, be written meanwhile.
    slug = connection.scalar(select(sites.c.slug).where(sites.c.id == site_id).with_for_update(key_share=True))
    if slug is None:
        raise NotFound("This site has been removed.")
    return Site(site_id, slug)


def role_in(connection: Connection, site_id: str | None, actor: Actor) -> str | None:
    return connection.execute(select(members.c.role).filter_by(site_id=site_id, user_id=actor.id)).scalar()


def _checked(connection: Connection, actor: Actor, site: Site) -> Site:
    role = role_in(connection, site.id, actor)
    if actor.is_org_admin or role == "admin":
        return site
    if role:
        raise Forbidden(
            f"Only an admin of the site `{site.slug}` can do this, and you are {with_article(role)}. Ask one of them."
        )
    raise _no_site(actor, site.slug)


def _no_site(actor: Actor, slug: str) -> NotFound:
    if actor == OPERATOR:
        return NotFound(f"There is no site `{slug}`. See `toolpane site list`, or add it with `toolpane site add`.")
    return NotFound(f"You have no site `{slug[:100]}`. Check the link, or ask its admin for an invitation.")
