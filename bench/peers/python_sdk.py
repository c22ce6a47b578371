"""The official Python SDK at its fastest: stateless, JSON replies, async tools, no sign-in and no log."""

import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp_types import CallToolResult, TextContent

from bench.apps.cards import work

server = MCPServer("cards", log_level="ERROR")


def shown(text, surface):
    # The SDK drops `__surface`, so the same payload travels in `_meta`.
    return CallToolResult(content=[TextContent(type="text", text=text)], _meta={"surface": surface})


@server.tool(structured_output=False)
async def show_card(title: str, status: str, progress: float):
    """Show how a release stands."""
    return shown(*work.card(title, status, progress))


if __name__ == "__main__":
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    options = {"access_log": False, "log_level": "error", "proxy_headers": False, "server_header": False}
    uvicorn.run(app, port=int(sys.argv[1]), loop="uvloop", http="httptools", **options)
