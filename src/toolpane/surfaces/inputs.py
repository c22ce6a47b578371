"""An input: where it writes, and which values fit it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from toolpane import jsontext
from toolpane.errors import Refused
from toolpane.surfaces.bindings import Steps, member, pointer, read
from toolpane.surfaces.patterns import MISMATCH, Patterns
from toolpane.surfaces.props import CATALOG
from toolpane.surfaces.rules import format_fault, holds_secret, range_fault, schema_fault
from toolpane.surfaces.tree import INPUTS, Node, Tree
from toolpane.surfaces.values import exact, flag, identity, items, line, name, number, words

MAX_TEXT = 100_000
MAX_ROWS = 1_000
MAX_DEPTH = 16
MAX_INNER_VALUES = 20_000

_FIELD_TYPES = CATALOG["TextField"].props["type"].kind.choices
_TYPES = {
    "Select": "choice",
    "Slider": "number",
    "CheckBox": "boolean",
    "Switch": "boolean",
    "MultiSelect": "choices",
    "FieldList": "list",
    "FieldGroup": "group",
    "OneOf": "union",
}

Choices = dict[Any, tuple[Any, str]]


class Mistake(Struct, frozen=True):
    """What is wrong with the value of one input."""

    path: Steps
    label: str
    # It completes a sentence about the input: "must be at least 3".
    fault: str
    # For a person who is at the input.
    advice: str

    def __str__(self) -> str:
        return f"“{self.label}” ({line(pointer(self.path))}) {self.fault}."


Reading = tuple[Any, list[Mistake]]


class _Shared:
    """What the inputs of one surface work out once, and the limits that one answer's checks share."""

    def __init__(self) -> None:
        self.choices: dict[int, Choices] = {}
        self.nodes: dict[int, Node] = {}
        self.patterns = Patterns()
        self.inner_values = 0


