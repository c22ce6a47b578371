"""Writes records as JSON or CSV, a batch at a time, so that an export of any length takes little memory."""

import codecs
import csv
import io
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from toolpane import jsontext

Format = Literal["json", "csv"]

MEDIA_TYPES: dict[Format, str] = {"json": "application/json", "csv": "text/csv"}

# A spreadsheet reads a cell that starts with one of these as a formula, in full width too.
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


async def written(batches: AsyncIterator[Sequence[Struct]], kind: type[Struct], format: Format) -> AsyncIterator[bytes]:
    """Give the bytes of a JSON array with a record on each line, or of a CSV file with a heading."""
    if format == "csv":
        # Without the mark, Excel does not take the file for UTF-8.
        yield codecs.BOM_UTF8 + _csv([kind.__struct_fields__])
        async for batch in batches:
            yield _csv(map(astuple, batch))
        return
    before = b"[\n"
    async for batch in batches:
        if batch:
            yield before + b",\n".join(map(jsontext.encode, batch))
            before = b",\n"
    yield b"[]\n" if before == b"[\n" else b"\n]\n"


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    # All text is in quotes, so that no `;` or tab in it can start a cell where those are the separator.
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return jsontext.dumps(value)
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA) or value.startswith(("'", "\t", "\r", "\n"))):
        return f"'{value}"
    return value
