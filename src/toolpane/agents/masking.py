"""Masks the secrets among a call's arguments, for people to see."""

from typing import Any

from toolpane.apps.subschemas import Schema, Subschemas, members, with_parts
from toolpane.surfaces.passwords import MASK
from toolpane.surfaces.rules import is_secret


def masked_arguments(schema: Schema, arguments: dict[str, Any]) -> dict[str, Any]:
    """Mask all that may be a secret. The arguments are unchecked, and a call that is refused is stored too."""
    parts = Subschemas(schema)
    leads_to_secret: dict[int, bool] = {}

    def masked(value: Any, schemas: list[Any]) -> Any:
        applying = parts.applying(schemas)
        if value is None or value == "":
            return value
        # What the schema has no place for may be a secret under a misspelt name.
        if not any(each is not False for each in schemas) or any(map(is_secret, applying)):
            return MASK
        for each in applying:
            if id(each) not in leads_to_secret:
                leads_to_secret[id(each)] = _leads_to_secret(parts, each)
        if not any(leads_to_secret[id(each)] for each in applying):
            return value
        if type(value) is dict:
            return {key: masked(item, members(applying, key)) for key, item in value.items()}
        if type(value) is list:
            return [masked(item, members(applying, index)) for index, item in enumerate(value)]
        return MASK  # an object with a secret, sent as text

    if not takes_secrets(schema):
        return arguments
    root = parts.applying([schema])
    return {name: masked(value, members(root, name)) for name, value in arguments.items()}


def takes_secrets(schema: Schema) -> bool:
    return _leads_to_secret(Subschemas(schema), schema)


def _leads_to_secret(parts: Subschemas, schema: Schema) -> bool:
    waiting, seen = [schema], set()
    for each in waiting:
        if type(each) is dict and id(each) not in seen:
            if is_secret(each):
                return True
            seen.add(id(each))
            with_parts(each, waiting.append)
            if "$ref" in each:
                waiting.append(parts.follow(each["$ref"]))
    return False
