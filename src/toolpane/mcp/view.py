"""MCP Apps: the renderer as a `ui://` resource, and the tool through which it reaches an ask."""

import hashlib
from functools import cache
from typing import Any

import msgspec

from toolpane import jsontext
from toolpane.access import Installation
from toolpane.apps.context import Context
from toolpane.apps.model import VIEW_TOOL, PythonHandler, Tool
from toolpane.apps.schemas import InputSchema
from toolpane.browser import self_contained_view
from toolpane.calls import answers
from toolpane.calls.asks import find_ask
from toolpane.calls.core import Core
from toolpane.calls.outcomes import outcome
from toolpane.calls.results import Result, text_block
from toolpane.calls.views import next_view, view_of
from toolpane.mcp.messages import MODERN
from toolpane.mcp.peers import Client
from toolpane.mcp.results import wire_result
from toolpane.problems import Place
from toolpane.surfaces import InvalidAnswer

MIME_TYPE = "text/html;profile=mcp-app"
# Hosts cache by URI, so it ends in a hash. Any older hash is answered with today's document.
URI_PREFIX = "ui://toolpane/surface-"

_SCHEMA = {
    "properties": {
        "id": {"type": "string"},
        "seen": {"type": "string", "description": "Wait until the ask differs from this revision."},
        "componentId": {"type": "string", "description": "The button that the user pressed."},
        "dataModel": {"type": "object"},
    },
    "required": ["id"],
}


@cache
def resource_uri() -> str:
    return f"{URI_PREFIX}{hashlib.sha256(self_contained_view().encode()).hexdigest()[:12]}.html"


def resource_entry() -> dict[str, Any]:
    return {"uri": resource_uri(), "name": "surface", "title": "Toolpane surface", "mimeType": MIME_TYPE}


def resource_contents(uri: str, installation: Installation) -> dict[str, Any]:
    csp = {"resourceDomains": [f"https://{host}" for host in installation.image_hosts]}
    meta = {"ui": {"prefersBorder": False, "csp": csp}}
    return {"uri": uri, "mimeType": MIME_TYPE, "text": self_contained_view(), "_meta": meta}


def add_view_tool(core: Core) -> None:
    async def run(arguments: dict[str, Any], context: Context) -> Result:
        ask, user = await find_ask(core, arguments["id"], context.user.id, within=(context.site.id, context.app))
        if "componentId" in arguments:
            # Some clients let the model call this tool, so its answers are only ever relayed.
            given = arguments["componentId"], arguments.get("dataModel")
            try:
                ask = await answers.answer(core, ask, user, *given, verified=False)
            except InvalidAnswer as error:
                return Result([text_block(str(error))], dict(error.details), is_error=True)
            view = await view_of(core, ask, user, with_surface=False)
        else:
            view = await next_view(core, ask, user, arguments.get("seen"))
            ask, _ = await find_ask(core, ask.id, user.id)
        told = Result(wire_result(core, await outcome(core, ask, user.id), Client(MODERN))["content"]).text
        # The view is in `structuredContent` because some hosts do not pass `_meta` on.
        return Result([text_block(told)], {"view": jsontext.for_relay(msgspec.to_builtins(view))})

    core.own_tools[VIEW_TOOL] = Tool(
        name=VIEW_TOOL,
        place=Place(__name__),
        description="Used by Toolpane's view to show an ask and to relay the user's answer. Not for the model.",
        input=InputSchema(_SCHEMA),
        verb="GET",
        annotations={"readOnlyHint": False},
        handler=PythonHandler(run, is_async=True),
    )
