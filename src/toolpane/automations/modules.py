"""The secrets module of `run`. It hands out references, and only `fetch` turns one into its value."""

from typing import Any

from toolpane.automations.errors import Fault
from toolpane.automations.frames import Frame
from toolpane.automations.values import absent, member, to_seconds, to_text

SECRET_FUNCTIONS = ["get", "set", "delete"]


async def run_secrets(frame: Frame, settings: dict[str, Any]) -> Any:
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
