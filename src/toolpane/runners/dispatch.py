"""Runs a handler: one in Python here, and any other kind through its own runner."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from toolpane.apps.awaits import forgotten
from toolpane.apps.model import AutomationHandler, NodeHandler, OwnHandler, PythonHandler
from toolpane.errors import ToolError
from toolpane.runners.automation import CallHost, run_automation
from toolpane.runners.forge_remotes import run_remote
from toolpane.runners.invocation import Invocation
from toolpane.runners.node.runner import Node
from toolpane.runners.threads import Threads
from toolpane.settings import Settings

if TYPE_CHECKING:
    from toolpane.automations import Step


class Runners:
    def __init__(self, settings: Settings) -> None:
        self.node = Node(settings.node_processes, settings.call_seconds)
        self._threads = Threads()

    def run(
        self, handler: OwnHandler, tool: str, payload: dict[str, Any], invocation: Invocation, trace: list[Step] | None
    ) -> Awaitable[Any]:
        if isinstance(handler, PythonHandler):
            if handler.is_async:
                return finish(handler.function(payload, invocation.context), invocation)
            return run_in_thread(self._threads, handler, payload, invocation)
        if isinstance(handler, AutomationHandler):
            return run_automation(handler, tool, payload, CallHost(invocation, self._threads, self.node), trace)
        if isinstance(handler, NodeHandler):
            return self.node.run(handler, payload, invocation)
        return run_remote(handler, payload, invocation)

    async def close(self) -> None:
        self._threads.close()
        await self.node.close()


async def run_in_thread(
    threads: Threads, handler: PythonHandler, payload: dict[str, Any], invocation: Invocation
) -> Any:
    value = await threads.run(invocation.version, handler.function, payload, invocation.context)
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
