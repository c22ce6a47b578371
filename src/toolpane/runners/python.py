"""Runs a Python handler."""

import inspect
from collections import defaultdict
from typing import Any

from anyio import CapacityLimiter, to_thread

from toolpane.apps.context import Context
from toolpane.apps.model import PythonHandler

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
        return await value if inspect.isawaitable(value) else value
