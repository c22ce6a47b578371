"""The sites and apps that a person can connect to."""

from msgspec import Struct
from sqlalchemy import Connection, select

from toolpane.access import Access, Caller, Installation, refusal
from toolpane.apps.model import VIEWS, Tool
from toolpane.people import Site, User
from toolpane.sites.members import sites_of
from toolpane.store.database import Database
from toolpane.store.tables import installations, members, sites


class AvailableApp(Struct, frozen=True):
    user: User
    site: Site
    installation: Installation

    @property
    def key(self) -> str:
        """Names it in a form. It holds the version, so that nobody agrees to one that they were not shown."""
        return f"{self.site.slug} {self.installation.app.name} {self.installation.version}"

    @property
    def is_exposed(self) -> bool:
        return not self.installation.exposed.isdisjoint(self.installation.app.targets)

    @property
    def tools(self) -> list[Tool]:
        """Those that the person's token could call today."""
        caller, every = Caller(self.user, self.site, "mcp"), self.installation.app.targets.values()
        return [tool for tool in every if not refusal(caller, self.installation, tool, "")]

    @property
    def mcp_tools(self) -> list[Tool]:
        """Those that `/mcp` serves, with the app's resources and prompts in the guise of tools."""
        return [tool for tool in self.tools if not tool.is_endpoint and tool.name != VIEWS]


class AvailableSite(Struct, frozen=True):
    """A site as its `/mcp` serves it to one person."""

    user: User
    site: Site
    # Those of which the person could call something today.
    apps: list[AvailableApp]

    @property
    def key(self) -> str:
        """Names it in a form."""
        return self.site.slug


async def available_sites(database: Database, access: Access, user_id: str) -> list[AvailableSite]:
    """All of the person's sites, also those in which they can use nothing yet."""
    found = []
    for site_id in await database.read(sites_of, user_id):
        if member := await access.member(site_id, user_id):
            apps = [AvailableApp(*member, each) for each in (await access.exposed(site_id)).installations]
            found.append(AvailableSite(*member, [each for each in apps if each.mcp_tools]))
    return sorted(found, key=lambda each: each.key)


async def available_apps(
    database: Database, access: Access, user_id: str, app: str | None = None
) -> list[AvailableApp]:
    """All that is installed in the person's sites, exposed or not. An app that does not load fails only if named."""
    find = access.installation if app else access.installation_if_loaded
    return [
        AvailableApp(*member, installation)
        for site_id, name in await database.read(_installed, user_id)
        if app in (None, name)
        and (member := await access.member(site_id, user_id))
        and (installation := await find(site_id, name))
    ]


def _installed(connection: Connection, user_id: str) -> list[tuple[str, str]]:
    query = (
        select(sites.c.id, installations.c.app, sites.c.slug)
        .select_from(members.join(sites).join(installations, installations.c.site_id == sites.c.id))
        .where(members.c.user_id == user_id)
    )
    return [(row.id, row.app) for row in connection.execute(query.distinct().order_by("app", "slug"))]
