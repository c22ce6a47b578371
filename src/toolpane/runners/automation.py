"""Runs a workspace's automation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.model import AutomationHandler
from toolpane.errors import ToolError

if TYPE_CHECKING:
    from toolpane.automations import Outcome, Step

_HEADERS = {"content-type": "application/json"}


async def run_automation(
    handler: AutomationHandler, tool: str, payload: dict[str, Any], context: Context, trace: list[Step] | None
) -> Outcome:
    if handler.takes == "request":
        params = {"name": tool, "arguments": payload}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        payload = {"body": body, "method": "POST", "headers": _HEADERS, "query": {}}
    elif handler.takes == "arguments":
        payload = {"arguments": payload}
    user = context.user
    identity = {"id": user.id, "email": user.email, "role": user.role, "groups": list(user.groups)}
    return await handler.program.run(handler.slug, payload, user=identity, trace=trace)


def tool_output(handler: AutomationHandler, outcome: Outcome) -> Any:
    """What the tool returned. The MCP entry wraps that in a JSON-RPC reply."""
    reply = outcome.output
    if handler.takes != "request":
        return reply
    if isinstance(reply, dict) and (error := reply.get("error")):
        raise ToolError(str(error.get("message", error) if isinstance(error, dict) else error))
    if (outcome.status or 200) >= 400:
        raise ToolError(f"The workspace refused the call with HTTP status {outcome.status}.")
    if not isinstance(reply, dict) or "result" not in reply:
        raise ValueError(f"the automation `{handler.slug}` must output a JSON-RPC reply with `result` or `error`")
    return reply["result"]


def describe_step(step: Step) -> str:
    assigned = "".join(f"\n    {name} = {jsontext.dumps(value)[:500]}" for name, value in step.set.items())
    return f"{step.place}: {step.instruction}{assigned}"
