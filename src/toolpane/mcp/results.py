"""A result as MCP carries it."""

from typing import Any

from toolpane import jsontext, surfaces
from toolpane.calls.core import Core
from toolpane.calls.outcomes import link_to, next_step
from toolpane.calls.results import Result, text_block
from toolpane.mcp.peers import Client
from toolpane.store.asks import Ask


def wire_result(core: Core, result: Result, client: Client) -> dict[str, Any]:
    """Some clients show the model only the text and others only `structuredContent`, so each says it all."""
    ask, surface = result.ask, result.surface
    wire: dict[str, Any] = {"content": result.content, "isError": result.is_error}
    meta = dict(result.meta or ())
    added: dict[str, Any] = {}
    if surface is not None:
        if shown := surfaces.as_text(surface):
            added["shown"] = shown
        # A client that drew this itself would take the answer, and the server would never hear it.
        if not (ask and ask.needs_server):
            wire["__surface"] = surface
        if client.apps:
            meta["toolpane/surface"] = jsontext.for_relay({"surface": surface, "imageHosts": result.image_hosts})
    if ask:
        added["next"] = next_step(core, ask) if ask.status == "pending" else _already_ended(ask)
    if added:
        wire["content"] = [*result.content, text_block("\n\n".join(added.values()))]
    if ask:
        added["ask"] = meta["toolpane/ask"] = link_to(core, ask)
    if result.structured is not None:
        wire["structuredContent"] = result.structured | added if added else result.structured
    elif ask:
        wire["structuredContent"] = {"text": result.text} | added
    if client.version == "2025-03-26":
        wire["content"] = list(map(_without_links, wire["content"]))
    if meta:
        wire["_meta"] = meta
    return wire


def _already_ended(ask: Ask) -> str:
    return f'This ask is now {ask.status}. For its outcome, call `wait_for_answer` with {{"id": "{ask.id}"}}.'


def _without_links(block: dict[str, Any]) -> dict[str, Any]:
    return text_block(f"{block['name']}: {block['uri']}") if block["type"] == "resource_link" else block
