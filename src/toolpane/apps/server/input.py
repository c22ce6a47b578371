"""Checks and records the arguments of another server's tool, so that the server gets them as they were sent."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any

import msgspec
from msgspec.structs import replace

from toolpane import jsontext
from toolpane.apps.arguments import ConvertingInput, record_json, with_number_types
from toolpane.apps.dialects import modernized
from toolpane.jsontext import LongNumber
from toolpane.store.records import CallRecord, ValuePath
from toolpane.surfaces.rules import holds_secret

_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class ServerInput(ConvertingInput):
    """The input of another server's tool. If its schema cannot be compiled, that server alone checks the arguments.

    Conditions and approvers see the schema's defaults, but the server is left to apply them. A record has each number
    that a float would round as text, and its `types` give the paths to those, by argument.
    """

    def __init__(self, schema: Any) -> None:
        schema = jsontext.rounded(schema) | {"type": "object"} if isinstance(schema, dict) else {}
        for reading in (dict, modernized, _names_only):
            with contextlib.suppress(*_UNREADABLE):
                super().__init__(reading(schema))
                return

    def accept(self, arguments: dict[str, Any]) -> dict[str, Any]:
        accepted = super().accept(arguments)
        if jsontext.encode(accepted) != jsontext.encode(arguments):
            accepted = _with_digits(accepted, arguments)
        return accepted

    def settle(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    def plain(self, settled: dict[str, Any], names: Collection[str] | None) -> dict[str, Any]:
        if names is None or any(type(settled.get(name)) not in (str, int, float, bool) for name in names):
            settled = _read_numerals(self.record(settled), Decimal)
        declared = self.listed["properties"]
        wanted = settled.keys() if names is None else settled.keys() & names
        return {name: with_number_types(settled[name], declared.get(name)) for name in wanted}

    def record(self, arguments: dict[str, Any], settled: dict[str, Any] | None = None) -> CallRecord:
        record = record_json(self, jsontext.rounded(arguments))
        numerals: dict[str, Any] = {}
        for path, number in _long_numbers(arguments, ()):
            _parent(record.values, path)[path[-1]] = number.digits
            numerals.setdefault(str(path[0]), []).append(list(path))
        return replace(record, types=numerals)

    def restore(self, record: CallRecord) -> dict[str, Any]:
        values = _read_numerals(record, jsontext.read_number)
        for path in record.defaulted:
            del _parent(values, path)[path[-1]]
        return values

    def record_changes(self, record: CallRecord, changes: dict[str, Any]) -> CallRecord:
        return self.record(self.accept(self.restore(record) | changes))


def _names_only(schema: dict[str, Any]) -> dict[str, Any]:
    """Make a schema that refuses nothing, and that model providers take. Each argument's own is in its description."""
    declared = schema.get("properties")
    properties: dict[str, Any] = {}
    for name, each in declared.items() if isinstance(declared, dict) else ():
        properties[name] = {"description": jsontext.dumps(each)}
        with contextlib.suppress(*_UNREADABLE):
            if holds_secret(schema | {"properties": {name: each}}):
                properties[name]["writeOnly"] = True
    return {"properties": properties}


def _with_digits(accepted: Any, sent: Any) -> Any:
    """Put back each number that was rounded to be checked."""
    if type(sent) is str and type(accepted) is not str:
        sent = jsontext.decode(sent, exact=True)
    if type(accepted) is dict:
        return {key: _with_digits(item, sent[key]) for key, item in accepted.items()}
    if type(accepted) is list:
        return list(map(_with_digits, accepted, sent))
    return sent if type(accepted) is float and type(sent) is LongNumber else accepted


def _long_numbers(value: Any, path: ValuePath) -> Iterator[tuple[ValuePath, LongNumber]]:
    if type(value) is LongNumber:
        yield path, value
    elif isinstance(value, dict | list):
        steps: Iterable[tuple[Any, Any]] = value.items() if isinstance(value, dict) else enumerate(value)
        for step, item in steps:
            yield from _long_numbers(item, (*path, step))


def _read_numerals(record: CallRecord, read: Callable[[str], Any]) -> dict[str, Any]:
    """Copy a record's values, with a number for each text that stands for one."""
    values: dict[str, Any] = msgspec.to_builtins(record.values)
    for paths in (record.types or {}).values():
        for path in paths:
            parent = _parent(values, path)
            parent[path[-1]] = read(parent[path[-1]])
    return values


def _parent(values: dict[str, Any], path: ValuePath) -> Any:
    return reduce(getitem, path[:-1], values)  # type: ignore[arg-type]
