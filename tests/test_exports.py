import asyncio
import csv
import io
import json

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import Struct

from toolpane.exports import written


class Note(Struct):
    text: str


def export(batches, format):
    async def source():
        for batch in batches:
            yield [Note(text) for text in batch]

    async def whole():
        return b"".join([chunk async for chunk in written(source(), Note, format)])

    return asyncio.run(whole())


@given(st.lists(st.lists(st.text("=+-@'\"\t\r\n ,;aé\uff1d", max_size=5), max_size=3), max_size=3))
@example([["=1+1", " =1", "'=1", "-5"]])
def test_text_stays_text_and_can_be_read_back(batches):
    texts = [text for batch in batches for text in batch]
    assert [each["text"] for each in json.loads(export(batches, "json"))] == texts
    cells = [row["text"] for row in csv.DictReader(io.StringIO(export(batches, "csv").decode("utf-8-sig"), newline=""))]
    assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for cell in cells)
    assert [cell.removeprefix("'") for cell in cells] == texts
