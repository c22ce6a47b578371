"""Serves apps straight from their authors' folders, and follows each save."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from toolpane.access import Caller
from toolpane.access.local import SITE, USER, LocalAccess, add_local_user, all_exposed
from toolpane.apps.load import load_app
from toolpane.apps.model import AppModel
from toolpane.apps.snapshots import Snapshot, change_times, is_left_out, take_snapshot
from toolpane.core import Core, open_core
from toolpane.errors import Refused
from toolpane.problems import Place, Problem, Report
from toolpane.server.unloading import unload_forever
from toolpane.server.watchdog import Watchdog
from toolpane.settings import Settings
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.upstream.gateway import RELIST, SERVER_CHANGED

_CODE = {".py", ".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx"}
# The empty suffix is a folder's, which may have been moved with all its files.
_DATA = {"", ".yml", ".yaml", ".json", ".md"}
# No event tells that a folder is back, or that one above it has moved, so this is looked for at intervals.
_LOOK_MILLISECONDS = 250
_AUTHOR = Caller(USER, SITE, "cli")


class OwnFiles:
    """The data files in an app's folder that this process has written, such as a handler's cache.

    A watcher cannot tell who changed a file. Python's audit events can, for an app that is written in Python.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths: set[Path] = set()

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._note(arguments[0])
        elif event in ("os.mkdir", "os.rename"):
            self._note(arguments[event == "os.rename"])

    def _note(self, file: str | bytes | os.PathLike[str] | int) -> None:
        # An error here would fail the app's own call. The working directory may have been deleted.
        with suppress(OSError, ValueError):
            path = None if isinstance(file, int) else Path(os.path.realpath(os.fsdecode(file)))
            if path and path.suffix.lower() in _DATA and self.root in path.parents:
                self.paths.add(path)


class Folders:
    def __init__(self, core: Core) -> None:
        assert isinstance(core.access, LocalAccess)
        self.core = core
        self.names: dict[Path, str] = {}
        self._access = core.access
        # The apps that are other MCP servers, as their folders have them.
        self._unpinned: dict[Path, tuple[AppModel, Snapshot]] = {}
        # A relative path leads nowhere once the working directory has been deleted and made again.
        self._absolute: dict[Path, Path] = {}
        # Each folder's files just before its first load, by which to find a save that came before the watcher.
        self._at_first: dict[Path, set[tuple[Path, int]]] = {}

    async def load(self, folder: Path) -> bool:
        """Load the folder, and print its problems. One with errors leaves its last good version serving."""
        if folder not in self._absolute:
            self._absolute[folder] = folder.absolute()
            self._at_first[folder] = change_times(folder)
        report = Report()
        loaded = await asyncio.to_thread(_read, self._absolute[folder], report)
        if loaded:
            self._check_unique(folder, loaded[0], report)
        if loaded and loaded[0].server and not report.failed:
            name = loaded[0].name
            if folder in self._unpinned and self._unpinned[folder][1].digest != loaded[1].digest:
                self.core.calls.gateway.stop(lambda session: session.route.app == name)  # its code may have changed
            self._unpinned[folder] = loaded
            loaded = await self.core.pins.follow(_AUTHOR, *loaded, report)
        if loaded and not report.failed:
            self._serve(folder, *loaded)
        self._publish(folder, [problem.under(folder) for problem in report.problems])
        return not report.failed

    async def follow_saves(self) -> None:
        """Runs until it is cancelled."""
        await asyncio.gather(*map(self._follow, self.names))

    async def _follow(self, folder: Path) -> None:
        path = self._absolute[folder]
        own = OwnFiles(path.resolve())
        sys.addaudithook(own.hear)
        try:
            while True:
                async for _ in _saves(path, own, self._at_first.pop(folder, set())):
                    await self._reload(folder)
                if not _identity(path):
                    await self._reload(folder)
                while not _identity(path):
                    await asyncio.sleep(_LOOK_MILLISECONDS / 1000)
        except OSError as error:  # such as the system's limit on watched folders
            message = f"cannot follow saves, so restart after each change: {error}"
            self._publish(folder, [*self._access.problems[folder], Problem(Place(str(folder)), "warning", message)])

    async def _reload(self, folder: Path) -> None:
        outcome = "Reloaded {}" if await self.load(folder) else "Still serving the last good {}"
        print(outcome.format(self.names[folder]), file=sys.stderr)

    def _publish(self, folder: Path, problems: list[Problem]) -> None:
        """Print a folder's problems, and tell the workbench and connected clients that something has changed."""
        self._access.problems[folder] = problems
        self._access.loads += 1
        print(*problems, sep="\n", end="\n" if problems else "", file=sys.stderr)
        self.core.database.signals.deliver([ACCESS_CHANGED])

    async def follow_servers(self) -> None:
        """Serve what other MCP servers list, as soon as that may have changed. Runs until it is cancelled."""
        with self.core.database.signals.watch(SERVER_CHANGED, RELIST) as changed:
            while await changed.wait():
                changed.clear()
                for folder, before in list(self._unpinned.items()):
                    app, snapshot = await self.core.pins.follow(_AUTHOR, *before, report := Report())
                    serving = self._access.installations.get(app.name)
                    if (
                        serving
                        and serving.version != snapshot.digest
                        and self._unpinned[folder] is before
                        and not report.failed
                    ):
                        self._serve(folder, app, snapshot)
                        self.core.database.signals.deliver([ACCESS_CHANGED])
                await asyncio.sleep(0.1)  # a server may announce changes without end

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


