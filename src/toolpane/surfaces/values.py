"""How a prop's JSON is read as text, a number or a flag. The renderer reads it the same way."""

import math
import re
from decimal import Decimal
from typing import Any

import msgspec

NUMERAL = r"^\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?\s*$"

_NUMERIC = frozenset([int, float, bool])
_numeral = re.compile(NUMERAL).match
_encode = msgspec.json.Encoder(enc_hook=str).encode


def words(value: Any) -> str:
    """A value as text. What is not text is written as JSON."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    try:
        return _encode(value).decode().removesuffix(".0")
    except (RecursionError, ValueError, TypeError):
        return "…"


def numerals(values: list[Any]) -> list[str] | None:
    """The `words` of each value, in one step. None unless all are numbers or flags."""
    if not _NUMERIC.issuperset(map(type, values)):
        return None
    return (_encode(values)[1:-1] + b",").replace(b".0,", b",").decode().split(",")[:-1]


def number(value: Any) -> int | float | None:
    """A finite number, which may have arrived as a string."""
    if type(value) is str:
        if len(value) > 100 or not _numeral(value):
            return None
        text = value.strip()
        value = int(text) if text.lstrip("+-").isdigit() else float(text)
    if type(value) is int:
        return value if value.bit_length() < 1024 else None
    return value if type(value) is float and math.isfinite(value) else None


def exact(value: Any) -> Decimal | None:
    """The same number as `number` reads, with every digit that was written."""
    return None if number(value) is None else Decimal(str(value))


def flag(value: Any) -> bool:
    return value not in (None, False, "", "false")


def name(value: Any) -> str | None:
    """An id or an action's name. YAML and templates turn `1` into a number."""
    if type(value) is str:
        return value or None
    return words(value) if type(value) in (int, float) else None


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def identity(value: Any) -> Any:
    """A key that is equal for the same scalar, however a browser writes it: `1.0` as `1`, or `1e20` in full."""
    if type(value) in (int, float) and (amount := exact(value)) is not None:
        return ("number", amount)
    return id(value) if isinstance(value, dict | list) else value


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def line(value: Any, limit: int = 100) -> str:
    return " ".join(clip(words(value), limit).split())
