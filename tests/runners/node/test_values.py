"""Values stay exact on their way to a JavaScript function and back."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SOURCE = """
export const echo = ({ given }) => ({ given });
export const kinds = ({ given }) => Object.values(given).map((each) => `${typeof each} ${each}`);
export const give = ({ given }) => ({ rows: [{ a: null, b: eval(given.code) }] });
"""
JSON = st.recursive(
    st.none()
    | st.integers(-(2**90), 2**90)
    | st.floats(-1e15, 1e15)
    | st.text('\\":,9', max_size=4).map(lambda text: f"{text}[9007199254740993{text}"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(['"', "a", "__proto__"]), inner),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def client(start):
    return start(SOURCE)


@settings(max_examples=60)
@given(JSON)
def test_any_json_comes_back_as_it_was_sent(client, value):
    assert client.run("echo", value=value).value == {"given": {"value": value}}


def test_only_an_integer_that_a_number_would_round_is_a_bigint(client):
    seen = client.run("kinds", a=2**53 - 1, b=2**53 + 1, c=10**20, d=10**22).value
    assert seen == [f"number {2**53 - 1}", f"bigint {2**53 + 1}", f"number {10**20}", f"bigint {10**22}"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("0 / 0", "NaN"),
        ("new Set([1])", "`Set`"),
        ("Promise.resolve(1)", "`Promise`"),
        ("new Date('')", "invalid Date"),
    ],
)
def test_a_value_that_json_would_lose_fails_the_call(client, caplog, code, cause):
    assert client.run("give", code=code).is_error
    assert f"{cause} at `rows.0.b`" in caplog.text
