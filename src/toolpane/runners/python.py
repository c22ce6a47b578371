"""Runs a Python handler."""

import inspect
from collections import defaultdict
from collections.abc import Awaitable
from typing import Any

from anyio import CapacityLimiter, to_thread

from toolpane.apps.awaits import forgotten
from toolpane.apps.context import Context
from toolpane.apps.model import PythonHandler
from toolpane.errors import ToolError

THREADS_PER_APP = 32


class Threads:
    """Sync handlers run off the event loop. Each app has its own threads, so a slow one holds up only itself."""

    def __init__(self) -> None:
        self._limits: defaultdict[str, CapacityLimiter] = defaultdict(lambda: CapacityLimiter(THREADS_PER_APP))

    async def run(self, app: str, handler: PythonHandler, payload: dict[str, Any], context: Context) -> Any:
        # A thread cannot be stopped. When its call times out or is cancelled, it is left to finish unheard.
        value = await to_thread.run_sync(
            handler.function, payload, context, abandon_on_cancel=True, limiter=self._limits[app]
        )
        # A sync decorator around an async function hands back its coroutine.
        return await finish(value, context) if inspect.isawaitable(value) else value


async def finish(running: Awaitable[Any], context: Context) -> Any:
    """What an async handler returns, unless it forgot an `await`."""
    try:
        value = await running
    except ToolError as error:
        if mistake := await forgotten(context._made):
            raise ToolError(f"{error}\n{mistake}") from error
        raise
    if context._made and (mistake := await forgotten(context._made)):
        raise ToolError(mistake)
    return value
