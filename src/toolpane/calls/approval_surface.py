"""What an approver is shown of a held call."""

import unicodedata
from itertools import islice
from typing import Any

import msgspec

from toolpane import jsontext, surfaces
from toolpane.apps.model import Tool
from toolpane.surfaces.values import clip, line

APPROVE = "approve"


def preview(arguments: dict[str, Any]) -> str:
    """Sum up arguments in a line: enough to tell one call of a tool from another."""
    text = ", ".join(f"{line(name, 30)}: {line(value, 40)}" for name, value in islice(arguments.items(), 10))
    return text and clip(_visible(text.strip()), 120)


def approval_surface(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    declared = tool.input.listed.get("properties", {})
    body = [{"component": "Text", "variant": "caption", "content": tool.description.partition("\n\n")[0]}]
    for name, value in arguments.items():
        schema = declared.get(name)
        label = (schema.get("title") if isinstance(schema, dict) else None) or name
        body.append({"component": "Text", "weight": "medium", "content": _visible(label)})
        body.append({"component": "Text", "variant": "code", "content": _visible(value)})
    parts: list[dict[str, Any]] = [
        *({"id": f"text-{index}", **part} for index, part in enumerate(body) if part["content"]),
        {
            "id": "comment",
            "component": "TextArea",
            "label": "Comment",
            "rows": 2,
            "value": {"path": "/comment"},
        },
        {"id": "buttons", "component": "Row", "children": [APPROVE, "reject"]},
    ]
    card = {"id": "card", "component": "Card", "title": f"Run {tool.title or tool.name}?"}
    return {
        "surface_id": "approval",
        "catalog_id": surfaces.CATALOG_ID,
        "wait_for_action": True,
        "send_data_model": True,
        "data_model": {"comment": ""},
        "components": [
            card | {"children": [part["id"] for part in parts]},
            *parts,
            {
                "id": APPROVE,
                "component": "Button",
                "label": "Approve",
                "variant": "primary",
                "action": APPROVE,
            },
            {"id": "reject", "component": "Button", "label": "Reject", "action": "reject"},
        ],
    }


def _visible(value: Any) -> str:
    """Write out a whole value, with invisible and direction-changing characters spelt out."""
    is_plain = isinstance(value, str) and value and value == value.strip()
    text: str = value if is_plain else msgspec.json.format(jsontext.dumps(value))
    hidden = {each for each in set(text) if each not in "\n\t" and unicodedata.category(each) in ("Cc", "Cf")}
    return text.translate({ord(each): f"<U+{ord(each):04X}>" for each in hidden})
