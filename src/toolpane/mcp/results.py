"""A result as MCP carries it."""

from typing import Any

from toolpane.asks.outcomes import additions
from toolpane.calls.results import Result, text_block
from toolpane.mcp.peers import Client


def wire_result(result: Result, client: Client, public_url: str) -> dict[str, Any]:
    """Write a result for a client. A model may get only the text or only `structuredContent`, so each says it all."""
    ask, surface = result.ask, result.surface
    wire: dict[str, Any] = {"content": result.content, "isError": result.is_error}
    meta = dict(result.meta or ())
    added: dict[str, Any] = additions(result, public_url) if ask or surface is not None else {}
    if surface is not None:
        # A client that drew this itself would take the answer, and the server would never hear it.
        if not (ask and ask.needs_server):
            wire["__surface"] = surface
        if client.apps:
            meta["toolpane/surface"] = {"surface": surface, "imageHosts": result.image_hosts}
    if added:
        wire["content"] = [*result.content, text_block("\n\n".join(added.values()))]
    if ask:
        added["ask"] = meta["toolpane/ask"] = {"id": ask.id, "url": ask.url(public_url), "status": ask.status}
    if result.structured is not None:
        wire["structuredContent"] = result.structured | added if added else result.structured
    elif ask:
        wire["structuredContent"] = {"text": result.text} | added
    if client.version == "2025-03-26":
        wire["content"] = list(map(_without_links, wire["content"]))
    if meta:
        wire["_meta"] = meta
    return wire


def _without_links(block: dict[str, Any]) -> dict[str, Any]:
    return text_block(f"{block['name']}: {block['uri']}") if block["type"] == "resource_link" else block
