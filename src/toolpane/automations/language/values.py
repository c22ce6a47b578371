"""JSON values that behave as JavaScript's do."""

import math
import re
from collections import ChainMap
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec

from toolpane.automations.errors import Fatal, Fault

MAX_SIZE = 16_000_000
MAX_NESTING = 128
ITEM_SIZE = 8

# JavaScript's `undefined`. It is never stored: a mapping leaves the key out, and a list holds null.
MISSING: Any = msgspec.UNSET
CONTAINERS = frozenset({dict, list})
NUMBERS = frozenset({int, float})

_EXACT = 2**53
_INDEX = re.compile(r"0|[1-9][0-9]{0,15}")
_DECIMAL = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|Infinity)")
_PREFIXED = re.compile(r"0(x[0-9a-f]{1,200}|o[0-7]{1,200}|b[01]{1,200})", re.IGNORECASE)


def absent(value: Any) -> bool:
    return value is None or value is MISSING


def truthy(value: Any) -> bool:
    if value:
        return value is True or type(value) is not float or not math.isnan(value)
    return type(value) in CONTAINERS


def kind(value: Any) -> str:
    """Name a value's type for a message, without showing the value."""
    if absent(value):
        return "nothing"
    names = {str: "text", bool: "true or false", list: "a list", dict: "a mapping"}
    return "a number" if type(value) in NUMBERS else names.get(type(value), "a regular expression")


def of_type(value: Any, wanted: type, rule: str) -> Any:
    """Return a list or a mapping, or an empty one for an absent value. Anything else breaks the `rule`."""
    if type(value) is not wanted and not absent(value):
        raise Fault(f"{rule}, not {kind(value)}")
    return value or wanted()


def descendants(value: Any) -> Iterator[Any]:
    """Yield the value and every value inside it."""
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from descendants(item)


def member(value: Any, key: str) -> Any:
    if isinstance(value, (dict, ChainMap)):  # The variables of work that runs side by side are a chain.
        return value.get(key, MISSING)
    if isinstance(value, list | str):
        if key == "length":
            return len(value) if isinstance(value, list) else len(utf16(value)) // 2
        if (position := index(key)) is not None and position < len(value):
            return value[position]
    return MISSING


def index(key: str) -> int | None:
    return int(key) if _INDEX.fullmatch(key) else None


def utf16(text: str) -> bytes:
    """Encode text as the units by which JavaScript counts, cuts and orders it."""
    return text.encode("utf-16-be", "surrogatepass")


def to_number(value: Any) -> float:
    if isinstance(value, int | float):
        return float(value) if abs(value) < 2**1023 or isinstance(value, float) else float(Decimal(value))
    if value is None:
        return 0.0
    if value is MISSING:
        return math.nan
    if type(value := primitive(value)) is not str:
        return to_number(value)
    digits = value.strip() or "0"
    # `fullmatch` would backtrack through every digit before it failed.
    if (decimal := _DECIMAL.match(digits)) and decimal.end() == len(digits):
        return float(digits)
    return float(int(digits, 0)) if _PREFIXED.fullmatch(digits) else math.nan


def to_seconds(value: Any, name: str) -> float:
    if absent(value) or not 0 <= (seconds := to_number(value)) < math.inf:
        raise Fault(f"`{name}` must be a number of seconds")
    return seconds


def tidy(number: float) -> int | float:
    """Make a whole number an `int`, since JavaScript writes it without a fraction."""
    return int(number) if number.is_integer() and abs(number) <= _EXACT else number


def primitive(value: Any) -> Any:
    """Convert a list, a mapping or the result of `date` as an operator does."""
    if type(value) is list:
        return join(value, ",")
    if type(value) is dict:
        return value["ts"] if "iso" in value and type(value.get("ts")) is int else "[object Object]"
    return value


def join(items: list[Any], separator: str) -> str:
    size_of(items)
    check_size(len(separator) * len(items))
    return separator.join([join(item, ",") if type(item) is list else to_text(item) for item in items])


