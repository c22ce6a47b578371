"""Lists the tools that one caller sees, encoded once for each installation and kind of caller."""

from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Raw

from toolpane import jsontext
from toolpane.access import Installation, refusal
from toolpane.apps.model import VIEW_TOOL, WAIT_TOOL, Tool
from toolpane.apps.schemas import output_for_listing
from toolpane.mcp.peers import Peer
from toolpane.mcp.view import resource_uri

_ANNOTATIONS = {
    "GET": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True},
    "CREATE": {"readOnlyHint": False, "destructiveHint": False},
    "UPDATE": {"readOnlyHint": False, "destructiveHint": True},
    "DELETE": {"readOnlyHint": False, "destructiveHint": True},
    "TRIGGER": {"readOnlyHint": False, "destructiveHint": True},
}

_encoded: WeakKeyDictionary[Installation, dict[tuple[str, bool], Raw]] = WeakKeyDictionary()


def listing(peer: Peer, installation: Installation) -> Raw:
    listings = _encoded.setdefault(installation, {})
    kind = (peer.caller.user.role, peer.client.apps)
    if kind not in listings:
        listings[kind] = Raw(jsontext.encode(_entries(peer, installation)))
    return listings[kind]


def _entries(peer: Peer, installation: Installation) -> list[dict[str, Any]]:
    tools = [tool for tool in installation.app.tools.values() if not refusal(peer.caller, installation, tool, "")]
    showing = {tool.name for tool in tools if tool.surface or tool.approval or tool.name in installation.approvals}
    entries = [_entry(tool, tool.name in showing, peer.client.apps) for tool in tools]
    if showing:
        entries.append(_entry(peer.core.builtin_tools[WAIT_TOOL], False, False))
    if showing and peer.client.apps:
        entries.append(
            _entry(peer.core.builtin_tools[VIEW_TOOL], False, False) | {"_meta": {"ui": {"visibility": ["app"]}}}
        )
    return entries


def _entry(tool: Tool, shows_surface: bool, has_apps: bool) -> dict[str, Any]:
    titled = {"title": tool.title} if tool.title else {}
    entry: dict[str, Any] = {
        "name": tool.name,
        **titled,
        "description": tool.description,
        "inputSchema": tool.input.listed,
        "annotations": titled | _ANNOTATIONS[tool.verb] | tool.annotations,
    }
    # Clients hold each result to this schema, and a result that says "waiting" would not fit it.
    if tool.output_schema and not shows_surface:
        entry["outputSchema"] = output_for_listing(tool.output_schema)
    if shows_surface and has_apps:
        entry["_meta"] = {"ui": {"resourceUri": resource_uri()}}
    return entry
