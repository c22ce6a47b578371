import copy
import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolpane import jsontext
from toolpane.apps.schemas import InputSchema, compile_schema
from toolpane.errors import ToolError
from toolpane.problems import Place, Report

TEXT = st.sampled_from(["", "a", "7", "true", "null", "[1]", '{"a": 1}', '"a"'])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)
SCALARS = st.sampled_from(
    [
        ({"type": "string"}, TEXT),
        ({"type": "integer"}, st.integers()),
        ({"type": "number"}, st.floats(allow_nan=False, allow_infinity=False)),
        ({"type": "boolean"}, st.booleans()),
        ({"enum": [1, 2]}, st.sampled_from([1, 2])),
    ]
)


def containers(pair):
    schema, values = pair
    return st.sampled_from(
        [
            ({"type": "array", "items": schema}, st.lists(values, max_size=3)),
            ({"type": "object", "properties": {"a": schema}}, st.fixed_dictionaries({}, optional={"a": values})),
            ({"type": "object", "additionalProperties": schema}, st.dictionaries(st.sampled_from("ab"), values)),
            ({"anyOf": [schema, {"type": "null"}]}, values),
        ]
    )


# A schema, with the values that fit it.
SHAPES = st.recursive(SCALARS, lambda inner: inner.flatmap(containers), max_leaves=4)


def of(schema, **more):
    return InputSchema({"properties": {"a": schema}, **more})


def stringified(value, data):
    """As a careless client sends it: any part that is not text may be JSON in a string."""
    if isinstance(value, dict):
        value = {key: stringified(item, data) for key, item in value.items()}
    elif isinstance(value, list):
        value = [stringified(item, data) for item in value]
    return json.dumps(value) if not isinstance(value, str) and data.draw(st.booleans()) else value


@given(SHAPES, st.data(), st.booleans())
def test_valid_arguments_stay_as_they_are_and_stringified_ones_come_back(shape, data, by_reference):
    schema, value = shape[0], data.draw(shape[1])
    checked = of({"$ref": "#/$defs/A"}, **{"$defs": {"A": schema}}) if by_reference else of(schema)
    assert checked.accept({"a": value}) == {"a": value}
    assert checked.accept({"a": stringified(value, data)}) == {"a": value}
    assert checked.accept({"a": None}) == ({"a": None} if jsonschema_rs.is_valid(schema, None) else {})
    assert checked.listed == of(schema).listed


@given(SHAPES, JSON)
def test_anything_is_refused_or_mended_to_fit_and_never_changed_in_place(shape, value):
    checked, arguments = of(shape[0]), {"a": copy.deepcopy(value)}
    try:
        mended = checked.accept(arguments)
    except ToolError as error:
        assert str(error).startswith("Invalid arguments. `a")
    else:
        assert jsonschema_rs.is_valid(checked.listed, mended)
        assert checked.accept(mended) == mended
    assert arguments == {"a": value}


@given(st.sampled_from([{}, True, {"type": ["string", "integer"]}, {"anyOf": [{"type": "array"}, {}]}]), TEXT)
def test_text_stays_text_wherever_text_is_allowed(schema, text):
    assert of(schema).accept({"a": text}) == {"a": text}


def test_a_null_inside_an_argument_is_kept_only_where_it_is_allowed():
    inner = {"type": "object", "properties": {"clear": {"type": ["string", "null"]}, "skip": {"type": "string"}}}
    assert of(inner).accept({"a": {"clear": None, "skip": None}}) == {"a": {"clear": None}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "`count` is required (integer)."),
        ({"count": '"7"'}, '`count`: "\\"7\\"" is not of type "integer".'),
        ({"count": 1, "sise": "S"}, "`sise` is not an argument; did you mean `size`?"),
        ({"count": 1, "size": "M"}, '`size`: expected one of ["S","L"].'),
        ({"count": "[" * 100_000}, 'is not of type "integer".'),
    ],
)
def test_a_refusal_names_the_field_and_what_it_expects(arguments, message):
    properties = {"count": {"type": "integer"}, "size": {"enum": ["S", "L"]}}
    with pytest.raises(ToolError) as refusal:
        InputSchema({"properties": properties, "required": ["count"], "additionalProperties": False}).accept(arguments)
    assert str(refusal.value).endswith(message)
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize("arguments", [{"width": "7"}, {"width": 1.5}, {}])
def test_a_refusal_names_every_branch_of_a_union_with_a_choice(arguments):
    width = {"anyOf": [{"const": "auto", "type": "string"}, {"enum": ["S", "L"]}, {"type": "integer"}]}
    with pytest.raises(ToolError, match=r'"auto" or one of \["S","L"\] or integer'):
        InputSchema({"properties": {"width": width}, "required": ["width"]}).accept(arguments)


def test_a_listed_array_has_items_and_recursion_keeps_its_reference():
    assert of({"type": "array"}).listed["properties"]["a"] == {"type": "array", "items": {}}
    box = {"type": "array", "items": {"$ref": "#/$defs/Box"}}
    listed = of({"$ref": "#/$defs/Box"}, **{"$defs": {"Box": box}}).listed
    assert jsonschema_rs.is_valid(listed, {"a": [[[]]]})
    assert not jsonschema_rs.is_valid(listed, {"a": [[[1]]]})


DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(20)} | {"d20": {}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "array"}, "`type: object`"),
        ({"properties": {"a": {"type": "text"}}}, "at `properties/a/type`"),
        ({"properties": {"a": {"$ref": "#/$defs/none"}}}, "not valid"),
        ({"properties": {"a": {"$ref": "urn:example:other"}}}, "only point inside the schema"),
        ({"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": DOUBLING}, "over 20,000 parts"),
    ],
)
def test_a_bad_schema_is_reported(schema, message):
    report = Report()
    compile_schema(schema, Place("index.yml"), report)
    assert message in report.problems[0].message


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


