"""What one caller is listed: the tools, encoded once for each installation, and the renderer for MCP Apps."""

import hashlib
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Raw

from toolpane import jsontext
from toolpane.access import Installation, refusal
from toolpane.apps.model import VIEW_TOOL, WAIT_TOOL, Tool
from toolpane.apps.schemas import output_for_listing
from toolpane.apps.server.definitions import is_for_models, view_of
from toolpane.browser import self_contained_view
from toolpane.mcp.peers import Peer

_ANNOTATIONS = {
    "GET": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True},
    "CREATE": {"readOnlyHint": False, "destructiveHint": False},
    "UPDATE": {"readOnlyHint": False, "destructiveHint": True},
    "DELETE": {"readOnlyHint": False, "destructiveHint": True},
    "TRIGGER": {"readOnlyHint": False, "destructiveHint": True},
}

_encoded: WeakKeyDictionary[Installation, dict[tuple[str, bool], Raw]] = WeakKeyDictionary()

MIME_TYPE = "text/html;profile=mcp-app"
# Hosts cache by URI, so it ends in a hash. Any older hash is answered with today's document.
URI_PREFIX = "ui://toolpane/surface-"


def listing(peer: Peer, installation: Installation) -> Raw:
    listings = _encoded.setdefault(installation, {})
    kind = (peer.caller.user.role, peer.client.apps)
    if kind not in listings:
        listings[kind] = Raw(jsontext.encode(_entries(peer, installation)))
    return listings[kind]


def _entries(peer: Peer, installation: Installation) -> list[dict[str, Any]]:
    tools = [tool for tool in installation.app.tools.values() if not refusal(peer.caller, installation, tool, "")]
    showing = {tool.name for tool in tools if tool.surface or tool.approval or tool.name in installation.approvals}
    entries = [
        relayed_entry(installation, tool, peer.client.apps)
        if tool.definition
        else _entry(tool, tool.name in showing, peer.client.apps)
        for tool in tools
        if peer.client.apps or is_for_models(tool.definition or {})
    ]
    # Another server may ask a question in any call.
    if showing or (tools and installation.app.server):
        entries.append(_entry(peer.core.builtin_tools[WAIT_TOOL], False, False))
    if showing and peer.client.apps:
        entries.append(
            _entry(peer.core.builtin_tools[VIEW_TOOL], False, False) | {"_meta": {"ui": {"visibility": ["app"]}}}
        )
    return entries


def relayed_entry(installation: Installation, tool: Tool, has_apps: bool = False) -> dict[str, Any]:
    """List another server's tool as that server did, but for what an approval changes."""
    entry = dict(tool.definition or {})
    waits, output = bool(tool.approval) or tool.name in installation.approvals, entry.get("outputSchema")
    # Before 2026, clients refuse the whole list for a result that is not an object.
    if waits or not isinstance(output, dict) or output.get("type") != "object":
        entry.pop("outputSchema", None)
    if waits and has_apps and not view_of(entry):
        meta = entry.get("_meta")
        entry["_meta"] = (meta if isinstance(meta, dict) else {}) | {"ui": {"resourceUri": resource_uri()}}
    return entry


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


@cache
def resource_uri() -> str:
    return f"{URI_PREFIX}{hashlib.sha256(self_contained_view().encode()).hexdigest()[:12]}.html"


def resource_entry() -> dict[str, Any]:
    return {"uri": resource_uri(), "name": "surface", "title": "Toolpane surface", "mimeType": MIME_TYPE}


def resource_contents(uri: str, installation: Installation) -> dict[str, Any]:
    csp = {"resourceDomains": [f"https://{host}" for host in installation.image_hosts]}
    meta = {"ui": {"prefersBorder": False, "csp": csp}}
    return {"uri": uri, "mimeType": MIME_TYPE, "text": self_contained_view(), "_meta": meta}
