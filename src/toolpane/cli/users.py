"""`toolpane user`, which manages people and their roles and groups."""

from typing import Annotated

from cyclopts import App, Parameter

from toolpane.accounts import links, people
from toolpane.accounts.passwords import can_sign_in, hash_password
from toolpane.approval import approvers_of
from toolpane.cli.operator import Email, Names, SiteName, Yes, confirm, on_server, on_site, read_hidden
from toolpane.cli.output import AsJson, print_json, print_rows, say
from toolpane.core import Core
from toolpane.installs.switches import find_shortages
from toolpane.people import Role, Site, User
from toolpane.sites import members
from toolpane.sites.authority import OPERATOR

commands = App(name="user")

Groups = Annotated[Names, Parameter(help="Their groups in the site.")]
RoleName = Annotated[
    Role, Parameter(help="A viewer can call only tools that read. An auditor also reads approvals and the audit log.")
]


@commands.command
async def add(
    email: Email, /, *, site: SiteName, role: RoleName = "member", group: Groups = (), password_stdin: bool = False
) -> None:
    """Make someone a member of a site, with a new account or the one that they have.

    Args:
        password_stdin: Set their password to the text on standard input. That ends their sessions and connections.
    """
    password_hash = hash_password(read_hidden("Password")) if password_stdin else None
    async with on_site(site) as (core, found):
        user_id = await core.database.write(people.add_person, OPERATOR, found.id, email, role, group, password_hash)
        say(f"Added {email} to {site} as {role}.")
        if not await core.database.read(can_sign_in, user_id):
            say(f"They have no password yet. For a link that lets them choose one: toolpane user reset {email}")


@commands.command
async def change(
    email: Email, /, *, site: SiteName, role: RoleName | None = None, group: Names = (), no_groups: bool = False
) -> None:
    """Change a member's role, or replace their groups.

    Args:
        group: All their groups in the site. They leave any that you do not name.
        no_groups: Take them out of every group.
    """
    async with on_site(site) as (core, found):
        groups = group if group or no_groups else None
        before = await core.database.read(members.member_named, found, email)
        await core.database.write(members.change_member, OPERATOR, found.id, email, role, groups)
        now = await core.database.read(members.member_named, found, email)
        await _warn_of_emptied(core, found, before)
    say(f"Changed {email} in {site}. Role: {now.role}. Groups: {', '.join(now.groups) or 'none'}.")
    if left := [name for name in before.groups if name not in now.groups]:
        say(f"That replaced all their groups, so they have left: {', '.join(left)}")


@commands.command
async def remove(email: Email, /, *, site: SiteName) -> None:
    """Take a member out of a site, and end their connections to it."""
    async with on_site(site) as (core, found):
        before = await core.database.read(members.member_named, found, email)
        await core.database.write(members.remove_member, OPERATOR, found.id, email)
        await _warn_of_emptied(core, found, before)
    say(f"Removed {email} from {site}.")


@commands.command
async def delete(email: Email, /, *, yes: Yes = False) -> None:
    """Take someone out of every site, and delete their account."""
    confirm(yes, f"the account of {email}")
    async with on_server() as core:
        await core.database.write(people.remove_person, OPERATOR, email)
    say(f"Deleted the account of {email}.")


@commands.command(name="list")
async def list_users(*, site: SiteName | None = None, as_json: AsJson = False) -> None:
    """List a site's members, or with no site, everyone."""
    empty = "There is nobody yet. Add someone: toolpane user add EMAIL --site SITE"
    if site is None:
        async with on_server() as core:
            everyone = await core.database.scan(people.list_people, OPERATOR)
        return print_rows(everyone, as_json, empty)
    async with on_site(site) as (core, found):
        listed = await core.database.scan(members.list_members, found.id)
    return print_rows(listed, as_json, empty, ["email", "role", "groups"])


@commands.command
async def invite(
    email: Email, /, *, site: SiteName, role: RoleName = "member", group: Groups = (), as_json: AsJson = False
) -> None:
    """Print a one-time link by which someone joins a site."""
    async with on_site(site) as (core, found):
        path = await core.database.write(links.invitation, OPERATOR, email, found.id, role, group, core.outbox)
    _print_link(core, path, as_json)


@commands.command
async def invitations(*, site: SiteName, as_json: AsJson = False) -> None:
    """List the invitations that are still open."""
    async with on_site(site) as (core, found):
        listed = await core.database.scan(members.list_invitations, found.id)
    print_rows(listed, as_json, "No invitation is open.")


@commands.command
async def withdraw(email: Email, /, *, site: SiteName) -> None:
    """Withdraw an invitation."""
    async with on_site(site) as (core, found):
        await core.database.write(members.withdraw_invitation, OPERATOR, found.id, email)
    say(f"Withdrew the invitation of {email}.")


@commands.command
async def reset(email: Email, /, *, as_json: AsJson = False) -> None:
    """End someone's password, passkeys, sessions and connections, and print a one-time link for a new password."""
    async with on_server() as core:
        path = await core.database.write(links.reset, OPERATOR, email, core.outbox)
    _print_link(core, path, as_json)


@commands.command(name="clear-passkeys")
async def clear_passkeys(email: Email, /) -> None:
    """Remove all of someone's passkeys, as when they have lost a device."""
    async with on_server() as core:
        count = await core.database.write(people.clear_passkeys, OPERATOR, email)
    say(f"Removed the passkeys of {email}." if count else f"{email} has no passkey.")


@commands.command(name="org-admin")
async def org_admin(email: Email, /, *, remove: bool = False) -> None:
    """Make someone an org admin, who administers every site and can add code to the server.

    Args:
        remove: Take that right away.
    """
    async with on_server() as core:
        await core.database.write(people.set_org_admin, OPERATOR, email, not remove)
    say(f"{email} is {'no longer' if remove else 'now'} an org admin.")


async def _warn_of_emptied(core: Core, site: Site, before: User) -> None:
    for shortage in await find_shortages(core.database, core.versions, site) if approvers_of(before) else ():
        if shortage.approver in approvers_of(before):
            say(str(shortage))


def _print_link(core: Core, path: str, as_json: bool) -> None:
    if core.outbox.has_mail:
        say("The server mails them this link.")
    url = core.public_url + path
    print_json({"url": url}) if as_json else print(url)
