"""The format `server.yml`: an MCP server that someone else wrote."""