def to_text(value: Any) -> str:
    """Write a value as it appears inside longer text."""
    if type(value) is str:
        return value
    if type(value) is int:
        return str(value)
    if absent(value):
        return ""
    return _float_text(value) if type(value) is float else to_json(value)


def to_json(value: Any) -> str:
    size_of(value)
    return _json(value)


def from_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Fault(f"the text is not valid JSON ({error})") from None


def storable(value: Any) -> Any:
    """Return an expression's result as JSON can hold it."""
    if type(value) is float:
        return value if math.isfinite(value) else None
    if not (absent(value) or isinstance(value, str | int | list | dict)):
        raise Fault("a regular expression only works in `matches`, `replace` and `split`")
    return value


def same(left: Any, right: Any) -> bool:
    """Compare strictly. Lists and mappings are copies, so they are compared by what they hold."""
    if type(left) is not type(right):
        return type(left) in NUMBERS and type(right) in NUMBERS and bool(left == right)
    if type(left) not in CONTAINERS:
        return bool(left == right)
    size_of(left)
    return _same_inside(left, right)


def merged(base: Any, extra: Any, *, join_text: bool = False) -> Any:
    """Merge mappings key by key, and join lists. Neither argument changes."""
    if type(base) is dict and type(extra) is dict:
        return base | {key: merged(base.get(key), item, join_text=join_text) for key, item in extra.items()}
    if type(base) is type(extra) and (type(base) is list or (join_text and type(base) is str)):
        check_size((len(base) + len(extra)) * (ITEM_SIZE if type(base) is list else 1))
        return base + extra
    return base if extra is MISSING else extra


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise Fatal(f"a value is over the size limit of {MAX_SIZE:,} characters")


def size_of(value: Any) -> int:
    """Return roughly the length of the value as JSON, or raise if it is over a limit.

    Values share their parts, so a few steps can build one that is vast when written out. Whatever
    walks a whole value calls this first, which visits each shared part once.
    """
    size = _measure(value, {}, 0)[0] if type(value) in CONTAINERS else len(value) if type(value) is str else 0
    check_size(size)
    return size


def _measure(value: Any, seen: dict[int, tuple[int, int]], depth: int) -> tuple[int, int]:
    """Return the size of a list or mapping, and how many levels it has."""
    size, levels = seen.get(id(value), (0, 1))
    if depth + levels > MAX_NESTING:
        raise Fatal(f"a value is nested deeper than the limit of {MAX_NESTING} levels")
    if size:
        return size, levels
    size = len(value) * ITEM_SIZE + (sum(map(len, value)) if type(value) is dict else 0)
    check_size(size)
    for item in value.values() if type(value) is dict else value:
        if type(item) is str:
            size += len(item)
        elif type(item) in CONTAINERS:
            inner_size, inner_levels = _measure(item, seen, depth + 1)
            size, levels = size + inner_size, max(levels, inner_levels + 1)
            check_size(size)
    seen[id(value)] = size, levels
    return size, levels


def _same_inside(left: Any, right: Any) -> bool:
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(_same_inside(left[key], right[key]) for key in left)
    if type(left) is list and type(right) is list:
        return len(left) == len(right) and all(map(_same_inside, left, right))
    return same(left, right)


def _json(value: Any) -> str:
    if type(value) is dict:
        return "{" + ",".join([f"{_json(key)}:{_json(item)}" for key, item in value.items()]) + "}"
    if type(value) is list:
        return "[" + ",".join(map(_json, value)) + "]"
    value = storable(value)
    return _float_text(value) if type(value) is float else msgspec.json.encode(value).decode()


def _float_text(number: float) -> str:
    """Write a number as ECMA-262's Number::toString does: Python's digits, with other bounds for an exponent."""
    if not math.isfinite(number):
        return str(Decimal(number))
    digits = Decimal(repr(number)).normalize()
    return "0" if number == 0 else format(digits, "f" if 1e-6 <= abs(number) < 1e21 else "e")
