from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal

import pytest
from pydantic import AwareDatetime, BaseModel, Field, HttpUrl, SecretStr, ValidationError, create_model

from toolpane import ui
from toolpane.errors import Refused
from toolpane.surfaces import InvalidAnswer, answer_from_form, as_text, check_answer, elicitation_form, flaws, title
from toolpane.surfaces.passwords import MASK, without_passwords
from toolpane.ui.forms import sent_back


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


@pytest.mark.parametrize("name", ["amount", "kind", "nights", "centre"])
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
    assert kinds == ["datetime", "password", "TextArea"]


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

    class Vault(BaseModel):
        keys: dict[str, SecretStr]

    surface = surface_of(Account(login=Login(password="hunter2")))
    assert surface["data_model"] == {"login": {}}
    typed = submit(surface, {"login": {"password": "hunter3"}})
    assert without_passwords(surface, typed) == {"login": {"password": MASK}}
    assert elicitation_form(surface) is None
    with pytest.raises(TypeError, match="secret inside “Keys”"):
        ui.form(Vault(keys={"a": "hunter2"}))


def test_a_json_box_that_takes_a_secret_is_a_password():
    class Login(BaseModel):
        password: SecretStr

    class Setup(BaseModel):
        keys: dict[str, SecretStr]
        logins: dict[str, Login]
        routes: dict[str, Stop]

    values = {"keys": {"a": "hunter2"}, "logins": {"b": {"password": "hunter2"}}, "routes": {"c": {"city": "Oslo"}}}
    surface = ui.form(Setup, values)["__surface"]
    assert "hunter2" not in repr(surface)
    typed = submit(surface, values)
    assert typed == values
    assert without_passwords(surface, typed) == values | {"keys": MASK, "logins": MASK}
    assert elicitation_form(surface) is None


def test_write_only_text_is_a_password():
    surface = surface_of({"properties": {"token": {"type": "string", "writeOnly": True, "default": "hunter2"}}})
    assert "hunter2" not in repr(surface)
    assert without_passwords(surface, submit(surface, {"token": "hunter3"})) == {"token": MASK}


class Line(BaseModel):
    part: str = Field(pattern=r"^[A-Z]{2}-\d+$")
    count: int = Field(1, ge=1, serialization_alias="qty")
    note: str | None = None


class Delivery(BaseModel):
    lines: list[Line] = Field(min_length=1, max_length=2)
    days: set[Literal["Mon", "Tue"]] = set()
    codes: set[int] = set()
    sizes: dict[str, int] = {}
    to: list[str] | str = "desk"
    at: AwareDatetime | None = None


@pytest.mark.parametrize(
    ("typed", "errors"),
    [
        ({"lines": []}, {"/lines": "This needs at least 1."}),
        ({"lines": [{"part": "AB-1"}] * 3}, {"/lines": "This takes at most 2."}),
        ({"lines": "[{]"}, {"/lines": "This must be a list."}),
        ({"lines": [{"part": "AB-1", "price": 0}]}, {"/lines/0": "This has no field `price`."}),
        (
            {"lines": [{"count": 0}, {"part": "ab"}], "days": ["Sun"]},
            {
                "/lines/0/part": "This is required.",
                "/lines/0/count": "This must be at least 1.",
                "/lines/1/part": "This is not in the right format. For example: AA-111",
                "/days": "This must hold only its options.",
            },
        ),
        ({"codes": [1, 1]}, {"/codes": "This may have no entry twice."}),
        ({"sizes": '{"a": "big"}'}, {"/sizes": 'This does not fit at a: "big" is not of type "integer".'}),
        ({"to": [5]}, {"/to/0": "This must be text."}),
        ({"at": "2027-03-01T10:00"}, {"/at": "This must be a time with its offset, as YYYY-MM-DDTHH:MM:SS+HH:MM."}),
    ],
)
def test_every_mistake_inside_a_value_is_named_at_its_place(typed, errors):
    with pytest.raises(InvalidAnswer) as refusal:
        submit(surface_of(Delivery), {"lines": [{"part": "AB-1"}]} | typed)
    assert refusal.value.details == {"errors": errors}


