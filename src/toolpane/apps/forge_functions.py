"""Finds the code behind a manifest's functions."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from toolpane.apps.fields import Fields
from toolpane.apps.functions import follow_ups, may_show_surface, plain_handler
from toolpane.apps.model import Handler, PythonHandler
from toolpane.apps.modules import Modules
from toolpane.problems import Place, Report, did_you_mean

_JAVASCRIPT = (".ts", ".tsx", ".js", ".jsx", ".cjs")


class Functions:
    def __init__(self, folder: Path, declared: dict[str, Fields], report: Report) -> None:
        self._source = folder / "src"
        self._report = report
        self._modules = Modules(folder, self._source, report)
        self._code = {key: self._load(key, fields) for key, fields in declared.items()}

    def find(self, key: str, place: Place) -> PythonHandler | None:
        if key not in self._code:
            fix = did_you_mean(key, self._code) or "; declare it under `modules.function`"
            self._report.error(place, f"no function `{key}`{fix}")
        code = self._code.get(key)
        return plain_handler(code) if code else None

    def handlers(self, guarded: Iterable[str | None]) -> dict[str, Handler]:
        """What an `on_action` may name: a function's key or its name in Python, unless it is behind an approval."""
        barred = [self._code.get(key) for key in guarded if key]
        allowed = {key: code for key, code in self._code.items() if code and code not in barred}
        by_key = {key: handler for key, code in allowed.items() if (handler := plain_handler(code))}
        return follow_ups(self._modules, barred) | by_key

    def may_show_surface(self, key: str) -> bool:
        return (code := self._code.get(key)) is not None and may_show_surface(code)

    def _load(self, key: str, fields: Fields) -> Callable[..., Any] | None:
        fields.warn_over("key", len(key), 23, "characters")
        if (handler := fields.text("handler", required=True)) is None:
            return None
        place = fields.at("handler")
        path, _, name = handler.rpartition(".")
        if fault := self._file_fault(path, handler):
            self._report.error(place, fault)
            return None
        if (module := self._modules.load(path.replace("/", "."), f"src/{path}.py")) is None:
            return None
        code: Callable[..., Any] | None = getattr(module, name, None)
        if not callable(code):
            known = [each for each, value in vars(module).items() if callable(value)]
            self._report.error(place, f"`src/{path}.py` has no function `{name}`{did_you_mean(name, known)}")
        elif plain_handler(code) is None:
            self._report.error(place, f"`{name}` in `src/{path}.py` must take `(payload, context)`")
        return code if callable(code) else None

    def _file_fault(self, path: str, handler: str) -> str | None:
        if not path or "." in path or path.startswith("/"):
            return f"`{handler}` is not a handler; write `index.name` for the function `name` in `src/index.py`"
        if (self._source / f"{path}.py").is_file():
            return None
        if any((self._source / f"{path}{ending}").is_file() for ending in _JAVASCRIPT):
            return f"JavaScript and TypeScript handlers are not supported; write `src/{path}.py`"
        known = [f"src/{file.name}" for file in self._source.glob("*.py")]
        return f"no file `src/{path}.py`{did_you_mean(f'src/{path}.py', known)}"
