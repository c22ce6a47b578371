"""Turns what a handler returned into a checked result."""

from itertools import repeat
from typing import Any

from msgspec import Struct

from toolpane import jsontext
from toolpane.approval import answerer_fault
from toolpane.apps.model import AppModel
from toolpane.calls.returned import BadResult, as_json, clean_blocks, is_block
from toolpane.errors import NotConnected, ToolError
from toolpane.problems import did_you_mean
from toolpane.store.asks import Ask
from toolpane.surfaces import MAX_COMPONENTS
from toolpane.surfaces.values import flag
from toolpane.surfaces.waits import OUR_KEYS

_RESULT_KEYS = {"content", "structuredContent", "isError", "_meta", "__surface", "resultType"}


class Result(Struct, omit_defaults=True):
    content: list[dict[str, Any]]
    structured: dict[str, Any] | None = None
    # Whether `structured` holds a value that is not an object, under `result`.
    wrapped: bool = False
    is_error: bool = False
    meta: dict[str, Any] | None = None
    surface: dict[str, Any] | None = None
    image_hosts: tuple[str, ...] = ()
    # The ask that this result opened or speaks of.
    ask: Ask | None = None
    # Of an endpoint's reply, or of a refusal.
    status: int | None = None
    headers: dict[str, str] | None = None
    # False for a call that was refused before its handler started.
    has_run: bool = True
    # The upstream server at which the caller must connect their account first. Nothing ran.
    connect_to: str | None = None
    # Of another server's answer: the keys of its result that have no field here, or its JSON-RPC error.
    rest: dict[str, Any] | None = None
    error: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")

    @property
    def callers_surface(self) -> dict[str, Any] | None:
        """The surface, unless it is only for the second person whom it asks."""
        return None if self.ask and self.ask.is_private else self.surface

    @property
    def value(self) -> Any:
        """The JSON that the handler returned, or else its text."""
        if self.structured is None:
            return self.text
        return self.structured["result"] if self.wrapped else self.structured


class Terms(Struct, frozen=True):
    """Our three keys of a surface. They stay on the server."""

    on_action: str | None = None
    state: Any = None
    answered_by: str | None = None


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def failure(message: str, status: int | None = None) -> Result:
    return Result([text_block(message)], is_error=True, status=status)


def for_visitor(failed: Result) -> Result:
    """Word a failure for a widget's visitor, who is not told of a cause in the server or its set-up."""
    if (failed.status or 0) < 500 and failed.status != NotConnected.status:
        return failed
    text = "It failed." + " It may or may not have taken effect." * failed.has_run
    return Result([text_block(text)], is_error=True, status=failed.status, has_run=failed.has_run)


def check_result(value: Any, app: AppModel) -> tuple[Result, Terms | None]:
    """The result, and the terms of its ask if it waits for a person."""
    value, encoded, is_data = as_json(value)
    if type(value) is str:
        return Result([text_block(value)]), None
    if type(value) is not dict:
        return Result([text_block(encoded.decode())], {"result": value}, wrapped=True), None
    if is_data or ("__surface" not in value and not _has_blocks(value)):
        return Result([text_block(encoded.decode())], value), None
    surface = value.pop("__surface", None)
    result = _passed_through(value)
    if surface is None:
        return result, None
    return result, attach_surface(result, surface, app)


def _has_blocks(value: dict[str, Any]) -> bool:
    content = value.get("content")
    return type(content) is list and all(map(is_block, content)) and bool(content or value.keys() <= _RESULT_KEYS)


def _passed_through(value: dict[str, Any]) -> Result:
    content, structured, meta = value.get("content") or [], value.get("structuredContent"), value.get("_meta")
    if type(content) is str:
        content = [text_block(content)]
    elif type(content) is not list or not all(map(is_block, content)):
        raise BadResult("`content` must be a list of MCP content blocks, such as `{type: text, text: ...}`")
    clean_blocks(content)
    result = Result(content, structured, is_error=value.get("isError") is True)
    result.meta = meta if type(meta) is dict else None
    if structured is None and not value.keys() <= _RESULT_KEYS:
        # No client shows a key that MCP does not define, so such keys go where a model will read them.
        extra = {key: item for key, item in value.items() if key not in _RESULT_KEYS}
        result.structured = {"text": result.text} | extra if content else extra
        content.append(text_block(jsontext.dumps(extra)))
    elif structured is not None:
        if type(structured) is not dict:
            result.structured, result.wrapped = {"result": structured}, True
        if not result.text:
            content.append(text_block(jsontext.dumps(structured)))
    return result


def attach_surface(result: Result, surface: Any, app: AppModel) -> Terms | None:
    if type(surface) is not dict:
        raise BadResult("`__surface` must be a mapping with `components`")
    if type(components := surface.get("components")) is list and len(components) > MAX_COMPONENTS:
        raise ToolError(f"The tool ran, but its surface is over the limit of {MAX_COMPONENTS:,} components.")
    result.surface = surface
    if type(summary := surface.get("text")) is str and summary and summary != result.text:
        result.content.append(text_block(summary))
    if not surface.get("wait_for_action") and surface.keys().isdisjoint(OUR_KEYS):
        return None
    terms = Terms(*map(surface.pop, OUR_KEYS, repeat(None)))
    if not flag(surface.get("wait_for_action")):
        if terms.on_action or terms.answered_by:
            raise BadResult("`on_action` and `answered_by` need `wait_for_action: true`")
        return None
    if terms.on_action is not None and str(terms.on_action) not in app.functions:
        hint = did_you_mean(str(terms.on_action), app.functions)
        raise BadResult(f"`on_action` names `{terms.on_action}`, which is no function of this app{hint}")
    if fault := terms.answered_by is not None and answerer_fault(terms.answered_by):
        raise BadResult(f"`answered_by` {fault}")
    return terms