class Input:
    """An input component at one path of the data model. This class serves those that hold a single value."""

    def __init__(self, node: Node, shared: _Shared, path: Steps, depth: int = 0, name: str = "") -> None:
        self.node = node
        self.path = path
        self._shared = shared
        self._depth = depth
        self._name = name

    def value(self, model: Any) -> Any:
        # A binding's default is in the model already, and must not refill an input that was emptied.
        return read(model, self.path) if self.path else self.node.get(self.node.value_prop, model)

    def label(self, model: Any) -> str:
        label = self._name or line(self.node.get("label", model), 200) or line(self.node.get("placeholder", model), 200)
        return label or line(self.path[-1] if self.path else self.node.id)

    def type(self, model: Any) -> str:
        """What it holds: a TextField's type, `json`, or one of the values of `_TYPES`."""
        match self.node.kind:
            case "TextField":
                given = self.node.get("type", model)
                return kind if isinstance(given, str) and (kind := given[:20].lower()) in _FIELD_TYPES else "text"
            case "TextArea":
                return "json" if self.node.get("format", model) == "json" else "text"
        return _TYPES[self.node.kind]

    def is_secret(self, model: Any) -> bool:
        """Whether it is a password, or a JSON box whose schema has one."""
        kind = self.type(model)
        return kind == "password" or (kind == "json" and holds_secret(self.node.written("schema")))

    def choices(self, model: Any) -> Choices:
        """Each option's value and label, by the value's identity. Selects may share one long list."""
        options = items(self.node.get("options", model))
        if not options:
            return {}
        if id(options) not in self._shared.choices:
            found = self._shared.choices[id(options)] = {}
            for option in options:
                value = option.get("value", option.get("label")) if isinstance(option, dict) else option
                label = option.get("label") if isinstance(option, dict) else None
                found.setdefault(identity(value), (value, line(value if label is None else label, 200)))
        return self._shared.choices[id(options)]

    def limits(self, model: Any) -> tuple[float | None, float | None, float | None]:
        """The minimum, maximum and step of a number."""
        low, high, step = (self.node.number(prop, model) for prop in ("min", "max", "step"))
        return low, high, step if step and step > 0 else None

    def lengths(self, model: Any) -> tuple[float | None, float | None]:
        return self.node.number("minLength", model), self.node.number("maxLength", model)

    def is_required(self, model: Any) -> bool:
        return flag(self.node.get("required", model))

    def is_nullable(self, model: Any) -> bool:
        return flag(self.node.get("nullable", model))

    def lacks(self, value: Any, model: Any) -> bool:
        """Whether it is required, and this value leaves it empty."""
        return self.is_required(model) and not self._is_filled(value, model)

    def _is_filled(self, value: Any, model: Any) -> bool:
        match self.type(model):
            case "boolean":
                return flag(value)
            case "number":
                return number(value) is not None
            case "choice":
                return value not in (None, "") and self.chosen(value, model) is not None
            case "choices" | "list":
                return bool(items(value))
        return value is not None and not (isinstance(value, str) and (not value or value.isspace()))

    def chosen(self, value: Any, model: Any) -> tuple[Any, str] | None:
        """The option with this value. As in the renderer, `2` finds `"2"` if nothing is exact."""
        choices = self.choices(model)
        if isinstance(value, dict | list):
            return None
        twin = number(value) if isinstance(value, str) else words(value)
        return choices.get(identity(value)) or (choices.get(identity(twin)) if twin not in (None, "") else None)

    def inner(self, value: Any, model: Any) -> Iterator["Input"]:
        """The inputs directly inside this one, while it has this value."""
        return iter(())

    def walk(self, model: Any, *, with_blank_rows: bool = False) -> Iterator["Input"]:
        """This input and all that are inside it. With blank rows, that is each kind which it could come to hold."""
        yield self
        for each in self.inner([None] if with_blank_rows else self.value(model), model):
            yield from each.walk(model, with_blank_rows=with_blank_rows)

    def settle(self, value: Any, model: Any) -> Any:
        """The value in the JSON type that this input answers with, where it has such a reading."""
        kind = self.type(model)
        if value == "" and (kind in ("number", "json") or self.is_nullable(model)):
            return None
        if kind == "number" and number(value) is not None:
            return jsontext.exact_number(value.strip()) if isinstance(value, str) else value
        if kind == "boolean" and value in ("true", "false"):
            return value == "true"
        if kind == "choice" and (option := self.chosen(value, model)):
            return option[0]
        return _parsed(value) if kind == "json" else value

    def take(self, value: Any, model: Any) -> Reading:
        """What an entered value answers as, and why a person could not have entered it."""
        fault = self._fault(value, model)
        return (value, [self.mistake(fault, model)]) if fault else (self.settle(value, model), [])

    def keep(self, value: Any, model: Any) -> Reading:
        """What a starting value answers as. The author gave it, so it is held to fewer rules."""
        fault = self._content_fault(value, model)
        return self.settle(value, model), [self.mistake(fault, model)] if fault else []

    def mistake(self, fault: str, model: Any) -> Mistake:
        return Mistake(self.path, self.label(model), fault, self._advice(fault, model))

    def _advice(self, fault: str, model: Any) -> str:
        if not fault.startswith(MISMATCH):
            return f"This {fault}."
        example = line(self.node.get("example", model))
        return "This is not in the right format." + (example and f" For example: {example}")

    def _fault(self, value: Any, model: Any) -> str | None:
        kind = self.type(model)
        if kind == "boolean":
            return None if isinstance(value, bool) else "must be true or false"
        if value is None or value == "":
            return "must be a number" if self.node.kind == "Slider" else None
        if kind == "number":
            if (amount := exact(value)) is None:
                return "must be a number"
            return self._content_fault(value, model) or range_fault(amount, *self.limits(model))
        if kind == "choice":
            return None if self.chosen(value, model) else "must be one of its options"
        if not isinstance(value, str):
            return self._content_fault(value, model) if kind == "json" else "must be text"
        if len(value) > MAX_TEXT:
            return f"must be at most {MAX_TEXT:,} characters"
        fault = _json_fault(value) if kind == "json" else format_fault(value, kind)
        return fault or self._content_fault(value, model)

    def _content_fault(self, value: Any, model: Any) -> str | None:
        """Which of the rules that hold for a starting value too is broken. An empty input breaks none."""
        kind = self.type(model)
        if kind == "number" and (amount := exact(value)) is not None:
            above, below = (exact(self.node.number(prop, model)) for prop in ("exclusiveMin", "exclusiveMax"))
            if above is not None and amount <= above:
                return f"must be more than {str(above).removesuffix('.0')}"
            return (
                f"must be less than {str(below).removesuffix('.0')}" if below is not None and amount >= below else None
            )
        if kind == "json":
            schema, parsed = self.node.written("schema"), _parsed(value)
            return schema_fault(parsed, schema) if isinstance(schema, dict) and parsed is not None else None
        if kind == "number" or not (value and isinstance(value, str)):
            return None
        shortest, longest = self.lengths(model)
        if shortest is not None and len(value) < shortest:
            return f"must be at least {words(shortest)} characters"
        if longest is not None and len(value) > longest:
            return f"must be at most {words(longest)} characters"
        pattern = words(self.node.get("pattern", model))
        return self._shared.patterns.fault(pattern, value) if pattern else None


