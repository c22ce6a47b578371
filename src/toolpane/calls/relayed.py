"""Reads another MCP server's result, and changes as little of it as it can."""

from typing import Any

from toolpane import jsontext
from toolpane.apps.model import AppModel
from toolpane.calls.results import Result, Terms, attach_surface
from toolpane.calls.returned import BLOCK_FIELDS, BadResult, is_block
from toolpane.surfaces.waits import OUR_KEYS
from toolpane.upstream.model import Relayed

# These describe the hop from the server to Toolpane.
_HOP_KEYS = ("resultType", "ttlMs", "cacheScope")
# A server must not pass for Toolpane, nor name an ask.
_OUR_META = ("toolpane/", "io.modelcontextprotocol/serverInfo")


def check_relayed(relayed: Relayed, app: AppModel, *, is_stored: bool) -> tuple[Result, Terms | None]:
    """Make the result, and the terms of its ask if it waits. One that is stored has its long decimals rounded."""
    rest = jsontext.rounded(relayed.result) if is_stored else relayed.result
    for key in _HOP_KEYS:
        rest.pop(key, None)
    meta = rest.pop("_meta", None)
    meta = {key: each for key, each in meta.items() if not key.startswith(_OUR_META)} if type(meta) is dict else None
    if relayed.method != "tools/call":
        return Result([], rest, meta=meta), None
    content, surface = rest.pop("content", None) or [], rest.pop("__surface", None)
    if type(content) is not list or not all(map(_is_readable, content)):
        raise BadResult("`content` must be a list of MCP content blocks, such as `{type: text, text: ...}`")
    result = Result(content, is_error=rest.get("isError") is True, meta=meta, rest=rest)
    if type(structured := rest.get("structuredContent")) is dict:
        result.structured = rest.pop("structuredContent")
    elif structured is not None:
        result.structured, result.wrapped = {"result": structured}, True
    if surface is None:
        return result, None
    if type(surface) is dict:
        surface = jsontext.rounded({key: each for key, each in surface.items() if key not in OUR_KEYS})
    return result, attach_surface(result, surface, app)


def _is_readable(block: Any) -> bool:
    """Whether a block is of a type that MCP may have added since, or has the fields that its known type requires."""
    return is_block(block) or (
        type(block) is dict and type(kind := block.get("type")) is str and kind not in BLOCK_FIELDS
    )
