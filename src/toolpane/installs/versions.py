"""Versions: stored as archives, and loaded once in each worker."""

import asyncio
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, select

from toolpane.apps.load import load_app
from toolpane.apps.model import AppModel
from toolpane.apps.snapshots import Snapshot, unpack
from toolpane.errors import Refused
from toolpane.problems import Report
from toolpane.store.database import Database, insert_new
from toolpane.store.tables import installations, versions

ROLLED_BACK = "The app was rolled back from the version that asked. Call the tool again."


class Versions:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder
        self._loaded: dict[str, AppModel] = {}
        self._unsaved: dict[str, Snapshot] = {}
        self._loading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def adopt(self, app: AppModel, snapshot: Snapshot) -> None:
        """Take an app loaded from its author's folder. Most saves are never needed again, so `keep` stores it."""
        self._loaded[snapshot.digest] = app
        self._unsaved[snapshot.digest] = snapshot

    async def keep(self, digest: str) -> None:
        if snapshot := self._unsaved.get(digest):
            await self._database.write(add_version, self._loaded[digest], snapshot)
            self._unsaved.pop(digest, None)

    async def load(self, digest: str) -> AppModel:
        async with self._loading[digest]:
            if digest not in self._loaded:
                name, archive = await self._database.scan(_archive, digest)
                self._loaded[digest] = await asyncio.to_thread(self._open, digest, name, archive)
        return self._loaded[digest]

    def _open(self, digest: str, name: str, archive: bytes) -> AppModel:
        folder = self._folder / digest
        if not folder.is_dir():
            unpack(archive, folder)
        report = Report()
        if app := load_app(folder, report, default_name=name):
            return app
        errors = "; ".join(str(problem) for problem in report.problems if problem.severity == "error")
        raise RuntimeError(f"version {digest} of the app `{name}` no longer loads: {errors}")


def add_version(connection: Connection, app: AppModel, snapshot: Snapshot) -> bool:
    """Returns false if these very files are already a version."""
    fields = {"digest": snapshot.digest, "archive": snapshot.archive, "added_at": time.time()}
    return insert_new(connection, versions, app=app.name, app_id=app.id, **fields)


def is_later(connection: Connection, digest: str, other: str) -> bool:
    query = select(versions.c.digest).where(versions.c.digest.in_([digest, other])).order_by(versions.c.number)
    return connection.scalars(query).all() == [other, digest]


def _archive(connection: Connection, digest: str) -> tuple[str, bytes]:
    row = connection.execute(select(versions.c.app, versions.c.archive).where(versions.c.digest == digest)).first()
    if row is None:
        raise Refused(f"Version {digest} of this app is no longer stored.")
    return row.app, row.archive


def serving(connection: Connection, site_id: str, app: str) -> Row[Any, Any] | None:
    """The `version` and `product` that serve a site's calls: the latest version, and of equals the oldest."""
    query = (
        select(installations.c.version, installations.c.product)
        .join(versions)
        .where(installations.c.site_id == site_id, installations.c.app == app)
        .order_by(versions.c.number.desc(), installations.c.installed_at)
    )
    return connection.execute(query.limit(1)).first()
