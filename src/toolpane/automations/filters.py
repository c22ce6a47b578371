"""MongoDB-style filters, as `jsonmatch` takes them."""

from collections.abc import Callable, Iterator
from typing import Any

from toolpane.automations.errors import Fault
from toolpane.automations.operators import OPERATORS
from toolpane.automations.patterns import pattern
from toolpane.automations.values import CONTAINERS, MISSING, index, kind, member, same, to_text, truthy
from toolpane.problems import did_you_mean

_COMBINED: dict[str, Callable[[Any], bool]] = {"$and": all, "$or": any, "$nor": lambda each: not any(each)}
_ORDERS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
_OTHERS = ["$eq", "$ne", "$in", "$nin", "$all", "$size", "$exists", "$regex", "$not", "$elemMatch"]


def fits(value: Any, query: Any) -> bool:
    if type(query) is not dict:
        raise Fault(f"a filter must be a mapping, not {kind(query)}")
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
    values = [*found, *items]
    match key:
        case "$eq":
            return any(same(None if value is MISSING else value, wanted) for value in values)
        case "$in" | "$all":
            return (any if key == "$in" else all)(_each_among(_listed(key, wanted), values))
        case "$ne" | "$nin":
            return not _holds(found, "$eq" if key == "$ne" else "$in", wanted, query)
        case "$not":
            return not _satisfies(found, wanted)
        case "$exists":
            return any(value is not MISSING for value in found) == truthy(wanted)
        case "$size":
            return any(type(value) is list and same(len(value), wanted) for value in found)
        case "$elemMatch":
            return any(fits(item, wanted) for item in items)
        case "$regex":
            compiled = pattern(to_text(wanted), to_text(query.get("$options")))
            return any(type(value) is str and compiled.found_in(value) for value in values)
        case "$options":
            return True
    if key not in _ORDERS:
        raise Fault(f"a filter has no operator `{key[:50]}`{did_you_mean(key, [*_ORDERS, *_OTHERS])}")
    return any(kind(value) == kind(wanted) and OPERATORS[_ORDERS[key]](value, wanted) for value in values)


def _each_among(wanted: list[Any], values: list[Any]) -> Iterator[bool]:
    """Both lists may be long, so what can be hashed is looked up. Python alone would take `true` for 1."""
    containers = [value for value in values if type(value) in CONTAINERS]
    others = {
        (type(value) is bool, None if value is MISSING else value) for value in values if type(value) not in CONTAINERS
    }
    for each in wanted:
        if type(each) in CONTAINERS:
            yield any(same(value, each) for value in containers)
        else:
            yield (type(each) is bool, each) in others


def _satisfies(found: list[Any], wanted: Any) -> bool:
    has_operators = type(wanted) is dict and any(key.startswith("$") for key in wanted)
    return _passes(found, wanted if has_operators else {"$eq": wanted})


def _members(value: Any, key: str) -> list[Any]:
    if type(value) is list and key != "length" and index(key) is None:
        return [member(item, key) for item in value]
    return [member(value, key)]


def _listed(key: str, wanted: Any) -> list[Any]:
    if type(wanted) is not list:
        raise Fault(f"`{key}` takes a list, not {kind(wanted)}")
    return wanted
