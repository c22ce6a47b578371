"""A conversation as the model gets it: the newest part that fits."""

from msgspec.structs import replace
from pydantic import TypeAdapter
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from toolpane import jsontext
from toolpane.agents.outcomes import shortened
from toolpane.agents.transcript import Entry, EntryRow, Turn
from toolpane.apps.model import WAIT_TOOL

RESPONSE = TypeAdapter(ModelResponse)

# What a message costs beside its text.
_FRAME = 30


def messages_of(entries: list[EntryRow], turn: Turn, room: int) -> list[ModelMessage]:
    """`room` is in bytes. The turn's own message and its latest step are always there, cut short if need be."""
    steps = _steps([each for each in entries if each.entry.number not in turn.replaces])
    asked = EntryRow(Entry(kind="user", number=turn.start, text=turn.text, picked=turn.picked))
    before = [step for step in steps if step[0].entry.number < turn.start]
    since = [step for step in steps if step[0].entry.number > turn.start]
    room -= _size([asked])
    chosen: list[list[EntryRow]] = []
    for step in reversed(before + since):
        if (size := _size(step)) > room and (chosen or not since):
            break
        chosen.append(step if size <= room else _cut(step, room))
        room -= size
    chosen = sorted([*chosen, [asked]], key=lambda step: step[0].entry.number)
    # Providers want the user to speak first.
    first = next(index for index, step in enumerate(chosen) if step[0].entry.kind == "user")
    return [message for step in chosen[first:] for message in _messages(step)]


def _steps(entries: list[EntryRow]) -> list[list[EntryRow]]:
    """A reply stays with the results of its calls: a provider refuses either without the other."""
    steps: list[list[EntryRow]] = []
    for each in entries:
        if each.entry.call_id and not each.entry.is_sequel:
            if steps:
                steps[-1].append(each)
        elif each.entry.kind != "notice" and each.entry.status != "removed":
            steps.append([each])
    return [step for step in steps if len(step) > 1 or step[0].entry.is_shown]


def _size(step: list[EntryRow]) -> int:
    return sum(
        _FRAME
        + len(each.entry.text.encode())
        + len(jsontext.encode(each.entry.arguments))
        + 2 * len(each.entry.call_id)
        for each in step
    )


def _cut(step: list[EntryRow], room: int) -> list[EntryRow]:
    share = max(200, room // len(step))
    return [each if each.entry.kind != "call" else EntryRow(_cut_entry(each.entry, share)) for each in step]


def _cut_entry(entry: Entry, share: int) -> Entry:
    characters = len(entry.text.encode()[:share].decode(errors="ignore"))
    return replace(entry, text=shortened(entry.text, characters))


def _messages(step: list[EntryRow]) -> list[ModelMessage]:
    first, calls = step[0].entry, [each.entry for each in step if each.entry.kind == "call"]
    if first.kind == "user":
        picked = ", ".join(each.partition("/")[2] for each in first.picked)
        return [ModelRequest([UserPromptPart(first.text + (picked and f"\n\n(Use for this: {picked})"))])]
    if kept := step[0].response:
        response = RESPONSE.validate_json(kept)
    else:
        words: list[ModelResponsePart] = [TextPart(first.text)] if first.kind == "assistant" and first.text else []
        response = ModelResponse([*words, *map(_call_part, calls)])
    returns = [ToolReturnPart(WAIT_TOOL if call.is_sequel else call.name, call.text, _call_id(call)) for call in calls]
    return [response, ModelRequest(returns)] if returns else [response]


def _call_part(call: Entry) -> ToolCallPart:
    """Write a call that the model has no record of. Under the tool's own name, a sequel would read as a second call."""
    if call.is_sequel:
        return ToolCallPart(WAIT_TOOL, jsontext.dumps({"tool": call.name, "arguments": call.arguments}), _call_id(call))
    return ToolCallPart(call.name, jsontext.dumps(call.arguments), _call_id(call))


def _call_id(call: Entry) -> str:
    return call.call_id if call.call_id and not call.is_sequel else f"form{call.number:05}"
