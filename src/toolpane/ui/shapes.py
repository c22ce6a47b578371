"""A JSON Schema, as the alternatives that a form must offer for one value."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from toolpane.surfaces.bindings import read, steps

MAX_BRANCHES = 1_000

Schema = dict[str, Any]


@lru_cache(maxsize=256)
def schema_of(model: type) -> Schema:
    """The schema of a model or a dataclass, with two things that pydantic's own does not say."""
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class ForForms(GenerateJsonSchema):
        def datetime_schema(self, schema: Any) -> Schema:
            is_aware = schema.get("tz_constraint") not in (None, "naive")
            return {"type": "string", "format": "date-time" if is_aware else "date-time-local"}

        def decimal_schema(self, schema: Any) -> Schema:
            number: Schema = super().decimal_schema(schema)["anyOf"][0]
            places = schema.get("decimal_places")
            return number if places is None else {"multipleOf": float(f"1e-{places}")} | number

    return TypeAdapter(model).json_schema(schema_generator=ForForms)


def branches(schema: Any, root: Mapping[str, Any]) -> list[Schema]:
    """The alternatives of a schema, each with its references followed and its parent's keywords.

    Each has `refs`, the references that led to it. A `title` from below the top names a type or a constant, and
    not the field, so it becomes the alternative's `label`.
    """
    found: list[Schema] = []
    pending: list[Schema] = [(dict(schema) if isinstance(schema, Mapping) else {}) | {"refs": ()}]
    # References may go round in a circle.
    for _ in range(MAX_BRANCHES):
        if not pending:
            return found
        each = pending.pop()
        if isinstance(ref := each.pop("$ref", None), str):
            each["refs"] += (ref,)
            parts = [read(root, steps(ref.removeprefix("#")) or ())]
        elif joined := each.pop("allOf", None):
            parts, each = joined[:1], each | {"allOf": joined[1:]}
        elif isinstance(each.get("type"), list):
            parts = [{"type": name} for name in each.pop("type")]
        else:
            parts = each.pop("anyOf", None) or each.pop("oneOf", None) or []
        if not parts:
            found.append(each)
        pending += (_joined(part if isinstance(part, dict) else {}, each) for part in reversed(parts))
    return [{"refs": ()}]


def _joined(part: Schema, parent: Schema) -> Schema:
    own = {("label" if key == "title" else key): value for key, value in part.items()}
    joined = own | parent
    for key in own.keys() & parent.keys():
        if key == "properties":
            joined[key] = parent[key] | own[key]
        elif key in ("required", "allOf") and isinstance(own[key], list):
            joined[key] = [*parent[key], *own[key]]
    return joined


def type_of(schema: Schema) -> str:
    """A JSON Schema type, `enum` for a fixed set of plain values, `several` or `any`."""
    if isinstance(schema.get("type"), list):
        return "several"
    values = schema.get("enum", [schema["const"]] if "const" in schema else None)
    if values is not None:
        if all(value is None for value in values):
            return "null"
        return "any" if any(isinstance(value, dict | list) for value in values) else "enum"
    implied = "object" if "properties" in schema else "array" if "items" in schema else "any"
    return str(schema.get("type", "string" if {"format", "pattern", "maxLength"} & schema.keys() else implied))


def standalone(schema: Schema, root: Mapping[str, Any]) -> Schema:
    """An alternative as a schema that can be checked without its root."""
    own = {key: value for key, value in schema.items() if key not in ("refs", "label", "default", "examples")}
    if "'$ref'" not in (text := repr(own)):
        return own
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    text += repr(definitions)
    is_whole = text.count("'$ref': ") == sum(text.count(f"'$ref': '#/{key}/") for key in definitions)
    return own | definitions if is_whole else {key: own[key] for key in own.keys() & {"type"}}
