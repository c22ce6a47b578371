"""Hands a handler to the runner for its kind."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from toolpane.apps.model import AutomationHandler, Handler, NodeHandler, PythonHandler, RemoteHandler
from toolpane.runners.automation import run_automation
from toolpane.runners.forge_remotes import run_remote
from toolpane.runners.host import CallHost
from toolpane.runners.invocation import Invocation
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
        self, handler: Handler, tool: str, payload: dict[str, Any], invocation: Invocation, trace: list[Step] | None
    ) -> Awaitable[Any]:
        if isinstance(handler, PythonHandler):
            if handler.is_async:
                return finish(handler.function(payload, invocation.context), invocation)
            return run_in_thread(self._threads, handler, payload, invocation)
        if isinstance(handler, AutomationHandler):
            return run_automation(handler, tool, payload, CallHost(invocation, self._threads, self.node), trace)
        if isinstance(handler, NodeHandler):
            return self.node.run(handler, payload, invocation)
        if isinstance(handler, RemoteHandler):
            return run_remote(handler, payload, invocation)
        return handler.send(payload)

    async def close(self) -> None:
        self._threads.close()
        await self.node.close()