class _Compound(Input):
    """An input whose value has parts. It also takes that value as JSON text, from a client with only text boxes."""

    def settle(self, value: Any, model: Any) -> Any:
        return _parsed(value)

    def keep(self, value: Any, model: Any) -> Reading:
        return self.take(value, model)

    def _specs(self, listed: Any) -> list[dict[str, Any]]:
        found = items(listed) if self._depth < MAX_DEPTH else []
        return [spec for spec in found if name(member(spec, "component")) in INPUTS]

    def _inner(self, spec: dict[str, Any], steps: Steps, name: str) -> Input:
        if id(spec) not in self._shared.nodes:
            self._shared.nodes[id(spec)] = Tree({"components": [spec]}).input_nodes[0]
        node = self._shared.nodes[id(spec)]
        return _CLASSES.get(node.kind, Input)(node, self._shared, (*self.path, *steps), self._depth + 1, name)

    def _take_inner(self, inner: Input, value: Any, model: Any) -> Reading:
        self._shared.inner_values += 1
        if self._shared.inner_values > MAX_INNER_VALUES:
            raise Refused(f"An answer may have up to {MAX_INNER_VALUES:,} values in its lists and groups.")
        taken, mistakes = (None, []) if value is None else inner.take(value, model)
        if not mistakes and inner.lacks(taken, model):
            mistakes = [inner.mistake("is required", model)]
        return taken, mistakes


class _List(_Compound):
    """A MultiSelect or a FieldList."""

    def inner(self, value: Any, model: Any) -> Iterator[Input]:
        label = self.label(model)
        for spec in self._specs([self.node.written("item")]):
            yield from (self._inner(spec, (str(at),), f"{label} {at + 1}") for at in range(len(items(value))))

    def take(self, value: Any, model: Any) -> Reading:
        rows = _parsed(value)
        if rows is None and (self.is_nullable(model) or self.is_required(model)):
            return None, []
        if not isinstance(rows, list):
            return value, [self.mistake("must be a list", model)]
        most = self.node.number("maxItems", model)
        if len(rows) > (most := MAX_ROWS if most is None else min(most, MAX_ROWS)):
            return value, [self.mistake(f"takes at most {words(most)}", model)]
        rows, mistakes = (
            self._take_options(rows, model) if self.node.kind == "MultiSelect" else self._take_rows(rows, model)
        )
        if len(rows) < (least := self.node.number("minItems", model) or 0):
            mistakes.append(self.mistake(f"needs at least {words(least)}", model))
        elif not mistakes and flag(self.node.get("unique", model)) and schema_fault(rows, {"uniqueItems": True}):
            mistakes.append(self.mistake("may have no entry twice", model))
        return rows, mistakes

    def _take_options(self, values: list[Any], model: Any) -> Reading:
        options = [self.chosen(value, model) for value in values]
        mistakes = [] if all(options) else [self.mistake("must hold only its options", model)]
        return [option[0] for option in options if option], mistakes

    def _take_rows(self, values: list[Any], model: Any) -> Reading:
        pairs = zip(self.inner(values, model), values, strict=False)
        readings = [self._take_inner(inner, value, model) for inner, value in pairs]
        return [value for value, _ in readings], [each for _, mistakes in readings for each in mistakes]


