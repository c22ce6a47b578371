"""What one caller is listed: the tools, encoded once for each installation, and the renderer for MCP Apps."""

import hashlib
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Raw, Struct
from msgspec.structs import replace

from toolpane import jsontext
from toolpane.access import Installation, refusal
from toolpane.apps.model import VIEW_TOOL, WAIT_TOOL, Tool
from toolpane.apps.schemas import output_for_listing
from toolpane.apps.server.definitions import is_for_models, view_of
from toolpane.browser import self_contained_view
from toolpane.mcp.names import qualified
from toolpane.mcp.peers import Peer, SitePeer

_ANNOTATIONS = {
    "GET": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True},
    "CREATE": {"readOnlyHint": False, "destructiveHint": False},
    "UPDATE": {"readOnlyHint": False, "destructiveHint": True},
    "DELETE": {"readOnlyHint": False, "destructiveHint": True},
    "TRIGGER": {"readOnlyHint": False, "destructiveHint": True},
}


class _Reader(Struct, frozen=True):
    """All that makes one caller's listing of an app differ from another's."""

    role: str
    # Those of their groups to which something of the app is limited.
    groups: frozenset[str]
    has_apps: bool
    is_at_site: bool


class _Part(Struct, frozen=True):
    """One app's share of a listing."""

    # As JSON, with commas between them.
    entries: bytes
    # Whether a tool can open an ask, and whether one can show a surface.
    waits: bool
    shows: bool


_encoded: WeakKeyDictionary[Installation, dict[_Reader, _Part]] = WeakKeyDictionary()

MIME_TYPE = "text/html;profile=mcp-app"
# Hosts cache by URI, so it ends in a hash. Any older hash is answered with today's document.
URI_PREFIX = "ui://toolpane/surface-"


def listing(peer: Peer, *installations: Installation) -> Raw:
    """List the tools of one app, or at `/mcp` of several, with one of each tool that Toolpane adds."""
    parts, added = [_part(peer, each) for each in installations], []
    if any(each.waits for each in parts):
        added.append(_entry(peer.core.builtin_tools[WAIT_TOOL], False, False))
    if peer.client.apps and any(each.shows for each in parts):
        added.append(
            _entry(peer.core.builtin_tools[VIEW_TOOL], False, False) | {"_meta": {"ui": {"visibility": ["app"]}}}
        )
    return Raw(b"[%b]" % b",".join([*(each.entries for each in parts if each.entries), *map(jsontext.encode, added)]))


def _part(peer: Peer, installation: Installation) -> _Part:
    parts, user, allowed = _encoded.setdefault(installation, {}), peer.caller.user, installation.allowed
    groups = frozenset(allowed.named.intersection(user.groups) if allowed else ())
    kind = _Reader(user.role, groups, peer.client.apps, type(peer) is SitePeer)
    if kind not in parts:
        parts[kind] = _encode(peer, installation, kind)
    return parts[kind]


def _encode(peer: Peer, installation: Installation, reader: _Reader) -> _Part:
    tools = [tool for tool in installation.app.tools.values() if not refusal(peer.caller, installation, tool, "")]
    if reader.is_at_site:
        tools = [_without_view(tool) for tool in tools if is_for_models(tool.definition or {})]
    showing = {tool.name for tool in tools if tool.surface or tool.approval or tool.name in installation.approvals}
    entries = [
        relayed_entry(installation, tool, reader.has_apps)
        if tool.definition
        else _entry(tool, tool.name in showing, reader.has_apps)
        for tool in tools
        if reader.has_apps or is_for_models(tool.definition or {})
    ]
    if reader.is_at_site:
        entries = [each | {"name": qualified(installation.app.name, each["name"])} for each in entries]
    # Another server may ask a question in any call.
    waits = bool(showing or (tools and installation.app.server))
    return _Part(b",".join(map(jsontext.encode, entries)), waits, bool(showing))


def _without_view(tool: Tool) -> Tool:
    """Drop a server's own view. A host lets a view call any tool of its connection, which at `/mcp` is every app's."""
    if not (tool.definition and view_of(tool.definition)):
        return tool
    meta = {key: each for key, each in tool.definition["_meta"].items() if key not in ("ui", "ui/resourceUri")}
    return replace(tool, definition=tool.definition | {"_meta": meta})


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


def resource_contents(uri: str, *installations: Installation) -> dict[str, Any]:
    hosts = dict.fromkeys(host for each in installations for host in each.image_hosts)
    csp = {"resourceDomains": [f"https://{host}" for host in hosts]}
    meta = {"ui": {"prefersBorder": False, "csp": csp}}
    return {"uri": uri, "mimeType": MIME_TYPE, "text": self_contained_view(), "_meta": meta}
