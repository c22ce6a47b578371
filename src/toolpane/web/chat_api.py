"""What `<toolpane-chat>` asks of the server. The chat page and the widget each mount these, with their own caller."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request

from toolpane import agents
from toolpane.access import Caller
from toolpane.agents.connect import is_connected
from toolpane.asks.lifecycle import Asks
from toolpane.asks.views import View, view_of
from toolpane.errors import NotFound, Refused
from toolpane.jobs.watch import Watch
from toolpane.people import Visitor
from toolpane.store.asks import ask_topic
from toolpane.web.forms import ToolForm
from toolpane.web.inputs import json_body, query_of
from toolpane.web.markdown import to_html
from toolpane.web.pages import core_of

# Less text than this takes less time to render than to hand to a thread and back.
_SHORT = 500

Handler = Callable[[Request, Caller], Awaitable[Any]]

PAGE_SIZE = 50
# The header in which a page names the person whose chat it shows.
USER_HEADER = "toolpane-user"

# A request that comes again with the same one does nothing.
_Key = Annotated[str, Meta(max_length=64)]


class SomeoneElse(Refused):
    status = 412


class Seen(Struct):
    seen: Annotated[int, Meta(ge=-1, lt=2**31)] = -1
    # `ID:REVISION` for each ask that the page follows, with commas between.
    asks: Annotated[str, Meta(max_length=2000)] = ""


class Shown(Struct):
    entry: agents.Entry
    html: str
    ask: View | None


class News(Struct):
    conversation: agents.Conversation
    entries: list[Shown]
    removed: list[int]
    # Those that differ from what was seen. One that is gone is None.
    asks: dict[str, View | None]
    keys: tuple[str, ...]


async def news(request: Request, caller: Caller) -> News:
    core, conversation_id, query = core_of(request), request.path_params["id"], query_of(request, Seen)
    revisions = dict(each.partition(":")[::2] for each in query.asks.split(",") if each)
    with core.watches.open(caller.user.id, *agents.topics_of(conversation_id), *map(ask_topic, revisions)) as watch:
        async for _ in watch:
            changes = await agents.read(core, caller, conversation_id, after=query.seen)
            views = {ask_id: await _view(core.asks, caller, ask_id, watch) for ask_id in revisions}
            changed = {each: view for each, view in views.items() if not view or view.revision != revisions[each]}
            if changed or changes.conversation.revision > query.seen:
                break
    shown = await _shown(core.asks, caller, changes.entries)
    return News(changes.conversation, shown, changes.removed, changed, changes.keys)


async def _shown(asks: Asks, caller: Caller, entries: list[agents.Entry]) -> list[Shown]:
    replies = {entry.number: entry.text for entry in entries if entry.kind == "assistant"}
    is_short = sum(map(len, replies.values())) < _SHORT
    html = _rendered(replies) if is_short else await asyncio.to_thread(_rendered, replies)
    return [
        Shown(replace(entry, text=""), html[entry.number], None)
        if entry.number in html
        else Shown(entry, "", await _view(asks, caller, entry.ask_id) if entry.ask_id else None)
        for entry in entries
    ]


def _rendered(replies: dict[int, str]) -> dict[int, str]:
    return {number: to_html(text) for number, text in replies.items()}


async def _view(asks: Asks, caller: Caller, ask_id: str, watch: Watch | None = None) -> View | None:
    """Show an ask. One that the page follows needs no surface, and its watch keeps its Loaders' polls going."""
    try:
        ask, user = await asks.find(ask_id, caller.user.id)
        return await view_of(asks, await asks.catch_up(ask, watch), user, with_surface=watch is None)
    except NotFound:
        return None


class Listed(Struct):
    agent: str | None = None
    search: Annotated[str, Meta(max_length=200)] = ""
    before: float | None = None


class Started(Struct):
    agent: str


class Sent(Struct):
    text: str
    picked: list[str] = []
    key: _Key = ""


