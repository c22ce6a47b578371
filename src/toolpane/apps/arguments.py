"""Makes an exact record of a call's arguments, and the handler's payload from such a record.

Only a call that is held for approval pays for a record. An ordinary call's arguments go straight to its handler.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import msgspec

from toolpane.apps.model import Tool
from toolpane.apps.schemas import InputSchema
from toolpane.apps.subschemas import Subschemas, members
from toolpane.errors import ToolError
from toolpane.problems import did_you_mean
from toolpane.store.records import CallRecord, ValuePath
from toolpane.surfaces.rules import is_secret


class InexactCall(ToolError):
    """The handler could not be given exactly the values of a record, so it has not started."""


class ConvertingInput(InputSchema, ABC):
    """The input of a handler that takes other values than its record shows, and so keeps its own records."""

    @abstractmethod
    def settle(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The handler's arguments for accepted ones. It takes them as they are, with no default or validator."""

    @abstractmethod
    def plain(self, settled: dict[str, Any], names: Collection[str] | None) -> dict[str, Any]:
        """Some or all of the handler's arguments by their listed names, as JSON that may hold Decimals."""

    @abstractmethod
    def record(self, arguments: dict[str, Any], settled: dict[str, Any] | None = None) -> CallRecord:
        """The record of accepted arguments, which may have been settled already."""

    @abstractmethod
    def restore(self, record: CallRecord) -> dict[str, Any]:
        """The handler's arguments, by the names of its parameters."""

    @abstractmethod
    def record_changes(self, record: CallRecord, changes: dict[str, Any]) -> CallRecord:
        """Check new values for some of a record's arguments, and return a record that has at least those."""


class Values:
    """What a call's handler will get. It is worked out once, so what a condition saw is what is recorded or run."""

    __slots__ = ("_record", "_settled", "arguments", "tool")

    def __init__(self, tool: Tool, arguments: dict[str, Any]) -> None:
        """Takes arguments that `tool.input.accept` returned."""
        self.tool, self.arguments = tool, arguments
        self._settled: dict[str, Any] | None = None
        self._record: CallRecord | None = None

    @classmethod
    def recorded(cls, tool: Tool, record: CallRecord) -> "Values":
        """The values of a record that has its secrets in place."""
        values = cls(tool, restore_call(tool, record))
        if record.types is not None:
            values._record, values._settled = record, values.arguments
        return values

    def settled(self) -> dict[str, Any]:
        """The payload for the handler. Raises `ToolError` if a validator refuses the arguments."""
        if self._settled is None:
            schema = self.tool.input
            self._settled = schema.settle(self.arguments) if isinstance(schema, ConvertingInput) else self.arguments
        return self._settled

    def plain(self, names: Collection[str] | None) -> dict[str, Any]:
        """Some arguments, or with None all, as JSON in which a `number` is a float or a Decimal."""
        schema, values = self.tool.input, self.settled()
        if isinstance(schema, ConvertingInput):
            return schema.plain(values, names)
        if names is None or any(type(values.get(name)) not in (str, int, float, bool) for name in names):
            # A default may be among them, so the handler is left none of its own to choose.
            values = self._settled = self.record().values
        declared = schema.listed["properties"]
        wanted = values.keys() if names is None else values.keys() & names
        return {name: with_number_types(values[name], declared.get(name)) for name in wanted}

    def record(self) -> CallRecord:
        if self._record is None:
            if isinstance(schema := self.tool.input, ConvertingInput):
                self._record = schema.record(self.arguments, self.settled())
            else:
                self._record = record_call(self.tool, self.arguments)
        return self._record


def with_number_types(value: Any, schema: Any) -> Any:
    """The value with each number in its schema's type, so that it makes no difference whether 5 was sent as 5.0."""
    if type(schema) is not dict:
        return value
    if type(value) is dict:
        return {key: with_number_types(item, schema.get("properties", {}).get(key)) for key, item in value.items()}
    if type(value) is list:
        return [with_number_types(item, schema.get("items")) for item in value]
    if type(value) is int and "number" in schema.get("type", ()):
        return Decimal(value)
    return int(value) if type(value) is float and schema.get("type") == "integer" else value


def record_call(tool: Tool, arguments: dict[str, Any]) -> CallRecord:
    """The record of arguments that `tool.input.accept` returned. Each default and validator is evaluated here, once.

    Raises `ToolError` if a validator refuses them, and `InexactCall` for a value that could not be restored exactly.
    """
    if isinstance(tool.input, ConvertingInput):
        return tool.input.record(arguments)
    return record_json(tool.input, arguments)


