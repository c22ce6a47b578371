"""Runs a Python handler."""

import inspect
from collections.abc import Awaitable
from typing import Any

from toolpane.apps.awaits import forgotten
from toolpane.apps.model import PythonHandler
from toolpane.errors import ToolError
from toolpane.runners.invocation import Invocation
from toolpane.runners.threads import Threads


async def run_in_thread(
    threads: Threads, handler: PythonHandler, payload: dict[str, Any], invocation: Invocation
) -> Any:
    value = await threads.run(invocation.app.name, handler.function, payload, invocation.context)
    # A sync decorator around an async function hands back its coroutine.
    return await finish(value, invocation) if inspect.isawaitable(value) else value


async def finish(running: Awaitable[Any], invocation: Invocation) -> Any:
    """What an async handler returns, unless it forgot an `await`."""
    try:
        value = await running
    except ToolError as error:
        if mistake := await forgotten(invocation.made):
            raise ToolError(f"{error}\n{mistake}") from error
        raise
    except (TypeError, AttributeError) as error:
        if "coroutine" in str(error) and (mistake := await forgotten(invocation.made)):
            raise ToolError(mistake) from error
        raise
    if invocation.made and (mistake := await forgotten(invocation.made)):
        raise ToolError(mistake)
    return value
