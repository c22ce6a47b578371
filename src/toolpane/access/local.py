"""The one site and user of `demo`, `dev`, `stdio` and `call`."""

import time
from pathlib import Path

from sqlalchemy import Connection, select

from toolpane.access import Installation
from toolpane.apps.model import AppModel
from toolpane.people import Site, User
from toolpane.problems import Problem
from toolpane.store.database import Database, insert_new
from toolpane.store.tables import members, sites, users

SITE = Site("local", "local")
USER = User("local", "you@localhost", "admin")


class LocalAccess:
    """Serves the apps that this process was given. Other local processes may be serving other ones."""

    def __init__(self) -> None:
        self.installations: dict[str, Installation] = {}
        # What the latest load of each folder found, and how many loads there have been.
        self.problems: dict[Path, list[Problem]] = {}
        self.loads = 0

    async def installation(self, site_id: str, app: str) -> Installation | None:
        return self.installations.get(app)

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        return USER, SITE

    async def app_with_id(self, app_id: str) -> str | None:
        return next((name for name, each in self.installations.items() if each.app.id == app_id), None)


def all_exposed(app: AppModel, version: str) -> Installation:
    return Installation(app, version, frozenset(app.targets), image_hosts=app.image_hosts)


async def add_local_user(database: Database) -> None:
    if not await database.read(lambda connection: connection.scalar(select(members.c.role).limit(1))):
        await database.write(_add)


def _add(connection: Connection) -> None:
    insert_new(connection, sites, id=SITE.id, slug=SITE.slug, created_at=time.time())
    insert_new(connection, users, id=USER.id, email=USER.email, created_at=time.time())
    insert_new(connection, members, site_id=SITE.id, user_id=USER.id, role=USER.role, groups=[])
