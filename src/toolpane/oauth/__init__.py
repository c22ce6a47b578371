"""The OAuth 2.1 server, through which a person lets an MCP client act for them in one app and site."""
