"""Finds the parts of a JSON Schema that describe each part of a value."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from toolpane.egress.paths import no_remote

Schema = dict[str, Any]

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems", "items"}
_NAMED = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_NOT_AT_ROOT = {"anyOf", "oneOf", "allOf", "not", "enum", "const", "if", "then", "else", "$ref"}


class Subschemas:
    """The parts of one schema, with its references followed."""

    def __init__(self, root: Schema) -> None:
        self.root = root

    def follow(self, ref: str) -> Any:
        if ref != "#" and not ref.startswith("#/"):
            return self._anchors.get(ref)
        target: Any = self.root
        for step in unquote(ref).split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            target = target[int(step)] if isinstance(target, list) else target.get(step, {})
        return target

    def fits(self, schema: Any, value: Any) -> bool:
        """Whether the value is valid under one part of the schema."""
        if type(schema) is not dict:
            return schema is not False
        validator = self._validators.get(id(schema))
        return validator is not None and validator.is_valid(value)

    def alternatives(self, schema: Any, followed: tuple[str, ...] = ()) -> Iterator[Schema]:
        """The branches of a union, or else the schema itself."""
        if type(schema) is not dict:
            yield {}
        elif "type" in schema or "properties" in schema:
            yield schema
        elif "$ref" in schema and schema["$ref"] not in followed:
            yield from self.alternatives(self.follow(schema["$ref"]), (*followed, schema["$ref"]))
        elif branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            for branch in branches:
                yield from self.alternatives(branch, followed)
        else:
            yield schema

    def applying(self, schemas: Iterable[Any], value: Any = ...) -> list[Schema]:
        """The schemas, and all that they bring in for the value. Without a value, that is every branch."""
        found: dict[int, Schema] = {}
        waiting = list(schemas)
        for schema in waiting:
            if type(schema) is not dict or id(schema) in found:
                continue
            found[id(schema)] = schema
            waiting += schema.get("allOf", ())
            if "$ref" in schema:
                waiting.append(self.follow(schema["$ref"]))
            for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
                if value is ... or self.fits(branch, value):
                    waiting.append(branch)
            if value is ...:
                waiting += [schema.get("then"), schema.get("else"), *schema.get("dependentSchemas", {}).values()]
                continue
            if "if" in schema:
                waiting.append(schema.get("then" if self.fits(schema["if"], value) else "else"))
            if type(value) is dict:
                waiting += (each for key, each in schema.get("dependentSchemas", {}).items() if key in value)
        return list(found.values())

    @cached_property
    def _anchors(self) -> dict[str, Schema]:
        return {f"#{each['$anchor']}": each for _, each in _located(self.root, "#") if "$anchor" in each}

    @cached_property
    def _validators(self) -> dict[int, Any]:
        compiled = jsonschema_rs.validator_map_for(self.root, retriever=no_remote, validate_formats=False)
        return {id(each): compiled.get(pointer) for pointer, each in _located(self.root, "#")}


def member(schema: Schema, step: str | int) -> Any:
    """The schema of an object's key or of an array's item, or `None` if there is none."""
    if isinstance(step, int):
        first, rest = schema.get("prefixItems", ()), schema.get("items")
        if isinstance(rest, list):  # draft 7's spelling
            first, rest = rest, schema.get("additionalItems")
        return first[step] if step < len(first) else rest
    if step in (properties := schema.get("properties", ())):
        return properties[step]
    for pattern, each in schema.get("patternProperties", {}).items():
        if _matcher(pattern).is_valid(step):
            return each
    return schema.get("additionalProperties")


def members(schemas: Iterable[Schema], step: str | int) -> list[Any]:
    return [each for schema in schemas if (each := member(schema, step)) is not None]


def mirrored(schema: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[Any, tuple[str, ...], Schema]]:
    """Give the `x-mcp-header`, the path and the schema of each property that a 2026 request repeats in a header."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    for name, each in properties.items() if isinstance(properties, dict) else ():
        if isinstance(each, dict) and (header := each.get("x-mcp-header")):
            yield header, (*path, name), each
        yield from mirrored(each, (*path, name))


def with_parts(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """A copy of the schema, with `change` applied to each schema directly inside it."""
    copy = dict(schema)
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            copy[key] = {name: change(item) for name, item in value.items()}
        elif key in _MANY and isinstance(value, list):
            copy[key] = [change(item) for item in value]
        elif key in _ONE:
            copy[key] = change(value)
    return copy


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> jsonschema_rs.Validator:
    """Matches as the schema's own check does. `re` has another syntax, and no bound on its time."""
    return jsonschema_rs.validator_for({"pattern": pattern})


def _located(part: Any, pointer: str) -> Iterator[tuple[str, Schema]]:
    if isinstance(part, dict):
        yield pointer, part
    for step, item in part.items() if isinstance(part, dict) else enumerate(part) if isinstance(part, list) else ():
        yield from _located(item, f"{pointer}/{str(step).replace('~', '~0').replace('/', '~1')}")


def flattened(schema: Schema) -> Schema:
    """Make one plain object of a root that has branches: it has the arguments of them all."""
    flat: Schema = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT} | {"type": "object"}
    flat["properties"] = dict(schema.get("properties", {}))
    if not schema.keys() & _NOT_AT_ROOT:
        return flat
    forms: dict[str, list[Any]] = {}
    for branch in Subschemas(schema).applying([schema]):
        for name, each in branch.get("properties", {}).items():
            if name not in flat["properties"] and each not in forms.setdefault(name, []):
                forms[name].append(each)
    flat["properties"] |= {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in forms.items()}
    flat["required"] = list(dict.fromkeys(name for each in (schema, *schema.get("allOf", ())) for name in _needs(each)))
    return flat


def what_to_give(schema: Schema) -> str:
    """Say in words which arguments a root's branches need, since `flattened` makes them all optional."""
    choices = [" and ".join(_needs(each)) for each in (*schema.get("anyOf", ()), *schema.get("oneOf", ()))]
    return f"Give {', or '.join(dict.fromkeys(choices))}." if choices and all(choices) else ""


def _needs(branch: Any) -> list[str]:
    return branch.get("required", []) if isinstance(branch, dict) else []
