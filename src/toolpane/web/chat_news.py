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
from toolpane.agents import transcript
from toolpane.calls.asks import find_ask
from toolpane.calls.core import Core
from toolpane.calls.views import View, view_of
from toolpane.calls.waiting import MAX_SECONDS, watch
from toolpane.errors import NotFound
from toolpane.sites.authority import ACCESS_CHANGED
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
    topics = [transcript.topic(conversation_id), ACCESS_CHANGED, *map(ask_topic, revisions)]

    async def look(seconds: float = 0) -> News:
        changes = await agents.read(core, caller, conversation_id, after=query.seen, seconds=seconds)
        views = {ask_id: await _view(core, caller, ask_id, with_surface=False) for ask_id in revisions}
        changed = {ask_id: view for ask_id, view in views.items() if not view or view.revision != revisions[ask_id]}
        return News(changes.conversation, await _shown(core, caller, changes.entries), changes.removed, changed)

    if not revisions:
        return await look(MAX_SECONDS)
    with core.streams.held_by(caller.user.id), core.database.signals.watch(*topics) as woken:
        if (found := await look()).asks or found.conversation.revision > query.seen:
            return found
        # Watching an ask is also what keeps its Loaders' clock and polls going.
        watches = (watch(core, each, MAX_SECONDS, lambda ask: woken.is_set(), *topics) for each in revisions)
        await asyncio.gather(*watches, return_exceptions=True)
    return await look()


async def _shown(core: Core, caller: Caller, entries: list[agents.Entry]) -> list[Shown]:
    replies = {entry.number: entry.text for entry in entries if entry.kind == "assistant"}
    is_short = sum(map(len, replies.values())) < _SHORT
    html = _rendered(replies) if is_short else await asyncio.to_thread(_rendered, replies)
    return [
        Shown(replace(entry, text=""), html[entry.number], None)
        if entry.number in html
        else Shown(entry, "", await _view(core, caller, entry.ask_id) if entry.ask_id else None)
        for entry in entries
    ]


def _rendered(replies: dict[int, str]) -> dict[int, str]:
    return {number: to_html(text) for number, text in replies.items()}


async def _view(core: Core, caller: Caller, ask_id: str, *, with_surface: bool = True) -> View | None:
    try:
        return await view_of(core, *await find_ask(core, ask_id, caller.user.id), with_surface=with_surface)
    except NotFound:
        return None
