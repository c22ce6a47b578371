"""A form from a pydantic model, a dataclass or a JSON Schema."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Unpack

from toolpane.surfaces.bindings import pointer, read, steps
from toolpane.surfaces.catalog import (
    Alert,
    Button,
    Card,
    CheckBox,
    Column,
    FieldType,
    Row,
    Select,
    Text,
    TextArea,
    TextField,
)
from toolpane.surfaces.inputs import format_fault
from toolpane.surfaces.props import Component, Option
from toolpane.surfaces.values import words
from toolpane.ui.records import label, plain, record
from toolpane.ui.results import Asked, Result, bind, show

MAX_BRANCHES = 1_000

_TYPES: dict[str, FieldType] = {
    "email": "email",
    "uri": "url",
    "password": "password",
    "date": "date",
    "time": "time",
    "date-time": "datetime-local",
}


def form(
    source: Any,
    initial: Any = None,
    *,
    title: str | None = None,
    description: str | None = None,
    error: str | None = None,
    submit: str = "Submit",
    cancel: str | None = None,
    **options: Unpack[Asked],
) -> Result:
    """A form for a model, a dataclass, an instance of either, or a JSON Schema.

    The answer's `dataModel` has the fields at its top level. Its action is `submit` or `cancel`.
    To ask again, pass that `dataModel` as `initial`, and what was wrong with it as `error`.
    """
    if not isinstance(source, Mapping | type):
        source, initial = type(source), _as_input(source) | _as_input(initial or {})
    schema = source if isinstance(source, Mapping) else _schema_of(source)
    shape = _branches(schema, schema)[0]
    values = plain(_as_input(initial or {}))
    fields = [
        _Field(name, _branches(each, schema), name in shape.get("required", ()), values)
        for name, each in shape.get("properties", {}).items()
    ]
    buttons = Row(
        Button(submit, action="submit", variant="primary", id="submit"),
        Button(cancel, action="cancel", validate=False, id="cancel") if cancel else None,
    )
    card = Card(
        Text(description) if description else None,
        Alert(error, variant="error") if error else None,
        *(field.component() for field in fields),
        buttons,
        title=title or label(shape.get("title", "")) or None,
    )
    data = {field.name: field.value for field in fields if field.value is not ...}
    options.setdefault("surface_id", "form")
    return show(card, data=data, send_data=True, **options)


def _as_input(value: Any) -> dict[str, Any]:
    """A model may write a field under another name than it reads, and a form's fields are those that it reads."""
    renamed = {
        field.serialization_alias or name: field.validation_alias if isinstance(field.validation_alias, str) else name
        for name, field in getattr(type(value), "model_fields", {}).items()
    }
    given = {renamed.get(key, key): item for key, item in record(value).items()}
    for key, item in given.items():
        # pydantic writes a secret as stars, and inside a JSON field they would be sent back as its value.
        if isinstance(item, dict | list) and "'**********'" in repr(item):
            raise TypeError(f"a form cannot hold the secret inside `{key}`; make it a field of its own")
    return given


