"""Imports an app's Python files apart from those of every other app and version.

Each load gets a package of its own. Inside it, `import orders` finds the app's `orders.py`, as it would
if the folder were on `sys.path`.
"""

import builtins
import importlib
import itertools
import sys
import threading
import traceback
import weakref
from collections.abc import Collection, Sequence
from functools import partial
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from toolpane.problems import Place, Report

PREFIX = "toolpane_app_"

# Set when an app's modules have left `sys.modules`. They hold cycles, so only a collection frees them.
unloaded = threading.Event()

_numbers = itertools.count(1)


class Modules:
    """One load's package. It leaves `sys.modules` once nothing refers to this object, which the `AppModel` holds."""

    def __init__(self, app_folder: Path, source: Path, report: Report) -> None:
        self._app_folder = app_folder
        self._report = report
        self._failed: set[str] = set()
        self.package = f"{PREFIX}{next(_numbers)}"
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = [str(source)]
        package = sys.modules[self.package] = module_from_spec(spec)
        package.__dict__["__builtins__"] = {
            **vars(builtins),
            "__import__": partial(_import, self.package, _importable(source)),
        }
        weakref.finalize(self, _unload, self.package).atexit = False
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        # Finders remember a folder's files. `importlib.invalidate_caches` fails if another thread is importing.
        for path in list(sys.path_importer_cache):
            if Path(path).is_relative_to(source):
                sys.path_importer_cache.pop(path, None)

    def load(self, name: str, file: str) -> ModuleType | None:
        """Import a module by its dotted name, or report why it cannot be imported."""
        try:
            return None if name in self._failed else importlib.import_module(f"{self.package}.{name}")
        except (Exception, SystemExit) as error:
            self._failed.add(name)
            self._report.error(self._place_of(error) or Place(file), self._explain(error))
            return None

    def loaded(self) -> dict[str, ModuleType]:
        """The app's modules that have been imported, by their own dotted names."""
        start = self.package + "."
        return {name.removeprefix(start): each for name, each in sys.modules.copy().items() if name.startswith(start)}

    def place(self, path: str | None, line: int | None) -> Place | None:
        """The place of a line, if its file is one of the app's."""
        if path and Path(path).is_relative_to(self._app_folder):
            return Place(Path(path).relative_to(self._app_folder).as_posix(), line or 1)
        return None

    def _place_of(self, error: BaseException) -> Place | None:
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            lines.append((error.filename or "", error.lineno))
        return next(filter(None, itertools.starmap(self.place, reversed(lines))), None)

    def _explain(self, error: BaseException) -> str:
        message = error.msg if isinstance(error, SyntaxError) else str(error)
        fix = "; install it where Toolpane is installed" if isinstance(error, ModuleNotFoundError) else ""
        return f"{type(error).__name__}: {message.replace(self.package + '.', '')}{fix}"


def _import(
    package: str,
    own_names: Collection[str],
    /,
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    top = name.partition(".")[0]
    if level or top not in own_names:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{package}.{top}"]


def _unload(package: str) -> None:
    for name in [name for name in sys.modules.copy() if name.partition(".")[0] == package]:
        sys.modules.pop(name, None)
    unloaded.set()


def raised_at(error: BaseException) -> Place | None:
    """Find the last line of an app's own code that an exception passed through. Its path is absolute."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    own = (Place(frame.f_code.co_filename, line) for frame, line in frames if "__app_module__" in frame.f_globals)
    return next(own, None)


def _importable(source: Path) -> set[str]:
    files = {path.stem for path in source.glob("*.py")}
    packages = {path.parent.name for path in source.glob("*/__init__.py")}
    # As in Python itself, a folder without `__init__.py` gives way to an installed package.
    folders = {path.parent.name for path in source.glob("[!.]*/*.py")} - packages
    return files | packages | {name for name in folders if not PathFinder.find_spec(name)}


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # No bytecode cache: it would litter the app's folder, and miss two saves within one second.
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        module.__dict__["__builtins__"] = vars(sys.modules[self.name.partition(".")[0]])["__builtins__"]
        # `toolpane.ui` reads it, to name an `on_action` in a way that holds for every load.
        module.__dict__["__app_module__"] = self.name.partition(".")[2]
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, path) if fullname.startswith(PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(fullname, spec.loader.path)
        return spec


_FINDER = _Finder()
