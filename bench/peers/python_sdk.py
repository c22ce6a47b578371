"""The official Python SDK at its fastest: async tools, JSON replies, no sign-in and no log.

Arguments: a mode, and the port. `many` has 500 tools, `built` has a sync card, `streams` can prompt a 2025 client, and
`stdio` takes no port.
"""

import json
import os
import sys
from contextlib import asynccontextmanager

import aiosqlite
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import CallToolResult, ElicitRequest, ElicitRequestFormParams, InputRequiredResult, TextContent

from bench.apps.cards import work

MODE = sys.argv[1]
NAME_FORM = {"type": "object", "properties": {"name": {"type": "string", "title": "Name"}}}


@asynccontextmanager
async def open_notes(server):
    global notes
    async with aiosqlite.connect(os.environ["NOTES"], isolation_level=None) as notes:
        # As durable as Toolpane's storage: a write is on disk before its reply leaves.
        await notes.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        await notes.execute("CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT)")
        yield


def shown(text, surface):
    # The SDK drops `__surface`, so the same payload travels in `_meta`.
    return CallToolResult(content=[TextContent(type="text", text=text)], _meta={"surface": surface})


async def show_card(title: str, status: str, progress: float):
    """Show how a release stands."""
    return shown(*work.card(title, status, progress))


def show_built_card(title: str, status: str, progress: float):
    """Show how a release stands."""
    components = [
        {"id": "_0", "component": "Card", "children": ["_1", "_2", "_3"]},
        {"id": "_1", "component": "Text", "content": title, "variant": "heading"},
        {"id": "_2", "component": "Badge", "label": status},
        {"id": "_3", "component": "Progress", "value": progress},
    ]
    surface = {"surface_id": "surface", "catalog_id": "prisme://blocks/v1", "components": components}
    return shown(f"{title} is {status}, at {progress:g}%.", surface)


async def show_table(count: int):
    """Show the first orders."""
    return shown(*work.table(count))


async def read_note(key: str):
    """Read a note."""
    [(value,)] = await notes.execute_fetchall("SELECT value FROM notes WHERE key = ?", [key])
    return json.loads(value)


async def write_note(key: str, text: str):
    """Save a note."""
    statement = "INSERT INTO notes VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
    await notes.execute_fetchall(statement, [key, json.dumps(text)])
    return f"Saved {key}."


async def ask_name(question: str, context: Context):
    """Ask the user for a name."""
    if MODE == "streams":
        response = await context.session.elicit_form(question, NAME_FORM, context.request_id)
    elif not (response := (context.input_responses or {}).get("name")):
        form = ElicitRequestFormParams(message=question, requested_schema=NAME_FORM)
        return InputRequiredResult(input_requests={"name": ElicitRequest(params=form)})
    return f"answered {response.content['name']}"


async def find_orders(customer: str, city: str = "", limit: int = 20):
    """Find a customer's orders."""
    return f"No orders for {customer}."


server = MCPServer("cards", log_level="ERROR", lifespan=None if MODE == "stdio" else open_notes)
tools = {tool.__name__: tool for tool in (show_card, show_table, read_note, write_note, ask_name)}
if MODE == "built":
    tools["show_card"] = show_built_card
for name, tool in ({f"find_orders_{n}": find_orders for n in range(500)} if MODE == "many" else tools).items():
    server.add_tool(tool, name, structured_output=False)

if MODE == "stdio":
    server.run()
else:
    import uvicorn

    # A 2025 call costs less in a session than without one. A 2026 call never has one.
    app = server.streamable_http_app(json_response=MODE != "streams", stateless_http=MODE == "stateless")
    options = {"access_log": False, "log_level": "error", "proxy_headers": False, "server_header": False}
    uvicorn.run(app, port=int(sys.argv[2]), loop="uvloop", http="httptools", timeout_keep_alive=75, **options)
