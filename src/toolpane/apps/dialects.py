"""Reads the older and looser JSON Schema that other people's servers list."""

import re
from typing import Any

import jsonschema_rs

from toolpane.apps.subschemas import with_parts

# In `[\w-.]`, JavaScript reads the hyphen as itself. Stricter engines refuse it.
_LOOSE_HYPHEN = re.compile(r"(?<=\\[wdsWDS])-(?!\])|\\.")


def modernized(schema: Any) -> Any:
    """Give a schema in the words of draft 2020-12. A pattern that cannot be read is left to its server to check."""
    if not isinstance(schema, dict):
        return schema
    new = with_parts(schema, modernized)
    new.pop("$schema", None)
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and inclusive in new:
            new[exclusive] = new.pop(inclusive)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], modernized(new.pop("additionalItems", {}))
    if new.get("type") == "any":
        del new["type"]
    if isinstance(new.get("required"), bool):
        del new["required"]
    if isinstance(properties := schema.get("properties"), dict):
        marked = [name for name, each in properties.items() if isinstance(each, dict) and each.get("required") is True]
        if marked:
            new["required"] = list(dict.fromkeys([*new.get("required", ()), *marked]))
    if isinstance(written := new.get("pattern"), str):
        new["pattern"] = _readable(written)
        if not new["pattern"]:
            del new["pattern"]
    if isinstance(patterns := new.get("patternProperties"), dict):
        new["patternProperties"] = {_readable(pattern) or pattern: each for pattern, each in patterns.items()}
    return new


def _readable(pattern: str) -> str | None:
    mended = _LOOSE_HYPHEN.sub(lambda found: r"\-" if found[0] == "-" else found[0], pattern)
    for candidate in (pattern, mended):
        try:
            jsonschema_rs.validator_for({"pattern": candidate})
        except ValueError:
            continue
        return candidate
    return None
