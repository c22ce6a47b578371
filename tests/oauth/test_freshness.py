import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolpane.oauth.clients import DEFAULT_SECONDS, MAX_SECONDS, fresh_seconds

DATES = {"date": "Mon, 04 Jan 2027 09:00:00 GMT", "expires": "Mon, 04 Jan 2027 09:02:00 GMT"}


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, DEFAULT_SECONDS),
        ({"cache-control": "public, Max-Age=60", "age": "15"}, 45),
        ({"cache-control": 'max-age="31536000"'}, MAX_SECONDS),
        ({"cache-control": "max-age=60, no-cache"}, 0),
        ({"cache-control": "max-age=soon"}, 0),
        (DATES, 120),
        (DATES | {"cache-control": "max-age=5"}, 5),
        ({"expires": "0"}, 0),
    ],
)
def test_the_headers_decide(headers, seconds):
    assert fresh_seconds(headers) == seconds


VALUES = st.lists(st.text() | st.sampled_from(["max-age=", "9" * 400, "-1", *DATES.values()]), max_size=3).map("".join)


@given(st.dictionaries(st.sampled_from(["cache-control", "age", *DATES]), VALUES))
def test_no_headers_escape_the_bounds(headers):
    assert 0 <= fresh_seconds(headers) <= MAX_SECONDS
