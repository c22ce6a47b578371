"""An ordinary MCP server, which knows nothing of Toolpane. It stands in for the one that you want to guard."""

from mcp.server import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("notes")
notes = ["Water the plants", "Renew the domain"]


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def list_notes() -> str:
    """List the notes."""
    return "\n".join(notes)


@server.tool()
def delete_note(text: str) -> str:
    """Delete a note."""
    notes.remove(text)
    return "Deleted."


if __name__ == "__main__":
    server.run()
