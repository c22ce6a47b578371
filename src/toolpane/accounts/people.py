"""Manages accounts and org admins. These span sites, so only org admins may."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import Connection, delete, select, update

from toolpane.accounts import passkeys
from toolpane.accounts.passwords import replace_password
from toolpane.errors import NotFound, Refused
from toolpane.sites.authority import OPERATOR, Actor, record_change, require_org_admin
from toolpane.sites.members import checked_email, ensure_user, find_user, remove_member, set_member
from toolpane.store.pagination import ALL_ROWS, Page
from toolpane.store.tables import links, members, sites, users


class Person(Struct, frozen=True):
    email: str
    org_admin: bool
    sites: list[str]


def add_person(
    connection: Connection,
    actor: Actor,
    site_id: str,
    email: str,
    role: str,
    groups: Sequence[str] = (),
    password_hash: str | None = None,
) -> str:
    """Make someone a member without an invitation. One who already is keeps their groups, unless some are given."""
    require_org_admin(actor, "add someone without an invitation")
    user_id = ensure_user(connection, email)
    if password_hash:
        replace_password(connection, actor, user_id, password_hash)
        record_change(connection, actor, "set password", target=checked_email(email))
    if (held := connection.scalar(select(members.c.groups).filter_by(site_id=site_id, user_id=user_id))) is None:
        _require_confirmed(connection, user_id)
    set_member(connection, actor, site_id, user_id, role, groups or held or [])
    return user_id


def set_org_admin(connection: Connection, actor: Actor, email: str, is_org_admin: bool) -> None:
    require_org_admin(actor, "choose org admins")
    user_id = user_named(connection, email)
    if is_org_admin:
        _require_confirmed(connection, user_id)
    else:
        _keep_an_org_admin(connection, actor, user_id)
    connection.execute(update(users).where(users.c.id == user_id).values(is_org_admin=is_org_admin))
    record_change(connection, actor, f"{'add' if is_org_admin else 'remove'} org admin", target=checked_email(email))


def remove_person(connection: Connection, actor: Actor, email: str) -> None:
    """Take someone out of every site, and delete their account."""
    require_org_admin(actor, "remove an account")
    user_id, address = user_named(connection, email), checked_email(email)
    _keep_an_org_admin(connection, actor, user_id)
    their_sites = select(members.c.site_id).filter_by(user_id=user_id).order_by(members.c.site_id)
    for site_id in connection.scalars(their_sites).all():
        remove_member(connection, actor, site_id, address)
    connection.execute(delete(links).filter_by(email=address))
    connection.execute(delete(users).where(users.c.id == user_id))
    record_change(connection, actor, "remove account", target=address)


def clear_passkeys(connection: Connection, actor: Actor, email: str) -> int:
    require_org_admin(actor, "clear someone's passkeys")
    return passkeys.clear(connection, actor, user_named(connection, email))


def user_named(connection: Connection, email: str) -> str:
    if (user_id := find_user(connection, checked_email(email))) is None:
        raise NotFound(f"Nobody has the address {email}. Invite them to a site first, or use `toolpane user add`.")
    return user_id


def list_people(connection: Connection, actor: Actor, page: Page = ALL_ROWS) -> list[Person]:
    require_org_admin(actor, "see everyone's account")
    in_site = users.c.id.in_(select(members.c.user_id).join(sites).where(page.finds(sites.c.slug)))
    wanted = select(users.c.id, users.c.email, users.c.is_org_admin).where(page.finds(users.c.email) | in_site)
    shown = page.of(wanted, users.c.email).subquery()
    query = select(shown.c.email, shown.c.is_org_admin, sites.c.slug).select_from(
        shown.outerjoin(members).outerjoin(sites)
    )
    found: dict[str, Person] = {}
    for email, is_org_admin, slug in connection.execute(query.order_by(shown.c.email, sites.c.slug)):
        found.setdefault(email, Person(email, is_org_admin, [])).sites.extend([slug] if slug else [])
    return list(found.values())


def _require_confirmed(connection: Connection, user_id: str) -> None:
    """Refuse an account that only site admins vouched for: they could have accepted their own invitation."""
    query = select(users.c.email).where(users.c.id == user_id, users.c.vouched_by.is_not(None))
    if email := connection.scalar(query):
        raise Refused(
            f"Only a site admin has vouched that this account belongs to {email}. Send them a password reset link "
            f"(`toolpane user reset {email}`), and try again once they have used it."
        )


def _keep_an_org_admin(connection: Connection, actor: Actor, leaving_id: str) -> None:
    # The lock keeps two org admins from removing each other at once.
    query = select(users.c.id).where(users.c.is_org_admin).order_by(users.c.id).with_for_update(key_share=True)
    if connection.scalars(query).all() == [leaving_id] and actor != OPERATOR:
        raise Refused("There would be no org admin left. Make someone else an org admin first.")
