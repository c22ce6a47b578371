"""A request that goes on to another MCP server, with what it carries besides its arguments."""

from typing import Any

from toolpane import jsontext
from toolpane.access import Installation
from toolpane.mcp.listing import relayed_entry
from toolpane.mcp.messages import MODERN, Message, Params, notification
from toolpane.mcp.peers import Peer
from toolpane.mcp.tools import call_tool
from toolpane.upstream.model import LOG_LEVEL, Extras

# These describe the hop from the client to Toolpane.
_HOP_META = (
    "progressToken",
    "io.modelcontextprotocol/protocolVersion",
    "io.modelcontextprotocol/clientCapabilities",
    "io.modelcontextprotocol/clientInfo",
)


async def relay_call(peer: Peer, installation: Installation, message: Message) -> dict[str, Any]:
    """Answer a `tools/call` of an app that is another server."""
    params = message.params or Params()
    reply = await call_tool(peer, params, extras_of(peer, message))
    tool = installation.app.tools.get(params.name or "")
    # Clients hold a result to its tool's `outputSchema`, unless it is an error. The server's own question fits none.
    if tool and "toolpane/ask" in reply.get("_meta", ()) and "outputSchema" in relayed_entry(installation, tool):
        return {key: each for key, each in reply.items() if key != "structuredContent"} | {"isError": True}
    return reply


def sent_params(message: Message) -> dict[str, Any]:
    """Read a message's parameters again, with the keys that `Params` does not have."""
    params: dict[str, Any] = jsontext.decode(message.source, exact=True).get("params") or {}
    return params


def extras_of(peer: Peer, message: Message) -> Extras:
    sent = sent_params(message)["_meta"] if message.params and message.params.meta else {}
    meta = {key: each for key, each in sent.items() if key not in _HOP_META}
    # In 2026, only a request that names a level is sent log messages.
    if not (send := peer.send) or (peer.client.version == MODERN and LOG_LEVEL not in meta):
        return Extras(meta)
    return Extras(meta, lambda params: send(notification("notifications/message", params)))
