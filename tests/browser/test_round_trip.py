"""What is typed is what arrives: forms for generated types, filled in as a person would, read by the server."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pydantic import AwareDatetime, TypeAdapter, create_model

from tests.browser.conftest import Stage
from toolpane import ui
from toolpane.apps.schemas import InputSchema
from toolpane.surfaces import check_answer, flaws
from toolpane.web.forms import ToolForm


@dataclass
class Case:
    """A type, a value of it, and how a person enters that value in the type's field."""

    hint: Any
    value: Any
    enter: Callable


def typed(hint, values, write=str):
    return values.map(lambda value: Case(hint, value, lambda field: field.locator("input").first.fill(write(value))))


def picked(hint, value, label):
    return Case(hint, value, lambda field: field.locator("select").first.select_option(label=label))


def ticked(value):
    def enter(field):
        for option in value:
            field.get_by_label(str(option), exact=True).check()

    return Case(list[Literal["a", 2**53, 2**53 + 1]], value, enter)


def moment(value):
    def enter(field):
        field.locator("input").fill(value.isoformat(timespec="minutes"))
        field.get_by_label("Time zone").select_option("Z")

    return Case(AwareDatetime, datetime.fromisoformat(f"{value:%Y-%m-%dT%H:%M}Z"), enter)


def either(hint, kind, case):
    def enter(field):
        field.locator("select").first.select_option(label=kind)
        case.enter(field.locator("> .rows > .field"))

    return Case(hint, case.value, enter)


def rows(case, count):
    def enter(field):
        for _ in range(count + 1):
            field.locator("> fieldset > .tools > button").first.click()
        items = field.locator("> fieldset > .rows > .item")
        for at in range(count):
            case.enter(items.nth(at + 1).locator("> .field"))
        items.first.locator("> button").click()

    return Case(list[case.hint], [case.value] * count, enter)


def group(cases, is_optional=False):
    names = ["path", "value", "constructor"][: len(cases)]
    model = create_model("Group", **{name: (case.hint, ...) for name, case in zip(names, cases, strict=True)})

    def enter(field):
        if is_optional:
            field.locator("> fieldset > .tools > button").click()
        for at, case in enumerate(cases):
            case.enter(field.locator("> fieldset > .group > .field").nth(at))

    value = model(**{name: case.value for name, case in zip(names, cases, strict=True)})
    return Case(model | None if is_optional else model, value, enter)


TEXTS = typed(str, st.text("aé😀 <\"'\\,5[\n", min_size=1, max_size=8).filter(lambda text: text.strip() == text))
WHOLE = typed(int, st.integers(-5, 5) | st.integers(2**53, 10**30))
DIGITS = st.integers(-(10**24), 10**24).map(lambda digits: Decimal(digits).scaleb(-9))
LEAVES = st.one_of(
    TEXTS,
    WHOLE,
    typed(Decimal, DIGITS, "{:f}".format),
    typed(float, st.floats(allow_nan=False, allow_infinity=False)),
    typed(date, st.dates(date(1900, 1, 1))),
    st.datetimes(datetime(1990, 1, 1)).map(moment),
    st.sampled_from([(True, "Yes"), (False, "No"), (None, "Not set")]).map(lambda pair: picked(bool | None, *pair)),
    st.sets(st.sampled_from(["a", 2**53 + 1])).map(lambda chosen: ticked(sorted(chosen, key=str, reverse=True))),
    st.just(picked(Literal["auto"] | int, "auto", "auto")),
    WHOLE.map(lambda case: either(int | str, "A whole number", case)),
    typed(str, st.sampled_from(["5", '["a"]'])).map(lambda case: either(list[str] | int | str, "Text", case)),
    TEXTS.map(lambda case: either(list[str] | str, "A list", rows(case, 1))),
)


def nested(inner):
    return st.builds(rows, inner, st.integers(0, 2)) | st.builds(
        group, st.lists(inner, min_size=1, max_size=3), st.booleans()
    )


CASES = st.recursive(LEAVES, nested, max_leaves=4)
# Each step is a call to the browser, so a failure is not shrunk.
FEW = settings(max_examples=30, phases=[Phase.generate], suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("door", ["ask", "tool"])
def test_what_is_typed_is_what_arrives(stage, page, door):
    @FEW
    @given(st.lists(CASES, min_size=2, max_size=2))
    def check(cases):
        model = create_model("Form", **{f"f{at}": (case.hint, ...) for at, case in enumerate(cases)})
        schema = InputSchema(model.model_json_schema())
        surface = ui.form(model)["__surface"] if door == "ask" else ToolForm(schema.listed).surface()
        assert flaws(surface) == []
        page.evaluate("document.querySelector('toolpane-surface')?.remove(); actions.length = 0")
        stage.add(surface)
        for at, case in enumerate(cases):
            case.enter(page.locator(".card > .field").nth(at))
        sent = stage.answer("submit")
        if door == "ask":
            arrived = check_answer(surface, "submit", sent).data_model
        else:
            arrived = schema.accept(ToolForm(schema.listed).arguments(sent))
        assert [value for _, value in model(**arrived)] == [case.value for case in cases]

    check()


def test_what_is_filled_in_is_shown_whole_and_comes_back(stage, page):
    @FEW
    @given(CASES)
    def check(case):
        model = create_model("Form", it=(case.hint, ...))
        surface = ui.form(model(it=case.value))["__surface"]
        page.evaluate("document.querySelector('toolpane-surface')?.remove(); actions.length = 0")
        stage.add(surface)
        # Each input now reports what it shows, as if the person had typed that.
        page.locator("input, textarea").evaluate_all(
            "(all) => all.forEach((each) => each.dispatchEvent(new Event('input', {bubbles: true})))"
        )
        arrived = check_answer(surface, "submit", stage.answer("submit")).data_model
        assert TypeAdapter(model).validate_json(json.dumps(arrived)).it == case.value

    check()


def test_a_time_has_the_offset_of_its_own_date(browser, server):
    with browser.new_context(timezone_id="America/St_Johns") as context:
        page = context.new_page()
        page.goto(server.url)
        stage = Stage(page)
        stage.add(ui.form(create_model("Form", at=AwareDatetime))["__surface"])
        for day, offset in (("2027-01-15", "-03:30"), ("2027-07-15", "-02:30")):
            page.get_by_label("At").first.fill(f"{day}T09:30")
            assert stage.answer("submit") == {"at": f"{day}T09:30:00{offset}"}