def test_rows_keep_their_values_and_send_no_null_that_nobody_entered():
    given = Delivery(lines=[Line(part="AB-1", count=3)], days={"Tue"}, to=["a"])
    assert Delivery(**submit(surface_of(given), None)) == given
    assert submit(surface_of(Delivery), {"lines": '[{"part": "AB-1"}]'})["lines"] == [{"part": "AB-1", "count": 1}]


def test_a_union_s_default_does_not_fill_in_its_other_kinds():
    surface = surface_of(create_model("Trip", seats=(Literal["auto"] | int, "auto")))
    assert surface["data_model"] == {"seats": "auto"}
    assert [each.get("value") for each in fields(surface)["seats"]["inputs"]] == [None]


def test_two_fields_of_one_type_are_labelled_by_their_own_names():
    kind = {"title": "Kind", "enum": ["taxi", "meal"]}
    inlined = {"properties": {"source": kind, "target": kind, "via": {"anyOf": [kind, {"type": "null"}]}}}
    model = create_model("Transfer", source=Kind, target=Kind, via=(Kind | None, None))
    for source in (inlined, model):
        assert [each["label"] for each in fields(surface_of(source)).values()] == ["Source", "Target", "Via"]


def test_elicitation_offers_choices_groups_and_unions_but_no_rows():
    model = create_model(
        "Trip",
        days=list[Literal["Mon", 2]],
        line=Line,
        seats=Literal["auto"] | int,
        id=(int, 2**53 + 1),
        to=list[str] | str,
    )
    surface = surface_of(model)
    offered = elicitation_form(surface).schema["properties"]
    assert offered["days"] == {"title": "Days", "type": "array", "items": {"type": "string", "enum": ["Mon", "2"]}}
    assert (offered["line.part"]["title"], offered["id"]["default"]) == ("Line: Part", "9007199254740993")
    assert elicitation_form(surface, arrays=False).schema["properties"]["days"]["type"] == "string"
    for days in (["Mon", "2"], "Mon, 2"):
        content = {"days": days, "line.part": "AB-1", "seats": "4", "id": offered["id"]["default"], "to": '["a"]'}
        assert check_answer(surface, *answer_from_form(surface, content)).data_model == {
            "days": ["Mon", 2],
            "line": {"part": "AB-1", "count": 1},
            "seats": 4,
            "id": 2**53 + 1,
            "to": ["a"],
        }
    assert elicitation_form(surface_of(Delivery)) is None


def test_the_text_of_a_form_says_what_each_field_takes():
    text = as_text(surface_of(Delivery, {"days": ["Tue"]}))
    assert "- Lines (list of fields part / count / note, required)" in text
    assert "- Days (any of: Mon / Tue): Tue" in text
    assert "- To (one of: list of text / text): desk" in text


def test_a_schema_that_fans_out_makes_a_form_of_bounded_size():
    levels = {f"d{n}": {"properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "abcdefghij"}} for n in range(12)}
    schema = {"$defs": levels | {"d12": {"type": "string"}}, "properties": {"top": {"$ref": "#/$defs/d0"}}}
    assert repr(surface_of(schema)).count("'component'") < 1_100


def test_only_the_form_s_own_model_sends_it_back():
    surface = surface_of(Delivery, on_action="save", cancel="Cancel")
    answer = {"lines": [{"part": "AB-1", "count": 0}], "to": 5}
    with pytest.raises(ValidationError) as own:
        Delivery(**answer)
    with pytest.raises(ValidationError) as other:
        Line(**answer)
    again = sent_back(sent_back(surface, "submit", answer, own.value), "submit", answer, own.value)
    assert (list(again["errors"]), again["data_model"]) == (["/lines/0/count", "/to"], answer)
    assert as_text(again).count("Lines 1: Count: Input should be greater") == 1
    assert sent_back(surface, "submit", answer, other.value) is None
    assert sent_back(surface, "cancel", answer, own.value) is None
