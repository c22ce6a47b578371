"""A tool's input schema: the form in which it is listed, and the check of a call's arguments."""

from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
import msgspec

from toolpane import jsontext
from toolpane.egress.paths import no_remote
from toolpane.errors import ToolError
from toolpane.problems import Place, Report, did_you_mean

MAX_INLINED = 20_000

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems", "items"}
_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}


class InputSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        """Raises `ValueError` for a schema that is not valid."""
        self._schema = {"type": "object", **schema}
        self._validator = jsonschema_rs.validator_for(self._schema, retriever=no_remote, validate_formats=False)
        self.listed = for_listing(self._schema)

    def accept(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the handler should get them, or a `ToolError` that a model can act on."""
        # What is valid as it stands needs no mending, unless it has a null that stands for "left out".
        if None not in arguments.values() and self._validator.is_valid(arguments):
            copy: dict[str, Any] = msgspec.to_builtins(arguments)  # the handler may change it
            return copy
        mended: dict[str, Any] = self._mend(arguments, self._schema)
        if self._validator.is_valid(mended):
            return mended
        faults = map(self._explain, islice(self._validator.iter_errors(mended), 10))
        raise ToolError("Invalid arguments. " + " ".join(faults))

    def _mend(self, value: Any, schema: Any) -> Any:
        """Undo what clients do to arguments: JSON sent as a string, and null for "left out"."""
        if type(value) is str:
            if type(schema) is not dict or schema.get("type") == "string":
                return value
            if any(map(_allows_text, self._alternatives(schema))):
                return value
            try:
                parsed = jsontext.decode(value)
            except msgspec.DecodeError:
                return value
            if type(parsed) is str:
                return value
            value = parsed
        if type(value) is dict and (shape := self._only(schema, "properties")):
            properties, required = shape["properties"], shape.get("required", ())
            return {
                key: self._mend(item, properties.get(key))
                for key, item in value.items()
                if item is not None or key in required or self._keeps_null(properties.get(key), schema)
            }
        if type(value) is list and (shape := self._only(schema, "items")) and "prefixItems" not in shape:
            return [self._mend(item, shape["items"]) for item in value]
        if type(value) is dict and (shape := self._only(schema, "additionalProperties")):
            return {key: self._mend(item, shape["additionalProperties"]) for key, item in value.items()}
        return value

    def _keeps_null(self, schema: Any, parent: Any) -> bool:
        """Inside an argument, a null that the schema allows is data: it may mean "clear this field"."""
        kinds = (each.get("type", "null") for each in self._alternatives(schema))
        return parent is not self._schema and any("null" in kind for kind in kinds)

    def _only(self, schema: Any, keyword: str) -> dict[str, Any] | None:
        """The one alternative that has the keyword. With several, there is no telling what was meant."""
        if type(schema) is not dict:
            return None
        if keyword in schema:
            return schema
        found = [each for each in self._alternatives(schema) if keyword in each]
        return found[0] if len(found) == 1 else None

    def _alternatives(self, schema: Any, followed: tuple[str, ...] = ()) -> Iterator[dict[str, Any]]:
        if type(schema) is not dict:
            yield {}
        elif "type" in schema:
            yield schema
        elif "$ref" in schema and schema["$ref"] not in followed:
            target = _follow(self._schema, schema["$ref"])
            yield from self._alternatives(target, (*followed, schema["$ref"]))
        elif branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            for branch in branches:
                yield from self._alternatives(branch, followed)
        else:
            yield schema

    def _explain(self, error: jsonschema_rs.ValidationError) -> str:
        path = [str(step) for step in error.instance_path]
        schema: Any = self._schema
        for step in error.instance_path:
            shape = self._only(schema, "properties" if isinstance(step, str) else "items") or {}
            schema = shape.get("properties", {}).get(step) if isinstance(step, str) else shape.get("items")
        properties = (self._only(schema, "properties") or {}).get("properties", {})
        match error.kind:
            case jsonschema_rs.ValidationErrorKind.Required(property=name):
                expects = self._expects(properties.get(name))
                return f"`{'.'.join([*path, name])}` is required{expects and f' ({expects})'}."
            case jsonschema_rs.ValidationErrorKind.AdditionalProperties(unexpected=[name, *_]):
                hint = did_you_mean(name, properties) or f"; known: {', '.join(properties) or 'none'}."
                return f"`{'.'.join([*path, name])[:200]}` is not an argument{hint}"
            case jsonschema_rs.ValidationErrorKind.AnyOf() | jsonschema_rs.ValidationErrorKind.OneOfNotValid():
                message = "; or ".join(branch[0].message[-200:] for branch in error.kind.context if branch)
            case jsonschema_rs.ValidationErrorKind.Enum():
                message = f"expected {self._expects(schema)}"
            case _:
                message = error.message if len(error.message) < 300 else "…" + error.message[-200:]
        return f"`{'.'.join(path)[:200]}`: {message}." if path else f"{message}."

    def _expects(self, schema: Any) -> str:
        kinds = [
            "one of " + jsontext.dumps(each["enum"]) if "enum" in each else each.get("type")
            for each in self._alternatives(schema)
        ]
        return " or ".join(" or ".join(kind) if isinstance(kind, list) else kind for kind in kinds if kind)


def compile_schema(schema: Any, place: Place, report: Report) -> InputSchema:
    """An invalid schema is reported and replaced by an open one, so that loading can go on."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        report.error(place, "a tool's input schema must be a mapping with `type: object`")
        return InputSchema({})
    try:
        return InputSchema(schema)
    except jsonschema_rs.ValidationError as error:
        where = "/".join(map(str, error.instance_path))
        report.error(place, f"the input schema is not valid{where and f' at `{where}`'}: {error.message}")
    except ValueError as error:
        report.error(place, f"the input schema is not valid: {error}")
    return InputSchema({})


def for_listing(root: dict[str, Any]) -> dict[str, Any]:
    """The schema without `$ref` or arrays that lack `items`, both of which model providers reject.

    A recursive reference cannot be inlined, so it stays, and the definitions stay with it.
    """
    kept: list[str] = []
    visited = 0

    def visit(schema: Any, inside: tuple[str, ...]) -> Any:
        nonlocal visited
        if not isinstance(schema, dict):
            return schema
        if (visited := visited + 1) > MAX_INLINED:
            raise ValueError(f"with its references inlined it has over {MAX_INLINED:,} parts")
        listed = dict(schema)
        for key, value in schema.items():
            if key in _NAMED and isinstance(value, dict):
                listed[key] = {name: visit(item, inside) for name, item in value.items()}
            elif key in _MANY and isinstance(value, list):
                listed[key] = [visit(item, inside) for item in value]
            elif key in _ONE:
                listed[key] = visit(value, inside)
        if isinstance(ref := schema.get("$ref"), str):
            if ref in inside or not isinstance(target := _follow(root, ref), dict):
                kept.append(ref)
            else:
                del listed["$ref"]
                inlined = visit(target, (*inside, ref))
                listed = {**{k: v for k, v in inlined.items() if k not in ("$anchor", "$id")}, **listed}
        kinds = listed.get("type")
        if "items" not in listed and (kinds == "array" or (isinstance(kinds, list) and "array" in kinds)):
            listed["items"] = {"anyOf": listed["prefixItems"]} if "prefixItems" in listed else {}
        return listed

    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    listed: dict[str, Any] = visit({key: root[key] for key in root if key not in definitions}, ("#",))
    return listed | visit(definitions, ("#", *kept)) if kept else listed


def _follow(root: dict[str, Any], ref: str) -> Any:
    if ref != "#" and not ref.startswith("#/"):
        definitions = root.get("$defs", {}).values()
        return next((d for d in definitions if isinstance(d, dict) and d.get("$anchor") == ref[1:]), None)
    target: Any = root
    for step in unquote(ref).split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        target = target[int(step)] if isinstance(target, list) else target.get(step, {})
    return target


def _allows_text(schema: dict[str, Any]) -> bool:
    if "type" in schema:
        return "string" in schema["type"]
    options = schema.get("enum", [schema.get("const", "")])
    return any(isinstance(option, str) for option in options)
