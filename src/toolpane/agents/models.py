"""Which model an agent uses, and this worker's client for it."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from toolpane.agents.definitions import Agent, ModelFault
from toolpane.imports import load
from toolpane.settings import Settings

if TYPE_CHECKING:
    from toolpane.agents.provider import Provider

NO_MODEL = (
    "No model is configured, so nothing can answer a message. Type / to run a tool yourself. To add a model, start "
    "Toolpane with TOOLPANE_MODEL set: `openai-chat:NAME` with OPENAI_BASE_URL, `anthropic:NAME` with "
    "ANTHROPIC_API_KEY, or `ollama:NAME` with OLLAMA_BASE_URL."
)
# What a widget's visitor reads in place of that, and of any `ModelFault`.
NO_ANSWER = "The assistant cannot answer right now. Try again later."


def model_of(settings: Settings, agent: Agent) -> str:
    """Give the name of an agent's model, which is empty where none is configured."""
    return agent.definition.model or settings.model.strip()


def require_offered(settings: Settings, name: str) -> None:
    if name not in (offered := settings.models):
        raise ModelFault(
            f"This server does not offer the model `{name[:100]}`. It offers {', '.join(offered) or 'none'}. "
            "The operator can add one to TOOLPANE_OTHER_MODELS."
        )


class Models:
    """A worker's clients, by provider, and the models that share them, by name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients: dict[str, Any] = {}
        self._providers: dict[str, Provider] = {}

    async def provider_for(self, agent: Agent) -> Provider:
        if not (name := model_of(self._settings, agent)):
            raise ModelFault(NO_MODEL)
        require_offered(self._settings, name)  # the operator may have withdrawn it since the agent was saved
        if name not in self._providers:
            await load("toolpane.agents.provider")
            from toolpane.agents.provider import Provider

            self._providers[name] = await asyncio.to_thread(Provider, name, self._settings, self._clients)
        return self._providers[name]

    async def stay_open(self) -> None:
        """Close the clients once this is cancelled."""
        try:
            await asyncio.Event().wait()
        finally:
            for client in list(self._clients.values()):
                async with client:  # leaving it is the one way to close it
                    pass
