"""pydantic-ai alone: it streams each reply, keeps its conversations in memory, and stores and renders nothing."""

import sys
from collections import defaultdict

import uvicorn
from pydantic_ai import Agent
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from bench.apps.cards import work

agent = Agent("openai-chat:scripted")
histories = defaultdict(list)


@agent.tool_plain
async def show_card(title: str, status: str, progress: float):
    """Show how a release stands."""
    return work.card(title, status, progress)[0]


async def hear(context, events):
    async for _ in events:
        pass


async def turn(request):
    history, text = histories[request.path_params["id"]], (await request.body()).decode()
    result = await agent.run(text, message_history=history, event_stream_handler=hear)
    history += result.new_messages()
    return Response(result.output)


app = Starlette(routes=[Route("/{id}", turn, methods=["POST"])])
uvicorn.run(app, port=int(sys.argv[1]), log_level="error", timeout_keep_alive=75)
