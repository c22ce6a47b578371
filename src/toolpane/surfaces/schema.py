"""The catalog as a JSON Schema, for editors."""

from typing import Any

from toolpane.surfaces.catalog import CATALOG_ID
from toolpane.surfaces.props import CATALOG, FLAG, ID, IDS, TEXT, Component, Kind, Prop
from toolpane.surfaces.tree import MAX_COMPONENTS

ANSWERED_BY = r"^(caller|admin|group:\S.*)$"

KEYS: dict[str, dict[str, Any]] = {
    "surface_id": {**ID.schema, "description": "Comes back as `surfaceId` in the answer."},
    "catalog_id": {"const": CATALOG_ID},
    "text": {**TEXT.schema, "description": "A summary for the model."},
    "components": {"type": "array", "maxItems": MAX_COMPONENTS, "items": {"$ref": "#/$defs/component"}},
    "data_model": {"type": "object", "description": "What bindings read and inputs write."},
    "wait_for_action": {**FLAG.schema, "description": "Without it, inputs and buttons are off."},
    "send_data_model": {**FLAG.schema, "description": "Without it, the answer's `dataModel` is empty."},
    "on_action": {"type": "string", "description": "The function or automation that gets the answer."},
    "state": {"description": "Kept on the server for `on_action`."},
    "answered_by": {"type": "string", "pattern": ANSWERED_BY, "description": "Who must answer."},
    "errors": {"type": "object", "description": "What was wrong with the last answer, by each field's JSON Pointer."},
    "model": {"type": "string", "description": "Set by `ui.form`: the model whose errors send the form back."},
}

_TEMPLATE = {"$ref": "#/$defs/template"}


def json_schema() -> dict[str, Any]:
    """Returns the JSON Schema of a surface."""
    component = {
        "type": "object",
        "required": ["id", "component"],
        "properties": {"component": {"anyOf": [{"enum": list(CATALOG)}, _TEMPLATE]}},
        "allOf": [
            {
                "if": {"required": ["component"], "properties": {"component": {"const": name}}},
                "then": {"$ref": f"#/$defs/{name}"},
            }
            for name in CATALOG
        ],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Toolpane surface",
        "type": "object",
        "required": ["components"],
        "properties": {key: {"anyOf": [schema, _TEMPLATE]} for key, schema in KEYS.items()},
        "additionalProperties": False,
        "$defs": {
            "template": {"type": "string", "pattern": r"\{[{%]", "description": "Filled in at run time."},
            "binding": {
                "type": "object",
                "required": ["path"],
                "properties": {
                    "path": {"anyOf": [{"type": "string", "pattern": "^(/|$)"}, _TEMPLATE]},
                    "default": {},
                },
                "additionalProperties": False,
            },
            "component": {"anyOf": [component, _TEMPLATE]},
            **{name: _component(each) for name, each in CATALOG.items()},
        },
    }


def _component(component: type[Component]) -> dict[str, Any]:
    # Any child of Tabs may have a `title` or a `label`.
    properties = {"component": {}, "children": _value(IDS), "title": _value(TEXT), "label": _value(TEXT)}
    for prop in component.props.values():
        properties |= {name: _prop(prop) for name in (prop.name, prop.alias) if name}
    return {"description": component.__doc__, "properties": properties, "additionalProperties": False}


def _prop(prop: Prop) -> dict[str, Any]:
    default = {} if prop.default is None else {"default": prop.default}
    return {**_value(prop.kind), "description": prop.note or prop.kind.description, **default}


def _value(kind: Kind) -> dict[str, Any]:
    literal = {"type": "array", "items": {"anyOf": [kind.schema, _TEMPLATE]}} if kind.is_list else kind.schema
    binding = [{"$ref": "#/$defs/binding"}] if kind.bindable else []
    return {"anyOf": [literal, *binding, _TEMPLATE, {"type": "null"}]}
