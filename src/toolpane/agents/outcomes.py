"""What the model reads of a call: text, and never a surface's components."""

from typing import Any

import msgspec

from toolpane import jsontext, surfaces
from toolpane.asks.lifecycle import Asks
from toolpane.asks.outcomes import outcome, result_of
from toolpane.calls.results import Result
from toolpane.store.asks import Ask
from toolpane.surfaces.passwords import without_passwords

MAX_CHARACTERS = 40_000


def text_of(result: Result) -> str:
    texts = list(map(_block, result.content))
    if (data := _untold_data(result)) is not None:
        texts.append(jsontext.dumps(data))
    text = "\n".join(texts)
    return shortened(text or (result.surface and surfaces.as_text(result.surface)) or "It returned nothing.")


async def told_of(asks: Asks, chain: list[Ask]) -> tuple[str, str]:
    """Write a line for each ask that a call led to: for the model, and with passwords masked for people.

    An approval that only let the call go on has nothing to tell.
    """
    told, shown = [], []
    for ask in (each for each in chain if not (each.is_approval and each.next_id and not each.edits)):
        told.append(state := await _state(asks, ask))
        typed = state.get("dataModel")
        shown.append(state | {"dataModel": without_passwords(ask.surface, typed)} if typed else state)
    return shortened("\n".join(map(jsontext.dumps, told))), shortened("\n".join(map(jsontext.dumps, shown)))


def shortened(text: str, limit: int = MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[{len(text) - limit:,} more characters were left out.]"


async def _state(asks: Asks, ask: Ask) -> dict[str, Any]:
    state = (await outcome(asks, ask, ask.caller_id)).structured or {}
    if ask.status == "answered" and not (ask.on_action or ask.is_approval):
        return {"action": state["action"], "dataModel": state["dataModel"]}
    if (result := result_of(ask, ask.caller_id)) and result.structured is None and (result.content or not ask.next_id):
        state["result"] = text_of(result)
    return state


def _untold_data(result: Result) -> Any:
    """Give the structured content, unless the text already holds it. Servers wrap a bare value in `result`."""
    if not result.structured or result.text == jsontext.dumps(result.value):
        return None
    said = [_parsed(block["text"]) for block in result.content if block["type"] == "text"]
    data = {key: value for key, value in result.structured.items() if not (key == "text" and value in said)}
    value = data["result"] if data.keys() == {"result"} else data
    return None if not data or any(each in (*said, said, result.text) for each in (data, value)) else data


def _parsed(text: str) -> Any:
    try:
        return jsontext.decode(text)
    except msgspec.DecodeError:
        return text


def _block(block: dict[str, Any]) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link"}:
            return f"{block['name']}: {block['uri']}"
    return f"[Content of the type `{block['type']}` was left out.]"
