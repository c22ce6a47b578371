"""Who makes a change, whether they may, and the record that it leaves. Each operation checks here."""

import time

from msgspec import Struct
from sqlalchemy import Connection, select

from toolpane.errors import Forbidden, NotFound
from toolpane.people import Site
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


def record_change(
    connection: Connection,
    actor: Actor,
    event: str,
    site_id: str | None = None,
    *,
    app: str | None = None,
    version: str | None = None,
    target: str | None = None,
    detail: str | None = None,
) -> None:
    """Audit a change to who may do what, and make every worker drop what it has cached."""
    where = (app, version, target)
    audit.append(connection, audit.Record(time.time(), site_id, actor.email, actor.door, event, *where, detail=detail))
    announce(connection, ACCESS_CHANGED)


def site_named(connection: Connection, slug: str) -> Site | None:
    site_id = connection.scalar(select(sites.c.id).where(sites.c.slug == slug)) if slug.isprintable() else None
    return Site(site_id, slug) if site_id else None


def require_org_admin(actor: Actor, deed: str) -> None:
    if not actor.is_org_admin:
        raise Forbidden(f"Only an org admin can {deed}. Ask one to do it.")


def administered(connection: Connection, actor: Actor, slug: str) -> Site:
    """The site, if the actor may administer it."""
    if site := site_named(connection, slug):
        return _checked(connection, actor, site)
    raise _no_site(actor, slug)


def administer(connection: Connection, actor: Actor, site_id: str) -> Site:
    """Begin a change to a site, if the actor may make one."""
    return _checked(connection, actor, lock_site(connection, site_id))


def lock_site(connection: Connection, site_id: str) -> Site:
    """Changes to one site take turns, so that what one has checked still holds when it commits."""
    # `key_share` lets rows that only refer to the site, such as stored values, be written meanwhile.
    slug = connection.scalar(select(sites.c.slug).where(sites.c.id == site_id).with_for_update(key_share=True))
    if slug is None:
        raise NotFound("This site has been removed.")
    return Site(site_id, slug)


def _checked(connection: Connection, actor: Actor, site: Site) -> Site:
    role = connection.scalar(select(members.c.role).filter_by(site_id=site.id, user_id=actor.id))
    if actor.is_org_admin or role == "admin":
        return site
    if role:
        raise Forbidden(f"Only an admin of the site `{site.slug}` can do this, and you are a {role}. Ask one of them.")
    raise _no_site(actor, site.slug)


def _no_site(actor: Actor, slug: str) -> NotFound:
    if actor == OPERATOR:
        return NotFound(f"There is no site `{slug}`. See `toolpane site list`, or add it with `toolpane site add`.")
    return NotFound(f"You have no site `{slug[:100]}`. Check the link, or ask its admin for an invitation.")
