"""Runs a workspace's automation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from toolpane import jsontext
from toolpane.apps.model import AutomationHandler
from toolpane.errors import ToolError
from toolpane.runners.host import CallHost

if TYPE_CHECKING:
    from toolpane.automations import Outcome, Step

_HEADERS = {"content-type": "application/json"}


class HttpReply(Struct, frozen=True):
    """What an endpoint answers."""

    body: Any
    status: int | None
    headers: dict[str, str]


async def run_automation(
    handler: AutomationHandler,
    tool: str,
    payload: dict[str, Any],
    host: CallHost,
    trace: list[Step] | None,
) -> Any:
    if handler.takes == "request":
        params = {"name": tool, "arguments": payload}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        payload = {"body": body, "method": "POST", "headers": _HEADERS, "query": {}}
    elif handler.takes == "arguments":
        payload = {"arguments": payload}
    outcome = await handler.program.run(
        handler.slug,
        payload,
        user=host.invocation.user.as_json(),
        host=host,
        approvals=host.invocation.approvals,
        trace=trace,
    )
    if handler.program.origin:
        return None  # It ran in the background, where nobody hears its output.
    if tool[0] == "/":
        return HttpReply(outcome.output, outcome.status, outcome.headers)
    return outcome.vouched(_unwrapped(handler, outcome) if handler.takes == "request" else outcome.output)


def _unwrapped(handler: AutomationHandler, outcome: Outcome) -> Any:
    """What the tool returned, out of the MCP entry's JSON-RPC reply."""
    reply = outcome.output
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
