"""An input: where it writes, and which values fit it."""

import math
import re
from datetime import date, datetime, time
from typing import Any

import msgspec

from toolpane.errors import Refused
from toolpane.surfaces.bindings import pointer, read
from toolpane.surfaces.patterns import Patterns
from toolpane.surfaces.props import CATALOG
from toolpane.surfaces.tree import Node, Tree
from toolpane.surfaces.values import flag, identity, items, line, number, words

MAX_TEXT = 100_000

_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,3})?)?"
# What a browser's input of each type accepts, and how to say so.
_FORMATS: dict[str, tuple[str, Any, str]] = {
    "email": (r"[^@\s]+@[^@\s]+", str, "an email address"),
    "url": (r"[A-Za-z][A-Za-z0-9+.-]*:.+", str, "a full URL"),
    "date": (r"\d{4}-\d\d-\d\d", date.fromisoformat, "a date, as YYYY-MM-DD"),
    "time": (_CLOCK, time.fromisoformat, "a time, as HH:MM"),
    "datetime-local": (rf"\d{{4}}-\d\d-\d\dT{_CLOCK}", datetime.fromisoformat, "a time, as YYYY-MM-DDTHH:MM"),
}

_TYPES = CATALOG["TextField"].props["type"].kind.choices

Choices = dict[Any, tuple[Any, str]]


class Input:
    def __init__(self, node: Node, choices: dict[int, Choices], patterns: Patterns) -> None:
        self.node = node
        self.path = node.path
        self._choices = choices
        self._patterns = patterns

    def value(self, model: Any) -> Any:
        # A binding's default is in the model already, and must not refill an input that was emptied.
        return read(model, self.path) if self.path else self.node.get(self.node.value_prop, model)

    def label(self, model: Any) -> str:
        label = line(self.node.get("label", model), 200) or line(self.node.get("placeholder", model), 200)
        return label or line(self.path[-1] if self.path else self.node.id)

    def type(self, model: Any) -> str:
        """`boolean`, `choice`, `number`, `json`, or a TextField's type."""
        match self.node.kind:
            case "TextField":
                given = self.node.get("type", model)
                return kind if isinstance(given, str) and (kind := given[:20].lower()) in _TYPES else "text"
            case "TextArea":
                return "json" if self.node.get("format", model) == "json" else "text"
        return {"Select": "choice", "Slider": "number"}.get(self.node.kind, "boolean")

    def choices(self, model: Any) -> Choices:
        """Each option's value and label, by the value's identity. Selects may share one long list."""
        options = items(self.node.get("options", model))
        if not options:
            return {}
        if id(options) not in self._choices:
            found = self._choices[id(options)] = {}
            for option in options:
                value = option.get("value", option.get("label")) if isinstance(option, dict) else option
                label = option.get("label") if isinstance(option, dict) else None
                found.setdefault(identity(value), (value, line(value if label is None else label, 200)))
        return self._choices[id(options)]

    def limits(self, model: Any) -> tuple[float | None, float | None, float | None]:
        """The minimum, maximum and step of a number."""
        low, high, step = (self.node.number(prop, model) for prop in ("min", "max", "step"))
        return low, high, step if step and step > 0 else None

    def lengths(self, model: Any) -> tuple[float | None, float | None]:
        return self.node.number("minLength", model), self.node.number("maxLength", model)

    def is_required(self, model: Any) -> bool:
        return flag(self.node.get("required", model))

    def is_filled(self, model: Any) -> bool:
        value = self.value(model)
        match self.type(model):
            case "boolean":
                return flag(value)
            case "number":
                return number(value) is not None
            case "choice":
                return value not in (None, "") and self.chosen(value, model) is not None
        return value is not None and not (isinstance(value, str) and (not value or value.isspace()))

    def chosen(self, value: Any, model: Any) -> tuple[Any, str] | None:
        """The option with this value. As in the renderer, `2` finds `"2"` if nothing is exact."""
        choices = self.choices(model)
        if isinstance(value, dict | list):
            return None
        twin = number(value) if isinstance(value, str) else words(value)
        return choices.get(identity(value)) or (choices.get(identity(twin)) if twin not in (None, "") else None)

    def settle(self, value: Any, model: Any) -> Any:
        """The value in the JSON type that this input answers with, where it has such a reading."""
        kind = self.type(model)
        if value == "" and (kind in ("number", "json") or flag(self.node.get("nullable", model))):
            return None
        if kind == "number" and (amount := number(value)) is not None:
            return amount
        if kind == "boolean" and value in ("true", "false"):
            return value == "true"
        if kind == "choice" and (option := self.chosen(value, model)):
            return option[0]
        if kind == "json" and isinstance(value, str):
            try:
                return msgspec.json.decode(value) if value.strip() else None
            except (ValueError, RecursionError):
                return value
        return value

    def fault(self, value: Any, model: Any) -> str | None:
        """Why a person could not have entered this value."""
        kind = self.type(model)
        if kind == "boolean":
            return None if isinstance(value, bool) else "must be true or false"
        if value is None or value == "":
            return "must be a number" if self.node.kind == "Slider" else None
        if kind == "number":
            return _number_fault(number(value), *self.limits(model)) or self.unseen_fault(value, model)
        if kind == "choice":
            return None if self.chosen(value, model) else "must be one of its options"
        if not isinstance(value, str):
            return "must be text"
        if len(value) > MAX_TEXT:
            return f"must be at most {MAX_TEXT:,} characters"
        return _json_fault(value) if kind == "json" else format_fault(value, kind) or self.unseen_fault(value, model)

    def unseen_fault(self, value: Any, model: Any) -> str | None:
        """Which of the rules that the renderer does not check is broken. An empty input breaks none."""
        kind = self.type(model)
        if kind == "number" and (amount := number(value)) is not None:
            above, below = (self.node.number(prop, model) for prop in ("exclusiveMin", "exclusiveMax"))
            if above is not None and amount <= above:
                return f"must be more than {words(above)}"
            return f"must be less than {words(below)}" if below is not None and amount >= below else None
        if kind in ("number", "json") or not (value and isinstance(value, str)):
            return None
        shortest, longest = self.lengths(model)
        if shortest is not None and len(value) < shortest:
            return f"must be at least {words(shortest)} characters"
        if longest is not None and len(value) > longest:
            return f"must be at most {words(longest)} characters"
        pattern = words(self.node.get("pattern", model))
        return self._patterns.fault(pattern, value) if pattern else None

    def refusal(self, fault: str, model: Any) -> Refused:
        return Refused(f"“{self.label(model)}” ({line(pointer(self.path))}) {fault}.")