def record_json(schema: InputSchema, arguments: dict[str, Any]) -> CallRecord:
    """The record of accepted arguments that are plain JSON, with the schema's defaults."""
    parts = schema.parts
    values = schema.delivered(msgspec.to_builtins(arguments))
    defaulted: list[ValuePath] = [(name,) for name in values if name not in arguments]
    _fill(parts, values, [parts.root], (), defaulted)
    order = {name: index for index, name in enumerate(schema.listed["properties"])}
    values = {name: values[name] for name in sorted(values, key=lambda name: order.get(name, len(order)))}
    return CallRecord(values, defaulted, _secrets(parts, values, [parts.root], ()), {})


def restore_call(tool: Tool, record: CallRecord) -> dict[str, Any]:
    """The payload for `tool.handler`, to be passed on as it is: not copied, and not through `accept`.

    No default or validator runs again. Raises `InexactCall` if the tool would now get other values than the record's.
    """
    if record.types is None:
        return tool.input.accept(record.values)
    if isinstance(tool.input, ConvertingInput):
        return tool.input.restore(record)
    values: dict[str, Any] = msgspec.to_builtins(record.values)
    try:
        is_same = not record.types and tool.input.delivered(values) == values
    except (TypeError, ValueError):  # an input has another type now
        is_same = False
    if not is_same:
        raise InexactCall("The tool's arguments have changed since this call was made.")
    return values


def revise_call(tool: Tool, record: CallRecord, changes: dict[str, Any]) -> CallRecord:
    """The record with some arguments replaced. These are checked as a call's are, and the others stay as they were."""
    known = {*tool.input.listed["properties"], *record.values}
    if unknown := [name for name in changes if name not in known]:
        raise ToolError(f"`{unknown[0][:200]}` is not an argument{did_you_mean(unknown[0], known) or '.'}")
    if isinstance(tool.input, ConvertingInput):
        new = tool.input.record_changes(record, changes)
    else:
        sent = {name: value for name, value in record.values.items() if (name,) not in record.defaulted}
        new = record_call(tool, tool.input.accept(sent | changes))

    def by_name(old: dict[str, Any], fresh: dict[str, Any]) -> dict[str, Any]:
        sources = {name: fresh if name in changes else old for name in old | fresh}
        return {name: source[name] for name, source in sources.items() if name in source}

    def by_path(old: list[ValuePath], fresh: list[ValuePath]) -> list[ValuePath]:
        return [path for path in old if path[0] not in changes] + [path for path in fresh if path[0] in changes]

    return CallRecord(
        by_name(record.values, new.values),
        by_path(record.defaulted, new.defaulted),
        by_path(record.secrets, new.secrets),
        by_name(record.types or {}, new.types or {}),
        [each for each in record.enum_names if each[0][0] not in changes] + new.enum_names,
    )


def _fill(parts: Subschemas, value: Any, schemas: list[Any], path: ValuePath, defaulted: list[ValuePath]) -> None:
    """Write the schema's defaults into the value, so that the handler has none of its own left to choose.

    A default of null is not sent: to many servers, a null that is sent means "clear this field".
    """
    if not schemas or not isinstance(value, dict | list):
        return
    applying = parts.applying(schemas, value)
    for step, item in _steps(value):
        if path or (step,) not in defaulted:  # what the format's own default filled is whole
            _fill(parts, item, members(applying, step), (*path, step), defaulted)
    if type(value) is list:
        return
    for name in dict.fromkeys(name for each in applying for name in each.get("properties", ()) if name not in value):
        offered = [each["default"] for each in parts.applying(members(applying, name)) if "default" in each]
        if offered and offered[0] is not None:
            value[name] = msgspec.to_builtins(offered[0])
            if all(parts.fits(each, value) for each in schemas):
                defaulted.append((*path, name))
            else:
                del value[name]


def _secrets(parts: Subschemas, value: Any, schemas: list[Any], path: ValuePath) -> list[ValuePath]:
    if value is None or not schemas:
        return []
    applying = parts.applying(schemas, value)
    if path and any(map(is_secret, applying)):
        return [path]
    inside = (_secrets(parts, item, members(applying, step), (*path, step)) for step, item in _steps(value))
    return [each for found in inside for each in found]


def _steps(value: Any) -> list[tuple[str | int, Any]]:
    return list(value.items() if type(value) is dict else enumerate(value) if type(value) is list else ())
