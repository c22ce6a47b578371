"""How commands print data."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from toolpane import jsontext

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]


def print_json(value: Any) -> None:
    print(msgspec.json.format(jsontext.dumps(value)))


def print_rows(rows: Sequence[Any], as_json: bool, empty: str, columns: Sequence[str] = ()) -> None:
    """Print structs of one kind as a table of some or all of their fields, or as JSON with them all."""
    if as_json:
        return print_json(rows)
    if not rows:
        return say(empty)
    names = columns or rows[0].__struct_fields__
    lines = [[name.upper().replace("_", " ") for name in names]]
    lines += [[_cell(name, getattr(row, name)) for name in names] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    return None


def say(message: str) -> None:
    """Print a message for the person to standard error, so that a script reads only data."""
    print(message, file=sys.stderr)


def _cell(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value and (name == "at" or name.endswith("_at")):
        return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%dT%H:%M:%SZ}"
    text = ", ".join(value) if isinstance(value, list | tuple) else "" if value is None else str(value)
    # Callers choose some of this text, and it must not steer the terminal or forge a line.
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text) or "-"
