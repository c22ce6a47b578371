"""A member's page of tools: the one URL, what it serves them, and how each common client connects to it."""

from typing import Any

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import jsontext
from toolpane.access.available import available_sites
from toolpane.web.pages import core_of, page
from toolpane.web.sessions import signed_in


class Configuration(Struct, frozen=True):
    client: str
    advice: str
    text: str


def configurations(server: str, url: str) -> list[Configuration]:
    name = server.replace(".", "-")
    return [
        Configuration("Claude", "In Settings, under Connectors, add a custom connector with this URL.", url),
        Configuration(
            "Claude Code", "Run this, then /mcp to sign in.", f"claude mcp add --transport http {name} {url}"
        ),
        Configuration("ChatGPT", "Turn on developer mode in Settings, and create a connector with this URL.", url),
        Configuration("Codex", f"Run this, then codex mcp login {name}.", f"codex mcp add {name} --url {url}"),
        Configuration("VS Code", "Put this in .vscode/mcp.json.", _json("servers", name, type="http", url=url)),
        Configuration("Cursor", "Put this in .cursor/mcp.json.", _json("mcpServers", name, url=url)),
    ]


def _json(section: str, name: str, **server: Any) -> str:
    return msgspec.json.format(jsontext.dumps({section: {name: server}}))


async def show(request: Request) -> Response:
    core, person = core_of(request), await signed_in(request)
    url, sites = f"{core.public_url}/mcp", await available_sites(core.database, core.access, person.id)
    return page(request, "tools.html", url=url, sites=sites, configurations=configurations("toolpane", url))


routes = [Route("/tools", show)]
