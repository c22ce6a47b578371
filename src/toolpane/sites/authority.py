"""Who may administer what. Each operation asks here, so that no door can forget to."""

from sqlalchemy import Connection, select

from toolpane.apps.context import Site
from toolpane.errors import Forbidden, NotFound
from toolpane.sites.actors import OPERATOR, Actor
from toolpane.sites.stored import site_named
from toolpane.store.tables import members, sites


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
