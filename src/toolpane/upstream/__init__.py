"""Other MCP servers, whose tools take the same pipeline as an app's."""
