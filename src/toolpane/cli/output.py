"""How commands print data."""

import sys
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, BinaryIO

import msgspec
from cyclopts import Parameter

from toolpane import exports, jsontext
from toolpane.errors import Refused

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
AsCsv = Annotated[bool, Parameter(name="--csv", help="Print CSV.")]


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


def export_format(as_json: bool, as_csv: bool) -> exports.Format | None:
    if as_json and as_csv:
        raise Refused("Choose one of --json and --csv.")
    return "json" if as_json else "csv" if as_csv else None


async def print_export(
    out: BinaryIO, batches: AsyncIterator[Sequence[msgspec.Struct]], kind: type[msgspec.Struct], format: exports.Format
) -> None:
    """Print records as they are read. `out` is standard output, as it was before `on_server` diverted it."""
    async for chunk in exports.written(batches, kind, format):
        out.write(chunk)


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
