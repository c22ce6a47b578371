import copy
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.surfaces.samples import at, models, part, surfaces, waiting
from toolpane import jsontext
from toolpane.errors import Refused
from toolpane.surfaces import Answer, check_answer


def answer(surface, sent=None, button="go"):
    return check_answer(surface, button, sent).data_model


def one(component, data=None, **props):
    return waiting(part("f", component, label="Field", value=at("/v"), **props), data=data)


def test_an_answer_is_the_stored_model_with_the_changes():
    surface = waiting(part("n", "TextField", text=at("/user/name")), data={"user": {"name": "", "id": 7}})
    before = copy.deepcopy(surface)
    expected = Answer("go", "go", {"user": {"name": "Zoë", "id": 7}}, passwords=[], label="Go")
    assert check_answer(surface, "go", {"user": {"name": "Zoë", "id": 7.0}}) == expected
    assert check_answer(surface, "go", {"user": {"name": "Zoë"}}) == expected
    assert answer(surface) == before["data_model"]
    assert surface == before


@pytest.mark.parametrize(
    "first",
    [
        part("b", "Loader", action="done", timeout=1),
        part("b", "Button"),
        part("b", "Button", action={"event": {"name": "x"}}),
        part("b", "Button", action=at("/name")),
        part("b", "Button", action="x", disabled="true"),
        part("b", "Button", action="x", disabled=at("/missing", default=True)),
        part("b", "Text"),
    ],
)
def test_only_a_drawn_enabled_button_with_an_action_answers(first):
    with pytest.raises(Refused, match="`b`"):
        answer(waiting(first, part("b", "Button", action="never drawn")), button="b")


@pytest.mark.parametrize("sent", [{"price": 1}, {"price": "10"}, {"on": 1}, {"extra": 1}, {"rows": []}])
def test_a_path_without_an_input_cannot_change(sent):
    with pytest.raises(Refused, match=f"`/{next(iter(sent))}` cannot be changed"):
        answer(one("TextField", {"price": 10, "on": True, "rows": [1]}), sent)


def test_what_a_browser_does_to_untouched_data_is_no_change():
    stored = {"id": 2**63 + 1}
    assert answer(one("TextField", stored), {"id": float(2**63), "__loader_x": {"done": True}}) == stored


