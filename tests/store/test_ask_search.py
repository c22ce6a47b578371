from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, literal, select

from toolpane.store.ask_search import MAX_TEXT, Search, fields_in, masked_by_name, summarize

ENGINE = create_engine("sqlite://")


def finds(typed, values):
    _, text = summarize("Title", [], fields_in(values))
    with ENGINE.connect() as connection:
        return bool(connection.scalar(select(Search(typed).finds(literal(text)))))


@given(st.text(max_size=60))
def test_any_value_is_found_by_its_own_text(value):
    assert finds(value, {"name": value})


def test_a_term_is_the_start_of_a_word():
    values = {"lines": [{"order": "PO-77/b", "price": 12.5}], "city": "東京都港区"}
    assert all(finds(each, values) for each in ("po-7", "77", "12.5", "港区", "b PO"))
    assert not any(finds(each, values) for each in ("o-77", "po-b", "2.5", "p%b", "order"))


def test_a_long_value_is_cut_and_crowds_out_no_short_one():
    values = {"body": "word " * 100_000, "invoice": "INV-9"}
    assert len(summarize("Title", [], fields_in(values))[1]) <= MAX_TEXT and finds("inv-9", values)


def test_a_call_held_by_the_first_release_is_masked_by_name():
    masked = masked_by_name({"shipping": "Oslo", "pin": "1", "logins": [{"apiKey": "2", "Password": "3"}]})
    assert [text for _, text in fields_in(masked)] == ["Oslo", *["••••••••"] * 3]


def test_a_preview_has_no_name_without_a_value_and_no_json():
    values = {"due": None, "note": " ", "to": {"city": "Oslo", "floors": [2]}}
    assert summarize("Title", [], fields_in(values))[0] == [("city", "Oslo"), ("floors", "2")]
