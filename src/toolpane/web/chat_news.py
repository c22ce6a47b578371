"""What has changed in a conversation and in its open asks.

One request waits for all of it, since a browser opens only six connections to a host.
"""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.requests import Request

from toolpane import agents
from toolpane.access import Caller
from toolpane.asks.lifecycle import Asks
from toolpane.asks.views import View, view_of
from toolpane.errors import NotFound
from toolpane.jobs.watch import Watch
from toolpane.store.asks import ask_topic
from toolpane.web.inputs import query_of
from toolpane.web.markdown import to_html
from toolpane.web.pages import core_of

# Less text than this takes less time to render than to hand to a thread and back.
_SHORT = 500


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
    return News(changes.conversation, await _shown(core.asks, caller, changes.entries), changes.removed, changed)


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
