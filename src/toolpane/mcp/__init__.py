"""The MCP door: one stateless endpoint for 2026-07-28 and the 2025 revisions, over HTTP and stdio."""
