"""`toolpane app`, which installs apps and chooses what they expose."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from toolpane.accounts import connections
from toolpane.apps.model import APP_NAME
from toolpane.cli import servers
from toolpane.cli.approval_rules import approval
from toolpane.cli.operator import AppName, Names, SiteName, Yes, confirm, on_server, on_site
from toolpane.cli.output import AsJson, print_json, print_rows, say
from toolpane.core import Core
from toolpane.errors import NotFound, Refused
from toolpane.installs import allowed, installations, library, switches, upgrades
from toolpane.installs.versions import Versions
from toolpane.people import Site
from toolpane.problems import did_you_mean
from toolpane.sites.authority import OPERATOR
from toolpane.sites.directory import DEFAULT_PRODUCT
from toolpane.sites.members import list_groups
from toolpane.store.database import Database

commands = App(name="app")
commands.command(servers.import_servers, name="import")
commands.command(servers.refresh)

All = Annotated[bool, Parameter(name="--all")]


@commands.command(version_flags=())
async def install(
    source: str, /, *, site: SiteName, product: str = DEFAULT_PRODUCT, version: str | None = None, dry_run: bool = False
) -> None:
    """Install an app in a site, or upgrade it there. New tools start hidden; exposed ones run the new code at once.

    Args:
        source: An app's folder or zip file, the name of an app that the server has, or `surfaces` for the stock tools.
        product: The product to install it in. It is added if it is new.
        version: With an app's name, the version to install in place of the latest.
        dry_run: Say what would change, and leave the site as it is. A folder or zip is still added to the server.
    """
    async with on_site(site) as (core, found):
        app = source
        if version is None and (path := _path_of(source)):
            added = await _add(core.database, path)
            app, version = added.app, added.version
        version = await core.pins.version_for(OPERATOR, found, app, version)
        if not dry_run:
            await _install(core, found, app, product, version)
        elif upgrade := await upgrades.preview(core.database, core.versions, found.id, app, product, version):
            say(f"This would {'roll back' if upgrade.is_roll_back else 'upgrade'} {app} to {upgrade.new_version}.")
            await _describe(core.database, found, upgrade)
        else:
            say(f"This would not replace a version of {app} that serves {site}.")


@commands.command
async def add(source: str, /, *, as_json: AsJson = False) -> None:
    """Add an app or a new version to the server, for site admins to choose. Prints its name and version.

    Args:
        source: An app's folder or zip file, or `surfaces` for the stock tools.
    """
    async with on_server() as core:
        added = await _add(core.database, _path_of(source) or Path(source))
    print_json({"app": added.app, "version": added.version}) if as_json else print(added.app, added.version)


@commands.command
async def rollback(app: AppName, /, *, site: SiteName, product: str | None = None) -> None:
    """Go back to the version that the site had before.

    Pending asks that would run the later version's code are cancelled.

    Args:
        product: By default, the product that serves the site's calls.
    """
    async with on_site(site) as (core, found):
        current = (await core.database.read(installations.installations_of, found, app, product))[0]
        earlier = await core.database.scan(installations.earlier_version, found, current)
        earlier = await core.pins.version_for(OPERATOR, found, app, earlier)
        await _install(core, found, app, current.product, earlier)


@commands.command
async def uninstall(app: AppName, /, *, site: SiteName, product: str | None = None) -> None:
    """Uninstall an app. Its connections and exposure end; its data and secrets stay.

    Args:
        product: Uninstall it from this product only.
    """
    async with on_site(site) as (core, found):
        await installations.uninstall(core.database, core.versions, OPERATOR, found.id, app, product)
    kept = "" if product else f" Its data stays until: toolpane app purge {app} --site {site}"
    say(f"Uninstalled {app} from {site}{f' ({product})' if product else ''}.{kept}")


@commands.command
async def purge(app: AppName, /, *, site: SiteName, yes: Yes = False) -> None:
    """Delete the storage, secrets and asks that an uninstalled app has left in a site."""
    async with on_site(site) as (core, found):
        confirm(yes, f"the data of `{app}` on the site `{site}`")
        await core.database.write(installations.purge, OPERATOR, found.id, app)
    say(f"Purged the data of {app} from {site}.")


@commands.command
async def delete(app: AppName, /, *, yes: Yes = False) -> None:
    """Delete every version of an app that no site has installed."""
    confirm(yes, f"every version of `{app}`")
    async with on_server() as core:
        await core.database.write(library.delete_app, OPERATOR, app)
    say(f"Deleted {app} from the server.")


@commands.command(name="list")
async def list_apps(*, site: SiteName, as_json: AsJson = False) -> None:
    """List a site's installations."""
    async with on_site(site) as (core, found):
        installed = await core.database.read(installations.list_installed, found.id)
        if left := await core.database.scan(installations.list_leftovers, found.id):
            say(f"Uninstalled, with data kept: {', '.join(left)}")
    print_rows(installed, as_json, f"The site has no app yet. Install one: toolpane app install DIR --site {site}")


