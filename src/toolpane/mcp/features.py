"""One installation's resources, prompts and completions. Each request for them takes the pipeline."""

import time
from typing import Any

from toolpane.access import Installation, refusal
from toolpane.apps.model import PROMPTS, RESOURCES, VIEWS
from toolpane.calls.call import FeatureCall
from toolpane.calls.results import Result
from toolpane.mcp import elicitation
from toolpane.mcp.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    MODERN,
    Message,
    RpcError,
    notification,
)
from toolpane.mcp.peers import Peer
from toolpane.mcp.relay import extras_of, sent_params
from toolpane.mcp.tools import progress_of
from toolpane.upstream.model import LOG_LEVELS
from toolpane.upstream.updates import SUBSCRIBE, topic_of, updated_at

RESOURCE_NOT_FOUND = -32002
# By the status of a refusal.
_CODES: dict[int | None, int] = {400: INVALID_PARAMS, 403: INVALID_PARAMS, 404: RESOURCE_NOT_FOUND}

Json = dict[str, Any]


def capabilities_of(peer: Peer, installation: Installation) -> Json:
    """Give the capabilities that an app adds to those which every app has."""
    app, declared = installation.app, _declared(installation)
    added: Json = {name: {} for name in ("completions", "logging") if name in declared}
    if PROMPTS in app.features:
        added["prompts"] = {} if peer.client.version == MODERN else {"listChanged": True}
    if SUBSCRIBE in declared and peer.client.version != MODERN:
        added["resources"] = {"subscribe": True}
    return added


def is_offered(peer: Peer, installation: Installation, feature: str) -> bool:
    target = installation.app.features.get(feature)
    return target is not None and not refusal(peer.caller, installation, target, "")


def listed_prompts(peer: Peer, installation: Installation) -> list[Json]:
    return list(installation.app.prompts.values()) if is_offered(peer, installation, PROMPTS) else []


async def list_resources(peer: Peer, installation: Installation, message: Message) -> Json:
    """Answer `resources/list` or `resources/templates/list` with one page. A server is asked each time."""
    empty: Json = {"resources" if message.method == "resources/list" else "resourceTemplates": []}
    if not is_offered(peer, installation, RESOURCES):
        return empty
    try:
        return await _perform(peer, installation, RESOURCES, message)
    except RpcError as error:
        if error.code == METHOD_NOT_FOUND:  # many servers that have resources have no templates
            return empty
        raise


async def read_resource(peer: Peer, installation: Installation, message: Message) -> Json:
    uri = (message.params and message.params.uri) or ""
    feature = VIEWS if uri in installation.app.views else RESOURCES
    code = INVALID_PARAMS if peer.client.version == MODERN else RESOURCE_NOT_FOUND
    if not uri or feature not in installation.app.features:
        raise RpcError(code, "Resource not found", status=200, data={"uri": uri[:1000]})
    try:
        return await _perform(peer, installation, feature, message)
    except RpcError as error:
        if error.code == RESOURCE_NOT_FOUND:
            error.code, error.data = code, error.data or {"uri": uri[:1000]}
        raise


async def get_prompt(peer: Peer, installation: Installation, message: Message) -> Json:
    _require_prompt(installation, message.params.name if message.params else None)
    return await _perform(peer, installation, PROMPTS, message)


async def complete(peer: Peer, installation: Installation, message: Message) -> Json:
    if not installation.app.server:  # some servers complete without declaring that they do
        raise RpcError(METHOD_NOT_FOUND, "Method not found: completion/complete", status=404)
    match sent_params(message):
        case {"ref": {"type": "ref/prompt", "name": str(name)}}:
            _require_prompt(installation, name)
            return await _perform(peer, installation, PROMPTS, message)
        case {"ref": {"type": "ref/resource"}} if RESOURCES in installation.app.features:
            return await _perform(peer, installation, RESOURCES, message)
    raise RpcError(INVALID_PARAMS, "Invalid params: `ref` must name a prompt or a resource of this app", status=200)


async def subscribe(peer: Peer, installation: Installation, message: Message) -> Json:
    """Answer `resources/subscribe` or `resources/unsubscribe`."""
    if SUBSCRIBE not in _declared(installation):
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {message.method}")
    if not (message.params and message.params.uri):
        raise RpcError(INVALID_PARAMS, "Invalid params: `uri` is missing")
    return await _perform(peer, installation, RESOURCES, message)


class Changes:
    """Tells a 2025 client's stream when its prompts change, and the resources to which its user has subscribed."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        # The signal of a resource's change.
        self.topic = topic_of(peer.caller.site.id, peer.app, peer.caller.user.id)
        self._prompts: list[Json] | None = None
        self._updated_at: dict[str, float] = {}

    async def tell(self, installation: Installation) -> None:
        peer = self._peer
        if not peer.send or peer.client.version == MODERN:
            return
        prompts, times = listed_prompts(peer, installation), {}
        if SUBSCRIBE in _declared(installation) and is_offered(peer, installation, RESOURCES):
            times = await updated_at(peer.core.database, peer.caller.site.id, peer.app, peer.caller.user.id)
        if self._prompts is not None:
            if prompts != self._prompts:
                peer.send(notification("notifications/prompts/list_changed", {}))
            for uri in (uri for uri, at in times.items() if self._updated_at.get(uri) != at):
                peer.send(notification("notifications/resources/updated", {"uri": uri}))
        self._prompts, self._updated_at = prompts, times


async def set_log_level(peer: Peer, installation: Installation, message: Message) -> Json:
    if "logging" not in _declared(installation):
        raise RpcError(METHOD_NOT_FOUND, "Method not found: logging/setLevel")
    if (level := sent_params(message).get("level")) not in LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f"Invalid params: `level` must be one of {', '.join(LOG_LEVELS)}")
    peer.core.calls.gateway.log_levels[peer.caller.site.id, installation.app.name, peer.caller.user.id] = level
    return {}


def _declared(installation: Installation) -> tuple[str, ...]:
    return installation.app.pins.capabilities if installation.app.pins else ()


def _require_prompt(installation: Installation, name: str | None) -> None:
    if name not in installation.app.prompts:
        raise RpcError(INVALID_PARAMS, f"Unknown prompt: {str(name)[:200]}", status=200)


async def _perform(peer: Peer, installation: Installation, feature: str, message: Message) -> Json:
    assert message.method
    params, started, may_prompt = message.params, time.monotonic(), True
    if params and (params.request_state is not None or params.input_responses):
        result, may_prompt = await elicitation.resume(peer, params)
    else:
        sent = {key: each for key, each in sent_params(message).items() if key != "_meta"}
        where = peer.caller, installation.app.name, feature
        call = FeatureCall(
            *where, sent, progress_of(peer, params), extras=extras_of(peer, message), method=message.method
        )
        result = await peer.core.calls.perform(call)
    name = params.name if params else None
    if result.ask and peer.client.version != MODERN:
        result = await elicitation.hold(peer, name, result, started)
    elif result.ask and may_prompt and (prompt := elicitation.prompt_for(peer, result.ask)):
        return elicitation.input_required(peer, name, result.ask, prompt)
    return _written(result)


def _written(result: Result) -> Json:
    if error := result.error:
        raise RpcError(error["code"], error["message"], status=200, data=error["data"])
    if result.ask:
        raise RpcError(INTERNAL_ERROR, "The server asked a question that this client did not answer.", status=200)
    if result.is_error or result.structured is None:
        raise RpcError(_CODES.get(result.status, INTERNAL_ERROR), result.text, status=200)
    return result.structured | ({"_meta": result.meta} if result.meta else {})
