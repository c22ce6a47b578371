"""Turns a server's definitions into tools, and tells how two sets of them differ."""

import difflib
import re
from typing import Any

import msgspec
from msgspec import Struct

from toolpane import jsontext
from toolpane.apps.model import TOOL_NAME, VIEW_TOOL, WAIT_TOOL, Tool, UpstreamHandler, Verb
from toolpane.apps.server.input import ServerInput
from toolpane.apps.upstream import Definitions, Server
from toolpane.problems import Place

# The keys of a tool that a model reads, or that decide whether a call needs approval.
_PINNED = ("title", "description", "inputSchema", "outputSchema", "annotations")
_UNPRINTABLE = re.compile(r"[^ -~]")


def is_servable(name: str) -> bool:
    return bool(TOOL_NAME.fullmatch(name)) and name not in (WAIT_TOOL, VIEW_TOOL)


def verb_of(listed: dict[str, Any]) -> Verb:
    return "GET" if _mapping(listed, "annotations").get("readOnlyHint") is True else "TRIGGER"


def view_of(listed: dict[str, Any]) -> str | None:
    """Give the URI of a tool's MCP Apps view."""
    meta = _mapping(listed, "_meta")
    uri = _mapping(meta, "ui").get("resourceUri") or meta.get("ui/resourceUri")
    return uri if isinstance(uri, str) else None


def is_for_models(listed: dict[str, Any]) -> bool:
    """Whether a tool is meant for more than its server's views."""
    visibility = _mapping(_mapping(listed, "_meta"), "ui").get("visibility")
    return not isinstance(visibility, list) or "model" in visibility


def tool_of(server: Server, listed: dict[str, Any], verb: Verb, place: Place) -> Tool:
    hints, schema = _mapping(listed, "annotations"), _mapping(listed, "inputSchema")
    # A client refuses the whole list for one tool whose input is not an object.
    definition = listed | {"inputSchema": schema | {"type": "object"}}
    if (verb == "GET") != (verb_of(listed) == "GET"):
        definition["annotations"] = hints | {"readOnlyHint": verb == "GET"}
    return Tool(
        name=listed["name"],
        place=place,
        title=str(listed.get("title") or hints.get("title") or "")[:200] or None,
        description=str(listed.get("description") or ""),
        input=ServerInput(schema),
        verb=verb,
        handler=UpstreamHandler(server, "tool", listed),
        definition=definition,
    )


def is_same_tool(pinned: dict[str, Any], listed: dict[str, Any]) -> bool:
    # As JSON, since to Python `1` equals `true`.
    first, second = (_canonical([each.get(key) for key in _PINNED]) for each in (pinned, listed))
    return first == second


class Difference(Struct, frozen=True):
    """One thing that a server has changed."""

    subject: str
    change: str
    # A unified diff of its JSON, without the heads.
    lines: list[str]


def differences(pinned: Definitions, found: Definitions) -> list[Difference]:
    old, new = _subjects(pinned), _subjects(found)
    return [
        Difference(
            _visible(name),
            "new" if name not in old else "gone" if name not in new else "changed",
            [
                _visible(line)
                for line in difflib.unified_diff(old.get(name, []), new.get(name, []), lineterm="")
                if not line.startswith(("---", "+++", "@@"))
            ],
        )
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _subjects(definitions: Definitions) -> dict[str, list[str]]:
    subjects: dict[str, Any] = {f"tool {name}": each for name, each in definitions.tools.items()}
    subjects |= {f"prompt {name}": each for name, each in definitions.prompts.items()}
    subjects |= {"instructions": definitions.instructions, "capabilities": definitions.capabilities}
    return {name: msgspec.json.format(_canonical(each)).decode().split("\n") for name, each in subjects.items() if each}


def _canonical(value: Any) -> bytes:
    return msgspec.json.encode(jsontext.rounded(value), order="sorted")


def _visible(text: str) -> str:
    """Escape what a reader would not see. An instruction to a model can hide in such characters."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], text)


def _mapping(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}
