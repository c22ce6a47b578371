"""The operators of expressions and of MongoDB-style filters.

`&&` and `||` are not among them, as they may skip their right side.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from toolpane.automations.errors import Fault
from toolpane.automations.language import values
from toolpane.automations.language.regexes import Pattern, pattern
from toolpane.automations.language.values import CONTAINERS, MISSING, absent, same, to_number, to_text
from toolpane.problems import did_you_mean

Binary = Callable[[Any, Any], Any]

_COMBINED: dict[str, Callable[[Any], bool]] = {"$and": all, "$or": any, "$nor": lambda each: not any(each)}
_ORDERS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_OTHERS = ["$eq", "$ne", "$in", "$nin", "$all", "$size", "$exists", "$regex", "$not", "$elemMatch"]


def _equal(left: Any, right: Any) -> bool:
    if type(left) is str and type(right) is str:
        return left == right
    if absent(left) or absent(right):
        return absent(left) and absent(right)
    if type(left) is type(right) or (type(left) in CONTAINERS and type(right) in CONTAINERS):
        return same(left, right)
    left, right = values.primitive(left), values.primitive(right)
    return left == right if type(left) is type(right) else to_number(left) == to_number(right)


def _ordering(compare: Binary) -> Binary:
    def ordered(left: Any, right: Any) -> Any:
        left, right = values.primitive(left), values.primitive(right)
        if type(left) is str and type(right) is str:
            return compare(values.utf16(left), values.utf16(right))
        return compare(to_number(left), to_number(right))

    return ordered


def _arithmetic(calculate: Callable[[float, float], float]) -> Binary:
    return lambda left, right: values.tidy(calculate(to_number(left), to_number(right)))


def _add(left: Any, right: Any) -> Any:
    left, right = values.primitive(left), values.primitive(right)
    if type(left) is not str and type(right) is not str:
        return values.tidy(to_number(left) + to_number(right))
    text = _spelled(left) + _spelled(right)
    values.check_size(len(text))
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
    "==": _equal,
    "=": _equal,
    "!=": lambda left, right: not _equal(left, right),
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
    ".": lambda value, key: values.member(value, to_text(key)),
    "!": lambda value: not values.truthy(value),
    "negative": lambda value: values.tidy(-to_number(value)),
    "positive": lambda value: values.tidy(to_number(value)),
}


def fits(value: Any, query: Any) -> bool:
    """Tell whether a value passes a MongoDB-style filter, as `jsonmatch` and `wait` take one."""
    if type(query) is not dict:
        raise Fault(f"a filter must be a mapping, not {values.kind(query)}")
    return _passes([value], query)


def _passes(found: list[Any], query: dict[str, Any]) -> bool:
    return all(_holds(found, key, wanted, query) for key, wanted in query.items())


def _holds(found: list[Any], key: str, wanted: Any, query: dict[str, Any]) -> bool:
    if key in _COMBINED:
        return _COMBINED[key](all(fits(value, each) for value in found) for each in _listed(key, wanted))
    if not key.startswith("$"):
        for step in key.split("."):
            found = [inner for value in found for inner in _members(value, step)]
        return _satisfies(found, wanted)
    # A test of a list passes if it passes for the list, or for any of its items.
    items = [item for value in found if type(value) is list for item in value]
    candidates = [*found, *items]
    match key:
        case "$eq":
            return any(same(None if value is MISSING else value, wanted) for value in candidates)
        case "$in" | "$all":
            return (any if key == "$in" else all)(_each_among(_listed(key, wanted), candidates))
        case "$ne" | "$nin":
            return not _holds(found, "$eq" if key == "$ne" else "$in", wanted, query)
        case "$not":
            return not _satisfies(found, wanted)
        case "$exists":
            return any(value is not MISSING for value in found) == values.truthy(wanted)
        case "$size":
            return any(type(value) is list and same(len(value), wanted) for value in found)
        case "$elemMatch":
            return any(fits(item, wanted) for item in items)
        case "$regex":
            compiled = pattern(to_text(wanted), to_text(query.get("$options")))
            return any(type(value) is str and compiled.found_in(value) for value in candidates)
        case "$options":
            return True
    if key not in _ORDERS:
        raise Fault(f"a filter has no operator `{key[:50]}`{did_you_mean(key, [*_ORDERS, *_OTHERS])}")
    return any(
        values.kind(value) == values.kind(wanted) and OPERATORS[_ORDERS[key]](value, wanted) for value in candidates
    )


def _each_among(wanted: list[Any], candidates: list[Any]) -> Iterator[bool]:
    """Yield whether each wanted value is among the values, by hash where it can. Python takes `true` for 1."""
    containers = [value for value in candidates if type(value) in CONTAINERS]
    scalars = [None if value is MISSING else value for value in candidates if type(value) not in CONTAINERS]
    others = {(type(value) is bool, value) for value in scalars}
    for each in wanted:
        if type(each) in CONTAINERS:
            yield any(same(value, each) for value in containers)
        else:
            yield (type(each) is bool, each) in others


def _satisfies(found: list[Any], wanted: Any) -> bool:
    has_operators = type(wanted) is dict and any(key.startswith("$") for key in wanted)
    return _passes(found, wanted if has_operators else {"$eq": wanted})


def _members(value: Any, key: str) -> list[Any]:
    if type(value) is list and key != "length" and values.index(key) is None:
        return [values.member(item, key) for item in value]
    return [values.member(value, key)]


def _listed(key: str, wanted: Any) -> list[Any]:
    if type(wanted) is not list:
        raise Fault(f"`{key}` takes a list, not {values.kind(wanted)}")
    return wanted
