"""A Loader's clock and polls. The server decides its outcome, so no client can."""

import time
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane.apps.endpoints import match_endpoint
from toolpane.calls.answers import record_answer
from toolpane.calls.asks import loaders_of
from toolpane.calls.call import Call
from toolpane.calls.core import Core
from toolpane.calls.follow_ups import caller_of
from toolpane.calls.path import perform
from toolpane.errors import Refused
from toolpane.store import asks as stored
from toolpane.store.asks import Answer, Ask, LoaderState
from toolpane.surfaces import LoaderSpec

MAX_FAILURES = 3
# The endpoint of a remote server's installation that fetches a path from that server's origin.
REMOTE_POLL = "/poll"


async def fire_timeout(core: Core, ask: Ask) -> Ask:
    """End the ask by the Loader whose time ran out first."""
    timed = [loader for loader in loaders_of(ask.surface, ask.answered_by) if not loader.poll]
    first = min(timed, key=lambda loader: loader.timeout or 0)
    return await _fire(core, ask, first, first.action, ask.created_at + (first.timeout or 0))


async def start_due_polls(core: Core, ask: Ask) -> float:
    """Returns when the next poll is due."""
    times = [float("inf")]
    for loader in filter(lambda each: each.poll, loaders_of(ask.surface, ask.answered_by)):
        if (due_at := _state(ask, loader).next_poll_at) > time.time():
            times.append(due_at)
        elif await core.database.write(_claim, ask.id, loader, core.settings.call_seconds):
            core.detach(_poll(core, ask, loader))
    return min(times)


def _state(ask: Ask, loader: LoaderSpec) -> LoaderState:
    return (ask.loaders or {}).get(loader.id) or LoaderState()


def _save(connection: Connection, ask: Ask, loader: LoaderSpec, **changes: Any) -> Ask:
    states = {**(ask.loaders or {}), loader.id: replace(_state(ask, loader), **changes)}
    return stored.change(connection, ask, loaders=states)


def _claim(connection: Connection, ask_id: str, loader: LoaderSpec, longest: float) -> bool:
    """However many watch, one of them polls. If that worker dies, the claim runs out."""
    ask = stored.lock(connection, ask_id)
    if is_due := ask.status == "pending" and _state(ask, loader).next_poll_at <= time.time():
        _save(connection, ask, loader, next_poll_at=time.time() + longest + loader.interval)
    return is_due


async def _poll(core: Core, ask: Ask, loader: LoaderSpec) -> None:
    try:
        heard: dict[str, Any] = {"response": await _fetch(core, ask, loader.poll or ""), "error": None}
    except Refused as error:
        heard = {"error": str(error)}

    def note(connection: Connection) -> Ask:
        current = stored.lock(connection, ask.id)
        failures = _state(current, loader).failures + 1 if heard["error"] else 0
        next_poll_at = time.time() + loader.interval
        return _save(connection, current, loader, failures=failures, next_poll_at=next_poll_at, **heard)

    ask = await core.database.write(note)
    state = _state(ask, loader)
    if state.failures >= MAX_FAILURES:
        await _fire(core, ask, loader, f"{loader.action}_error", time.time())
    elif state.response and state.response.get("done") is True:
        await _fire(core, ask, loader, loader.action, time.time())


async def _fetch(core: Core, ask: Ask, url: str) -> dict[str, Any]:
    if (caller := await caller_of(core, ask, "loader")) is None:
        raise Refused(f"{ask.caller_email} is no longer a member of the site.")
    name, arguments = await _target(core, ask, url)
    result = await perform(core, Call(caller, ask.app, name, arguments, is_poll=True))
    if result.is_error or (result.status or 200) >= 300:
        raise Refused(result.text or f"The endpoint answered with HTTP status {result.status}.")
    if not isinstance(response := result.value, dict):
        raise Refused("A poll must be answered with an object: `{done, progress, message}`.")
    return response


async def _target(core: Core, ask: Ask, url: str) -> tuple[str, dict[str, Any]]:
    if ":" in ask.app:
        return REMOTE_POLL, {"path": url}
    path, _, query = url.partition("#")[0].partition("?")
    path, values = unquote(path), dict(parse_qsl(query, keep_blank_values=True))
    if path.startswith("/tools/") and "/" not in (tool := path.removeprefix("/tools/")):
        return tool, values
    webhooks = f"/v2/workspaces/slug:{ask.app}/webhooks/"
    installation = await core.access.installation(ask.site_id, ask.app) if path.startswith(webhooks) else None
    if found := installation and match_endpoint(installation.app.endpoints, path.removeprefix(webhooks)):
        return found[0], {"method": "GET", "headers": {}, "body": {}, "query": values, "pathParams": found[1]}
    raise Refused(f"A Loader can poll only its own app: `/tools/<tool>`, or an endpoint under `{webhooks}`.")


async def _fire(core: Core, ask: Ask, loader: LoaderSpec, action: str, at: float) -> Ask:
    initial, state = ask.surface.get("data_model"), _state(ask, loader)
    heard = {f"__loader_{loader.id}": state.response, f"__loader_{loader.id}_error": state.error}
    data_model = (initial if isinstance(initial, dict) else {}) | {k: v for k, v in heard.items() if v is not None}
    answer = Answer(name=action, component_id=loader.id, data_model=data_model, at=at)
    return await record_answer(core, ask, answer, "loader")
