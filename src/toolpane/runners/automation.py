"""Runs a workspace's automation, with a host through which it reaches the server."""

from __future__ import annotations

import io
import traceback
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from toolpane import jsontext
from toolpane.apps.model import AutomationHandler
from toolpane.errors import ToolError
from toolpane.people import Anonymous
from toolpane.runners.fetch import send
from toolpane.runners.invocation import Invocation
from toolpane.runners.node.pool import NodeStopped
from toolpane.runners.node.runner import JavaScriptError, Node
from toolpane.runners.threads import Threads
from toolpane.store.encryption.vault import Secrets
from toolpane.store.events import Events
from toolpane.store.storage import Storage, is_key

if TYPE_CHECKING:
    from toolpane.automations import Outcome, Program, Step
    from toolpane.automations.host import Function, Request, Response

_HEADERS = {"content-type": "application/json"}


class CallHost(Struct):
    invocation: Invocation
    _threads: Threads
    _node: Node

    @property
    def is_anonymous(self) -> bool:
        return isinstance(self.invocation.user, Anonymous)

    def about_call(self) -> dict[str, Any]:
        return self.invocation.about_call()

    @property
    def session_id(self) -> str:
        name = f"{self.invocation.site.id}:{self._holder('session')}"
        return (uuid.uuid4() if self.is_anonymous else uuid.uuid5(uuid.NAMESPACE_URL, name)).hex

    async def recall(self, scope: str, key: str | None) -> dict[str, Any]:
        if key is None:
            return await self._storage(scope).query()
        return {key: await self._storage(scope).get(key)} if is_key(key) else {}

    async def remember(
        self, scope: str, key: str, change: Callable[[Any], Any], ttl: Callable[[Any], float | None]
    ) -> None:
        await self._storage(scope).update(key, change, ttl=ttl)

    async def secret(self, name: str) -> str | None:
        return await self.invocation.secrets.get(name)

    async def kept_secret(self, scope: str, name: str) -> Any:
        return await self.invocation.services.vault.database.read(self._kept(scope).read_json, name)

    async def keep_secret(self, scope: str, name: str, value: Any, ttl: float | None) -> None:
        if value is None:
            await self._kept(scope).delete(name)
        else:
            await self.invocation.services.vault.database.write(self._kept(scope).write_json, name, value, ttl)

    async def fetch(self, request: Request) -> Response:
        return await send(self.invocation.services.egress, request)

    async def publish(self, event: Any) -> int:
        return await self._events.publish(event)

    async def last_event(self) -> int:
        return await self._events.last()

    async def events_after(self, number: int, seconds: float) -> dict[int, Any]:
        return await self._events.after(number, seconds)

    def start(self, program: Program, slug: str, variables: dict[str, Any]) -> None:
        self.invocation.start_errand(slug, AutomationHandler(program, slug, "variables"), variables)

    async def run_code(self, function: Function, parameters: dict[str, Any], printed: list[str]) -> Any:
        if not function.compiled:
            return await run_javascript(self._node, self.invocation, function, parameters, printed)
        return await run_function(self._threads, self.invocation, function, parameters, printed)

    @property
    def _events(self) -> Events:
        return Events(self.invocation.services.vault, self.invocation.site.id, self.invocation.app.name)

    def _storage(self, scope: str) -> Storage:
        return Storage(self.invocation.services.vault.database, self.invocation.site.id, self._holder(scope))

    def _kept(self, scope: str) -> Secrets:
        return self.invocation.services.vault.of(self.invocation.site.id, self._holder(scope))

    def _holder(self, scope: str) -> str:
        """No app's name has a colon, so `context.storage` and `context.secrets` never reach these."""
        app, user = self.invocation.app.name, self.invocation.user
        return f"{app}:{scope}:{user.id}" if scope in ("user", "session") else f"{app}:{scope}"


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
        denied=host.invocation.denied,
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


class CustomCodeError(ToolError):
    pass


async def run_function(
    threads: Threads, invocation: Invocation, function: Function, parameters: dict[str, Any], printed: list[str]
) -> Any:
    return await threads.run(invocation.version, _call, function, parameters, printed)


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
