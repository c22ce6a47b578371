import jsonschema_rs
import pytest

from tests.surfaces.samples import at, part, waiting
from toolpane.surfaces import flaws, json_schema
from toolpane.surfaces.props import CATALOG

validator = jsonschema_rs.validator_for(json_schema())


@pytest.mark.parametrize("kind", CATALOG)
def test_editors_and_flaws_agree_on_every_prop(kind):
    samples = ["word", "7.5", "", 3, None, ["a"], [{"key": "a"}], [{"value": 1}], [[]], {"name": "x"}]
    for prop in CATALOG[kind].props.values():
        for key in {prop.name, prop.alias} - {None, "id"}:
            for value in [*samples, *prop.kind.choices, at("/v", default=1)]:
                surface = waiting(part("a", kind, **{key: value}))
                faults = [flaw for flaw in flaws(surface) if f"`{key}` must be {prop.kind.description}" in flaw.message]
                assert validator.is_valid(surface) == (not faults), (key, value)


def test_templates_pass_and_misspellings_do_not():
    assert validator.is_valid(waiting(part("a", "Row", children="{{ids}}", gap="{{gap}}"), "{{more}}"))
    assert not validator.is_valid(waiting(part("a", "Row", gapp=1)))
    assert not validator.is_valid(waiting(part("a", "Rows")))
    assert not validator.is_valid(waiting(wait=True))
