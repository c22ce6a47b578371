"""The operator's commands for apps that are other MCP servers: `app import` and `app refresh`."""

import shlex
from pathlib import Path

from toolpane.apps.server.definitions import is_servable
from toolpane.apps.server.imports import Entry, read_entries
from toolpane.apps.server.loader import with_definitions
from toolpane.cli.operator import AppName, SiteName, on_site
from toolpane.cli.output import say
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.installs import installations
from toolpane.installs import secrets as app_secrets
from toolpane.people import Site
from toolpane.problems import Report
from toolpane.sites.authority import OPERATOR
from toolpane.sites.directory import DEFAULT_PRODUCT
from toolpane.upstream.pins import Review


async def import_servers(file: Path, /, *, site: SiteName) -> int:
    """Install each server of an `mcpServers` file as an app. Its `env` and `headers` become secrets.

    Exits with 1 if a server that is turned on was not installed.

    Args:
        file: The MCP configuration of Claude, Cursor or VS Code.
    """
    entries, has_failed = read_entries(file), False
    async with on_site(site) as (core, found):
        for entry in entries:
            try:
                await _import(core, found, entry)
            except Refused as error:
                say(f"Skipped {entry.name}: {error}")
                has_failed = has_failed or not entry.is_off
    return int(has_failed)


async def refresh(app: AppName, /, *, site: SiteName, yes: bool = False) -> None:
    """Print what an app's MCP server has changed since its version pinned it.

    Args:
        yes: Install that as a new version. New tools start hidden.
    """
    async with on_site(site) as (core, found):
        review = await core.pins.review(OPERATOR, found, app)
        change = await core.pins.accept(OPERATOR, review) if yes and review.is_news else None
    for each in review.differences:
        print(f"{each.subject}: {each.change}", *each.lines, "", sep="\n")
    _tell_of_misfits(review)
    if change:
        say(f"Installed {app} {change.version} on {site}.")
        _tell_of_new(review)
    else:
        say(_how_to_accept(review) if review.is_news else "The server has changed nothing.")


async def pin_first(core: Core, site: Site, app: str) -> None:
    """Pin what a server that was just installed offers. If an earlier version had pins, only say what differs."""
    try:
        review = await core.pins.review(OPERATOR, site, app)
    except Refused as error:
        return say(f"Its server was not asked for its tools. {error}\nThen: {_refresh(app, site)} --yes")
    _tell_of_misfits(review)
    if review.served.app.pins:
        return say(_how_to_accept(review)) if review.is_news else None
    change = await core.pins.accept(OPERATOR, review)
    count = len(review.found.tools)
    return say(f"Pinned the server's {count} tool{'s' * (count != 1)} in version {change.version}.")


async def _import(core: Core, site: Site, entry: Entry) -> None:
    if entry.skipped:
        raise Refused(f"{entry.skipped}.")
    added = await core.pins.add_server(OPERATOR, entry.keys)
    version = await core.pins.version_for(OPERATOR, site, added.app, added.version)
    await installations.install(core.database, core.versions, OPERATOR, site.id, added.app, DEFAULT_PRODUCT, version)
    for name, value in entry.secrets.items():
        await core.database.write(app_secrets.set_secret, OPERATOR, core.vault, site.id, added.app, name, value)
    say(f"Installed {added.app} on {site.slug}.")
    await pin_first(core, site, added.app)
    say(f"To expose its tools: toolpane app expose {added.app} --site {site.slug} --all")


def _how_to_accept(review: Review) -> str:
    command = _refresh(review.served.app.name, review.served.site)
    return f"The server has changed. New and changed tools are withheld until you accept that: {command} --yes"


def _tell_of_misfits(review: Review) -> None:
    """Say where `server.yml` names a tool or an argument that its server lacks."""
    with_definitions(review.served.app, review.found, report := Report())
    for problem in report.problems:
        say(f"{problem.place}: warning: {problem.message}")


def _tell_of_new(review: Review) -> None:
    app, site = review.served.app, review.served.site
    if new := [name for name in review.found.tools if name not in app.tools and is_servable(name)]:
        which = f"--tool {shlex.join(new)}" if app.tools else "--all"
        say(
            f"New, and hidden: {', '.join(new)}\n"
            f"To expose them: toolpane app expose {app.name} --site {site.slug} {which}"
        )


def _refresh(app: str, site: Site) -> str:
    return f"toolpane app refresh {app} --site {site.slug}"
