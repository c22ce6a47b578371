"""Turns a manifest's action into a tool."""

import copy
from typing import Any, cast, get_args

import jsonschema_rs

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.fields import Fields
from toolpane.apps.forge.functions import Functions
from toolpane.apps.model import Handler, NodeHandler, PythonHandler, Tool, Verb
from toolpane.apps.schemas import InputSchema, compile_schema
from toolpane.documents import plain
from toolpane.problems import did_you_mean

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


def read_action(key: str, action: Fields, functions: Functions) -> Tool | None:
    description = (action.text("description", required=True) or "").strip()
    action.warn_over("description", len(description), 255, "characters")
    schema = _schema(action)
    verb, approval, surface, title = _verb(action), action.approval(), action.flag("surface"), action.text("name")
    checked = compile_schema(schema, action.at("inputs"), action.report, _Inputs)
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


def _handler(action: Fields, functions: Functions) -> PythonHandler | NodeHandler | None:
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
    """A default goes to the handler unchecked, and a choice of another type could never be sent."""
    kind, choices = schema["type"], declared.sequence("enum")
    for key, values in {"enum": choices, "default": [schema["default"]] if "default" in schema else []}.items():
        if misfits := [value for value in plain(values) if not jsonschema_rs.is_valid({"type": kind}, value)]:
            fix = "put it in quotes" if kind == "string" else "change it, or the `type`"
            declared.report.error(declared.at(key), f"`{jsontext.dumps(misfits[0])}` is not of type `{kind}`; {fix}")
    if choices and "default" in schema and schema["default"] not in choices:
        declared.report.error(declared.at("default"), "the `default` is not in the `enum`; add it there")


def _with_forge_payload(handler: PythonHandler | NodeHandler, key: str, inputs: InputSchema) -> Handler:
    def prepare(arguments: dict[str, Any], context: Context) -> dict[str, Any]:
        payload = inputs.delivered(arguments)
        payload["context"] = {"cloudId": context.site.id, "moduleKey": key}
        return payload

    if isinstance(handler, NodeHandler):
        return NodeHandler(handler.bundle, handler.key, prepare)
    return PythonHandler(lambda given, context: handler.function(prepare(given, context), context), handler.is_async)
