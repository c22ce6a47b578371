"""Ready-made configuration for MCP clients."""

from typing import Any

import msgspec
from msgspec import Struct

from toolpane import jsontext


class Configuration(Struct, frozen=True):
    client: str
    advice: str
    text: str


def configurations(app: str, url: str) -> list[Configuration]:
    name = app.replace(".", "-")
    return [
        Configuration("Claude", "In Settings, under Connectors, add a custom connector with this URL.", url),
        Configuration(
            "Claude Code", "Run this, then /mcp to sign in.", f"claude mcp add --transport http {name} {url}"
        ),
        Configuration("VS Code", "Put this in .vscode/mcp.json.", _json("servers", name, type="http", url=url)),
        Configuration("Cursor", "Put this in .cursor/mcp.json.", _json("mcpServers", name, url=url)),
    ]


def _json(section: str, name: str, **server: Any) -> str:
    return msgspec.json.format(jsontext.dumps({section: {name: server}}))