@pytest.mark.parametrize(
    ("component", "props", "sent", "expected"),
    [
        ("TextField", {"type": "number"}, "7.5", 7.5),
        ("TextField", {"type": "number", "step": 0.1}, 0.3, 0.3),
        ("TextField", {"type": "date"}, "2028-02-29", "2028-02-29"),
        ("TextField", {}, "007", "007"),
        ("TextArea", {"format": "json"}, "[1]", [1]),
        ("Select", {"options": [1, "1", {"value": False, "label": "No"}]}, "1", "1"),
        ("Select", {"options": [1, 2]}, "2", 2),
        ("Select", {"options": [1, {"value": False}]}, False, False),
        ("Slider", {"min": "1", "max": "9", "step": "2"}, 9, 9),
        ("Switch", {}, True, True),
    ],
)
def test_values_answer_in_their_inputs_type(component, props, sent, expected):
    value = answer(one(component, **props), {"v": sent})["v"]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("component", "props", "sent", "fault"),
    [
        ("TextField", {}, {"nested": 1}, "must be text"),
        ("TextArea", {}, "x" * 100_001, "at most 100,000 characters"),
        ("TextArea", {"format": "json"}, "[1,", "must be JSON"),
        ("TextField", {"type": "number"}, "NaN", "must be a number"),
        ("TextField", {"type": "number"}, True, "must be a number"),
        ("TextField", {"type": "email"}, "nobody", "an email address"),
        ("TextField", {"type": "date"}, "2027-02-29", "a date"),
        ("Select", {"options": [1, 2]}, True, "one of its options"),
        ("Slider", {}, 101, "at most 100"),
        ("Slider", {"min": ""}, -1, "at least 0"),
        ("Slider", {"min": 1, "step": 2}, 2, "steps of 2 from 1"),
        ("CheckBox", {}, "yes", "true or false"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_that_does_not_fit_is_refused_by_name(component, props, sent, fault):
    with pytest.raises(Refused, match=rf"“Field” \(/v\).*{fault}"):
        answer(one(component, **props), {"v": sent})


def test_untouched_inputs():
    assert answer(one("Slider")) == {}
    assert answer(one("TextField", {"v": ""}, type="number")) == {"v": None}
    assert answer(one("Slider", {"v": "40"})) == {"v": 40}
    defaulted = waiting(part("f", "TextField", type="number", value=at("/a~1b/c", default=3)))
    assert answer(defaulted) == {"a/b": {"c": 3}}
    assert answer(defaulted, {"a/b": {"c": None}}) == {"a/b": {"c": None}}


def test_an_input_may_be_bound_into_a_list():
    surface = waiting(part("f", "TextField", value=at("/rows/1/note")), data={"rows": [{"n": 1}, {"n": 2}]})
    sent = {"rows": [{"n": 1}, {"n": 2, "note": "late"}]}
    assert answer(surface, sent) == sent
    with pytest.raises(Refused, match="/rows/0"):
        answer(surface, {"rows": [{"n": 9}, {"n": 2}]})


@pytest.mark.parametrize(
    ("component", "empty", "filled"),
    [("TextField", "  ", "x"), ("CheckBox", False, True), ("Slider", "", 0), ("Select", "", "a")],
)
def test_required(component, empty, filled):
    surface = one(component, {"v": empty}, required=True, options=["a"])
    surface["components"].append(part("back", "Button", action="cancel", validate=False))
    with pytest.raises(Refused, match="is required"):
        answer(surface)
    assert answer(surface, {"v": filled}) == {"v": filled}
    assert check_answer(surface, "back", None).name == "cancel"
    with pytest.raises(Refused, match="must be"):
        answer(surface, {"v": []})
    assert answer(surface, {"v": []}, "back") == {"v": empty}


def test_a_disabled_input_is_neither_changed_nor_required():
    surface = one("TextField", {"v": ""}, disabled=True, required=True)
    assert answer(surface, {"v": ""}) == {"v": ""}
    with pytest.raises(Refused, match="is disabled"):
        answer(surface, {"v": "x"})


def test_an_input_can_enable_another_and_a_button():
    surface = waiting(
        part("note", "TextField", value=at("/note"), disabled=at("/locked")),
        part("lock", "Switch", checked=at("/locked", default=True)),
        part("save", "Button", action="save", disabled=at("/locked")),
    )
    assert answer(surface, {"locked": False, "note": "x"}, "save") == {"locked": False, "note": "x"}
    assert answer(surface, {"locked": True, "note": "typed, then locked again"}) == {"locked": True}
    with pytest.raises(Refused, match="`save` is disabled"):
        answer(surface, None, "save")


def test_disabled_inputs_cannot_enable_themselves_or_each_other():
    stored = {"a": True, "b": True}
    with pytest.raises(Refused, match="is disabled"):
        answer(waiting(part("a", "Switch", checked=at("/a"), disabled=at("/a")), data=stored), {"a": False})
    pair = [part(own, "Switch", checked=at(f"/{own}"), disabled=at(f"/{other}")) for own, other in ("ab", "ba")]
    assert answer(waiting(*pair, data=stored), {"a": False, "b": False}) == stored


def test_a_value_need_fit_only_one_of_the_inputs_on_its_path():
    surface = waiting(part("s", "Slider", value=at("/v")), part("n", "TextField", type="number", value=at("/v")))
    assert answer(surface, {"v": 7.5}) == {"v": 7.5}


def test_a_long_chain_of_inputs_that_enable_each_other():
    count = 5_000
    chain = [part(f"s{n}", "Switch", checked=at(f"/{n}"), disabled=at(f"/{n + 1}")) for n in range(count)]
    sent = dict.fromkeys(map(str, range(count)), False)
    assert answer(waiting(*chain, data=dict.fromkeys(sent, True)), sent) == sent


@given(st.integers(-(10**30), 10**30), st.integers(-30, 5))
def test_a_number_answers_with_every_digit(digits, power):
    surface, numeral = one("TextField", {"v": 2**53}, type="number"), f"{digits}e{power}"
    for sent in ({"v": numeral}, jsontext.decode_entered(f'{{"v": {numeral}}}')):
        assert Decimal(str(answer(surface, sent)["v"])) == Decimal(numeral)


def test_a_change_in_the_last_of_many_digits_is_a_change():
    assert answer(one("TextField", {"v": 2**53}, type="number"), {"v": 2**53 + 1}) == {"v": 2**53 + 1}
    with pytest.raises(Refused, match="at most 9007199254740992"):
        answer(one("TextField", type="number", max=2**53), {"v": 2**53 + 1})


def test_the_rows_of_one_answer_are_limited():
    surface = one("FieldList", item={"component": "FieldList", "item": {"component": "TextField"}})
    for rows, limit in (([[]] * 1_001, "at most 1000"), ([["x"] * 1_000] * 21, "up to 20,000 values")):
        with pytest.raises(Refused, match=limit):
            answer(surface, {"v": rows})


@given(surfaces, models)
def test_any_answer_is_accepted_or_refused_and_alters_nothing(surface, sent):
    before = copy.deepcopy((surface, sent))
    with suppress(Refused):
        assert answer(surface, sent).keys() >= surface["data_model"].keys()
    assert (surface, sent) == before
