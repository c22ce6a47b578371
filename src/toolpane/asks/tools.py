"""The tools that Toolpane adds to an app: `wait_for_answer`, and the one by which an MCP Apps view reaches an ask."""

import time
from functools import partial
from typing import Any

import msgspec

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.model import VIEW_TOOL, WAIT_TOOL, PythonHandler, Tool
from toolpane.apps.schemas import InputSchema
from toolpane.asks.lifecycle import Asks, has_counted
from toolpane.asks.outcomes import additions, outcome, wait_for_outcome
from toolpane.asks.views import next_view, relayed, view_of
from toolpane.calls.results import Result, text_block
from toolpane.problems import Place
from toolpane.surfaces import InvalidAnswer

_WAIT_SCHEMA = {
    "properties": {
        "id": {"type": "string", "description": "The ask's id, from the result of the tool that opened it."},
        "seconds": {"type": "number", "description": "How long to wait, from 0 to 25. The default is 25."},
        "latest": {"type": "boolean", "description": "Where answers have led to further asks, wait for the last one."},
    },
    "required": ["id"],
}
_WAIT_DESCRIPTION = (
    "Wait for a person to answer a form, a choice or an approval that another tool of this app opened. "
    "Returns `status`, and once it is answered, the `action` chosen, the form's `dataModel` and the "
    "`result` of whatever ran. While `status` is `pending` or `running`, call this again; never repeat "
    "the first call."
)
_VIEW_SCHEMA = {
    "properties": {
        "id": {"type": "string"},
        "seen": {"type": "string", "description": "Wait until the ask differs from this revision."},
        "componentId": {"type": "string", "description": "The button that the user pressed."},
        "dataModel": {"type": "object"},
    },
    "required": ["id"],
}


def builtin_tools(asks: Asks) -> dict[str, Tool]:
    wait = Tool(
        name=WAIT_TOOL,
        place=Place(__name__),
        title="Wait for an answer",
        description=_WAIT_DESCRIPTION,
        input=InputSchema(_WAIT_SCHEMA),
        verb="GET",
        handler=PythonHandler(partial(_wait, asks), is_async=True),
    )
    view = Tool(
        name=VIEW_TOOL,
        place=Place(__name__),
        description="Used by Toolpane's view to show an ask and to relay the user's answer. Not for the model.",
        input=InputSchema(_VIEW_SCHEMA),
        verb="GET",
        annotations={"readOnlyHint": False},
        handler=PythonHandler(partial(_view, asks), is_async=True),
    )
    return {tool.name: tool for tool in (wait, view)}


async def _wait(asks: Asks, arguments: dict[str, Any], context: Context) -> Result:
    first, user = await asks.find(arguments["id"], context.user.id, within=(context.site.id, context.app))
    deadline = time.time() + min(arguments.get("seconds", asks.longest_wait), asks.longest_wait)
    told, ask = await wait_for_outcome(asks, first, user.id, deadline - time.time()), first
    while arguments.get("latest") and told.ask:
        ask = told.ask
        told = await wait_for_outcome(asks, ask, user.id, deadline - time.time())
    if ask is not first and told.structured and told.structured["status"] == "pending":
        told.ask, told.surface = ask, ask.surface  # the client has yet to be shown this one
    return told


async def _view(asks: Asks, arguments: dict[str, Any], context: Context) -> Result:
    ask, user = await asks.find(arguments["id"], context.user.id, within=(context.site.id, context.app))
    if "componentId" in arguments:
        # Some clients let the model call this tool, so its answers are only ever relayed.
        try:
            ask = await asks.answer(ask, user, arguments["componentId"], arguments.get("dataModel"), verified=False)
        except InvalidAnswer as error:
            return Result([text_block(str(error))], dict(error.details), is_error=True)
        view = await view_of(asks, ask, user, with_surface=False)
        view.counted = has_counted(ask, user, arguments["componentId"], arguments.get("dataModel"))
    else:
        view = await next_view(asks, ask, user, arguments.get("seen"))
        ask, _ = await asks.find(ask.id, user.id)
    told = await outcome(asks, ask, user.id)
    view = relayed(view, ask, user)
    text = "\n".join([told.text, *additions(told, asks.public_url).values()])
    # The view is in `structuredContent` because some hosts do not pass `_meta` on.
    return Result([text_block(text)], {"view": jsontext.for_relay(msgspec.to_builtins(view))})
