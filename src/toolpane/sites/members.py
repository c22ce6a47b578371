"""People, and their roles and groups in sites."""

import re
import time
from collections.abc import Collection, Iterable
from itertools import islice
from secrets import token_hex
from typing import get_args

from msgspec import Struct
from sqlalchemy import Connection, delete, or_, select

from toolpane.approval import ADMIN, GROUP_NAME, Approver
from toolpane.errors import Conflict, NotFound, Refused
from toolpane.people import Role, Site, User, normal_email
from toolpane.sites.authority import Actor, administer, lock_site, record_change
from toolpane.sites.products import forget_person
from toolpane.store import tables
from toolpane.store.asks import cancel_pending
from toolpane.store.database import insert_new, upsert
from toolpane.store.pagination import ALL_ROWS, Page
from toolpane.store.tables import asks, links, members, sites, users

ROLES: tuple[Role, ...] = get_args(Role)
MAX_GROUPS = 100
# A person's tokens for a remote MCP server are secrets of that server, named `oauth/THEIR ID/...`.
OAUTH = "oauth/"
# Follows an app's name in that of the holder of people's tokens for its MCP server.
ACCOUNTS = ":accounts"

_EMAIL = re.compile(r"[^@\s<>,;]{1,64}@[^@\s<>,;]{1,189}")
_MEMBERS = select(users.c.id, users.c.email, members.c.role, members.c.groups).join_from(members, users)
# A link is good only while its issuer could issue it again. The operator's have none.
LINK_IS_BACKED = or_(
    links.c.issuer_id.is_(None),
    select(users).where(users.c.id == links.c.issuer_id, users.c.is_org_admin).exists(),
    select(members).filter_by(user_id=links.c.issuer_id, site_id=links.c.site_id, role="admin").exists(),
)


class Invitation(Struct, frozen=True):
    email: str
    role: Role
    groups: list[str]
    expires_at: float


def checked_email(email: str) -> str:
    """The address in the form in which it is stored."""
    address = normal_email(email)
    if not (_EMAIL.fullmatch(address) and address.isprintable()):
        raise Refused(f"`{email[:100]}` is not an email address. Write one such as name@example.com.")
    return address


def check_role(role: str) -> None:
    if role not in ROLES:
        raise Refused(f"`{role[:100]}` is not a role. Choose viewer, auditor, member or admin.")


def checked_groups(groups: Iterable[str]) -> list[str]:
    names = sorted({name.strip() for name in groups} - {""})
    if bad := next((name for name in names if not GROUP_NAME.fullmatch(name)), None):
        raise Refused(f"`{bad[:100]}` cannot name a group. Use up to 100 letters, digits, spaces and `_.@-`.")
    if len(names) > MAX_GROUPS:
        raise Refused(f"A member can be in up to {MAX_GROUPS} groups.")
    return names


def find_user(connection: Connection, address: str | None) -> str | None:
    return connection.execute(select(users.c.id).filter_by(email=address)).scalar()


def ensure_user(connection: Connection, email: str) -> str:
    """The id of the person with this address, who is added if they are new."""
    address = checked_email(email)
    insert_new(connection, users, id=token_hex(8), email=address, created_at=time.time(), is_org_admin=False)
    user_id: str = connection.execute(select(users.c.id).where(users.c.email == address)).scalar_one()
    return user_id


def set_member(
    connection: Connection, actor: Actor, site_id: str, user_id: str, role: str, groups: Iterable[str]
) -> None:
    """Add a member or change one. The caller vouches for the right to: an invitation, or an admin's."""
    site, names = lock_site(connection, site_id), checked_groups(groups)
    check_role(role)
    if role != "admin":
        _keep_an_admin(connection, actor, site, user_id)
    before = connection.execute(select(members.c.role, members.c.groups).filter_by(site_id=site_id, user_id=user_id))
    if (was_member := before.first()) == (role, names):
        return
    upsert(connection, members, site_id=site_id, user_id=user_id, role=role, groups=names)
    email = connection.scalar(select(users.c.email).where(users.c.id == user_id))
    detail = role + (f", in {', '.join(names)}" if names else "")
    event = "change member" if was_member else "add member"
    record_change(connection, actor, event, site_id, target=email, detail=detail)


def change_member(
    connection: Connection, actor: Actor, site_id: str, email: str, role: str | None, groups: Iterable[str] | None
) -> None:
    """Change a member's role and groups. What is None stays as it is."""
    member = member_named(connection, administer(connection, actor, site_id), email)
    set_member(connection, actor, site_id, member.id, role or member.role, member.groups if groups is None else groups)


def change_groups(
    connection: Connection, actor: Actor, site_id: str, email: str, groups: Iterable[str], seen: Iterable[str]
) -> None:
    """Replace a member's groups, unless someone has changed them from those that the actor has seen."""
    held = sorted(member_named(connection, administer(connection, actor, site_id), email).groups)
    if held not in (checked_groups(seen), wanted := checked_groups(groups)):
        now = ", ".join(held) or "none"
        raise Conflict(f"Not saved: these groups have meanwhile been changed to: {now}. Press Enter to replace them.")
    change_member(connection, actor, site_id, email, None, wanted)


