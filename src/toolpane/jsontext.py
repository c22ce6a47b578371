"""JSON in and out, with the one nesting limit that holds for all input."""

from datetime import UTC, datetime
from typing import Any

import msgspec

MAX_DEPTH = 100


def _model(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    fix = "; add `await`" if hasattr(value, "__await__") else ""
    raise TypeError(f"a value of type `{type(value).__name__}`{fix}")


encode = msgspec.json.Encoder(enc_hook=_model).encode


def iso(at: float) -> str:
    """Write a time as JSON has it."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def dumps(value: Any) -> str:
    return encode(value).decode()


def decode(data: bytes | str) -> Any:
    """Raises `msgspec.DecodeError` for anything but JSON within the nesting limit."""
    try:
        value = msgspec.json.decode(data)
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