class _Group(_Compound):
    """A FieldGroup."""

    def inner(self, value: Any, model: Any) -> Iterator[Input]:
        for spec in self._specs(self.node.written("fields")):
            key = name(spec.get("key")) or ""
            yield self._inner(spec, (key,), f"{self.label(model)}: {line(spec.get('label')) or line(key)}")

    def take(self, value: Any, model: Any) -> Reading:
        if (given := _parsed(value)) is None:
            return None, []
        if not isinstance(given, dict):
            return value, [self.mistake("must be an object", model)]
        fields = {inner.path[-1]: inner for inner in self.inner(given, model)}
        taken = {}
        mistakes = [self.mistake(f"has no field `{line(key)}`", model) for key in given if key not in fields][:1]
        for key, inner in fields.items():
            start = inner.node.json.get("value")
            item, found = self._take_inner(inner, given.get(key, start), model)
            mistakes += found
            # An empty field that may not be null is left out, unless that would bring back its starting text.
            is_empty = item is None or (item == "" and start is None and inner.chosen("", model) is None)
            if not is_empty or (inner.is_nullable(model) and (key in given or "value" in inner.node.json)):
                taken[key] = item
        return taken, mistakes


class _Union(_Compound):
    """A OneOf."""

    def inner(self, value: Any, model: Any) -> Iterator[Input]:
        return (self._inner(spec, (), self.label(model)) for spec in self._specs(self.node.written("inputs")))

    def settle(self, value: Any, model: Any) -> Any:
        return None if value == "" and not self._takes_blank(model) else value

    def take(self, value: Any, model: Any) -> Reading:
        if value is None or value == "":
            return self.settle(value, model), []
        if option := self.choices(model).get(identity(value)):
            return option[0], []
        # Text stays text where one of the inputs takes text, though another could read it as a number or as JSON.
        inners = list(self.inner(value, model))
        likely = [inner for inner in inners if isinstance(value, _ANSWERS.get(inner.type(model), str))]
        readings = []
        for inner in likely or inners:
            if not (reading := inner.take(value, model))[1]:
                return reading
            readings.append(reading)
        if not readings:
            return value, [self.mistake("must be one of its options", model)]
        # Of several groups, the one that was meant knows all of the keys.
        return min(readings, key=lambda each: (any(found.path == self.path for found in each[1]), len(each[1])))

    def _takes_blank(self, model: Any) -> bool:
        return not self.is_nullable(model) and any(inner.type(model) == "text" for inner in self.inner(None, model))


_CLASSES: dict[str, type[Input]] = {"MultiSelect": _List, "FieldList": _List, "FieldGroup": _Group, "OneOf": _Union}
# What each type of input answers with, where that is not text.
_ANSWERS: dict[str, Any] = {
    "boolean": bool,
    "number": int | float,
    "choices": list,
    "list": list,
    "group": dict,
    "json": dict | list | int | float,
    "choice": object,
    "union": object,
}


def inputs(tree: Tree) -> dict[Node, Input]:
    """The input of each component that is one, in drawing order."""
    shared = _Shared()
    return {node: _CLASSES.get(node.kind, Input)(node, shared, node.path) for node in tree.input_nodes}


def _parsed(value: Any) -> Any:
    """The value that a text holds as JSON. Anything else stays as it is."""
    if isinstance(value, str):
        with suppress(msgspec.DecodeError):
            return jsontext.decode_entered(value.strip() or "null")
    return value


def _json_fault(text: str) -> str | None:
    try:
        jsontext.decode(text.strip() or "null")
    except msgspec.DecodeError as error:
        return f"must be JSON ({error})"
    return None
