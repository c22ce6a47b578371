"""Finds the code behind a manifest's functions and endpoints."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from toolpane.apps.fields import Fields
from toolpane.apps.forge.remotes import read_endpoint
from toolpane.apps.javascript import ENDINGS, Export, load_bundle
from toolpane.apps.model import Handler, NodeHandler, PythonHandler
from toolpane.apps.python.functions import follow_ups, generator_fault, may_show_surface, plain_handler
from toolpane.apps.python.modules import Modules
from toolpane.apps.python.sources import check_sources
from toolpane.problems import Place, Report, did_you_mean

# A function in Python, or one in JavaScript.
_Code = Callable[..., Any] | Export


class Functions:
    def __init__(
        self,
        folder: Path,
        functions: dict[str, Fields],
        endpoints: dict[str, Fields],
        remotes: dict[str, str],
        report: Report,
    ) -> None:
        self._source = folder / "src"
        self._report = report
        self._modules = Modules(folder, self._source, report)
        self._code = {key: self._load(key, fields) for key, fields in functions.items()}
        exports = {key: code for key, code in self._code.items() if isinstance(code, Export)}
        places = [functions[key].at("handler") for key in exports]
        self.bundle = load_bundle(folder, exports, places, report) if exports else None
        self._handlers: dict[str, dict[str, PythonHandler | NodeHandler | None]] = {
            "function": {key: self._handler(key, code) for key, code in self._code.items()},
            "endpoint": {key: read_endpoint(key, fields, remotes) for key, fields in endpoints.items()},
        }

    def find(self, key: str, place: Place, kind: str = "function") -> PythonHandler | NodeHandler | None:
        if key not in (known := self._handlers[kind]):
            fix = did_you_mean(key, known) or f"; declare it under `modules.{kind}`"
            self._report.error(place, f"no {kind} `{key}`{fix}")
        return known.get(key)

    def handlers(self, guarded: Iterable[str | None]) -> dict[str, Handler]:
        """What an `on_action` may name: a key, or a function's name in Python, unless it is behind an approval."""
        barred = [self._code.get(key, key) for key in guarded if key]
        declared = self._handlers["function"] | self._handlers["endpoint"]
        by_key = {key: each for key, each in declared.items() if each and self._code.get(key, key) not in barred}
        handlers = follow_ups(self._modules, barred) | by_key
        check_sources(self._modules, handlers, self._report)
        return handlers

    def may_show_surface(self, key: str | None) -> bool:
        if isinstance(code := self._code.get(key or ""), Export):
            return self.bundle is not None and "__surface" in self.bundle.text
        return code is not None and may_show_surface(code)

    def _handler(self, key: str, code: _Code | None) -> PythonHandler | NodeHandler | None:
        if isinstance(code, Export):
            return NodeHandler(self.bundle, key) if self.bundle else None
        return plain_handler(code) if code else None

    def _load(self, key: str, fields: Fields) -> _Code | None:
        fields.warn_over("key", len(key), 23, "characters")
        if (handler := fields.text("handler", required=True)) is None:
            return None
        place = fields.at("handler")
        path, _, name = handler.rpartition(".")
        if not path or "." in path or path.startswith("/"):
            fix = "write `index.name` for the function `name` in `src/index.py`, `.js` or `.ts`"
            self._report.error(place, f"`{handler}` is not a handler; {fix}")
            return None
        for ending in (".py", *ENDINGS):
            if (self._source / f"{path}{ending}").is_file():
                return self._import(path, name, place) if ending == ".py" else Export(f"src/{path}{ending}", name)
        known = [f"src/{file.name}" for file in self._source.glob("*") if file.suffix in (".py", *ENDINGS)]
        self._report.error(place, f"no file `src/{path}.py`, `.js` or `.ts`{did_you_mean(f'src/{path}.py', known)}")
        return None

    def _import(self, path: str, name: str, place: Place) -> Callable[..., Any] | None:
        if (module := self._modules.load(path.replace("/", "."), f"src/{path}.py")) is None:
            return None
        code: Callable[..., Any] | None = getattr(module, name, None)
        if not callable(code):
            known = [each for each, value in vars(module).items() if callable(value)]
            self._report.error(place, f"`src/{path}.py` has no function `{name}`{did_you_mean(name, known)}")
        elif fault := generator_fault(code):
            self._report.error(place, f"`{name}` in `src/{path}.py` {fault}")
        elif plain_handler(code) is None:
            self._report.error(place, f"`{name}` in `src/{path}.py` must take `(payload, context)`")
        return code if callable(code) else None
