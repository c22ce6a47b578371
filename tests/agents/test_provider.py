"""Anthropic's and Ollama's protocols, from servers on loopback."""

import json

import pytest

from tests.agents.workers import new_chat, worker
from tests.loopback import service

pytestmark = pytest.mark.anyio

THINKING = (
    {"type": "thinking", "thinking": "", "signature": ""},
    [{"type": "thinking_delta", "thinking": "Ask first."}, {"type": "signature_delta", "signature": "signed"}],
)
CALL = (
    {"type": "tool_use", "id": "toolu_1", "name": "show_confirmation", "input": {}},
    [{"type": "input_json_delta", "partial_json": '{"question": "Sure?"}'}],
)
TEXT = {"type": "text", "text": ""}, [{"type": "text_delta", "text": "Done."}]


def stream(stop_reason, *blocks):
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    }
    events = [{"type": "message_start", "message": message}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return 200, {"content-type": "text/event-stream"}, body.encode()


async def test_an_agents_own_model_gets_its_signed_reasoning_back_after_a_pause(data, monkeypatch):
    replies = iter([stream("tool_use", THINKING, CALL), stream("end_turn", TEXT)])
    with service(lambda request: next(replies)) as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "key-of-the-scripted-model")
        async with worker(data, other_models="anthropic:scripted") as core:
            chat = await (await new_chat(core, model="anthropic:scripted", instructions="Be brief.")).say()
            await chat.answer("confirm")

    assert [entry.text for entry in chat.entries if entry.kind == "assistant"] == ["Done."]
    sent = json.loads(provider.requests[1].body)
    assert "Be brief." in json.dumps(sent["system"])
    assert sent["messages"][1]["content"][0] == {"type": "thinking", "thinking": "Ask first.", "signature": "signed"}
    assert sent["messages"][2]["content"][0]["tool_use_id"] == "toolu_1"


@pytest.mark.parametrize(("context", "words"), [(4096, "OLLAMA_CONTEXT_LENGTH"), (None, "4,096"), (32768, "It fits.")])
async def test_ollama_is_asked_for_its_context_and_gets_nothing_that_it_would_cut(data, monkeypatch, context, words):
    loaded = []

    def ollama(request):
        if request.path == "/v1/chat/completions":
            choice = {"index": 0, "delta": {"content": "It fits."}, "finish_reason": "stop"}
            chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "small", "choices": [choice]}
            return 200, {"content-type": "text/event-stream"}, f"data: {json.dumps(chunk)}\n\n".encode()
        if request.path == "/api/generate":
            loaded.append({"name": json.loads(request.body)["model"] + ":latest", "context_length": context})
        return 200 if context else 404, {"content-type": "application/json"}, json.dumps({"models": loaded}).encode()

    with service(ollama) as provider:
        monkeypatch.setenv("OLLAMA_BASE_URL", f"{provider.url}/v1")
        async with worker(data, model="ollama:small") as core:
            assert words in (await (await new_chat(core, [])).say("word " * 5000)).last.text
