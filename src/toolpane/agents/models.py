"""Which model an agent uses, and this worker's client for it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from toolpane.agents.definitions import Agent
from toolpane.agents.imports import load
from toolpane.calls.core import Core
from toolpane.errors import Refused

if TYPE_CHECKING:
    from toolpane.agents.provider import Provider

NO_MODEL = (
    "No model is configured, so nothing can answer a message. Type / to run a tool yourself. To add a model, start "
    "Toolpane with TOOLPANE_MODEL set: `openai-chat:NAME` with OPENAI_BASE_URL, `anthropic:NAME` with "
    "ANTHROPIC_API_KEY, or `ollama:NAME` with OLLAMA_BASE_URL."
)

# A worker's clients, by provider, and the models that share them, by name.
_providers: dict[Core, tuple[dict[str, Any], dict[str, Provider]]] = {}


def model_of(core: Core, agent: Agent) -> str:
    """The name of its model, or nothing if there is none. This is not async."""
    return agent.definition.model or core.settings.model.strip()


def require_offered(core: Core, name: str) -> None:
    if name not in (offered := core.settings.models):
        raise Refused(
            f"This server does not offer the model `{name[:100]}`. It offers {', '.join(offered) or 'none'}. "
            "The operator can add one to TOOLPANE_OTHER_MODELS."
        )


async def provider_for(core: Core, agent: Agent) -> Provider:
    if not (name := model_of(core, agent)):
        raise Refused(NO_MODEL)
    require_offered(core, name)  # the operator may have withdrawn it since the agent was saved
    if core not in _providers:
        core.closing.push_async_callback(_close, core)
    clients, known = _providers.setdefault(core, ({}, {}))
    if (provider := known.get(name)) is None:
        await load("toolpane.agents.provider")
        from toolpane.agents.provider import Provider

        provider = known[name] = await asyncio.to_thread(Provider, name, core.settings.model_context, clients)
    return provider


async def _close(core: Core) -> None:
    for client in list(_providers.pop(core)[0].values()):
        async with client:  # leaving it is the one way to close it
            pass
