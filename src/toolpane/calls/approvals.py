"""Holds a call until the right person approves it."""

import hashlib
import unicodedata
from itertools import islice
from typing import Any

import msgspec

from toolpane import jsontext, surfaces
from toolpane.access import Installation
from toolpane.apps.model import PythonHandler, Tool
from toolpane.calls.asks import open_ask
from toolpane.calls.call import Call
from toolpane.calls.core import Core
from toolpane.calls.results import Result, Terms, text_block
from toolpane.surfaces.values import clip, line

APPROVE = "approve"


def next_approver(call: Call, installation: Installation, tool: Tool) -> str | None:
    """Where the app and the site's admin name different approvers, each must approve in turn."""
    for approver in (tool.approval, installation.approvals.get(tool.name)):
        if approver and approver not in _approved_by(call):
            return approver
    return "caller" if call.confirm and tool.verb != "GET" else None


async def hold(
    core: Core, call: Call, installation: Installation, tool: Tool, arguments: dict[str, Any], approver: str
) -> Result:
    if isinstance(tool.handler, PythonHandler) and tool.handler.precheck:
        tool.handler.precheck(arguments)
    caller, approvers = call.caller, [*_approved_by(call), approver]
    identity = [caller.site.id, caller.user.id, caller.external, call.app, tool.name, arguments, approvers]
    identity.append(call.conversation)
    fingerprint = hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()
    terms = Terms(state=approvers, answered_by=approver)
    held = Result([text_block(f"`{tool.name}` has not run: it needs approval.")], surface=_surface(tool, arguments))
    held.ask = await open_ask(core, call, installation, held, terms, arguments=arguments, fingerprint=fingerprint)
    return held


def preview(arguments: dict[str, Any]) -> str:
    """Enough to tell one call of a tool from another. The ask's page shows the whole."""
    text = ", ".join(f"{line(name, 30)}: {line(value, 40)}" for name, value in islice(arguments.items(), 10))
    return text and clip(_visible(text.strip()), 120)


def _approved_by(call: Call) -> list[str]:
    return list(call.follows.state) if call.follows else []


def _surface(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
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
    """The whole value, with invisible and direction-changing characters spelt out: what is seen is what runs."""
    is_plain = isinstance(value, str) and value and value == value.strip()
    text: str = value if is_plain else msgspec.json.format(jsontext.dumps(value))
    hidden = {each for each in set(text) if each not in "\n\t" and unicodedata.category(each) in ("Cc", "Cf")}
    return text.translate({ord(each): f"<U+{ord(each):04X}>" for each in hidden})