CAT = closed(kind={"const": "cat"}, lives={"type": "integer"})
DOG = closed(kind={"const": "dog"}, tricks={"type": "array"})


@pytest.mark.parametrize(
    ("schema", "sent", "received"),
    [
        ({"type": ["integer", "null"], "default": 30}, None, None),
        ({"type": "string", "nullable": True}, None, None),
        ({}, None, None),
        ({"enum": ["a", None]}, None, None),
        ({"type": ["integer", "null"]}, "null", None),
        ({"enum": ["a", "b"]}, None, ...),
        ({"type": ["string", "null"], "enum": ["a"]}, None, ...),
        ({"type": "integer"}, "null", ...),
        ({"type": "number"}, "", ...),
        ({"type": ["boolean", "null"]}, "", ...),
        ({"type": "string", "enum": ["a"]}, "", ...),
        ({"type": ["string", "integer"]}, "", ""),
        (closed(b={"type": "integer"}, c={"type": "string"}), {"b": "", "c": ""}, {"c": ""}),
        ({"oneOf": [CAT, DOG]}, {"kind": "dog", "tricks": None}, {"kind": "dog"}),
        ({"anyOf": [CAT, DOG]}, {"kind": "cat", "lives": "9"}, {"kind": "cat", "lives": 9}),
        ({"type": "array", "prefixItems": [{"type": "string"}, {"type": "integer"}]}, ["1", "2"], ["1", 2]),
        (
            {"allOf": [{"properties": {"b": {"type": "integer"}}}, {"properties": {"c": {"type": "integer"}}}]},
            {"b": "1", "c": None},
            {"b": 1},
        ),
    ],
)
def test_null_and_a_blank_mean_left_out_only_where_they_cannot_be_values(schema, sent, received):
    assert of(schema).accept({"a": sent}) == ({} if received is ... else {"a": received})


@pytest.mark.parametrize(
    ("schema", "digits", "received"),
    [
        ({"type": "integer"}, "9007199254740993.0", 9007199254740993),
        ({"type": "integer"}, "1e23", 10**23),
        ({"type": "number"}, "0.10000000000000001", 0.1),
        ({}, "[0.10000000000000001]", [0.1]),
    ],
)
def test_a_long_number_arrives_as_plain_json(schema, digits, received):
    accepted = of(schema).accept(jsontext.decode(f'{{"a": {digits}}}', exact=True))
    assert repr(accepted) == repr({"a": received})


@pytest.mark.parametrize(
    ("schema", "sent", "message"),
    [
        ({"anyOf": [CAT, {"type": "null"}]}, {"lifes": 1}, "`a.lifes` is not an argument; did you mean `lives`?"),
        ({"oneOf": [CAT, DOG]}, {"kind": "cat", "lives": []}, "`a.lives`: expected integer."),
        ({"type": "string", "minLength": 1}, "", "shorter than 1 character."),
        ({"type": "integer"}, jsontext.read_number("9007199254740993.5"), 'is not of type "integer".'),
        ({"type": "string", "format": "password", "minLength": 9}, "hunter2", "the value breaks `minLength: 9`."),
        ({"type": "array", "items": {"writeOnly": True}, "minItems": 2}, ["hunter2"], "breaks `minItems: 2`."),
    ],
)
def test_a_refusal_names_the_fault_inside_a_union_and_quotes_no_secret(schema, sent, message):
    with pytest.raises(ToolError) as refusal:
        of(schema).accept({"a": sent})
    assert str(refusal.value).endswith(message)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("schema", "listed"),
    [
        ({"type": "integer", "exclusiveMinimum": 0}, {"type": "integer", "minimum": 1}),
        ({"type": "integer", "exclusiveMaximum": 2.5}, {"type": "integer", "maximum": 2}),
        ({"type": "integer", "exclusiveMinimum": 0, "minimum": 5}, {"type": "integer", "minimum": 5}),
        ({"type": "number", "exclusiveMinimum": 0}, {"type": "number", "minimum": 0, "description": "Greater than 0."}),
        ({"const": "a"}, {"enum": ["a"]}),
        (True, {}),
        ({"type": "string", "format": "password", "default": "x"}, {"type": "string", "format": "password"}),
    ],
)
def test_a_listed_schema_has_no_word_for_which_a_provider_refuses_it(schema, listed):
    assert of(schema).listed["properties"]["a"] == listed


@given(st.integers(-9, 9), st.floats(-9, 9), st.sampled_from(["exclusiveMinimum", "exclusiveMaximum"]))
def test_a_listed_bound_admits_the_same_integers(value, bound, keyword):
    schema = {"type": "integer", keyword: bound}
    assert jsonschema_rs.is_valid(of(schema).listed, {"a": value}) == jsonschema_rs.is_valid(schema, value)


def test_a_deep_recursive_union_is_mended_once_at_each_level():
    node = {"anyOf": [closed(next={"$ref": "#/$defs/N"}, n={"type": kind}) for kind in ("integer", "boolean")]}
    sent, received = {"n": "1"}, {"n": 1}
    for _ in range(12):
        sent, received = {"next": sent}, {"next": received}
    assert of({"$ref": "#/$defs/N"}, **{"$defs": {"N": node}}).accept({"a": sent}) == {"a": received}


@pytest.mark.parametrize("name", ["größe", "$top", "a" * 65])
def test_a_name_that_providers_refuse_is_reported(name):
    report = Report()
    compile_schema({"properties": {name: {}, "a.b-c_1": {}}}, Place("index.yml"), report)
    assert [f"`{name}`" in each.message for each in report.problems] == [True]
