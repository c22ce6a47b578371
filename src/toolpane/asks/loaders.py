"""A Loader's timeout and polls. The server decides its outcome, so no client can."""

import time
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane.apps.endpoints import match_endpoint
from toolpane.apps.model import AppModel
from toolpane.asks.lifecycle import Asks
from toolpane.calls.call import Poll
from toolpane.calls.opening import loaders_of
from toolpane.calls.pipeline import Pipeline
from toolpane.errors import Refused
from toolpane.store import asks as stored
from toolpane.store.asks import Answer, Ask
from toolpane.store.jobs import Lease
from toolpane.surfaces import LoaderSpec
from toolpane.upstream.installations import POLL

MAX_FAILURES = 3
# For so long, the ask of a paused turn is polled even while nobody watches.
UNWATCHED_SECONDS = 3600


async def run_loader(asks: Asks, calls: Pipeline, lease: Lease) -> None:
    """Do the job `timeout` or `poll`."""
    ask = await asks.database.read(stored.get, lease.job.subject)
    if ask and ask.status == "pending":
        loaders = {each.id: each for each in loaders_of(ask)}
        if lease.job.kind == "poll":
            return await _poll(asks, calls, ask, loaders[lease.job.part], lease)
        loader = min((each for each in loaders.values() if not each.poll), key=lambda each: each.timeout or 0)
        await _fire(asks, ask, loader, loader.action, ask.created_at + (loader.timeout or 0))
    await asks.database.write(lease.finish)
    return None


async def _poll(asks: Asks, calls: Pipeline, ask: Ask, loader: LoaderSpec, lease: Lease) -> None:
    try:
        heard: dict[str, Any] = {"response": await _fetch(asks, calls, ask, loader.poll or ""), "error": None}
    except Refused as error:
        heard = {"error": str(error)}

    def note(connection: Connection) -> Ask:
        current = stored.required(stored.lock(connection, ask.id))
        if ask.conversation_id and time.time() < ask.created_at + UNWATCHED_SECONDS:
            lease.reschedule(connection, loader.interval)
        else:
            lease.finish(connection)
        failures = current.loader(loader.id).failures + 1 if heard["error"] else 0
        state = replace(
            current.loader(loader.id), failures=failures, next_poll_at=time.time() + loader.interval, **heard
        )
        return stored.change(connection, current, loaders={**(current.loaders or {}), loader.id: state})

    state = (ask := await asks.database.write(note)).loader(loader.id)
    if state.failures >= MAX_FAILURES:
        await _fire(asks, ask, loader, f"{loader.action}_error", time.time())
    elif state.response and state.response.get("done") is True:
        await _fire(asks, ask, loader, loader.action, time.time())


async def _fetch(asks: Asks, calls: Pipeline, ask: Ask, url: str) -> dict[str, Any]:
    caller = await asks.follow_ups.caller_of(ask, "loader")
    name, arguments = _target((await calls.resolve(caller, ask.app)).app, url)
    result = await calls.perform(Poll(caller, ask.app, name, arguments))
    if result.is_error or (result.status or 200) >= 300:
        raise Refused(result.text or f"The endpoint answered with HTTP status {result.status}.")
    if not isinstance(response := result.value, dict):
        raise Refused("A poll must be answered with an object: `{done, progress, message}`.")
    return response


def _target(app: AppModel, url: str) -> tuple[str, dict[str, Any]]:
    if app.format == "server" and POLL in app.targets:
        return POLL, {"path": url}
    path, _, query = url.partition("#")[0].partition("?")
    path, values = unquote(path), dict(parse_qsl(query, keep_blank_values=True))
    if path.startswith("/tools/") and "/" not in (tool := path.removeprefix("/tools/")):
        return tool, values
    webhooks = f"/v2/workspaces/slug:{app.name}/webhooks/"
    if found := path.startswith(webhooks) and match_endpoint(app.endpoints, path.removeprefix(webhooks)):
        return found[0], {"method": "GET", "headers": {}, "body": {}, "query": values, "pathParams": found[1]}
    raise Refused(f"A Loader can poll only its own app: `/tools/<tool>`, or an endpoint under `{webhooks}`.")


async def _fire(asks: Asks, ask: Ask, loader: LoaderSpec, action: str, at: float) -> None:
    initial, state = ask.surface.get("data_model"), ask.loader(loader.id)
    heard = {f"__loader_{loader.id}": state.response, f"__loader_{loader.id}_error": state.error}
    data_model = (initial if isinstance(initial, dict) else {}) | {k: v for k, v in heard.items() if v is not None}
    await asks.record_answer(ask, Answer(name=action, component_id=loader.id, data_model=data_model, at=at), "loader")
