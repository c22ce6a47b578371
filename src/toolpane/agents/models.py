"""Which model an agent uses, and this worker's client for it."""

from __future__ import annotations

import asyncio
import os
from typing import TYPE_CHECKING, Any

from toolpane.agents.definitions import MODEL_NAME, Agent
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
MAX_KEPT = 100

# A worker's clients, by provider, and the models that share them, by name.
_providers: dict[Core, tuple[dict[str, Any], dict[str, Provider]]] = {}


def model_of(agent: Agent) -> str:
    """The name of its model, or nothing if there is none. This is not async."""
    return agent.definition.model or os.getenv("TOOLPANE_MODEL", "").strip()


async def provider_for(core: Core, agent: Agent) -> Provider:
    if not (name := model_of(agent)):
        raise Refused(NO_MODEL)
    if not MODEL_NAME.fullmatch(name):
        raise Refused("TOOLPANE_MODEL must be `PROVIDER:NAME`, such as `openai-chat:NAME` or `anthropic:NAME`.")
    if core not in _providers:
        core.closing.push_async_callback(_close, core)
    clients, known = _providers.setdefault(core, ({}, {}))
    if (provider := known.get(name)) is None:
        await load("toolpane.agents.provider")
        from toolpane.agents.provider import Provider

        provider = await asyncio.to_thread(Provider, name, _context_tokens(), clients)
        if len(known) >= MAX_KEPT:
            del known[next(iter(known))]
        known[name] = provider
    return provider


async def _close(core: Core) -> None:
    for client in list(_providers.pop(core)[0].values()):
        async with client:  # leaving it is the one way to close it
            pass


def _context_tokens() -> int | None:
    if (given := os.getenv("TOOLPANE_MODEL_CONTEXT", "").strip()) and not (given.isdecimal() and int(given) >= 1024):
        raise Refused("TOOLPANE_MODEL_CONTEXT must be a number of tokens, 1024 or more.")
    return int(given) if given else None
