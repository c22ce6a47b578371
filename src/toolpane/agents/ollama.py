"""Asks Ollama how much context it gives a model. That depends on its machine, and is often far below the model's."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

if TYPE_CHECKING:
    from openai import AsyncOpenAI

# Its default on all but large GPUs.
DEFAULT_TOKENS = 4096


class _Model(Struct):
    name: str
    context_length: int = DEFAULT_TOKENS


class _Running(Struct):
    models: list[_Model]


async def ollama_context(client: AsyncOpenAI, model: str) -> int:
    """Give the context in tokens. Ollama tells it only of a model that is loaded, so this loads it."""
    from openai import OpenAIError

    client = client.with_options(base_url=str(client.base_url).rstrip("/").removesuffix("/v1"), max_retries=0)

    async def if_loaded() -> int | None:
        running = msgspec.convert(await client.get("/api/ps", cast_to=object), _Running).models
        names = (model.lower(), f"{model.lower()}:latest")
        return next((each.context_length for each in running if each.name.lower() in names), None)

    # A proxy may pass on the chat route alone. Any other failure comes again with the request itself.
    with contextlib.suppress(OpenAIError, msgspec.ValidationError):
        if tokens := await if_loaded():
            return tokens
        await client.post("/api/generate", body={"model": model, "stream": False}, cast_to=object)
        return await if_loaded() or DEFAULT_TOKENS
    return DEFAULT_TOKENS
