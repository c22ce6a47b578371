import pytest

from tests.surfaces.samples import at, part, waiting
from toolpane.errors import Refused
from toolpane.surfaces import answer_from_form, check_answer, elicitation_form

ORDER = waiting(
    part("t", "Text", content="Order *now*"),
    part("mail", "TextField", label="Email", type="email", required=True, value=at("/user/mail")),
    part("size", "Select", label="Size", options=[{"value": 1, "label": "S"}, "1"], value=at("/size")),
    part("count", "Slider", label="Count", min=1, max=9, value=at("/count", default=2)),
    part("gift", "Switch", label="Gift", checked=at("/action")),
    part("shop", "TextField", label="Shop", disabled=True, value="North"),
    part("later", "Button", label="Later", action="later"),
)


def test_inputs_become_properties_and_buttons_one_choice():
    form = elicitation_form(ORDER)
    assert form.message == "Order *now*\n\n- Shop (text, disabled): North"
    assert form.schema == {
        "type": "object",
        "properties": {
            "user.mail": {"title": "Email", "type": "string", "format": "email"},
            "size": {"title": "Size", "type": "string", "enum": ["1", "1 (2)"], "enumNames": ["S", "1"]},
            "count": {"title": "Count", "type": "integer", "minimum": 1, "maximum": 9, "default": 2},
            "action": {"title": "Gift", "type": "boolean", "default": False},
            "action (2)": {"title": "Action", "type": "string", "enum": ["later", "go"], "enumNames": ["Later", "Go"]},
        },
        "required": ["user.mail", "action (2)"],
    }


def test_a_filled_form_is_the_answer_that_the_page_would_give():
    content = {"user.mail": "buyer@example.com", "size": "1", "action": True, "action (2)": "go", "other": 1}
    answer = check_answer(ORDER, *answer_from_form(ORDER, content))
    assert answer.name == "go"
    assert answer.data_model == {"user": {"mail": "buyer@example.com"}, "size": 1, "count": 2, "action": True}


@pytest.mark.parametrize("content", [{}, {"action (2)": "other"}, {"action (2)": ["go"]}, None])
def test_a_button_must_be_chosen(content):
    with pytest.raises(Refused):
        answer_from_form(ORDER, content)


def test_accepting_presses_the_only_button():
    assert elicitation_form(waiting()).message == "Accepting means “Go”."
    assert answer_from_form(waiting(), {}) == ("go", {})


def test_an_empty_form_can_be_cancelled():
    surface = waiting(
        part("name", "TextField", required=True, value=at("/name")),
        part("back", "Button", action="cancel", validate=False),
    )
    assert elicitation_form(surface).schema["required"] == ["action"]
    assert check_answer(surface, *answer_from_form(surface, {"action": "cancel"})).name == "cancel"


@pytest.mark.parametrize(
    "component",
    [
        part("p", "TextField", type="password", value=at("/p")),
        part("l", "Loader", action="done", timeout=1),
        part("s", "Switch", checked=at("/on"), disabled=at("/on")),
        part("s", "Select", value=at("/v"), options=[]),
        part("go", "Button", action="go", disabled=True),
    ],
)
def test_what_does_not_fit_a_form(component):
    assert elicitation_form(waiting(component)) is None
    with pytest.raises(Refused, match="link"):
        answer_from_form(waiting(component), {})
