"""Hands a handler to the runner for its kind."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from toolpane.apps.context import Context
from toolpane.apps.model import AutomationHandler, Handler, NodeHandler, UpstreamHandler
from toolpane.runners.automation import run_automation
from toolpane.runners.host import CallHost
from toolpane.runners.node.runner import Node
from toolpane.runners.python import finish, run_in_thread
from toolpane.runners.threads import Threads
from toolpane.settings import Settings

if TYPE_CHECKING:
    from toolpane.automations import Step


class Runners:
    def __init__(self, settings: Settings) -> None:
        self.node = Node(settings.node_processes, settings.call_seconds)
        self._threads = Threads()

    def run(
        self, handler: Handler, tool: str, payload: dict[str, Any], context: Context, trace: list[Step] | None
    ) -> Awaitable[Any]:
        if isinstance(handler, AutomationHandler):
            return run_automation(handler, tool, payload, CallHost(context, self._threads, self.node), trace)
        if isinstance(handler, NodeHandler):
            return self.node.run(handler, payload, context)
        if isinstance(handler, UpstreamHandler):
            return handler.send(payload)
        if not handler.is_async:
            return run_in_thread(self._threads, handler, payload, context)
        return finish(handler.function(payload, context), context)

    async def close(self) -> None:
        self._threads.close()
        await self.node.close()
