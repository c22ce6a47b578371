"""Runs a function of a workspace's Custom Code, off the event loop."""

from __future__ import annotations

import io
import traceback
from typing import TYPE_CHECKING, Any

import msgspec

from toolpane import jsontext
from toolpane.errors import ToolError
from toolpane.runners.invocation import Invocation
from toolpane.runners.node.pool import NodeStopped
from toolpane.runners.node.runner import JavaScriptError, Node
from toolpane.runners.threads import Threads

if TYPE_CHECKING:
    from toolpane.automations.host import Function


class CustomCodeError(ToolError):
    pass


async def run_function(
    threads: Threads, invocation: Invocation, function: Function, parameters: dict[str, Any], printed: list[str]
) -> Any:
    return await threads.run(invocation.app.name, _call, function, parameters, printed)


async def run_javascript(
    node: Node, invocation: Invocation, function: Function, parameters: dict[str, Any], printed: list[str]
) -> Any:
    try:
        outcome = await node.run_code(function, parameters, invocation)
    except (JavaScriptError, NodeStopped) as error:
        raise CustomCodeError(f"`{function.name}` failed: {error}".partition("\n")[0]) from None
    printed += [outcome.printed] if outcome.printed else []
    if outcome.failure:
        raise CustomCodeError(f"`{function.name}` {outcome.failure}")
    return outcome.value


def _call(function: Function, parameters: dict[str, Any], printed: list[str]) -> Any:
    def keep(*values: Any, **options: Any) -> None:
        """What is printed may hold a secret, so it goes to the trace, which is masked, and not to the log."""
        options["file"] = text = io.StringIO()
        print(*values, **options)
        printed.append(text.getvalue())

    assert function.compiled
    names: dict[str, Any] = {"print": keep, "__name__": function.name}
    try:
        exec(function.compiled, names)
        # Values are shared between runs, so the function gets a copy, and gives one.
        value = names["function"](**msgspec.json.decode(jsontext.encode(parameters)))
        return msgspec.json.decode(jsontext.encode(value))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [each.lineno for each in frames if each.filename == function.compiled.co_filename]
        what = f"failed on line {lines[-1]} of its code" if lines else "did not return JSON"
        raise CustomCodeError(f"`{function.name}` {what}: {type(error).__name__}: {error}") from None
