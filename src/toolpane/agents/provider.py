"""Asks a model for its next reply, through pydantic-ai."""

import asyncio
import contextlib
import itertools
import logging
import math
import os
import re
import secrets
from typing import Any, Protocol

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
from toolpane.agents.definitions import ModelFault, fit_name
from toolpane.agents.history import RESPONSE, messages_of
from toolpane.agents.model_tools import ModelTool
from toolpane.agents.ollama import ollama_context
from toolpane.agents.transcript import EntryRow, Turn
from toolpane.errors import Refused
from toolpane.settings import Settings

# For a model whose context pydantic-ai does not know.
CONTEXT_TOKENS = 32_000
MAX_CONTEXT_TOKENS = 128_000
MAX_REPLY_TOKENS = 8192
# For a server that ignores the limit in tokens.
MAX_REPLY_CHARACTERS = 200_000
REPLY_SECONDS = 600
# Fewer than prose has, since JSON and most scripts but Latin have fewer.
BYTES_PER_TOKEN = 3
# As many as prose has, for telling that something cannot fit.
PROSE_BYTES_PER_TOKEN = 4
# The pause before each new try, unless the provider names one. It is not waited for if that is over the limit.
RETRY_SECONDS = (1, 2)
MAX_RETRY_SECONDS = 30

_PASSING = (
    exceptions.ModelRateLimitError,
    exceptions.ModelUnavailableError,
    exceptions.ModelServerError,
    exceptions.ModelConnectionError,
)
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
    exceptions.ModelEmptyResponseError: "The model's reply was empty.",
    exceptions.ModelAPIError: "The model's provider failed. Retry in a moment.",
    Exception: "The model's reply could not be read.",
}

log = logging.getLogger("toolpane")