async def _saves(folder: Path, own: OwnFiles, known: set[tuple[Path, int]]) -> AsyncIterator[None]:
    """Yield after each save, until the folder is deleted or replaced. Any change since `known` counts as one."""
    from watchfiles import Change, watch

    root = own.root = folder.resolve()
    identity, stop, is_first = _identity(folder), threading.Event(), True
    batches = watch(
        root,
        watch_filter=None,
        debounce=400,
        step=30,
        stop_event=stop,
        rust_timeout=_LOOK_MILLISECONDS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    try:
        while (changes := await asyncio.to_thread(next, batches, None)) is not None:
            # A folder that is made again at once may get the same inode.
            if (Change.deleted, str(root)) in changes or _identity(folder) != identity:
                return
            paths = [Path(path) for _, path in changes]
            if is_first:  # only now is the watcher sure to have started
                paths += [path for path, _ in known ^ await asyncio.to_thread(change_times, root)]
                is_first = False
            if any(_is_save(path, own) for path in paths):
                yield
    except FileNotFoundError:
        return  # it went before the watch began
    finally:
        stop.set()


def _identity(folder: Path) -> tuple[int, int] | None:
    try:
        status = folder.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_save(path: Path, own: OwnFiles) -> bool:
    """Whether a change is the author's. Files that a handler writes into its own folder must not reload it."""
    is_source = path.suffix.lower() in _CODE | _DATA and path not in own.paths
    return is_source and path.is_relative_to(own.root) and not is_left_out(path, own.root)


def _read(folder: Path, report: Report) -> tuple[AppModel, Snapshot] | None:
    try:
        app = load_app(folder, report)
        return (app, take_snapshot(folder, app)) if app else None
    except (Refused, OSError) as error:
        report.error(Place("."), str(error))
        return None


@asynccontextmanager
async def open_folders(
    settings: Settings, folders: Sequence[Path], public_url: str, *, is_wrapping: bool = False
) -> AsyncIterator[Folders]:
    """Open a core with one site and one user, whose calls are not limited. Its data is apart from that of `serve`."""
    settings = replace(settings, public_url=public_url, calls_per_minute=10**9)
    async with open_core(settings, settings.folder / "local", LocalAccess) as core:
        await add_local_user(core.database)
        served = Folders(core)
        if is_wrapping:
            core.calls.gateway.pass_on_environment()
        core.jobs.forever(served.follow_servers())
        if not all([await served.load(folder) for folder in folders]):
            raise Refused("Fix the errors above, and try again.")
        core.take_jobs()
        core.jobs.forever(unload_forever(core))
        Watchdog(core).start()
        yield served
