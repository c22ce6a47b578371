"""What the model reads of a call: text, and never a surface's components."""

from typing import Any

from toolpane import jsontext, surfaces
from toolpane.asks.lifecycle import Asks
from toolpane.asks.outcomes import outcome, result_of
from toolpane.calls.results import Result
from toolpane.store.asks import Ask

MAX_CHARACTERS = 40_000


def text_of(result: Result) -> str:
    text = "\n".join(map(_block, result.content))
    return shortened(text or (result.surface and surfaces.as_text(result.surface)) or "It returned nothing.")


async def told_of(asks: Asks, chain: list[Ask]) -> str:
    """Write a line for each ask that a call led to. An approval that only let the call go on has nothing to tell."""
    lines = [await _state(asks, ask) for ask in chain if not (ask.is_approval and ask.next_id and not ask.edits)]
    return shortened("\n".join(map(jsontext.dumps, lines)))


def shortened(text: str, limit: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters were left out.]"


async def _state(asks: Asks, ask: Ask) -> dict[str, Any]:
    state = (await outcome(asks, ask, ask.caller_id)).structured or {}
    if ask.status == "answered" and not (ask.on_action or ask.is_approval):
        return {"action": state["action"], "dataModel": state["dataModel"]}
    if (result := result_of(ask, ask.caller_id)) and result.structured is None and (result.content or not ask.next_id):
        state["result"] = text_of(result)
    return state


def _block(block: dict[str, Any]) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link"}:
            return f"{block['name']}: {block['uri']}"
    return f"[Content of the type `{block['type']}` was left out.]"
