"""Waiting for an ask to change, and the tool `wait_for_answer`."""

import time
from collections.abc import Callable
from typing import Any

from toolpane.apps.context import Context
from toolpane.apps.model import WAIT_TOOL, PythonHandler, Tool
from toolpane.apps.schemas import InputSchema
from toolpane.calls import answers, follow_ups, loaders
from toolpane.calls.asks import find_ask
from toolpane.calls.core import Core
from toolpane.calls.outcomes import outcome
from toolpane.calls.results import Result
from toolpane.errors import NotFound
from toolpane.problems import Place
from toolpane.store import asks as stored
from toolpane.store.asks import Ask
from toolpane.store.database.signals import until

# With the time to reply added, a wait still ends within 25 seconds.
MAX_SECONDS = 24.5

_SCHEMA = {
    "properties": {
        "id": {"type": "string", "description": "The ask's id, from the result of the tool that opened it."},
        "seconds": {"type": "number", "description": "How long to wait, from 0 to 25. The default is 25."},
    },
    "required": ["id"],
}
_DESCRIPTION = (
    "Wait for a person to answer a form, a choice or an approval that another tool of this app opened. "
    "Returns `status`, and once it is answered, the `action` chosen, the form's `dataModel` and the "
    "`result` of whatever ran. While `status` is `pending` or `running`, call this again; never repeat "
    "the first call."
)


async def catch_up(core: Core, ask: Ask) -> Ask:
    """Do what the clock has made due: a Loader's timeout, an expiry, or the end of a lease."""
    if ask.due_at is None or ask.due_at > time.time():
        return ask
    if ask.status == "running":
        await follow_ups.take_over(core, ask)
        return await _read(core, ask.id)
    if ask.due_at < ask.expires_at:
        return await loaders.fire_timeout(core, ask)
    return await answers.expire(core, ask)


async def watch(core: Core, ask_id: str, seconds: float, is_enough: Callable[[Ask], bool], *also: str) -> Ask:
    """The ask, once `is_enough` holds or the time is up. While anyone watches, its Loaders are polled."""
    deadline = time.time() + seconds
    with core.database.signals.watch(stored.ask_topic(ask_id), *also) as changed:
        while True:
            ask = await catch_up(core, await _read(core, ask_id))
            next_poll_at = await loaders.start_due_polls(core, ask) if ask.status == "pending" else deadline
            if is_enough(ask) or core.stopping or time.time() >= deadline:
                return ask
            await until(changed, min(deadline, next_poll_at, ask.due_at or deadline) - time.time() + 0.002)


async def wait_for_outcome(core: Core, ask: Ask, user_id: str, seconds: float = MAX_SECONDS) -> Result:
    seconds = min(seconds, MAX_SECONDS, core.settings.call_seconds * 0.9)
    if ask.is_open:
        with core.streams.held_by(user_id):
            await watch(core, ask.id, seconds, lambda current: not current.is_open)
        # The person may have lost the right to see it while they waited.
        ask, _ = await find_ask(core, ask.id, user_id)
    return await outcome(core, ask, user_id)


def add_wait_tool(core: Core) -> None:
    async def wait(arguments: dict[str, Any], context: Context) -> Result:
        ask, user = await find_ask(core, arguments["id"], context.user.id, within=(context.site.id, context.app))
        return await wait_for_outcome(core, ask, user.id, arguments.get("seconds", MAX_SECONDS))

    core.own_tools[WAIT_TOOL] = Tool(
        name=WAIT_TOOL,
        place=Place(__name__),
        title="Wait for an answer",
        description=_DESCRIPTION,
        input=InputSchema(_SCHEMA),
        verb="GET",
        handler=PythonHandler(wait, is_async=True),
    )


async def _read(core: Core, ask_id: str) -> Ask:
    if ask := await core.database.read(stored.get, ask_id):
        return ask
    raise NotFound("This ask has been deleted.")
