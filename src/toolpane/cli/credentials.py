"""`toolpane secret` and `toolpane token`, which manage apps' secrets and people's tokens."""

from contextlib import suppress
from typing import Annotated

from cyclopts import App, Parameter

from toolpane.accounts import connections
from toolpane.accounts.people import user_named
from toolpane.cli.operator import AppName, Email, SiteName, on_server, on_site, read_hidden, site_id_of
from toolpane.cli.output import AsJson, print_json, print_rows, say
from toolpane.errors import Refused
from toolpane.installs import secrets as app_secrets
from toolpane.installs.installations import installations_of
from toolpane.installs.switches import find_served
from toolpane.people import Site
from toolpane.sites.authority import OPERATOR
from toolpane.sites.members import member_named

secret_commands = App(name="secret")
token_commands = App(name="token")

SecretName = Annotated[str, Parameter(help="The name by which the app reads it.")]


@secret_commands.command(name="set")
async def set_secret(name: SecretName, /, *, site: SiteName, app: AppName) -> None:
    """Set a secret to the text on standard input. No page or command shows it again."""
    value = read_hidden("Value")
    async with on_site(site) as (core, found):
        await core.database.write(app_secrets.set_secret, OPERATOR, core.vault, found.id, app, name, value)
    say(f"Set the secret {name}.")


@secret_commands.command(name="list")
async def list_secrets(*, site: SiteName, app: AppName, as_json: AsJson = False) -> None:
    """List the names of an app's secrets."""
    async with on_site(site) as (core, found):
        await core.database.read(installations_of, found, app)
        names = await core.database.scan(app_secrets.list_secrets, core.vault, found.id, app)
    print_rows(names, as_json, f"It has no secrets. Set one: toolpane secret set NAME --site {site} --app {app}")


@secret_commands.command(name="remove")
async def remove_secret(name: SecretName, /, *, site: SiteName, app: AppName) -> None:
    """Remove a secret."""
    async with on_site(site) as (core, found):
        await core.database.write(app_secrets.remove_secret, OPERATOR, core.vault, found.id, app, name)
    say(f"Removed the secret {name}.")


@token_commands.command
async def create(
    email: Email,
    /,
    *,
    site: SiteName,
    app: AppName | None = None,
    name: str = "Personal token",
    days: float | None = None,
    as_json: AsJson = False,
) -> None:
    """Print a bearer token that acts as a member of a site.

    Args:
        app: The one app that it is for, at /mcp/APP. By default it is for /mcp, with all that the site exposes there.
        name: What lists and the audit call it.
        days: How long it lasts. By default, until it is revoked.
    """
    async with on_site(site) as (core, found):
        member = await core.database.read(member_named, found, email)
        model = None if app is None else (await find_served(core.database, core.versions, found, app)).app
        token = await core.database.write(connections.personal_token, OPERATOR, found.id, member.id, model, name, days)
    print_json({"token": token}) if as_json else print(token)


@token_commands.command(name="list")
async def list_tokens(
    email: Email | None = None, /, *, site: SiteName | None = None, app: AppName | None = None, as_json: AsJson = False
) -> None:
    """List personal tokens and clients' connections, of one person or all."""
    async with on_server() as core:
        site_id, user_id = await site_id_of(core.database, site), email and await core.database.read(user_named, email)
        found = await core.database.scan(connections.list_connections, site_id=site_id, user_id=user_id, app=app)
        for each in found:
            if each.app is None:
                continue
            with suppress(Refused):  # its version no longer loads
                served = await find_served(core.database, core.versions, Site(each.site_id, each.site), each.app)
                if lacking := each.lacks(served.app.scopes):
                    say(f"{each.id} is broken: {each.app} now also asks for {', '.join(lacking)}.")
    print_rows(found, as_json, "There are none.", ["id", "email", "site", "app", "name", "created_at", "expires_at"])


@token_commands.command
async def revoke(id: str, /) -> None:
    """End a personal token or a client's connection.

    Args:
        id: Its id, as `toolpane token list` prints it.
    """
    async with on_server() as core:
        await core.database.write(connections.revoke, OPERATOR, id)
    say(f"Revoked {id}.")