class Retried(Struct):
    key: _Key = ""


class Renamed(Struct):
    title: str


class Run(Struct):
    agent: str
    tool: str
    values: dict[str, Any] = {}
    key: _Key = ""


async def about(request: Request, caller: Caller) -> object:
    return {
        "user": caller.user.id,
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
        "noModel": agents.NO_ANSWER if isinstance(caller.user, Visitor) else agents.NO_MODEL,
        "mayCreate": agents.may_create(caller),
    }


async def tools(request: Request, caller: Caller) -> object:
    box = await agents.tools_of(core_of(request), caller, query_of(request, Started).agent)
    sources = {tool.app: tool.source for tool in box.tools if tool.is_remote}
    connected = {app: label for app, label in sources.items() if await _is_connected(request, caller, app)}
    # Why a server is missing is for the agent's author, in the studio.
    return {"tools": list(map(shown_tool, box.tools)), "missing": box.missing, "connected": connected}


async def _is_connected(request: Request, caller: Caller, app: str) -> bool:
    return await is_connected(core_of(request), caller, app)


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
        core_of(request).database, caller, wanted.agent, search=wanted.search, before=wanted.before, limit=PAGE_SIZE + 1
    )
    return {"conversations": found[:PAGE_SIZE], "hasMore": len(found) > PAGE_SIZE}


async def start(request: Request, caller: Caller) -> object:
    return await agents.create_conversation(core_of(request), caller, (await json_body(request, Started)).agent)


async def send(request: Request, caller: Caller) -> None:
    sent = await json_body(request, Sent)
    await agents.send(core_of(request), caller, request.path_params["id"], sent.text, sent.picked, key=sent.key)


async def run(request: Request, caller: Caller) -> None:
    wanted = await json_body(request, Run)
    arguments = ToolForm((await _tool(request, caller, wanted)).schema).arguments(wanted.values)
    await agents.run_tool(core_of(request), caller, request.path_params["id"], wanted.tool, arguments, key=wanted.key)


async def stop(request: Request, caller: Caller) -> None:
    await agents.stop(core_of(request), caller, request.path_params["id"])


async def retry(request: Request, caller: Caller) -> None:
    await agents.retry(core_of(request), caller, request.path_params["id"], key=(await json_body(request, Retried)).key)


async def rename(request: Request, caller: Caller) -> None:
    title = (await json_body(request, Renamed)).title
    await agents.rename_conversation(core_of(request), caller, request.path_params["id"], title)


async def delete(request: Request, caller: Caller) -> None:
    await agents.delete_conversation(core_of(request), caller, request.path_params["id"])


async def _tool(request: Request, caller: Caller, wanted: Run) -> agents.AgentTool:
    for tool in (await agents.tools_of(core_of(request), caller, wanted.agent)).tools:
        if tool.id == wanted.tool:
            return tool
    raise NotFound("This tool is not available now. Type / to see those that are.")


def _for_same_user(handler: Handler) -> Handler:
    """Keep a page that shows one person's chat from acting for whoever has signed in since."""

    @functools.wraps(handler)
    async def checked(request: Request, caller: Caller) -> Any:
        if request.headers.get(USER_HEADER, caller.user.id) != caller.user.id:
            raise SomeoneElse("Someone else is signed in now.")
        return await handler(request, caller)

    return checked


_HANDLERS: list[tuple[str, str, Handler]] = [
    ("GET", "/chat", about),
    ("GET", "/chat/tools", tools),
    ("GET", "/chat/form", form),
    ("GET", "/chat/conversations", conversations),
    ("POST", "/chat/start", start),
    ("GET", "/chat/conversations/{id}", news),
    *(
        ("POST", f"/chat/conversations/{{id}}/{each.__name__}", each)
        for each in (send, run, stop, retry, rename, delete)
    ),
]
HANDLERS = [(method, path, _for_same_user(handler)) for method, path, handler in _HANDLERS]