def inputs(tree: Tree) -> dict[Node, Input]:
    choices: dict[int, Choices] = {}
    patterns = Patterns()
    return {node: Input(node, choices, patterns) for node in tree.input_nodes}


def format_fault(text: str, field_type: str) -> str | None:
    if field_type not in _FORMATS:
        return None
    pattern, parse, description = _FORMATS[field_type]
    try:
        parse(text)
    except ValueError:
        return f"must be {description}"
    return None if re.fullmatch(pattern, text) else f"must be {description}"


def _json_fault(text: str) -> str | None:
    try:
        msgspec.json.decode(text.strip() or "null")
    except (ValueError, RecursionError) as error:
        return f"must be JSON ({error})"
    return None


def _number_fault(value: float | None, low: float | None, high: float | None, step: float | None) -> str | None:
    if value is None:
        return "must be a number"
    if low is not None and value < low:
        return f"must be at least {words(low)}"
    if high is not None and value > high:
        return f"must be at most {words(high)}"
    if step:
        count = (float(value) - float(low or 0)) / step
        # 0.3 is three steps of 0.1, though not in binary.
        if not math.isfinite(count) or not math.isclose(count, round(count), rel_tol=1e-14, abs_tol=1e-7):
            return f"must go in steps of {words(step)}" + (f" from {words(low)}" if low else "")
    return None
