"""The input for each field of a form, chosen from the field's JSON Schema."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from toolpane.surfaces.catalog import (
    CheckBox,
    FieldGroup,
    FieldList,
    FieldType,
    MultiSelect,
    OneOf,
    Select,
    TextArea,
    TextField,
)
from toolpane.surfaces.patterns import example_of
from toolpane.surfaces.props import Component, Option, inner_json
from toolpane.surfaces.rules import format_fault, holds_secret, is_secret
from toolpane.surfaces.values import number, words
from toolpane.ui.records import label
from toolpane.ui.shapes import Schema, branches, standalone, type_of

# Past these, and where a model contains itself, a value is entered as JSON.
MAX_DEPTH = 6
MAX_FIELDS = 1_000

_FIELD_TYPES: dict[str, FieldType] = {
    "email": "email",
    "uri": "url",
    "date": "date",
    "time": "time",
    "date-time": "datetime",
    "date-time-local": "datetime-local",
}
_KIND_NAMES = {
    "string": "Text",
    "integer": "A whole number",
    "number": "A number",
    "array": "A list",
    "object": "A JSON object",
    "email": "An email address",
    "uri": "A URL",
    "password": "A secret",
    "date": "A date",
    "time": "A time",
    "date-time": "A date and time",
    "date-time-local": "A date and time",
}
_ANY_JSON = ["object", "array", "string", "number", "boolean"]
_YES_OR_NO: list[Option] = [{"value": True, "label": "Yes"}, {"value": False, "label": "No"}]


class Source:
    """The schema that a form is made from, and how many fields it has given so far."""

    def __init__(self, root: Mapping[str, Any], *, is_model: bool) -> None:
        self.root = root
        self.is_model = is_model
        self.count = 0

    def fields(self, shape: Schema, above: tuple[Schema, ...] = ()) -> dict[str, "Field"]:
        """A field for each property of an object."""
        properties = shape.get("properties", {})
        titles = {key: each.get("title") if isinstance(each, dict) else None for key, each in properties.items()}
        uses = Counter(titles.values())
        found = {}
        for key, each in properties.items():
            # Pydantic makes up a Title For Each Field, and a title that two fields share names their type.
            is_own = (title := titles[key]) and title != key.title().replace("_", " ") and uses[title] == 1
            name = str(title) if is_own else label(key)
            found[key] = Field(self, name, branches(each, self.root), key in shape.get("required", ()), above)
        return found


class Field:
    """One value of a form: the input that it needs, and what that starts with."""

    def __init__(
        self, source: Source, name: str, shapes: list[Schema], needed: bool, above: tuple[Schema, ...]
    ) -> None:
        source.count += 1
        self.source, self.name, self.needed = source, name, needed
        self.takes_null = any(type_of(each) == "null" or None in each.get("enum", ()) for each in shapes)
        shapes = [each for each in shapes if type_of(each) != "null"] or [{"refs": ()}]
        self.schema = shapes[0]
        self.options = [option for each in shapes for option in _options(each)]
        self.shapes = _distinct([each for each in shapes if not _options(each)], source.is_model)
        if len(self.shapes) == 1 and not self.options:
            self.schema = self.shapes[0]
        self.parts: dict[str, Field] = {}
        self.kind = self._kind(above)

    def _kind(self, above: tuple[Schema, ...]) -> str:
        """Chooses the kind of input, and fills `parts` with the fields inside it."""
        schema, kind = self.schema, type_of(self.schema)
        if not self.shapes:
            return "boolean" if self.options == _YES_OR_NO and not self.takes_null else "choice"
        if kind == "any" and len(self.shapes) == 1 and not self.options and not schema.keys() & {"enum", "const"}:
            self.shapes = [{"type": "string", "refs": ()}, {"type": _ANY_JSON, "refs": ()}]
        if self.options or len(self.shapes) > 1:
            for at, each in enumerate(self.shapes):
                # The default and the description are the whole field's, and may be of another kind.
                own = {key: value for key, value in each.items() if key not in ("default", "description")}
                self.parts[str(at)] = Field(self.source, _kind_name(each), [own], True, above)
            return "union"
        if kind in ("string", "integer", "number"):
            return "text" if kind == "string" else "number"
        is_inside_itself = any(set(schema["refs"]) & set(each["refs"]) for each in above)
        if is_inside_itself or len(above) >= MAX_DEPTH or self.source.count > MAX_FIELDS:
            return "json"
        if kind == "object" and schema.get("properties"):
            self.parts = self.source.fields(schema, (*above, schema))
            return "group"
        if kind == "array" and isinstance(item := schema.get("items"), dict) and item and "prefixItems" not in schema:
            row = self.parts["item"] = Field(self.source, "", branches(item, self.source.root), True, (*above, schema))
            return "choices" if row.kind == "choice" and not row.takes_null else "list"
        return "json"

    def start(self, given: Any = ...) -> Any:
        """The value that the input starts with, or `...` for none. A password is never filled in."""
        value = self.schema.get("default", ...) if given is ... else given
        if (value is None and not self.takes_null) or (value is not None and self._is_password()):
            value = ...
        if value is ... and self.needed:
            blank = {"boolean": False, "choices": [], "list": [], "group": {}}.get(self.kind, ...)
            value = None if self.takes_null else self.options[0]["value"] if self._is_constant() else blank
        if self.kind == "group" and isinstance(value, dict):
            starts = {key: each.inner_start(value.get(key, ...)) for key, each in self.parts.items()}
            return {key: item for key, item in starts.items() if item is not ...}
        if self.kind == "list" and isinstance(value, list):
            return [None if (row := self.parts["item"].start(each)) is ... else row for each in value]
        if self.kind == "union" and isinstance(value, dict | list) and (part := self._part_for(value)):
            return part.start(value)
        # pydantic writes a secret as stars, which would be sent back as its value.
        if isinstance(value, dict | list) and "'**********'" in repr(value):
            raise TypeError(f"a form cannot hold the secret inside “{self.name}”; make it a field of its own")
        is_withheld = self.kind == "json" and value and holds_secret(standalone(self.schema, self.source.root))
        return ... if is_withheld else value

    def inner_start(self, given: Any = ...) -> Any:
        """The start inside a group, where a default of null is not sent: to a handler it may mean "clear this"."""
        value = self.start(given)
        return ... if value is None and given is ... and not self.needed else value

    def _is_constant(self) -> bool:
        return self.kind == "choice" and len(self.options) == 1

    def _is_password(self) -> bool:
        return any(type_of(each) == "string" and is_secret(each) for each in self.shapes)

    def _part_for(self, value: dict[str, Any] | list[Any]) -> "Field | None":
        for part in self.parts.values():
            if isinstance(value, list) and part.kind == "list":
                return part
            if isinstance(value, dict) and part.kind == "group" and value.keys() <= part.parts.keys():
                tags = [(key, each) for key, each in part.parts.items() if each.kind == "choice" and key in value]
                if all(value[key] in [option["value"] for option in each.options] for key, each in tags):
                    return part
        return None

    def component(self, value: Any, start: Any, *, is_inner: bool = False) -> Component:
        """The input, with `value` as its binding or its literal. `start` is what it holds at first."""
        is_text = any(map(_is_free_text, self.shapes)) or {"value": "", "label": ""} in self.options
        # An empty field answers null, or is left out if it began so. Where neither is valid, it is required.
        required = not self.takes_null and (self.needed or (start is not ... and not is_text))
        nullable = self.takes_null or (not required and start is ... and not is_inner)
        note = self.schema.get("description")
        rules: dict[str, Any] = {"value": value, "description": note, "required": required, "nullable": nullable}
        name, schema = self.name or None, self.schema
        match self.kind:
            case "boolean":
                return CheckBox(name, checked=value, description=note)
            case "choice":
                return Select(name, options=self.options, placeholder=None if required else "Not set", **rules)
            case "number":
                return TextField(name, type="number", **_limits(schema), **rules)
            case "choices" | "list":
                counts = {key: schema.get(key) for key in ("minItems", "maxItems")}
                rules |= counts | {"required": required and bool(counts["minItems"])}
                if self.kind == "choices":
                    return MultiSelect(name, options=self.parts["item"].options, **rules)
                return FieldList(name, item=self.parts["item"].inner(), unique=bool(schema.get("uniqueItems")), **rules)
            case "group":
                return FieldGroup(name, fields={key: each.inner() for key, each in self.parts.items()}, **rules)
            case "union":
                kinds = [each.inner() for each in self.parts.values()]
                for each, part in zip(kinds, self.parts.values(), strict=True):
                    if not required and _is_free_text(part.schema):
                        each["required"] = False
                return OneOf(name, options=self.options or None, inputs=kinds, **rules)
            case "json":
                kind = type_of(schema) if type_of(schema) in ("array", "object") else "value"
                held_to = standalone(schema, self.source.root)
                return TextArea(name, format="json", placeholder=f"A JSON {kind}", schema=held_to, **rules)
        return self._text(start if isinstance(start, str) else "", rules)

    def inner(self) -> dict[str, Any]:
        """The input as JSON, to go inside another."""
        start = self.inner_start()
        spec: dict[str, Any] = inner_json(self.component(None, start, is_inner=True))
        return spec if start is ... else spec | {"value": start}

    def shown(self, start: Any) -> Any:
        """A starting value as the data model has it, where a JSON box holds text."""
        return json.dumps(start, ensure_ascii=False) if self.kind == "json" and start is not None else start

    def _text(self, text: str, rules: dict[str, Any]) -> Component:
        schema = self.schema
        rules |= {key: schema.get(key) for key in ("pattern", "minLength", "maxLength")}
        if pattern := schema.get("pattern"):
            rules["example"] = next(iter(schema.get("examples") or ()), None) or example_of(pattern)
        kind: FieldType = "password" if is_secret(schema) else _FIELD_TYPES.get(schema.get("format", ""), "text")
        if kind == "text" and ("\n" in text or schema.get("maxLength", 0) > 255 or schema.get("format") == "textarea"):
            return TextArea(self.name or None, **rules)
        # A picker shows a value of another form as empty.
        kinds: list[FieldType] = ["datetime", "datetime-local"] if kind.startswith("datetime") else [kind]
        if text and format_fault(text, kind):
            kind = next((each for each in kinds if not format_fault(text, each)), "text")
        return TextField(self.name or None, type=kind, **rules)


def _is_free_text(schema: Schema) -> bool:
    limited = schema.get("minLength") or "pattern" in schema or schema.get("format", "textarea") != "textarea"
    return schema.get("type") == "string" and not limited


def _options(schema: Schema) -> list[Option]:
    if type_of(schema) != "enum":
        return _YES_OR_NO if schema.get("type") == "boolean" else []
    title = schema.get("label") if "const" in schema else None
    values = schema.get("enum", [schema.get("const")])
    return [{"value": value, "label": title or words(value)} for value in values if value is not None]


def _distinct(shapes: list[Schema], is_model: bool) -> list[Schema]:
    """The alternatives that each need an input of their own."""
    if any(each.get("type") == "number" for each in shapes):
        # Outside a model, a number or any text is how pydantic writes a Decimal.
        is_decimal = not is_model and len(shapes) == 2 and number(shapes[0].get("default") or 0) is not None
        shapes = [each for each in shapes if type_of(each) != "integer" and not (is_decimal and _is_numeral(each))]
    # Alternatives that differ only in which properties they require are one group.
    return list({repr({**each, "required": None}): each for each in shapes}.values())


def _is_numeral(schema: Schema) -> bool:
    return type_of(schema) == "string" and "format" not in schema


def _kind_name(schema: Schema) -> str:
    """What a OneOf calls an alternative."""
    if not (properties := schema.get("properties")):
        return _KIND_NAMES.get(schema.get("format", "")) or _KIND_NAMES.get(type_of(schema), "JSON")
    choices = (_options(each) for each in properties.values() if isinstance(each, dict))
    name = schema.get("label") or next((each[0]["label"] for each in choices if len(each) == 1), "")
    return label(name) if name else ", ".join(map(label, list(properties)[:4]))


def _limits(schema: Schema) -> dict[str, Any]:
    above, below = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    low, high, step = schema.get("minimum", above), schema.get("maximum", below), schema.get("multipleOf")
    if schema["type"] == "integer":
        step = step or 1
    if not step:
        return {"min": low, "max": high, "exclusiveMin": above, "exclusiveMax": below}
    unit = Fraction(str(step))
    if low is not None:
        # An input counts its steps from its minimum, and a schema from zero.
        count = Fraction(str(low)) / unit
        low = _as_json(unit * (math.floor(count) + 1 if low == above else math.ceil(count)))
    if below is not None and high == below:
        high = _as_json(unit * (math.ceil(Fraction(str(below)) / unit) - 1))
    return {"min": low, "max": high, "step": step}


def _as_json(amount: Fraction) -> float:
    return int(amount) if amount.denominator == 1 else float(amount)
