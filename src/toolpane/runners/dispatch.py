"""Hands a handler to the runner for its kind."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from toolpane.apps.context import Context
from toolpane.apps.model import Handler, PythonHandler
from toolpane.runners.automation import run_automation
from toolpane.runners.python import Threads

if TYPE_CHECKING:
    from toolpane.automations import Step


class Runners:
    def __init__(self) -> None:
        self._threads = Threads()

    def run(
        self, handler: Handler, tool: str, payload: dict[str, Any], context: Context, trace: list[Step] | None
    ) -> Awaitable[Any]:
        if not isinstance(handler, PythonHandler):
            return run_automation(handler, tool, payload, context, self._threads, trace)
        if not handler.is_async:
            return self._threads.run(context.app, handler, payload, context)
        running: Awaitable[Any] = handler.function(payload, context)
        return running
