import dataclasses
import json
import math
from collections import deque
from datetime import date
from decimal import Decimal
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.types import TextContent
from pydantic import BaseModel, HttpUrl, SecretStr

from toolpane.calls.results import check_result
from toolpane.calls.returned import BadResult, as_json


class Model(BaseModel):
    content: Any


class Measured(BaseModel):
    mean: float


@dataclasses.dataclass
class Row:
    content: Any


def result(value):
    return check_result(value, None)[0]


def same(values):
    return values.map(lambda value: (value, value))


def holders(inner):
    return inner.flatmap(
        lambda pair: st.sampled_from(
            [
                ([pair[0], None], [pair[1], None]),
                ((pair[0],), [pair[1]]),
                ({7: pair[0]}, {"7": pair[1]}),
                (Row(pair[0]), {"content": pair[1]}),
                (Model(content=pair[0]), {"content": pair[1]}),
            ]
        )
    )


# What a handler returns, and what a client should read.
EXACT = st.one_of(
    same(st.none() | st.booleans() | st.integers() | st.integers(2**53, 2**90) | st.just([])),
    same(st.floats(allow_nan=False, allow_infinity=False)),
    st.sampled_from([Decimal("1234567890.123456789"), date(2030, 1, 1)]).map(lambda each: ([each], [str(each)])),
    st.sampled_from([Path("a/b"), ip_address("::1"), HttpUrl("https://example.com/")]).map(
        lambda each: ([each], [str(each)])
    ),
    st.sampled_from([({1}, [1]), (deque([1]), [1])]),
)
NOT_FINITE = st.sampled_from([math.nan, math.inf, -math.inf]).flatmap(
    lambda n: same(st.sampled_from([n, Measured(mean=n)]))
)


@given(st.recursive(EXACT, holders))
def test_a_value_reaches_the_client_whole_as_text_and_as_data(pair):
    value, meant = pair
    assert repr(result(value).value) == repr(json.loads(result(value).text)) == repr(meant)


@given(st.recursive(NOT_FINITE, holders))
def test_a_number_that_json_lacks_never_becomes_null(pair):
    with pytest.raises(BadResult, match="which JSON cannot hold"):
        result(pair[0])


def test_in_a_surface_it_is_an_empty_cell():
    assert result({"__surface": {"data_model": {"a": math.nan}}}).surface == {"data_model": {"a": None}}


def test_a_secret_is_returned_masked():
    assert result({"key": SecretStr("hunter2")}).value == {"key": "**********"}


def test_text_beside_blocks_is_a_block():
    assert result(("One", TextContent(type="text", text="Two"), {"n": 3})).text == 'One\nTwo\n{"n":3}'


def blocks(**block):
    return {"content": [block]}


def test_base64_in_lines_or_without_padding_is_mended():
    assert result(blocks(type="image", mimeType="image/png", data="AAAA\nAA")).content[0]["data"] == "AAAAAA=="


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"rows": [{"mean": math.nan}]}, "nan at `rows.0.mean`"),
        ((n for n in [1]), "`generator`; return a list"),
        (blocks(type="image", mimeType="image/png", data="data:image/png;base64,AAAA"), "base64.* at `data`"),
        (blocks(type="resource", resource={"uri": "file:///a"}), "`text` or `blob`"),
        (blocks(type="text", text="a", annotations={"priority": 5}), "annotations.priority"),
    ],
)
def test_what_could_not_reach_a_client_fails_and_says_why(value, cause):
    with pytest.raises(BadResult, match=cause):
        result(value)


def test_none_and_booleans_can_be_keys():
    assert as_json({"paid": {None: 1, True: 2, False: 3}})[0] == {"paid": {"null": 1, "true": 2, "false": 3}}