@commands.command(name="versions")
async def list_versions(app: AppName | None = None, /, *, as_json: AsJson = False) -> None:
    """List the versions that the server has, of one app or all. The latest is first."""
    async with on_server() as core:
        found = await core.database.scan(library.list_versions, app)
    print_rows(found, as_json, "The server has no such version. Add one: toolpane app add DIR")


@commands.command
async def show(app: AppName, /, *, site: SiteName, as_json: AsJson = False) -> None:
    """Print an app's URL, and the switches of its tools and endpoints."""
    async with _on_app(site, app) as (core, served):
        found = await core.database.read(switches.list_switches, served)
        limits = await core.database.read(allowed.read_allowed, served.site.id, app)
        await _warn_of_gone(core.database, served)
    url, scopes = f"{core.public_url}/mcp/{app}", served.app.scopes
    details = {"app": app, "id": served.app.id, "version": served.version, "url": url, "scopes": scopes}
    if as_json:
        return print_json(details | {"allowed": limits, "switches": found})
    for name, value in (details | {"scopes": ", ".join(scopes) or "-"}).items():
        print(f"{name:9}{value}")
    print(f"{'allowed':9}" + f"\n{'':9}".join(_who_may(limits)))
    print()
    return print_rows(found, False, "It has no tools.")


@commands.command
async def expose(
    app: AppName,
    /,
    *,
    site: SiteName,
    every: All = False,
    tool: Names = (),
    endpoint: Names = (),
    public: bool = False,
) -> None:
    """Let outside clients call tools or endpoints.

    Args:
        every: The tools, resources and prompts that the app has now. It covers neither endpoints nor tools that an
            upgrade adds.
        tool: These tools, or `mcp/resources`, `mcp/prompts` or `mcp/views`.
        endpoint: These endpoints of a workspace, by path.
        public: Let anyone call the endpoints, with no token or sign-in.
    """
    async with _on_app(site, app) as (core, served):
        names = _chosen([*served.app.tools, *served.app.features] if every else None, tool, endpoint)
        await core.database.write(switches.set_exposure, OPERATOR, served, names, "public" if public else "exposed")
    for name in names:
        url = f"{core.public_url}/sites/{site}/v2/workspaces/slug:{app}/webhooks{name}"
        say(f"{'Public' if public else 'Exposed'}: {url if name[0] == '/' else name}")
    if every or tool:
        say(f"Clients connect to {core.public_url}/mcp/{app}")


@commands.command
async def hide(app: AppName, /, *, site: SiteName, every: All = False, tool: Names = (), endpoint: Names = ()) -> None:
    """Stop outside clients from calling tools or endpoints.

    Args:
        every: All tools and all endpoints.
        tool: These tools.
        endpoint: These endpoints of a workspace, by path.
    """
    async with _on_app(site, app) as (core, served):
        names = _chosen(list(served.app.targets) if every else None, tool, endpoint)
        await core.database.write(switches.set_exposure, OPERATOR, served, names, "hidden")
    say(f"Hidden: {', '.join(names)}")


@commands.command
async def allow(
    app: AppName,
    /,
    *,
    site: SiteName,
    tool: Names = (),
    endpoint: Names = (),
    group: Names = (),
    everyone: bool = False,
) -> None:
    """Limit who may use an app or some of its tools, in every client, agent and chat.

    Args:
        tool: Only these tools. By default it is all that the app has and will have, in place of every earlier limit.
        endpoint: Only these endpoints of a workspace, by path.
        group: The members of any of these groups may. An admin must be in one too.
        everyone: Every member may.
    """
    if bool(group) == everyone:
        raise Refused("Say who may: either --group NAME or --everyone.")
    names = _chosen([], tool, endpoint) or None
    async with _on_app(site, app) as (core, served):
        before = await core.database.read(allowed.read_allowed, served.site.id, app)
        await core.database.write(switches.set_allowed, OPERATOR, served, names, group or None)
        limits = await core.database.read(allowed.read_allowed, served.site.id, app)
        known = await core.database.scan(list_groups, served.site.id)
    say("Allowed: " + "\n  ".join(_who_may(limits)))
    if before.tools and not names:
        say(f"That replaces what was set for: {', '.join(before.tools)}")
    for name in sorted(limits.named - set(known)):
        say(f"The group `{name}` has no member{did_you_mean(name, known) or '.'}")


