"""The instructions that go through the host, other than `fetch`: `emit`, `wait`, `run` and `Custom Code.run`."""

import asyncio
import uuid
from collections.abc import Mapping
from typing import Any

from toolpane.automations.errors import Fatal, Fault
from toolpane.automations.host import Function
from toolpane.automations.language import dates
from toolpane.automations.language.syntax import Constant, HostCall, Instruction, Items, Node, Pairs
from toolpane.automations.language.values import absent, member, of_type, size_of, to_seconds, to_text
from toolpane.automations.runtime.provenance import PROTECTED_KEYS
from toolpane.automations.runtime.runs import Frame
from toolpane.problems import did_you_mean

WAIT_SECONDS = 20
SECRET_FUNCTIONS = ["get", "set", "delete"]


async def emit(frame: Frame, settings: dict[str, Any]) -> None:
    run, name, payload = frame.run, to_text(settings.get("event")), settings.get("payload")
    if not name:
        raise Fault("`event` must be the name of an event")
    source = {"userId": run.user["id"], "correlationId": run.correlation_id, "automationSlug": frame.automation.slug}
    variables = {"payload": {} if absent(payload) else payload, "source": source}
    event: dict[str, Any] = {"id": uuid.uuid4().hex, "event": name, "type": name, "createdAt": dates.now(), **variables}
    number = None
    if run.inbox and run.workspace.awaits(name):
        run.inbox.emitted.add(event["id"])
        number = await run.host.publish([event, run.secrets.within(payload)])
    for slug in run.workspace.listeners.get(name, ()):
        await run.start(slug, {**variables, "event": event}, name, number)


async def wait(frame: Frame, settings: dict[str, Any]) -> Any:
    wanted = settings.get("oneOf") or []
    if type(wanted) is not list or not all(type(member(each, "event")) is str for each in wanted):
        raise Fault("`oneOf` must be a list of mappings, each with an `event`")
    seconds = to_seconds(settings.get("timeout", WAIT_SECONDS), "timeout")
    if not (wanted and frame.run.inbox):
        return await asyncio.sleep(seconds)
    return await frame.run.inbox.next(wanted, seconds)


def awaited_events(instructions: list[Instruction]) -> set[str | None]:
    """Return the names of the events that any `wait` listens for, with `None` for one that is worked out."""
    lists = [_field(each.settings, "oneOf") for each in instructions if isinstance(each, HostCall) and each.act is wait]
    entries = [entry for each in lists if each for entry in (each.items if isinstance(each, Items) else [each])]
    names = [_field(entry, "event") for entry in entries]
    return {name.value if isinstance(name, Constant) else None for name in names}


def _field(node: Node, key: str) -> Node | None:
    return next((item for name, item in node.pairs if name == Constant(key)), None) if isinstance(node, Pairs) else None


async def run_secrets(frame: Frame, settings: dict[str, Any]) -> Any:
    """Run a function of the secrets module. It hands out references, and only `fetch` turns one into its value."""
    host, secrets, parameters = frame.run.host, frame.run.secrets, settings.get("parameters")
    name, scope = to_text(member(parameters, "name")), member(parameters, "scope")
    if not name or scope not in ("user", "workspace"):
        raise Fault("a secret needs a `name`, and a `scope` that is `user` or `workspace`")
    if host.is_anonymous:
        return {"error": "user_required" if scope == "user" else "not_found"}
    if settings["function"] == "set":
        value, ttl = member(parameters, "value"), member(parameters, "ttl")
        if absent(value):
            raise Fault("a secret needs a `value`")
        reference = secrets.refer(value := secrets.resolve(value))
        await host.keep_secret(scope, name, value, None if absent(ttl) else to_seconds(ttl, "ttl"))
        return reference
    value = await host.kept_secret(scope, name)
    if value is None and (settings["function"], scope) == ("get", "workspace"):
        value = await host.secret(name)
    if value is None:
        return {"error": "not_found"}
    if settings["function"] == "get":
        return secrets.refer(value)
    await host.keep_secret(scope, name, None, None)
    return {"deleted": True}


async def run_code(functions: Mapping[str, Function], frame: Frame, settings: dict[str, Any]) -> Any:
    name, given, step = to_text(settings.get("function")), settings.get("parameters"), frame.step
    if (function := functions.get(name)) is None:
        raise Fault(f"no function `{name[:100]}`{did_you_mean(name, functions)}", "ObjectNotFoundError")
    if function.refusal:
        raise Fatal(function.refusal)
    given, printed = of_type(given, dict, "the parameters must be a mapping"), list[str]()
    parameters = {"payload": given} | {key: given.get(key, default) for key, default in function.parameters.items()}
    try:
        value = await frame.run.host.run_code(function, parameters, printed)
    finally:
        if step and printed:
            step.set["print"] = "".join(printed)
    size_of(value)
    frame.run.secrets.follow(list(given.values()), value)
    frame.run.written += [(key, None, value) for key in PROTECTED_KEYS if value and key in function.source]
    return value