@lru_cache(maxsize=256)
def _schema_of(model: type) -> dict[str, Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(model).json_schema()


def _branches(schema: Any, root: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The alternatives of a schema, each with its references followed and its parent's keywords."""
    found: list[dict[str, Any]] = []
    pending = [dict(schema) if isinstance(schema, Mapping) else {}]
    # References may go round in a circle.
    for _ in range(MAX_BRANCHES):
        if not pending:
            return found
        each = pending.pop()
        if "$ref" in each:
            parts = [read(root, steps(each.pop("$ref").removeprefix("#")) or ())]
            # A definition's title names a type, not the field.
            each.setdefault("title", "")
        elif isinstance(each.get("type"), list):
            parts = [{"type": name} for name in each.pop("type")]
        else:
            parts = each.pop("anyOf", None) or each.pop("oneOf", None) or each.pop("allOf", [])
        if not parts:
            found.append(each)
        for part in reversed(parts):
            part = part if isinstance(part, dict) else {}
            pending.append(part | each | ({"label": part.get("title")} if "const" in part else {}))
    return [{}]


class _Field:
    def __init__(self, name: str, branches: list[dict[str, Any]], needed: bool, initial: dict[str, Any]) -> None:
        self.name = name
        self.takes_null = any(each.get("type") == "null" or None in each.get("enum", ()) for each in branches)
        branches = [each for each in branches if each.get("type") != "null"] or [{}]
        self.options = _options(branches)
        # A Decimal is a number or a string. Of `int | str`, only a text field can take both.
        self.schema = max(branches, key=lambda each: (each.get("type") == "number", _is_free_text(each)))
        self.type = "choice" if self.options else self.schema.get("type", "string")
        self.value = self._start(initial.get(name, self.schema.get("default", ...)), needed)
        # An empty field answers null, or is left out if it began so. Where neither is valid, it is required.
        can_be_blank = not needed and (self.value is ... or (not self.options and _is_free_text(self.schema)))
        self.required = not self.takes_null and not can_be_blank

    def _start(self, value: Any, needed: bool) -> Any:
        """The value in the data model, or `...` to leave the field out."""
        if self.schema.get("format") == "password" or (value is None and not self.takes_null):
            value = ...
        if value is ... and needed:
            return None if self.takes_null else False if self.type == "boolean" else ...
        if self.type in ("array", "object") and value not in (None, ...):
            return json.dumps(value, ensure_ascii=False)
        return value

    def component(self) -> Component:
        note = self.schema.get("description")
        return Column(self._input(), Text(note, variant="caption"), gap=1) if note else self._input()

    def _input(self) -> Component:
        schema, value = self.schema, bind(pointer([self.name]))
        # Pydantic makes up a Title For Each Field.
        made_up = schema.get("title") in (None, "", self.name.title().replace("_", " "))
        name = label(self.name) if made_up else schema["title"]
        rules: dict[str, Any] = {
            "value": value,
            "required": self.required,
            "nullable": not self.required and (self.takes_null or self.value is ...),
        }
        match self.type:
            case "choice":
                return Select(name, options=self.options, **rules)
            case "boolean":
                return CheckBox(name, checked=value)
            case "integer" | "number":
                return TextField(name, type="number", **_limits(schema), **rules)
            case "array" | "object":
                return TextArea(name, format="json", placeholder=f"A JSON {self.type}", **rules)
        rules |= {key: schema.get(key) for key in ("pattern", "minLength", "maxLength")}
        text = self.value if isinstance(self.value, str) else ""
        kind = _TYPES.get(schema.get("format", ""), "text")
        if kind == "text" and ("\n" in text or schema.get("maxLength", 0) > 255 or schema.get("format") == "textarea"):
            return TextArea(name, **rules)
        # A browser's picker would show a time with an offset as empty.
        return TextField(name, type="text" if text and format_fault(text, kind) else kind, **rules)


def _is_free_text(schema: dict[str, Any]) -> bool:
    limited = schema.get("minLength") or "pattern" in schema or schema.get("format", "textarea") != "textarea"
    return schema.get("type") == "string" and not limited


def _options(branches: list[dict[str, Any]]) -> list[Option]:
    if not all("enum" in each or "const" in each for each in branches):
        return []
    return [
        {"value": value, "label": each.get("label") or words(value)}
        for each in branches
        for value in each.get("enum", [each.get("const")])
        if isinstance(value, str | int | float)
    ]


def _limits(schema: dict[str, Any]) -> dict[str, Any]:
    above, below = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    low, high, step = schema.get("minimum", above), schema.get("maximum", below), schema.get("multipleOf")
    if schema["type"] == "integer":
        step = step or 1
    if step and low is not None:
        # An input counts its steps from its minimum, and a schema from zero.
        count = round(low / step, 9)
        low = round(step * (math.floor(count) + 1 if low == above else math.ceil(count)), 9)
    if step and below is not None and high == below:
        high = round(step * (math.ceil(round(below / step, 9)) - 1), 9)
    limits = {"min": low, "max": high, "step": step}
    return limits if step else limits | {"exclusiveMin": above, "exclusiveMax": below}
