"""What the operator's commands share. They work on the data of `serve`, whether or not it is running."""

import contextlib
import getpass
import sys
from collections.abc import AsyncIterator
from typing import Annotated

from cyclopts import Parameter

from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.people import Site
from toolpane.server.data import open_server_core
from toolpane.settings import from_environment
from toolpane.sites.authority import OPERATOR, administered
from toolpane.store.database import Database

SiteName = Annotated[str, Parameter(help="The site's name.")]
AppName = Annotated[str, Parameter(help="The app's name.")]
Email = Annotated[str, Parameter(help="The person's address.")]
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Yes = Annotated[bool, Parameter(help="Confirm it. It cannot be undone.", show_default=False)]


@contextlib.asynccontextmanager
async def on_server() -> AsyncIterator[Core]:
    """Open the server's data. Print results after leaving: an app's code may run within, so stdout is diverted."""
    with contextlib.redirect_stdout(sys.stderr):
        async with open_server_core(from_environment()) as core:
            yield core


@contextlib.asynccontextmanager
async def on_site(slug: str) -> AsyncIterator[tuple[Core, Site]]:
    async with on_server() as core:
        yield core, await core.database.read(administered, OPERATOR, slug)


async def site_id_of(database: Database, slug: str | None) -> str | None:
    return None if slug is None else (await database.read(administered, OPERATOR, slug)).id


def read_hidden(label: str) -> str:
    """Read a secret from standard input, less one final line ending. An argument would show in `ps`."""
    if sys.stdin.isatty():
        return getpass.getpass(f"{label}: ")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise Refused("Standard input is not UTF-8 text. Encode binary data first, for instance as base64.") from None


def confirm(yes: bool, consequence: str) -> None:
    if not yes:
        raise Refused(f"This deletes {consequence}, for good. To go ahead, add --yes.")
