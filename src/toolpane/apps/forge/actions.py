"""Turns a manifest's actions into tools, and finds the code behind their functions and endpoints."""

import copy
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, cast, get_args

import jsonschema_rs
from msgspec.structs import replace

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.fields import Fields
from toolpane.apps.forge.remotes import read_endpoint
from toolpane.apps.javascript import ENDINGS, Export, load_bundle
from toolpane.apps.model import Handler, NodeHandler, PythonHandler, RemoteHandler, Tool, Verb
from toolpane.apps.python.functions import follow_ups, generator_fault, may_show_surface, plain_handler
from toolpane.apps.python.modules import Modules
from toolpane.apps.python.sources import check_sources
from toolpane.apps.schemas import InputSchema, compile_schema
from toolpane.documents import plain
from toolpane.problems import Place, Report, did_you_mean

# A function in Python, or one in JavaScript.
_Code = Callable[..., Any] | Export
_Handler = PythonHandler | NodeHandler | RemoteHandler

_FORGE_TYPES = ("string", "integer", "number", "boolean")
_TYPES = (*_FORGE_TYPES, "array", "object")


class _Inputs(InputSchema):
    """An action's inputs. Its function gets each default, and nothing that is not an input."""

    def __init__(self, schema: dict[str, Any]) -> None:
        super().__init__(schema)
        self._inputs = inputs = schema.get("properties", {})
        self._defaults = {name: each["default"] for name, each in inputs.items() if "default" in each}
        self._integers = {name for name, each in inputs.items() if each["type"] == "integer"}

    def delivered(self, arguments: dict[str, Any]) -> dict[str, Any]:
        payload = copy.deepcopy(self._defaults) if self._defaults else {}
        for name, value in arguments.items():
            if name in self._inputs:
                payload[name] = int(value) if name in self._integers else value
        return payload


class Functions:
    """The handlers of a manifest's `function` and `endpoint` modules."""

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
        self.modules = Modules(folder, self._source, report)
        self._code = {key: self._load(key, fields) for key, fields in functions.items()}
        exports = {key: code for key, code in self._code.items() if isinstance(code, Export)}
        places = [functions[key].at("handler") for key in exports]
        self.bundle = load_bundle(folder, exports, places, report) if exports else None
        self._handlers: dict[str, dict[str, _Handler | None]] = {
            "function": {key: self._handler(key, code) for key, code in self._code.items()},
            "endpoint": {key: read_endpoint(key, fields, remotes) for key, fields in endpoints.items()},
        }

    def find(self, key: str, place: Place, kind: str = "function") -> _Handler | None:
        if key not in (known := self._handlers[kind]):
            fix = did_you_mean(key, known) or f"; declare it under `modules.{kind}`"
            self._report.error(place, f"no {kind} `{key}`{fix}")
        return known.get(key)

    def handlers(self, guarded: Iterable[str | None]) -> dict[str, Handler]:
        """Return the handlers that `on_action` may name, by key or Python name, but for those behind an approval."""
        handlers = self.apart_from(guarded)
        check_sources(self.modules, handlers, self._report)
        return handlers

    def apart_from(self, keys: Iterable[str | None]) -> dict[str, Handler]:
        """Return the handlers, by key or Python name, whose code is not that of these functions or endpoints."""
        barred = [self._code.get(key, key) for key in keys if key]
        declared = self._handlers["function"] | self._handlers["endpoint"]
        by_key = {key: each for key, each in declared.items() if each and self._code.get(key, key) not in barred}
        return follow_ups(self.modules, barred) | by_key

    def may_show_surface(self, key: str | None) -> bool:
        if isinstance(code := self._code.get(key or ""), Export):
            return self.bundle is not None and "__surface" in self.bundle.text
        return code is not None and may_show_surface(code)

    def _handler(self, key: str, code: _Code | None) -> _Handler | None:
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
        if (module := self.modules.load(path.replace("/", "."), f"src/{path}.py")) is None:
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


def read_action(key: str, action: Fields, functions: Functions, previews: Collection[str]) -> Tool | None:
    description = (action.text("description", required=True) or "").strip()
    action.warn_over("description", len(description), 255, "characters")
    schema = _schema(action)
    verb, surface, title = _verb(action), action.flag("surface"), action.text("name")
    checked = compile_schema(schema, action.at("inputs"), action.report, _Inputs)
    approval = action.approval(checked.listed, previews)
    for unknown in action.source:
        # Forge lets unknown keys through, but a misspelt `approval` would leave the tool unguarded.
        if unknown != "approval" and did_you_mean(unknown, ["approval"]):
            action.report.error(action.at(unknown), f"unknown key `{unknown}`; did you mean `approval`?")
        elif unknown != "inputs" and "inputs" not in action.source and did_you_mean(unknown, ["inputs"]):
            action.report.warning(action.at(unknown), f"`{unknown}` is ignored; did you mean `inputs`?")
    if (handler := _handler(action, functions)) is None:
        return None
    return Tool(
        name=key,
        place=action.at("key"),
        title=title,
        description=description,
        input=checked,
        verb=verb,
        handler=_with_forge_payload(handler, key, checked),
        surface=functions.may_show_surface(action.text("function")) if surface is None else surface,
        approval=approval,
    )