class Listener(Protocol):
    def __call__(self, text: str, delay: str = "") -> None:
        """Take the next piece of a reply, or the reason why none comes for now."""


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
    def __init__(self, name: str, settings: Settings, clients: dict[str, Any]) -> None:
        """Models of one provider share its client, in `clients`."""
        try:
            self._model = infer_model(
                name, lambda kind: clients.get(kind) or clients.setdefault(kind, infer_provider(kind))
            )
        except Exception as error:
            known = isinstance(error, exceptions.UserError | ImportError | ValueError)
            cause = _without_keys(str(error)).partition(" or pass it")[0].partition("\n")[0] if known else ""
            raise ModelFault(f"The model `{name}` is not set up on this server. {cause}".strip()) from None
        self._name, self._silence_seconds = name, settings.model_silence_seconds
        self._ollama = clients["ollama"].client if name.startswith("ollama:") and not name.endswith("cloud") else None
        self._set_context = settings.model_context

    async def reply(
        self, instructions: str, model_tools: list[ModelTool], entries: list[EntryRow], turn: Turn, hear: Listener
    ) -> Reply:
        """Ask for a reply, of which `hear` gets the text as it comes. Any failure is a `Refused`, in plain words."""
        tools = [(each.tool.name, each.tool.description, each.schema) for each in model_tools]
        parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(name=name, description=description, parameters_json_schema=schema, strict=False)
                for name, description, schema in tools
            ],
            instruction_parts=[InstructionPart(instructions)] if instructions else None,
        )
        fixed = len(jsontext.encode([instructions, tools]))
        try:
            context = await self._context(fixed + len(turn.text.encode()))
            # The provider's own client would wait between its tries without a word.
            settings: ModelSettings = {"max_tokens": min(MAX_REPLY_TOKENS, context // 4), "max_retries": 0}
            room = (context - settings["max_tokens"]) * BYTES_PER_TOKEN - fixed
            # The size is an estimate, and a local server's context may be smaller than its model's.
            for share in (1, 4):
                with contextlib.suppress(exceptions.ModelContextWindowExceededError):
                    return await self._request(parameters, settings, messages_of(entries, turn, room // share), hear)
            return await self._request(parameters, settings, messages_of(entries, turn, room // 16), hear)
        except Refused:
            raise
        except Exception as error:
            raise self._in_words(error) from None

    async def _context(self, needed_bytes: int) -> int:
        """Give the context in tokens. Ollama would cut a request that is over it without a word, so that is refused."""
        if self._ollama is None:
            return self._set_context or min(self._model.context_window or CONTEXT_TOKENS, MAX_CONTEXT_TOKENS)
        async with asyncio.timeout(2 * self._silence_seconds):
            context = self._set_context or await ollama_context(self._ollama, self._model.model_name)
        if (needed := needed_bytes // PROSE_BYTES_PER_TOKEN) > context:
            raise ModelFault(
                f"This message and the agent's tools take about {needed:,} tokens, and Ollama gives the model "
                f"{context:,}. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or give the agent fewer tools."
            )
        return context

    async def _request(
        self, parameters: ModelRequestParameters, settings: ModelSettings, messages: list[ModelMessage], hear: Listener
    ) -> Reply:
        """Stream one reply. A failure that may pass is tried again, unless part of the reply has come."""
        for tries in itertools.count():
            request = model_request_stream(
                self._model, messages, model_settings=settings, model_request_parameters=parameters
            )
            length, silence = 0, asyncio.timeout(2 * self._silence_seconds)
            try:
                async with asyncio.timeout(REPLY_SECONDS), silence, request as stream:
                    async for event in stream:
                        silence.reschedule(asyncio.get_running_loop().time() + self._silence_seconds)
                        match event:
                            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                                hear(text)
                            case PartStartEvent(part=TextPart(content=text)):
                                hear(text)
                            case _:
                                text = " "
                        if (length := length + len(text)) > MAX_REPLY_CHARACTERS:
                            raise Refused(f"The reply ran over the limit of {MAX_REPLY_CHARACTERS:,} characters.")
                break
            except _PASSING as error:
                if length or (seconds := _pause_after(error, tries)) is None:
                    raise
                state = "is busy" if isinstance(error, exceptions.ModelRateLimitError) else "did not answer"
                hear("", f"The model {state}. Trying again in {math.ceil(seconds)} s…")
                await asyncio.sleep(seconds)
                hear("")
        return _reply(stream.get())

    def _in_words(self, error: Exception) -> ModelFault:
        """What a provider says may quote its key or its address, so that goes to the log alone."""
        cause = next(words for kind, words in _CAUSES.items() if isinstance(error, kind))
        if isinstance(error, exceptions.ModelAPIError) and error.retry_after:
            cause = cause.replace("a moment", f"{math.ceil(error.retry_after):,} s")
        said = "" if isinstance(error, exceptions.ModelAuthenticationError) else _without_keys(str(error))[:2000]
        reference = secrets.token_hex(6)
        log.error("[%s] %s: %s %s", reference, self._name, type(error).__name__, said)
        return ModelFault(f"{cause} The server's log has more under {reference}.")


def _pause_after(error: exceptions.ModelAPIError, tries: int) -> float | None:
    """Give the seconds until the next try, or None if there is to be none."""
    headers = error.headers if isinstance(error, exceptions.ModelHTTPError) else None
    if tries >= len(RETRY_SECONDS) or (headers or {}).get("x-should-retry") == "false":
        return None
    seconds = error.retry_after or RETRY_SECONDS[tries]
    return seconds if seconds <= MAX_RETRY_SECONDS else None


def _reply(response: ModelResponse) -> Reply:
    if response.finish_reason == "content_filter":
        raise Refused("A content filter stopped the reply.")
    # pydantic-ai reports `stop` where the provider gave no reason. Some servers never give one after whole calls.
    has_ended = "finish_reason" in (response.provider_details or {})
    has_whole_calls = response.tool_calls and all(call.args for call in response.tool_calls)
    if response.finish_reason == "error" or not (has_ended or has_whole_calls):
        raise Refused("The reply broke off before its end.")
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
