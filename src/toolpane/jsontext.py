"""JSON in and out, with the one nesting limit that holds for all input."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

MAX_DEPTH = 100

# JavaScript holds any whole number of up to 15 digits.
_LONG_INTEGER = re.compile(rb"[:,\[]-?\d{16,}[,\]}]")


class LongNumber(float):
    """A JSON number that a float would round, with its digits as they were sent."""

    digits: str


def read_number(text: str) -> float:
    """A decoder's `float_hook` that keeps every digit. A tool's `InputSchema` takes what it gives."""
    number = float(text)
    if abs(number) < 2**53 and (len(text) < 16 or repr(number) == text):
        return number
    if math.isinf(number):
        raise msgspec.ValidationError("Number out of range")
    long = LongNumber(number)
    long.digits = text
    return long


def rounded(value: Any) -> Any:
    """A copy with a plain float for each `LongNumber`."""
    return msgspec.to_builtins(value, enc_hook=float)


def _model(value: Any) -> Any:
    if type(value) is LongNumber:
        return msgspec.Raw(value.digits)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    fix = "; add `await`" if hasattr(value, "__await__") else ""
    raise TypeError(f"a value of type `{type(value).__name__}`{fix}")


encode = msgspec.json.Encoder(enc_hook=_model).encode
# Gives the same bytes for objects whose keys differ only in their order.
encode_sorted = msgspec.json.Encoder(enc_hook=_model, order="sorted").encode
_decode_exact = msgspec.json.Decoder(float_hook=read_number).decode


def iso(at: float) -> str:
    """Write a time as JSON has it."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def dumps(value: Any) -> str:
    return encode(value).decode()


def for_relay(value: Any) -> Any:
    """The value, or its JSON text if a JavaScript host that passes it on would round a number in it."""
    return encoded.decode() if _LONG_INTEGER.search(encoded := encode(value)) else value


def exact_number(numeral: str) -> int | float | str:
    """The number that a numeral stands for, or else the numeral, where a float would lose a digit."""
    if numeral.lstrip("+-").isdigit():
        return int(numeral)
    if not 0 < abs(nearest := float(numeral)) < math.inf:
        return numeral if numeral.lower().partition("e")[0].strip("+-0.") else nearest
    if (amount := Decimal(numeral)) == Decimal(repr(nearest)):
        return nearest
    return int(amount) if amount == int(amount) else numeral


def entered(value: Any) -> Any:
    """A copy of what a person entered as plain JSON, with each `LongNumber` as `exact_number` reads it."""
    return msgspec.to_builtins(value, enc_hook=lambda long: exact_number(long.digits))


def decode_entered(data: bytes | str) -> Any:
    return entered(decode(data, exact=True))


def decode(data: bytes | str, *, exact: bool = False) -> Any:
    """Raises `msgspec.DecodeError` for anything but JSON within the nesting limit. See `read_number` for `exact`."""
    try:
        value = _decode_exact(data) if exact else msgspec.json.decode(data)
    except RecursionError:
        raise _too_deep() from None
    except UnicodeError:
        raise msgspec.DecodeError("JSON is malformed: it is not UTF-8") from None
    if not isinstance(data, bytes) or may_be_deep(data):
        _check_depth(value)
    return value


def may_be_deep(data: bytes) -> bool:
    return data.count(b"{") + data.count(b"[") > MAX_DEPTH


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for parent in level
            for item in (parent.values() if type(parent) is dict else parent)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> msgspec.DecodeError:
    return msgspec.DecodeError(f"JSON is nested deeper than the limit of {MAX_DEPTH} levels")
