"""Python's many kinds of record, as the rows and columns of a table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec

from toolpane.surfaces.props import Heading

_WORD_BREAK = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")


def record(value: Any) -> dict[str, Any]:
    """A mapping, database row, named tuple, dataclass or model as a dict."""
    if isinstance(value, dict):
        return value
    if hasattr(value, "model_dump"):
        return dict(value.model_dump(mode="json", by_alias=True))
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if callable(getattr(value, "keys", None)):
        return dict(value)
    if not isinstance(found := plain(value), dict):
        raise TypeError(f"a record must be a mapping, a dataclass or a model, not a {type(value).__name__}")
    return found


def plain(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=_dump)


def _dump(value: Any) -> Any:
    return record(value) if hasattr(value, "model_dump") else str(value)


def rows(records: Iterable[Any], keys: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """Returns the records as dicts, with only the given `keys`: whatever is in a surface reaches the client."""
    if keys is None:
        return list(map(record, records))
    return [{key: row.get(key) for key in keys} for row in map(record, records)]


def keys_of(found: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(found)))


def headings(columns: Iterable[str] | Mapping[str, str]) -> list[Heading]:
    if isinstance(columns, Mapping):
        return [{"key": key, "header": header} for key, header in columns.items()]
    return [{"key": str(key), "header": label(str(key))} for key in columns]


def label(key: str) -> str:
    """Returns a key in words: `due_date` and `dueDate` are both "Due date"."""
    first, *rest = [word for word in _WORD_BREAK.split(key) if word] or [key]
    return " ".join([first[:1].upper() + first[1:], *(word if word.isupper() else word.lower() for word in rest)])