def _handler(action: Fields, functions: Functions) -> _Handler | None:
    if "endpoint" not in action.source:
        name = action.text("function", required=True)
        return None if name is None else functions.find(name, action.at("function"))
    if "function" in action.source:
        action.report.error(action.at("endpoint"), "an action has `function` or `endpoint`, never both")
        return None
    name = action.text("endpoint", required=True)
    return None if name is None else functions.find(name, action.at("endpoint"), "endpoint")


def _verb(action: Fields) -> Verb:
    verb = action.text("actionVerb", required=True)
    if verb is not None and verb not in get_args(Verb):
        fix = did_you_mean(verb, get_args(Verb)) or f"; use one of {', '.join(get_args(Verb))}"
        action.report.error(action.at("actionVerb"), f"`{verb}` is not an `actionVerb`{fix}")
    return cast(Verb, verb)


def _schema(action: Fields) -> dict[str, Any]:
    inputs = action.section("inputs")
    action.warn_over("inputs", len(inputs.source), 10, "entries")
    if "context" in inputs.source:
        action.report.error(inputs.at("context"), "`context` is set by the server; give this input another name")
    declared = {name: inputs.section(name) for name in inputs.source}
    for each in declared.values():
        each.refuse_approval("the action, beside its `actionVerb`")
    schema = {"type": "object", "properties": {name: _property(each) for name, each in declared.items()}}
    required = [name for name, each in declared.items() if each.flag("required") and "default" not in each.source]
    # Some clients pass a dummy argument to a tool that has none, so only a tool with inputs is strict.
    return schema | ({"required": required} if required else {}) | {"additionalProperties": not declared}


def _property(declared: Fields) -> dict[str, Any]:
    kind = declared.text("type", required=True)
    if kind is not None and kind not in _TYPES:
        fix = did_you_mean(kind, _TYPES) or f"; use one of {', '.join(_FORGE_TYPES)}"
        declared.report.error(declared.at("type"), f"`{kind}` is not an input type{fix}")
    elif kind is not None and kind not in _FORGE_TYPES:
        declared.report.warning(declared.at("type"), f"Atlassian does not accept `{kind}` inputs")
    schema = {key: plain(value) for key, value in declared.source.items() if key != "required" and value is not None}
    texts = {key: (declared.text(key) or "").strip() for key in ("title", "description") if key in schema}
    schema |= texts | {"type": kind if kind in _TYPES else "string"}
    for key in declared.source:
        if key != "required" and did_you_mean(key, ["required"]):
            declared.report.warning(declared.at(key), f"`{key}` is ignored; did you mean `required`?")
    if kind in _TYPES:
        _check_values(declared, schema)
    return schema


def _check_values(declared: Fields, schema: dict[str, Any]) -> None:
    """Check `default`, which goes to the handler unchecked, and `enum` against the input's type."""
    kind, choices = schema["type"], declared.sequence("enum")
    for key, values in {"enum": choices, "default": [schema["default"]] if "default" in schema else []}.items():
        if misfits := [value for value in plain(values) if not jsonschema_rs.is_valid({"type": kind}, value)]:
            fix = "put it in quotes" if kind == "string" else "change it, or the `type`"
            declared.report.error(declared.at(key), f"`{jsontext.dumps(misfits[0])}` is not of type `{kind}`; {fix}")
    if choices and "default" in schema and schema["default"] not in choices:
        declared.report.error(declared.at("default"), "the `default` is not in the `enum`; add it there")


def _with_forge_payload(handler: _Handler, key: str, inputs: InputSchema) -> Handler:
    def prepare(arguments: dict[str, Any], context: Context) -> dict[str, Any]:
        payload = inputs.delivered(arguments)
        payload["context"] = {"cloudId": context.site.id, "moduleKey": key}
        return payload

    if not isinstance(handler, PythonHandler):
        return replace(handler, prepare=prepare)
    return PythonHandler(lambda given, context: handler.function(prepare(given, context), context), handler.is_async)
