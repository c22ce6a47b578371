from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, Field, HttpUrl, SecretStr

from toolpane import ui
from toolpane.errors import Refused
from toolpane.surfaces import answer_from_form, as_text, check_answer, elicitation_form, flaws, title


class Kind(Enum):
    TAXI = "taxi"
    MEAL = "meal"


class Stop(BaseModel):
    city: str
    then: "Stop | None" = None


class ExpenseClaim(BaseModel):
    amount: Decimal = Field(gt=0, description="In euros")
    kind: Kind
    paid: bool
    approver: str | None
    nights: int = Field(1, gt=0, lt=10)
    day: date | None = None
    receipt: HttpUrl | None = None
    floor: Literal[1, 2] | None = None
    note: str = "none"
    cost_centre: str = Field("AB", alias="centre", min_length=2)
    tags: list[str] = Field(default_factory=list)
    route: Stop | None = None


LEAST = {"amount": 7.5, "kind": "taxi"}
FULL = ExpenseClaim(
    **LEAST,
    paid=True,
    approver="x",
    day="2027-03-01",
    receipt="https://example.com/",
    floor=2,
    tags=["é"],
    route={"city": "Oslo"},
)


def surface_of(*args, **options):
    surface = ui.form(*args, **options)["__surface"]
    assert flaws(surface) == []
    return surface


def submit(surface, typed):
    return check_answer(surface, "submit", typed).data_model


def fields(surface):
    return {each["value"]["path"][1:]: each for each in surface["components"] if "value" in each}


def test_untouched_optional_fields_validate():
    surface = surface_of(ExpenseClaim)
    assert title(surface) == "Expense claim"
    assert fields(surface)["amount"]["type"] == "number"
    assert ExpenseClaim(**submit(surface, LEAST)) == ExpenseClaim(**LEAST, paid=False, approver=None)


def test_an_instance_comes_back_equal():
    surface = surface_of(FULL)
    assert ExpenseClaim(**submit(surface, None)) == FULL
    assert ExpenseClaim(**check_answer(surface, *answer_from_form(surface, {})).data_model) == FULL


@pytest.mark.parametrize("source", [ExpenseClaim, FULL])
@pytest.mark.parametrize("name", ["approver", "day", "receipt", "floor", "note", "route"])
def test_an_emptied_optional_field_validates(source, name):
    assert not getattr(ExpenseClaim(**submit(surface_of(source), LEAST | {name: ""})), name)


@pytest.mark.parametrize("name", ["amount", "kind", "nights", "centre", "tags"])
def test_a_field_that_cannot_be_empty_is_required(name):
    with pytest.raises(Refused, match=f"/{name}.*is required"):
        submit(surface_of(FULL), {name: ""})


@pytest.mark.parametrize("nights", [0, 10, 1.5])
def test_the_schemas_limits_hold(nights):
    with pytest.raises(Refused, match="Nights"):
        submit(surface_of(FULL), {"nights": nights})


def test_cancel_works_on_an_empty_form():
    assert check_answer(surface_of(ExpenseClaim, cancel="Never mind"), "cancel", None).name == "cancel"


def test_a_dataclass_with_initial_values():
    @dataclass
    class Login:
        since: datetime
        secret: SecretStr
        lines: str = "a\nb"

    surface = surface_of(Login, {"since": datetime(2027, 3, 1, tzinfo=UTC), "secret": "hunter2"})
    assert surface["data_model"] == {"since": "2027-03-01T00:00:00Z", "lines": "a\nb"}
    kinds = [each.get("type", each["component"]) for each in fields(surface).values()]
    assert kinds == ["TextField", "password", "TextArea"]


def test_a_json_schema():
    properties = {
        "a/b": {"type": ["integer", "null"]},
        "size": {"oneOf": [{"const": "s", "title": "Small"}]},
        "loop": {"$ref": "#/properties/loop"},
        "anything": True,
        "list": {"type": "array"},
    }
    surface = surface_of({"type": "object", "properties": properties})
    assert fields(surface)["size"]["options"] == [{"value": "s", "label": "Small"}]
    assert submit(surface, {"a/b": 2, "list": "[1]", "anything": ""}) == {"a/b": 2, "list": [1]}
    assert submit(surface_of({"type": "object"}), None) == {}


class Order(BaseModel):
    item: str = Field(min_length=3, max_length=5)
    centre: str = Field(pattern=r"^CC-\d{3}$", description="Like CC-123")
    buyer: str | None = Field(None, pattern=r"^\w{1,40}$")
    share: float = Field(0.5, gt=0, lt=1)


ORDER = {"item": "pen", "centre": "CC-123", "buyer": "Zoë"}


@pytest.mark.parametrize(
    ("typed", "fault"),
    [
        ({"item": "ab"}, "at least 3 characters"),
        ({"item": "pencil"}, "at most 5 characters"),
        ({"centre": "CC-12"}, "must match the pattern"),
        ({"buyer": "a b"}, "must match the pattern"),
        ({"share": 0}, "more than 0"),
        ({"share": 1}, "less than 1"),
    ],
)
def test_what_the_model_would_refuse_is_refused_as_an_answer(typed, fault):
    assert Order(**submit(surface_of(Order), ORDER)).buyer == "Zoë"
    for initial, changes in [(None, ORDER | typed), (ORDER | typed, None)]:
        surface = surface_of(Order, initial, cancel="Cancel")
        with pytest.raises(Refused, match=fault):
            submit(surface, changes)
        assert check_answer(surface, "cancel", changes).name == "cancel"


def test_a_form_is_shown_again_with_its_values_and_an_error():
    answered = submit(surface_of(FULL), None)
    again = surface_of(ExpenseClaim, answered, error="Over budget.")
    assert submit(again, None) == answered and "Over budget." in as_text(again)


def test_a_prompt_has_each_description_and_required_mark_on_its_field():
    form = elicitation_form(surface_of(Order, cancel="Cancel"))
    fields = form.schema["properties"]
    assert "Like CC-123" not in form.message
    assert fields["centre"] == {"title": "Centre (required)", "type": "string", "description": "Like CC-123"}
    assert fields["buyer"]["title"] == "Buyer"
    strict = elicitation_form(surface_of(Order)).schema["properties"]["item"]
    assert strict == {"title": "Item", "type": "string", "minLength": 3, "maxLength": 5}


def test_an_instance_keeps_its_values_whatever_their_aliases():
    class Room(BaseModel):
        seats: int = Field(1, serialization_alias="seatCount")
        floor: int = Field(1, validation_alias="level")
        desks: int = Field(1, alias="deskCount")

    room = Room(seats=5, level=7, deskCount=9)
    for result in (ui.form(room), ui.form(Room, room)):
        assert Room(**result["__surface"]["data_model"]) == room


def test_a_nested_secret_is_not_sent_back_as_stars():
    class Login(BaseModel):
        password: SecretStr

    class Account(BaseModel):
        login: Login

    with pytest.raises(TypeError, match="secret inside `login`"):
        ui.form(Account(login=Login(password="hunter2")))
