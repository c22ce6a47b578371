"""The operators of expressions, other than `&&` and `||`, which may skip their right side."""

import math
import operator
from collections.abc import Callable
from typing import Any

from toolpane.automations.patterns import Pattern
from toolpane.automations.values import (
    CONTAINERS,
    MISSING,
    absent,
    check_size,
    primitive,
    same,
    tidy,
    to_number,
    to_text,
    truthy,
    utf16,
)

Binary = Callable[[Any, Any], Any]


def equal(left: Any, right: Any) -> bool:
    if type(left) is str and type(right) is str:
        return left == right
    if absent(left) or absent(right):
        return absent(left) and absent(right)
    if type(left) is type(right) or (type(left) in CONTAINERS and type(right) in CONTAINERS):
        return same(left, right)
    left, right = primitive(left), primitive(right)
    return left == right if type(left) is type(right) else to_number(left) == to_number(right)


def _ordering(compare: Binary) -> Binary:
    def ordered(left: Any, right: Any) -> Any:
        left, right = primitive(left), primitive(right)
        if type(left) is str and type(right) is str:
            return compare(utf16(left), utf16(right))
        return compare(to_number(left), to_number(right))

    return ordered


def _arithmetic(calculate: Callable[[float, float], float]) -> Binary:
    return lambda left, right: tidy(calculate(to_number(left), to_number(right)))


def _add(left: Any, right: Any) -> Any:
    left, right = primitive(left), primitive(right)
    if type(left) is not str and type(right) is not str:
        return tidy(to_number(left) + to_number(right))
    text = _spelled(left) + _spelled(right)
    check_size(len(text))
    return text


def _spelled(value: Any) -> str:
    return "undefined" if value is MISSING else "null" if value is None else to_text(value)


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _remainder(left: float, right: float) -> float:
    return math.fmod(left, right) if right and math.isfinite(left) else math.nan


def _within(value: Any, whole: Any) -> bool:
    if type(whole) is list:
        return value in whole if type(value) is str else any(same(value, item) for item in whole)
    if absent(value):
        return False
    if type(whole) is str:
        return to_text(value) in map(str.strip, whole.split(","))
    return type(whole) is dict and to_text(value) in whole


def _matches(value: Any, wanted: Any) -> bool:
    if absent(value) or absent(wanted):
        return False
    text = to_text(value)
    if isinstance(wanted, Pattern):
        return wanted.found_in(text)
    options = wanted if type(wanted) is list else [wanted]
    return any(to_text(option) in text for option in options if option is not None)


OPERATORS: dict[str, Callable[..., Any]] = {
    "==": equal,
    "=": equal,
    "!=": lambda left, right: not equal(left, right),
    "===": same,
    "!==": lambda left, right: not same(left, right),
    "<": _ordering(operator.lt),
    "<=": _ordering(operator.le),
    ">": _ordering(operator.gt),
    ">=": _ordering(operator.ge),
    "+": _add,
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(_divide),
    "%": _arithmetic(_remainder),
    "in": _within,
    "not in": lambda value, whole: not _within(value, whole),
    "matches": _matches,
    "not matches": lambda value, wanted: not _matches(value, wanted),
    "!": lambda value: not truthy(value),
    "negative": lambda value: tidy(-to_number(value)),
    "positive": lambda value: tidy(to_number(value)),
}