def remove_member(connection: Connection, actor: Actor, site_id: str, email: str) -> None:
    """Remove a member, with their connections, their pending asks and any invitation that would let them back in."""
    site = administer(connection, actor, site_id)
    member = member_named(connection, site, email)
    _keep_an_admin(connection, actor, site, member.id)
    connection.execute(delete(members).filter_by(site_id=site_id, user_id=member.id))
    forget_person(connection, site_id, member.id)
    _forget_remote_tokens(connection, site_id, member.id)
    connection.execute(delete(links).filter_by(site_id=site_id, email=member.email))
    reason = f"{member.email} is no longer a member of the site, so nothing ran."
    cancel_pending(
        connection, actor.email, actor.door, reason, asks.c.site_id == site_id, asks.c.caller_id == member.id
    )
    record_change(connection, actor, "remove member", site_id, target=member.email)


def require_newcomer(connection: Connection, site: Site, address: str) -> None:
    if connection.execute(_MEMBERS.where(members.c.site_id == site.id, users.c.email == address)).first():
        raise Refused(f"{address} is already a member of the site `{site.slug}`. Change their role or groups instead.")


def withdraw_invitation(connection: Connection, actor: Actor, site_id: str, email: str) -> None:
    site, address = administer(connection, actor, site_id), checked_email(email)
    if not connection.execute(delete(links).filter_by(site_id=site_id, email=address)).rowcount:
        raise NotFound(f"{address} has no invitation to the site `{site.slug}`. If they have joined, remove them.")
    record_change(connection, actor, "withdraw invitation", site_id, target=address)


def list_invitations(connection: Connection, site_id: str, page: Page = ALL_ROWS) -> list[Invitation]:
    query = select(links.c.email, links.c.role, links.c.groups, links.c.expires_at).filter_by(site_id=site_id)
    query = query.where(links.c.expires_at > time.time(), page.finds(links.c.email, links.c.role, links.c.groups))
    return [Invitation(*row) for row in connection.execute(page.of(query.where(LINK_IS_BACKED), links.c.email))]


def member_named(connection: Connection, site: Site, email: str) -> User:
    query = _MEMBERS.where(members.c.site_id == site.id, users.c.email == checked_email(email))
    if row := connection.execute(query).first():
        return User(row.id, row.email, row.role, tuple(row.groups))
    raise NotFound(f"{email} is not a member of the site `{site.slug}`. Invite them, or use `toolpane user add`.")


def list_members(connection: Connection, site_id: str, page: Page = ALL_ROWS) -> list[User]:
    query = _MEMBERS.where(members.c.site_id == site_id, page.finds(users.c.email, members.c.role, members.c.groups))
    rows = connection.execute(page.of(query, users.c.email))
    return [User(row.id, row.email, row.role, tuple(row.groups)) for row in rows]


def sites_of(connection: Connection, user_id: str) -> list[str]:
    return list(connection.scalars(select(members.c.site_id).where(members.c.user_id == user_id)))


def list_groups(connection: Connection, site_id: str) -> list[str]:
    held = connection.scalars(select(members.c.groups).filter_by(site_id=site_id).distinct())
    return sorted({name for names in held for name in names})


def count_approvers(
    connection: Connection, site_id: str, approvers: Collection[Approver], but: Collection[str], limit: int
) -> int:
    """Count, up to a limit, the members apart from some who are admins or in a group that the approvers name."""
    others = select(members.c.role, members.c.groups).filter_by(site_id=site_id).where(members.c.user_id.not_in(but))
    others = others.where(members.c.role != "auditor")
    groups, admins_count = {each.group for each in approvers}, ADMIN in approvers
    with connection.execute(others) as rows:
        named = (row for row in rows if (admins_count and row.role == "admin") or groups.intersection(row.groups))
        return len(list(islice(named, limit)))


def _keep_an_admin(connection: Connection, actor: Actor, site: Site, leaving_id: str) -> None:
    admins = connection.scalars(select(members.c.user_id).filter_by(site_id=site.id, role="admin").limit(2)).all()
    if admins == [leaving_id] and not actor.is_org_admin:
        raise Refused(f"The site `{site.slug}` would have no admin left. Make someone else an admin first.")


def _forget_remote_tokens(connection: Connection, site_id: str, user_id: str) -> None:
    row = tables.secrets.c
    is_server = row.holder.in_(select(tables.upstreams.c.name)) | row.holder.endswith(ACCOUNTS)
    theirs = is_server, row.name.startswith(f"{OAUTH}{user_id}/")
    connection.execute(delete(tables.secrets).filter_by(site_id=site_id).where(*theirs))


def find_member(connection: Connection, site_id: str, user_id: str) -> tuple[User, Site] | None:
    query = _MEMBERS.add_columns(sites.c.slug).join_from(members, sites)
    row = connection.execute(query.where(members.c.site_id == site_id, members.c.user_id == user_id)).first()
    return (User(user_id, row.email, row.role, tuple(row.groups)), Site(site_id, row.slug)) if row else None
