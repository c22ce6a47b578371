"""Asks a model for its next reply, through pydantic-ai."""

import asyncio
import contextlib
import logging
import os
import re
import secrets
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.providers import infer_provider
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from toolpane import jsontext
from toolpane.agents.definitions import AgentTool, fit_name
from toolpane.agents.history import RESPONSE, messages_of
from toolpane.agents.transcript import EntryRow, Turn
from toolpane.errors import Refused

# For a model whose context pydantic-ai does not know.
CONTEXT_TOKENS = 32_000
MAX_CONTEXT_TOKENS = 128_000
MAX_REPLY_TOKENS = 8192
# For a server that ignores the limit in tokens.
MAX_REPLY_CHARACTERS = 200_000
REPLY_SECONDS = 600
# Fewer than prose has, since JSON and most scripts but Latin have fewer.
BYTES_PER_TOKEN = 3

_CAUSES: dict[type[BaseException], str] = {
    exceptions.ModelAuthenticationError: "The model's provider refused the server's key. The operator can check it.",
    exceptions.ModelNotFoundError: "The provider has no model of this name. Check the name and the base URL.",
    exceptions.ModelQuotaExceededError: "The server's account with the model's provider is out of credit.",
    exceptions.ModelRateLimitError: "The model's provider is getting too many requests. Retry in a moment.",
    exceptions.ModelContextWindowExceededError: "This message and the agent's tools are too long for the model.",
    exceptions.ModelRequestRejectedError: "The model's provider refused the request.",
    exceptions.ModelTimeoutError: "The model did not answer in time.",
    TimeoutError: "The model did not answer in time.",
    exceptions.ModelConnectionError: "The model's provider could not be reached, or broke off. Retry in a moment.",
    exceptions.ModelAPIError: "The model's provider failed. Retry in a moment.",
    Exception: "The model's reply could not be read.",
}

log = logging.getLogger("toolpane")


class RequestedCall(Struct, frozen=True):
    """A call that the model asks for."""

    id: str
    name: str
    arguments: str


class Reply(Struct, frozen=True):
    text: str
    calls: list[RequestedCall]
    tokens: int
    is_cut_short: bool
    # All of it, to send back later.
    response: str


class Provider:
    def __init__(self, name: str, context_tokens: int, clients: dict[str, Any]) -> None:
        """Models of one provider share its client, in `clients`."""
        try:
            self._model = infer_model(
                name, lambda kind: clients.get(kind) or clients.setdefault(kind, infer_provider(kind))
            )
        except Exception as error:
            known = isinstance(error, exceptions.UserError | ImportError | ValueError)
            cause = _without_keys(str(error)).partition(" or pass it")[0].partition("\n")[0] if known else ""
            raise Refused(f"The model `{name}` is not set up on this server. {cause}".strip()) from None
        self._name = name
        self._context = context_tokens or min(self._model.context_window or CONTEXT_TOKENS, MAX_CONTEXT_TOKENS)
        self._reply_tokens = min(MAX_REPLY_TOKENS, self._context // 4)

    async def reply(
        self,
        instructions: str,
        tools: list[AgentTool],
        entries: list[EntryRow],
        turn: Turn,
        hear: Callable[[str], None],
    ) -> Reply:
        """`hear` gets the text as it comes. Any failure is a `Refused`, in words that are fit for anyone to read."""
        parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.schema, strict=False)
                for t in tools
            ],
            instruction_parts=[InstructionPart(instructions)] if instructions else None,
        )
        fixed = len(jsontext.encode([instructions, [(tool.name, tool.description, tool.schema) for tool in tools]]))
        room = (self._context - self._reply_tokens) * BYTES_PER_TOKEN - fixed
        try:
            # The size is an estimate, and a local server's context may be smaller than its model's.
            for share in (1, 4):
                with contextlib.suppress(exceptions.ModelContextWindowExceededError):
                    return await self._request(parameters, messages_of(entries, turn, room // share), hear)
            return await self._request(parameters, messages_of(entries, turn, room // 16), hear)
        except Refused:
            raise
        except Exception as error:
            raise self._in_words(error) from None

    async def _request(
        self, parameters: ModelRequestParameters, messages: list[ModelMessage], hear: Callable[[str], None]
    ) -> Reply:
        settings: ModelSettings = {"max_tokens": self._reply_tokens}
        request = model_request_stream(
            self._model, messages, model_settings=settings, model_request_parameters=parameters
        )
        length = 0
        async with asyncio.timeout(REPLY_SECONDS), request as stream:
            async for event in stream:
                match event:
                    case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                        hear(text)
                    case PartStartEvent(part=TextPart(content=text)):
                        hear(text)
                    case _:
                        text = " "
                if (length := length + len(text)) > MAX_REPLY_CHARACTERS:
                    raise Refused(f"The reply ran over the limit of {MAX_REPLY_CHARACTERS:,} characters.")
        return _reply(stream.get())

    def _in_words(self, error: Exception) -> Refused:
        """What a provider says may quote its key or its address, so that goes to the log alone."""
        cause = next(words for kind, words in _CAUSES.items() if isinstance(error, kind))
        said = "" if isinstance(error, exceptions.ModelAuthenticationError) else _without_keys(str(error))[:2000]
        reference = secrets.token_hex(6)
        log.error("[%s] %s: %s %s", reference, self._name, type(error).__name__, said)
        return Refused(f"{cause} The server's log has more under {reference}.")


def _reply(response: ModelResponse) -> Reply:
    for call in response.tool_calls:
        # A provider would refuse every later request whose history has a name that no tool could have.
        call.tool_name = fit_name(call.tool_name) or "_"
        call.tool_call_id = call.tool_call_id or secrets.token_hex(8)
    return Reply(
        response.text or "",
        [RequestedCall(call.tool_call_id, call.tool_name, _arguments(call.args)) for call in response.tool_calls],
        response.usage.total_tokens,
        response.finish_reason == "length",
        RESPONSE.dump_json(response, exclude_none=True).decode(),
    )


def _arguments(given: object) -> str:
    return (given.strip() or "{}") if isinstance(given, str) else jsontext.dumps(given or {})


def _without_keys(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("KEY|TOKEN|SECRET|PASSWORD|_URL", name):
            text = text.replace(value, f"${name}")
    return text
