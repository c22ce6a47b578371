"""Versions: stored as archives, loaded in each worker on first use, and unloaded once nothing needs them."""

import asyncio
import contextlib
import gc
import logging
import os
import shutil
import threading
import time
import weakref
from collections.abc import Collection
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from msgspec import Struct
from sqlalchemy import Column, Connection, Row, select, union

from toolpane.apps.load import load_app
from toolpane.apps.model import AppModel
from toolpane.apps.snapshots import Snapshot, unpack
from toolpane.errors import Refused, Unavailable
from toolpane.problems import Report
from toolpane.store.database import Database, insert_new
from toolpane.store.tables import asks, installations, versions

ROLLED_BACK = "The app was rolled back from the version that asked. Call the tool again."

# For how long after an import has begun its callers wait for it. The import itself goes on.
LOAD_SECONDS = 120.0
# How long a failed import is remembered. Each try runs the app's code, and may be slow to fail.
RETRY_SECONDS = 10
# How long the files of a version stay after the last worker has said that it uses them.
KEEP_FILES_SECONDS = 300

log = logging.getLogger("toolpane")


class NotLoaded(Unavailable):
    """An app's code no longer loads, or is still loading. Anyone may read the message, and admins the cause."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


class _Load(Struct):
    """An import that is under way, or that has failed."""

    app: str
    started_at: float
    # Gives what went wrong, if anything did.
    task: asyncio.Task[str | None]


class Versions:
    def __init__(self, database: Database, folder: Path) -> None:
        self.loaded: dict[str, AppModel] = {}
        self._database = database
        self._folder = folder
        self._loads: dict[str, _Load] = {}
        self._unsaved: dict[str, Snapshot] = {}
        # By the app's name, the version that its author's folder had last.
        self._adopted: dict[str, str] = {}

    def adopt(self, app: AppModel, snapshot: Snapshot) -> None:
        """Take an app loaded from its author's folder. Most saves are never needed again, so `keep` stores it."""
        self.loaded[snapshot.digest] = app
        self._unsaved[snapshot.digest] = snapshot
        self._adopted[app.name] = snapshot.digest

    async def keep(self, digest: str) -> None:
        if snapshot := self._unsaved.get(digest):
            await self._database.write(add_version, self.loaded[digest], snapshot)
            self._unsaved.pop(digest, None)

    async def load(self, digest: str, seconds: float = LOAD_SECONDS) -> AppModel:
        """Return the version's app. Raises `NotLoaded` if its import fails, or has been under way for `seconds`."""
        while digest not in self.loaded:
            if (load := self._loads.get(digest)) is None:
                await self._start(digest)
                continue
            if not load.task.done():
                await asyncio.wait([load.task], timeout=max(load.started_at + seconds - time.monotonic(), 0))
            if not load.task.done():
                raise NotLoaded(f"The app `{load.app}` is still being imported. Try again shortly.")
            if cause := load.task.result():
                raise NotLoaded(f"The app `{load.app}` no longer loads. Its admin page says why.", cause)
        return self.loaded[digest]

    async def unload_unneeded(self) -> None:
        """Let go of each version that is not installed, and that no open ask, call or stream is using."""
        if spare := self.loaded.keys() - self._adopted.values():
            spare -= await self._database.scan(_needed, spare)
        # A folder may have been saved meanwhile.
        if spare := spare - set(self._adopted.values()):
            released = {digest: weakref.ref(self.loaded.pop(digest)) for digest in spare}
            gc.collect()
            self.loaded |= {digest: app for digest, reference in released.items() if (app := reference())}
            self._unsaved = {digest: each for digest, each in self._unsaved.items() if digest in self.loaded}

    async def remove_unused_files(self) -> None:
        """Delete the unpacked files that no worker uses. They share the folder, so each touches what it has loaded."""
        for digest in (ours := self.loaded.keys() | self._loads.keys()):
            with contextlib.suppress(FileNotFoundError):
                os.utime(self._folder / digest)
        if others := {each.name for each in self._folder.glob("*")} - ours:
            for name in others - await self._database.scan(_needed, others):
                await asyncio.to_thread(_remove_if_old, self._folder / name)

    async def _start(self, digest: str) -> None:
        name = await self._database.read(_stored, versions.c.app, digest)
        if digest not in self._loads and digest not in self.loaded:
            self._loads[digest] = _Load(name, time.monotonic(), asyncio.create_task(self._import(digest, name)))

    async def _import(self, digest: str, name: str) -> str | None:
        opened: Future[AppModel | str] = Future()
        opened.set_running_or_notify_cancel()
        try:
            archive = await self._database.scan(_stored, versions.c.archive, digest)
        except BaseException:
            del self._loads[digest]
            raise
        # An import may never end, and an executor would wait for it at exit.
        threading.Thread(target=lambda: opened.set_result(self._open(digest, name, archive)), daemon=True).start()
        if isinstance(outcome := await asyncio.wrap_future(opened), AppModel):
            self.loaded[digest] = outcome
            del self._loads[digest]
            return None
        log.error(cause := f"Version {digest} of the app `{name}` no longer loads: {outcome}")
        asyncio.get_running_loop().call_later(RETRY_SECONDS, self._loads.pop, digest)
        return cause

    def _open(self, digest: str, name: str, archive: bytes) -> AppModel | str:
        """Return the app, or its errors."""
        folder, report = self._folder / digest, Report()
        try:
            if not folder.is_dir():
                unpack(archive, folder)
            os.utime(folder)
            app = load_app(folder, report, default_name=name)
        except BaseException as error:
            return f"{type(error).__name__}: {error}"
        return app or "; ".join(str(problem) for problem in report.problems if problem.severity == "error")


def _remove_if_old(folder: Path) -> None:
    with contextlib.suppress(OSError):  # another worker was quicker
        if time.time() - folder.stat().st_mtime > KEEP_FILES_SECONDS:
            # Under its own name, a folder that is half deleted would pass for a whole one.
            shutil.rmtree(folder.rename(folder.with_suffix(".old")))


def _needed(connection: Connection, digests: Collection[str]) -> set[str]:
    installed = select(installations.c.version).where(installations.c.version.in_(digests))
    asking = select(asks.c.version).where(asks.c.status.in_(["pending", "running"]), asks.c.version.in_(digests))
    return set(connection.scalars(union(installed, asking)))


def add_version(connection: Connection, app: AppModel, snapshot: Snapshot) -> bool:
    """Returns false if these very files are already a version."""
    fields = {"digest": snapshot.digest, "archive": snapshot.archive, "added_at": time.time()}
    return insert_new(connection, versions, app=app.name, app_id=app.id, **fields)


def is_later(connection: Connection, digest: str, other: str) -> bool:
    query = select(versions.c.digest).where(versions.c.digest.in_([digest, other])).order_by(versions.c.number)
    return connection.scalars(query).all() == [other, digest]


def _stored(connection: Connection, column: Column[Any], digest: str) -> Any:
    if (value := connection.scalar(select(column).where(versions.c.digest == digest))) is None:
        raise Refused(f"Version {digest} of this app is no longer stored.")
    return value


def serving(connection: Connection, site_id: str, app: str) -> Row[Any, Any] | None:
    """The `version` and `product` that serve a site's calls: the latest version, and of equals the oldest."""
    query = (
        select(installations.c.version, installations.c.product)
        .join(versions)
        .where(installations.c.site_id == site_id, installations.c.app == app)
        .order_by(versions.c.number.desc(), installations.c.installed_at)
    )
    return connection.execute(query.limit(1)).first()
