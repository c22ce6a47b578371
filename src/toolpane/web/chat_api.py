"""What `<toolpane-chat>` asks of the server. The chat page and the widget each mount these, with their own caller."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct
from starlette.requests import Request

from toolpane import agents
from toolpane.access import Caller
from toolpane.errors import NotFound
from toolpane.web.chat_news import news
from toolpane.web.forms import ToolForm
from toolpane.web.inputs import json_body, query_of
from toolpane.web.pages import core_of

Handler = Callable[[Request, Caller], Awaitable[Any]]

PAGE_SIZE = 50


class Listed(Struct):
    agent: str | None = None
    before: float | None = None


class Started(Struct):
    agent: str


class Sent(Struct):
    text: str
    picked: list[str] = []


class Run(Struct):
    agent: str
    tool: str
    values: dict[str, Any] = {}


async def about(request: Request, caller: Caller) -> object:
    return {
        "agents": [
            {
                "id": agent.id,
                "name": agent.name,
                "description": agent.definition.description,
                "starters": agent.definition.starters,
                "hasModel": bool(agents.model_of(core_of(request).settings, agent)),
            }
            for agent in await agents.list_agents(core_of(request), caller)
        ],
        "noModel": agents.NO_MODEL,
        "mayCreate": agents.may_create(caller),
    }


async def tools(request: Request, caller: Caller) -> object:
    box = await agents.tools_of(core_of(request), caller, query_of(request, Started).agent)
    sources = {tool.app: tool.source for tool in box.tools if tool.is_remote}
    connected = {app: label for app, label in sources.items() if await _is_connected(request, caller, app)}
    # Why a server is missing is for the agent's author, in the studio.
    return {"tools": list(map(shown_tool, box.tools)), "missing": box.missing, "connected": connected}


async def _is_connected(request: Request, caller: Caller, app: str) -> bool:
    link = await core_of(request).calls.upstreams.link(caller, app)
    return bool(link.auth and await link.auth.get_tokens())


def shown_tool(tool: agents.AgentTool) -> dict[str, Any]:
    about = {name: getattr(tool, name) for name in ("id", "name", "tool", "title", "description", "source", "writes")}
    return about | {"userFirst": tool.user_first, "needsForm": tool.writes or bool(ToolForm(tool.schema).fields)}


async def form(request: Request, caller: Caller) -> object:
    tool = await _tool(request, caller, query_of(request, Run))
    made, summary = ToolForm(tool.schema), " ".join(tool.description.partition("\n\n")[0].split())
    return {
        "surface": made.surface(title=tool.title, description=summary, cancel="Cancel"),
        "examples": made.examples() or None,
    }


async def conversations(request: Request, caller: Caller) -> object:
    wanted = query_of(request, Listed)
    found = await agents.list_conversations(
        core_of(request).database, caller, wanted.agent, before=wanted.before, limit=PAGE_SIZE + 1
    )
    return {"conversations": found[:PAGE_SIZE], "hasMore": len(found) > PAGE_SIZE}


async def start(request: Request, caller: Caller) -> object:
    return await agents.create_conversation(core_of(request), caller, (await json_body(request, Started)).agent)


async def send(request: Request, caller: Caller) -> None:
    sent = await json_body(request, Sent)
    await agents.send(core_of(request), caller, request.path_params["id"], sent.text, sent.picked)


async def run(request: Request, caller: Caller) -> None:
    wanted = await json_body(request, Run)
    arguments = ToolForm((await _tool(request, caller, wanted)).schema).arguments(wanted.values)
    await agents.run_tool(core_of(request), caller, request.path_params["id"], wanted.tool, arguments)


async def stop(request: Request, caller: Caller) -> None:
    await agents.stop(core_of(request), caller, request.path_params["id"])


async def retry(request: Request, caller: Caller) -> None:
    await agents.retry(core_of(request), caller, request.path_params["id"])


async def delete(request: Request, caller: Caller) -> None:
    await agents.delete_conversation(core_of(request), caller, request.path_params["id"])


async def _tool(request: Request, caller: Caller, wanted: Run) -> agents.AgentTool:
    for tool in (await agents.tools_of(core_of(request), caller, wanted.agent)).tools:
        if tool.id == wanted.tool:
            return tool
    raise NotFound("This tool is not available now. Type / to see those that are.")


HANDLERS: list[tuple[str, str, Handler]] = [
    ("GET", "/chat", about),
    ("GET", "/chat/tools", tools),
    ("GET", "/chat/form", form),
    ("GET", "/chat/conversations", conversations),
    ("POST", "/chat/start", start),
    ("GET", "/chat/conversations/{id}", news),
    *(("POST", f"/chat/conversations/{{id}}/{each.__name__}", each) for each in (send, run, stop, retry, delete)),
]
