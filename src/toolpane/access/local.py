"""The one site and user of `demo`, `dev`, `stdio` and `call`."""

import time
from pathlib import Path

from sqlalchemy import Connection, select

from toolpane.access import Caller, Exposed, Installation
from toolpane.apps.model import AppModel
from toolpane.installs.versions import Versions
from toolpane.people import Site, User
from toolpane.problems import Problem
from toolpane.store.asks import Ask
from toolpane.store.database import Database, insert_new
from toolpane.store.tables import members, sites, users

SITE = Site("local", "local")
USER = User("local", "you@localhost", "admin")


class LocalAccess:
    """Serves the apps that this process was given. Other local processes may be serving other ones."""

    author: Caller | None = Caller(USER, SITE, "mcp")

    def __init__(self, database: Database, versions: Versions) -> None:
        self.installations: dict[str, Installation] = {}
        # What the latest load of each folder found, and how many loads there have been.
        self.problems: dict[Path, list[Problem]] = {}
        self.loads = 0
        self._versions = versions

    async def authenticate(self, authorization: bytes | None, app: str | None) -> Caller:
        return Caller(USER, SITE, "mcp")

    async def installation(self, site_id: str, app: str) -> Installation | None:
        return self.installations.get(app)

    async def installation_if_loaded(self, site_id: str, app: str) -> Installation | None:
        return await self.installation(site_id, app)

    async def installation_at(self, site_id: str, app: str, version: str) -> Installation | None:
        """Load the version itself, since local processes share their asks and another may be serving the app."""
        return all_exposed(await self._versions.load(version), version)

    async def app_names(self, site_id: str) -> list[str]:
        return list(self.installations)

    async def exposed(self, site_id: str) -> Exposed:
        return Exposed([each for _, each in sorted(self.installations.items())])

    async def app_with_id(self, app_id: str) -> str | None:
        return next((name for name, each in self.installations.items() if each.app.id == app_id), None)

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        return USER, SITE

    def may_answer(self, ask: Ask, user: User) -> bool:
        return True

    async def has_answerer(self, ask: Ask) -> bool:
        return True


def all_exposed(app: AppModel, version: str) -> Installation:
    return Installation(app, version, frozenset(app.targets), image_hosts=app.image_hosts)


async def add_local_user(database: Database) -> None:
    if not await database.read(lambda connection: connection.scalar(select(members.c.role).limit(1))):
        await database.write(_add)


def _add(connection: Connection) -> None:
    insert_new(connection, sites, id=SITE.id, slug=SITE.slug, created_at=time.time())
    insert_new(connection, users, id=USER.id, email=USER.email, created_at=time.time())
    insert_new(connection, members, site_id=SITE.id, user_id=USER.id, role=USER.role, groups=[])
