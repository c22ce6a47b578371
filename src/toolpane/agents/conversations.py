"""What a person can do with their conversations. Nobody else can see them, an admin included."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, delete, func, select

from toolpane import jsontext
from toolpane.access import Caller
from toolpane.agents import transcript, turns
from toolpane.agents.directory import find_agent
from toolpane.agents.leases import MAX_ENTRIES, interrupt, taken
from toolpane.agents.sweep import catch_up
from toolpane.agents.toolbox import AgentTool, tools_of
from toolpane.agents.transcript import Conversation, Entry, EntryRow, Stored, Turn
from toolpane.calls import answers
from toolpane.calls.core import Core
from toolpane.calls.limits import TooMany
from toolpane.errors import NotFound, Refused
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.store.asks import ask_topic
from toolpane.store.database.signals import announce, until
from toolpane.store.tables import conversations

MAX_MESSAGE = 100_000
MAX_ARGUMENTS = 1_000_000
MAX_LENGTH = 5000
# For one person, at one time.
MAX_RUNNING = 10

_RUNNING = select(func.count()).where(conversations.c.user_id == bindparam("user"), conversations.c.status == "running")


class Busy(Refused):
    status = 409


class Changes(Struct, frozen=True):
    conversation: Conversation
    # New and changed ones, whole, in order.
    entries: list[Entry] = []
    # The numbers of those that are no longer to be shown.
    removed: list[int] = []


async def list_conversations(
    core: Core, caller: Caller, agent_id: str | None = None, *, before: float | None = None, limit: int = 50
) -> list[Conversation]:
    """The caller's in this site, the latest first. For the next page, `before` is the last one's `updated_at`."""
    query = select(*(conversations.c[name] for name in Conversation.__struct_fields__))
    query = query.filter_by(user_id=caller.user.id, site_id=caller.site.id)
    query = query.filter_by(agent_id=agent_id.replace("\0", "")) if agent_id else query
    query = query.where(conversations.c.updated_at < before) if before else query
    query = query.order_by(conversations.c.updated_at.desc()).limit(max(1, min(limit, 200)))
    rows = await core.database.read(lambda connection: connection.execute(query).mappings().all())
    return [msgspec.convert(row, Conversation) for row in rows]


async def create_conversation(core: Core, caller: Caller, agent_id: str) -> Conversation:
    agent = await find_agent(core, caller, agent_id)
    _spend(core, caller)
    whose: dict[str, Any] = {"site_id": caller.site.id, "agent_id": agent.id, "user_id": caller.user.id}
    stored = Stored(id=secrets.token_hex(12), title="", status="idle", updated_at=time.time(), revision=0, **whose)
    await core.database.write(transcript.add, stored)
    return stored.shown


async def delete_conversation(core: Core, caller: Caller, conversation_id: str) -> None:
    """Its turn is stopped, and the ask that it waits for is cancelled."""

    def remove(connection: Connection) -> list[EntryRow]:
        stored = _own(caller, transcript.lock(connection, conversation_id))
        latest = transcript.entries_from(connection, stored.id, stored.length - MAX_ENTRIES)
        connection.execute(delete(conversations).filter_by(id=stored.id))
        interrupt(connection, stored)
        announce(connection, transcript.topic(stored.id))
        return latest

    await _find(core, caller, conversation_id)
    for entry in (each.entry for each in await core.database.write(remove) if each.entry.is_open):
        for ask in (await turns.chain_from(core, entry.ask_id))[-1:]:
            await answers.cancel(core, ask, caller.user, caller.door)


async def send(core: Core, caller: Caller, conversation_id: str, text: str, picked: Iterable[str] = ()) -> None:
    """Begin a turn. `picked` has the `id` of each user-first tool that the model may use for this message.

    If the conversation is waiting, its ask is cancelled and the model is told. If it is running, this raises.
    """
    if not text.strip() or len(text) > MAX_MESSAGE:
        raise Refused(f"A message has 1 to {MAX_MESSAGE:,} characters.")
    stored = await _find(core, caller, conversation_id)
    await find_agent(core, caller, stored.agent_id)
    picked = tuple(tool.id for tool in await _tools(core, caller, stored, picked))
    text = text.encode(errors="replace").decode()
    await _begin(core, caller, stored, Turn(text=text, picked=picked), Entry(kind="user", text=text, picked=picked))


async def run_tool(core: Core, caller: Caller, conversation_id: str, tool_id: str, arguments: dict[str, Any]) -> None:
    """Run one tool with no model, as a turn of its own. The model sees the call in later turns.

    Submitting the form counts as confirming the call. A tool's own approval still holds.
    """
    stored = await _find(core, caller, conversation_id)
    [tool] = await _tools(core, caller, stored, [tool_id])
    if len(jsontext.encode(arguments)) > MAX_ARGUMENTS:
        raise Refused(f"The arguments are over the limit of {MAX_ARGUMENTS:,} bytes.")
    turn = Turn(text=f"/{tool.name}", uses_model=False)
    await _begin(core, caller, stored, turn, Entry(kind="user", text=turn.text), turns.call_entry(tool, arguments))


async def stop(core: Core, caller: Caller, conversation_id: str) -> None:
    """End the turn, keeping the text so far, and cancel its ask. A call that is changing data finishes first."""

    def change(connection: Connection, stored: Stored) -> Stored | None:
        if stored.status == "waiting":
            return transcript.change(connection, stored, stopped=True, **taken(core))
        if stored.status == "running":
            interrupt(connection, transcript.change(connection, stored, stopped=True))
        return None

    await _take(core, caller, await _find(core, caller, conversation_id), change)


async def retry(core: Core, caller: Caller, conversation_id: str) -> None:
    """Ask the model again, in place of its last words or the error. The results of tool calls stay as they are."""

    def change(connection: Connection, stored: Stored) -> Stored:
        if stored.status != "idle" or not stored.length:
            raise Busy("There is nothing to retry until a turn has ended.")
        _check_room(connection, stored)
        removed = []
        for kept in reversed(transcript.entries_from(connection, stored.id, stored.turn.start)):
            if kept.entry.kind in ("user", "call"):
                break
            removed.append(EntryRow(replace(kept.entry, status="removed", text="")))
        turn = replace(stored.turn, uses_model=True, steps=0, tokens=0)
        return transcript.change(connection, stored, removed, turn=turn, stopped=False, **taken(core))

    _spend(core, caller)
    await _take(core, caller, await _find(core, caller, conversation_id), change)


async def read(core: Core, caller: Caller, conversation_id: str, *, after: int = -1, seconds: float = 0) -> Changes:
    """What has changed since the revision `after`; by default, everything.

    While nothing has, it waits up to `seconds`, at no cost, and hears any worker. It returns early, with nothing, if
    the server is stopping (`core.stopping`), and raises if the conversation is deleted.
    """
    deadline, signals = time.time() + seconds, core.database.signals
    with (
        core.streams.held_by(caller.user.id),
        signals.watch(transcript.topic(conversation_id), ACCESS_CHANGED) as changed,
    ):
        while True:
            stored = await _find(core, caller, conversation_id)
            if stored.revision > after:
                return await _changes(core, stored, after)
            if core.stopping or time.time() >= deadline:
                return Changes(stored.shown)
            # The sweep would resume the turn too, but a reader should not have to wait for it.
            signals.listen(waited := ask_topic(stored.waits_for or ""), changed.set)
            try:
                await catch_up(core, stored)
                await until(changed, deadline - time.time())
            finally:
                signals.ignore(waited, changed.set)


async def _changes(core: Core, stored: Stored, after: int) -> Changes:
    """The entries are read second, so they may be newer than the revision. Those come again, and none is missed."""
    run = core.database.read if after > 0 else core.database.scan
    found = await run(transcript.changed_since, stored.id, after)
    removed = [entry.number for entry in found if not entry.is_shown] if after >= 0 else []
    return Changes(stored.shown, [entry for entry in found if entry.is_shown], removed)


async def _begin(core: Core, caller: Caller, found: Stored, turn: Turn, *entries: Entry) -> None:
    def change(connection: Connection, stored: Stored) -> Stored:
        if stored.status == "running":
            raise Busy("The agent is still working. Wait for it, or stop it.")
        _check_room(connection, stored)
        written = [EntryRow(replace(entry, number=number)) for number, entry in enumerate(entries, stored.length)]
        title = stored.title or " ".join(turn.text[:500].replace("\0", "").split())[:80]
        begun = {"turn": replace(turn, start=stored.length), "title": title, "stopped": False}
        return transcript.change(connection, stored, written, **begun, **taken(core))

    _spend(core, caller)
    await _take(core, caller, found, change)


async def _take(
    core: Core, caller: Caller, found: Stored, change: Callable[[Connection, Stored], Stored | None]
) -> None:
    def locked(connection: Connection) -> Stored | None:
        return change(connection, _own(caller, transcript.lock(connection, found.id)))

    async def take() -> None:
        if stored := await core.database.write(locked):
            turns.launch(core, stored)

    # A request that is dropped between the two would leave the turn to wait out its lease.
    await asyncio.shield(take())


def _check_room(connection: Connection, stored: Stored) -> None:
    if stored.length >= MAX_LENGTH:
        raise Refused(f"This conversation has reached its limit of {MAX_LENGTH:,} entries. Start a new one.")
    if connection.execute(_RUNNING, {"user": stored.user_id}).scalar_one() >= MAX_RUNNING:
        raise TooMany(f"You have {MAX_RUNNING} conversations at work, which is the limit. Wait for one, or stop it.")


def _spend(core: Core, caller: Caller) -> None:
    if not core.local:
        core.rate.spend(caller.user.id, time.time())


async def _tools(core: Core, caller: Caller, stored: Stored, ids: Iterable[str]) -> list[AgentTool]:
    if not (wanted := dict.fromkeys(ids)):
        return []
    box = await tools_of(core, caller, stored.agent_id)
    known = {tool.id: tool for tool in box.tools}
    if missing := wanted.keys() - known.keys():
        name = min(missing).rpartition("/")[2][:128]
        raise NotFound(" ".join([f"This agent has no tool `{name}` that you may run.", *box.problems]))
    return [known[each] for each in wanted]


async def _find(core: Core, caller: Caller, conversation_id: str) -> Stored:
    # A reader may have waited long enough to lose their place in the site.
    is_possible = conversation_id.isalnum() and await core.access.member(caller.site.id, caller.user.id)
    return _own(caller, await core.database.read(transcript.get, conversation_id) if is_possible else None)


def _own(caller: Caller, stored: Stored | None) -> Stored:
    if stored is None or (stored.user_id, stored.site_id) != (caller.user.id, caller.site.id):
        raise NotFound("No such conversation. It may have been deleted.")
    return stored
