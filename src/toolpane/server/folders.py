"""Serves apps straight from their authors' folders, and follows each save."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from toolpane.access.local import LocalAccess, add_local_user, all_exposed
from toolpane.apps.load import load_app
from toolpane.apps.model import AppModel
from toolpane.apps.snapshots import Snapshot, is_left_out, take_snapshot
from toolpane.core import Core, open_core
from toolpane.errors import Refused
from toolpane.problems import Place, Report
from toolpane.server.unloading import unload_forever
from toolpane.server.watchdog import Watchdog
from toolpane.settings import Settings
from toolpane.sites.authority import ACCESS_CHANGED

# The empty suffix is a folder's, which may have been moved with all its files.
_SOURCES = {"", ".py", ".yml", ".yaml", ".json", ".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".md"}


class Folders:
    def __init__(self, core: Core) -> None:
        assert isinstance(core.access, LocalAccess)
        self.core = core
        self.names: dict[Path, str] = {}
        self._access = core.access

    async def load(self, folder: Path) -> bool:
        """Load the folder, and print its problems. One with errors leaves its last good version serving."""
        report = Report()
        loaded = await asyncio.to_thread(_read, folder, report)
        if loaded:
            self._check_unique(folder, loaded[0], report)
        self._access.problems[folder] = [problem.under(folder) for problem in report.problems]
        self._access.loads += 1
        print(*self._access.problems[folder], sep="\n", end="\n" if report.problems else "", file=sys.stderr)
        if loaded and not report.failed:
            self._serve(folder, *loaded)
        self.core.database.signals.deliver([ACCESS_CHANGED])
        return not report.failed

    async def follow_saves(self) -> None:
        """Runs until it is cancelled."""
        from watchfiles import watch

        roots, stop = {folder: folder.resolve() for folder in self.names}, threading.Event()
        saves = watch(
            *roots.values(), watch_filter=None, debounce=400, step=30, stop_event=stop, ignore_permission_denied=True
        )
        try:
            while changes := await asyncio.to_thread(next, saves, None):
                for folder, root in roots.items():
                    if any(_is_source(Path(path), root) for _, path in changes):
                        outcome = "Reloaded {}" if await self.load(folder) else "Still serving the last good {}"
                        print(outcome.format(self.names[folder]), file=sys.stderr)
        except OSError as error:  # such as the system's limit on watched folders
            print(f"Cannot follow saves, so restart after each change: {error}", file=sys.stderr)
        finally:
            stop.set()

    def _check_unique(self, folder: Path, app: AppModel, report: Report) -> None:
        for other, name in self.names.items():
            if other != folder and (name == app.name or self._access.installations[name].app.id == app.id):
                report.error(Place("."), f"the app in {other} has the same name or id; change one of them")

    def _serve(self, folder: Path, app: AppModel, snapshot: Snapshot) -> None:
        if self.names.setdefault(folder, app.name) != app.name:
            del self._access.installations[self.names[folder]]
            self.names[folder] = app.name
        self.core.versions.adopt(app, snapshot)
        self._access.installations[app.name] = all_exposed(app, snapshot.digest)


def _is_source(path: Path, root: Path) -> bool:
    """Files that a handler writes into its own folder, such as a log, must not reload it."""
    return path.suffix.lower() in _SOURCES and path.is_relative_to(root) and not is_left_out(path, root)


def _read(folder: Path, report: Report) -> tuple[AppModel, Snapshot] | None:
    try:
        app = load_app(folder, report)
        return (app, take_snapshot(folder, app)) if app else None
    except (Refused, OSError) as error:
        report.error(Place("."), str(error))
        return None


@asynccontextmanager
async def open_folders(settings: Settings, folders: Sequence[Path], public_url: str) -> AsyncIterator[Folders]:
    """Open a core with one site and one user, whose calls are not limited. Its data is apart from that of `serve`."""
    settings = replace(settings, public_url=public_url, calls_per_minute=10**9)
    async with open_core(settings, settings.folder / "local", LocalAccess) as core:
        await add_local_user(core.database)
        served = Folders(core)
        if not all([await served.load(folder) for folder in folders]):
            raise Refused("Fix the errors above, and try again.")
        core.take_jobs()
        core.jobs.forever(unload_forever(core))
        Watchdog(core).start()
        yield served
