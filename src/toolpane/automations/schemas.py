"""Checks an automation's variables against its `schemas` or `arguments`."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from typing import Any

import jsonschema_rs
from msgspec import Struct

from toolpane.automations.errors import Fault
from toolpane.automations.language.values import CONTAINERS, absent, member, size_of, to_text
from toolpane.documents import Mapping, plain
from toolpane.egress.paths import no_remote
from toolpane.problems import Report

_REQUEST = {"body", "headers", "method", "query", "pathParams"}


class _Branch(Struct):
    conditions: dict[str, Any]
    validator: jsonschema_rs.Validator
    # A schema may describe a request's parts, or only the fields that were sent.
    names_request: bool


def read_inputs(document: Mapping, report: Report) -> Callable[[dict[str, Any]], None] | None:
    key = "schemas" if document.get("schemas") else "arguments"
    written = plain(document.get(key) or {})
    try:
        schemas = written if key == "schemas" else [{"payload": {"type": "object", "properties": written}}]
        if not isinstance(schemas, list) or not all(isinstance(each, dict) for each in schemas):
            raise ValueError("it must be a list of mappings")
        branches = [_branch(each.get("conditions") or {}, each.get("payload") or {}) for each in schemas]
    except ValueError as error:
        report.error(document.at(key), f"`{key}` is not valid: {getattr(error, 'message', error)}")
        return None
    return lambda variables: _validate(branches, variables)


def secret_inputs(document: Mapping) -> tuple[tuple[str, ...], ...]:
    """Return the paths among the variables at which a field marked `secret` or `redact` may be."""
    schemas = document.get("schemas")
    payloads = [member(each, "payload") for each in (schemas if isinstance(schemas, list) else ())]
    marked = [path for each in [*payloads, {"properties": document.get("arguments")}] for path in _marked(each)]
    return tuple((*holder, *path) for path in marked for holder in [(), ("body",), ("query",), ("arguments",)])


def _marked(field: Any) -> Iterator[tuple[str, ...]]:
    properties = member(field, "properties")
    for name, inner in properties.items() if isinstance(properties, dict) else ():
        if member(inner, "secret") is True or member(inner, "redact") is True:
            yield (name,)
        yield from ((name, *path) for path in _marked(inner))


def _branch(conditions: Any, payload: Any) -> _Branch:
    if not (isinstance(conditions, dict) and isinstance(payload, dict)):
        raise ValueError("`conditions` and `payload` must be mappings")
    schema = _standard(payload)
    validator = jsonschema_rs.validator_for(schema, validate_formats=True, retriever=no_remote, mask="it")
    named = [*schema.get("properties", ()), *schema.get("required", ())]
    return _Branch(conditions, validator, not _REQUEST.isdisjoint(named))


def _standard(field: Any) -> Any:
    """Return a field as JSON Schema. The format adds localized types and labels, and `required: true`."""
    if isinstance(field, list):
        return list(map(_standard, field))
    if not isinstance(field, dict):
        return {} if field is None else field
    schema = {key: value for key, value in field.items() if key not in ("title", "description")}
    if str(schema.get("type")).startswith("localized:"):
        schema["type"] = [schema["type"].removeprefix("localized:").replace("textarea", "string"), "object"]
    if schema.get("format") == "url":
        schema["format"] = "uri"
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    for key in schema.keys() & {"items", "additionalProperties", "oneOf", "anyOf", "allOf"}:
        schema[key] = _standard(schema[key])
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: _standard(each) for name, each in properties.items()}
        if marked := [name for name, each in properties.items() if member(each, "required") is True]:
            schema["allOf"] = [*schema.get("allOf", ()), {"required": marked}]
    return schema


def _validate(branches: list[_Branch], variables: dict[str, Any]) -> None:
    size_of(variables)
    for branch in branches:
        if all(_holds(variables, path, wanted) for path, wanted in branch.conditions.items()):
            break
    else:
        raise Fault("the arguments match no branch of `schemas`", "InvalidArgumentsError")
    payload = variables
    if variables.keys() >= {"method", "headers"} and not branch.names_request:
        payload = variables.get("body") or variables.get("query") or {}
    errors = [
        {"path": ".".join(map(str, error.instance_path)), "message": error.message}
        for error in islice(branch.validator.iter_errors(payload), 10)
    ]
    if errors:
        causes = [f"`{each['path']}`: {each['message']}".removeprefix("``: ") for each in errors]
        raise Fault("invalid arguments: " + "; ".join(causes), "InvalidArgumentsError", errors)


def _holds(value: Any, path: str, wanted: Any) -> bool:
    value = reduce(member, path.split("."), value)
    if any(absent(each) or type(each) in CONTAINERS for each in (value, wanted)):
        return False
    spelled = str.upper if path == "method" else str
    return spelled(to_text(value)) == spelled(to_text(wanted))
