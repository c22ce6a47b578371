"""A chat turn: a message, the model's call of the card tool, its result, and a streamed reply."""

import sys

from msgspec.json import decode, encode

from bench.cases.calls import CARD
from bench.client import check, connect
from bench.servers import EMAIL, SITE, started, toolpane
from bench.table import row
from tests.agents.model import call, model_server
from toolpane import agents

QUESTION = "How does the spring release stand?"
REPLY = "It is on track, and about two thirds of the work is done. Nothing blocks it today. I read {} messages."
DEFINITION = {"name": "Releases", "capabilities": [{"app": "cards", "tools": ["show_card"]}]}
# By the messages in a conversation, on average: how many conversations, and their turns before and while measuring.
SIZES = {10: (10, 1, 4), 200: (1, 38, 25)}


def _model(request):
    """Its reply shows that the tool ran, and that none of the history was cut."""
    messages = [each for each in request["messages"] if each["role"] != "system"]
    if messages[-1]["role"] != "tool":
        return call("show_card", **CARD)
    return REPLY.format(len(messages)) if "on track, at 64%" in messages[-1]["content"] else "The tool failed."


async def _our_conversation(connection, target, agent_id):
    """Makes the requests that the chat page makes."""

    async def request(method, path, body=None):
        headers = f"{target.cookie}Content-Type: application/json\r\n"
        return await connection.request(f"{method} /sites/{SITE}/chat{path}", headers, encode(body) if body else b"")

    state = decode(await request("POST", "/start", {"agent": agent_id}))

    async def turn():
        await request("POST", f"/conversations/{state['id']}/send", {"text": QUESTION})
        heard = b""
        while not heard or state["status"] != "idle":
            heard += (news := await request("GET", f"/conversations/{state['id']}?seen={state['revision']}"))
            state.update(decode(news)["conversation"])
        return heard

    return turn


async def _take_turns(conversations, numbers):
    for number in numbers:
        for turn in conversations:
            check(await turn(), REPLY.format(4 * number + 3).encode())


async def _add_agent(core, site_id, user_id):
    return (await agents.save_agent(core, await agents.caller_in(core.access, site_id, user_id), DEFINITION)).id


async def chat():
    with (
        model_server() as model,
        toolpane("cards", **model.environment) as ours,
        started(sys.executable, "-m", "bench.peers.agent", **model.environment) as peer,
    ):
        model.otherwise, setup = _model, ours.setup
        who = setup.site_id(SITE), setup.user(EMAIL, SITE, "admin")
        agent_id = setup.run(lambda core: _add_agent(core, *who))
        near, far = await connect(ours.port), await connect(peer.port)
        for size, (count, before, measured) in SIZES.items():
            sides = {
                ours: [await _our_conversation(near, ours, agent_id) for _ in range(count)],
                peer: [
                    lambda path=f"/{size}-{n}": far.request(f"POST {path}", "", QUESTION.encode()) for n in range(count)
                ],
            }
            figures = []
            for target, conversations in sides.items():
                await _take_turns(conversations, range(before))
                at = target.cpu_seconds()
                await _take_turns(conversations, range(before, before + measured))
                figures.append((target.cpu_seconds() - at) / (count * measured) * 1000)
            yield row(f"chat turn with a tool call, {size} messages", figures[0], "ms", "pydantic-ai", figures[1], 0.8)