commands.command(approval)


@asynccontextmanager
async def _on_app(site: str, app: str) -> AsyncIterator[tuple[Core, switches.Served]]:
    async with on_site(site) as (core, found):
        yield core, await switches.find_served(core.database, core.versions, found, app)


def _chosen(every: list[str] | None, tools: tuple[str, ...], endpoints: tuple[str, ...]) -> list[str]:
    if every is None and not tools and not endpoints:
        raise Refused("Say which: --all, --tool NAME or --endpoint PATH.")
    return [*(every or ()), *tools, *("/" + path.strip("/") for path in endpoints)]


def _who_may(limits: allowed.Allowed) -> list[str]:
    exceptions = [f"but for {name}: {allowed.in_words(groups)}" for name, groups in limits.tools.items()]
    return [allowed.in_words(limits.app), *exceptions]


def _path_of(source: str) -> Path | None:
    """Return the folder or file that `source` names, or None if it can only be an app that the server has."""
    if Path(source).exists() or not APP_NAME.fullmatch(source):
        return Path(source)
    return library.BUNDLED.get(source)


async def _add(database: Database, path: Path) -> library.Added:
    if path.is_file() and path.suffix.lower() == ".zip":
        added = await library.add_zip(database, OPERATOR, path.read_bytes(), path.name)
    else:
        added = await library.add_folder(database, OPERATOR, path)
    for warning in added.warnings:
        say(str(warning))
    return added


async def _install(core: Core, site: Site, app: str, product: str, version: str | None) -> None:
    database, versions = core.database, core.versions
    known = await _tools_so_far(database, versions, site, app)
    upgrade = await upgrades.preview(database, versions, site.id, app, product, version)
    change = await installations.install(database, versions, OPERATOR, site.id, app, product, version)
    if change.event == "roll back":
        did = f"Rolled back {app} to"
    elif upgrade or change.event == "upgrade":
        did = f"Upgraded {app} to"
    else:
        did = f"Installed {app}" if change.event else f"Nothing changed: {app} is already"
    say(f"{did} {change.version} on {site.slug} ({product}).")
    if upgrade:
        await _describe(database, site, upgrade)
    if change.cancelled:
        say(f"Cancelled {change.cancelled} pending ask{'s' * (change.cancelled > 1)} that would run the later code.")
    served = await switches.find_served(database, versions, site, app)
    if served.version != change.version:
        say(f"Another product has the later version {served.version}, which serves the site's calls.")
    elif served.app.server:
        await servers.pin_first(core, site, app)
        served = await switches.find_served(database, versions, site, app)
    if known is not None and (new := [name for name in served.app.tools if name not in known]):
        # `--all` would also expose what an admin has hidden on purpose.
        which = f"--tool {shlex.join(new)}" if known else "--all"
        say(f"New, and hidden: {', '.join(new)}\nTo expose them: toolpane app expose {app} --site {site.slug} {which}")
    await _warn_of_gone(database, served)


async def _describe(database: Database, site: Site, upgrade: upgrades.Upgrade) -> None:
    if upgrade.undoes_roll_back:
        say("The site has had this version before, and went back from it.")
    if not upgrade.is_compared:
        say(f"Version {upgrade.old_version} no longer loads, so the two cannot be compared.")
    for tool in upgrade.tools:
        say(f"  {tool.name}: {' '.join(tool.differences)}")
    broken = await database.scan(connections.list_broken, site.id, upgrade.app)
    for label, names in {
        "Exposed, and so live at once": upgrade.live,
        "Scopes added": upgrade.added_scopes,
        "Scopes dropped": upgrade.dropped_scopes,
        "Connections that lack a scope, and must be made again": [f"{each.name} of {each.email}" for each in broken],
    }.items():
        if names:
            say(f"{label}: {', '.join(names)}")


async def _tools_so_far(database: Database, versions: Versions, site: Site, app: str) -> set[str] | None:
    """Return the names of the installed version's tools, or None if it no longer loads."""
    try:
        return set((await switches.find_served(database, versions, site, app)).app.tools)
    except Refused as error:
        return set() if isinstance(error, NotFound) else None


async def _warn_of_gone(database: Database, served: switches.Served) -> None:
    for each in await database.read(switches.list_gone, served):
        say(
            f"The site requires approval by {each.approval} for `{each.name}`, which this version lacks. "
            f"In case it was renamed, new tools need approval too, until: toolpane app approval {served.app.name} "
            f"--site {served.site.slug} --tool {each.name} --by none"
        )
