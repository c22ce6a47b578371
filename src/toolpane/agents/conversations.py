"""What a person can do with their conversations. Nobody else can see them, an admin included."""

import itertools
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
from toolpane.agents.definitions import AgentTool, is_name
from toolpane.agents.directory import find_agent
from toolpane.agents.toolbox import tools_of
from toolpane.agents.transcript import Conversation, Entry, EntryRow, Stored, Turn
from toolpane.agents.turn_log import stop_topic
from toolpane.core import Core
from toolpane.errors import Conflict, NotFound, Refused, TooMany
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.store.asks import cancel_pending
from toolpane.store.database import Database
from toolpane.store.database.signals import announce
from toolpane.store.jobs import Job, Lease
from toolpane.store.pagination import Page
from toolpane.store.tables import asks, conversations

MAX_MESSAGE = 100_000
MAX_ARGUMENTS = 1_000_000
MAX_LENGTH = 5000
# For one person, at one time.
MAX_RUNNING = 10
MAX_TITLE = 80
# How many requests back a conversation knows one that comes again.
MAX_KEYS = 20

_RUNNING = select(func.count()).where(conversations.c.user_id == bindparam("user"), conversations.c.status == "running")


class Busy(Conflict):
    pass


class Changes(Struct, frozen=True):
    conversation: Conversation
    # New and changed ones, whole, in order.
    entries: list[Entry] = []
    # The numbers of those that are no longer to be shown.
    removed: list[int] = []
    # Those of the latest requests that began a turn, so that a page whose reply was lost can tell that it counted.
    keys: tuple[str, ...] = ()


async def list_conversations(
    database: Database,
    caller: Caller,
    agent_id: str | None = None,
    *,
    search: str = "",
    before: float | None = None,
    limit: int = 50,
) -> list[Conversation]:
    """List the caller's conversations in this site, the latest first. `before` is the last page's last `updated_at`.

    `search` keeps those that have it in their title, a message or a reply.
    """
    query = select(*(conversations.c[name] for name in Conversation.__struct_fields__))
    query = query.filter_by(user_id=caller.user.id, site_id=caller.site.id)
    query = query.filter_by(agent_id=agent_id.replace("\0", "")) if agent_id else query
    query = Page(after=(str(before),) if before else ()).of(query, conversations.c.updated_at, descending=True)
    words, limit = search.strip().casefold(), max(1, min(limit, 200))

    def find(connection: Connection) -> list[Conversation]:
        rows = connection.execute(query if words else query.limit(limit)).mappings().all()
        listed = (msgspec.convert(row, Conversation) for row in rows)
        found = (c for c in listed if words in c.title.casefold() or transcript.mentions(connection, c.id, words))
        return list(itertools.islice(found, limit))

    return await (database.scan if words else database.read)(find)


async def create_conversation(core: Core, caller: Caller, agent_id: str) -> Conversation:
    agent = await find_agent(core, caller, agent_id)
    core.calls.rate.spend(caller.user.id, time.time())
    whose: dict[str, Any] = {"site_id": caller.site.id, "agent_id": agent.id, "user_id": caller.user.id}
    stored = Stored(id=secrets.token_hex(12), title="", status="idle", updated_at=time.time(), revision=0, **whose)
    await core.database.write(transcript.add, stored)
    return stored.shown


async def rename_conversation(core: Core, caller: Caller, conversation_id: str, title: str) -> None:
    if len(title := title.strip()) > MAX_TITLE or not is_name(title):
        raise Refused(f"A title is one line of 1 to {MAX_TITLE} characters.")

    def rename(connection: Connection, stored: Stored) -> bool:
        transcript.change(connection, stored, title=title, updated_at=stored.updated_at)
        return False

    await _change(core, caller, conversation_id, rename)


async def delete_conversation(core: Core, caller: Caller, conversation_id: str) -> None:
    """Delete a conversation, stopping its turn and cancelling the ask that it waits for."""

    def remove(connection: Connection, stored: Stored) -> bool:
        connection.execute(delete(conversations).filter_by(id=stored.id))
        its_own = asks.c.caller_id == stored.user_id, asks.c.conversation_id == stored.id
        reason = "Its conversation was deleted, so nothing ran."
        cancel_pending(connection, caller.user.email, caller.door, reason, *its_own)
        announce(connection, transcript.topic(stored.id), stop_topic(stored.id))
        return False

    await _change(core, caller, conversation_id, remove)


async def send(
    core: Core, caller: Caller, conversation_id: str, text: str, picked: Iterable[str] = (), *, key: str = ""
) -> None:
    """Begin a turn. `picked` has the `id` of each user-first tool that the model may use for this message.

    If the conversation is waiting, its ask is cancelled, unless a second person is to answer it, and the model is
    told. If it is running, this raises. Here and in `run_tool` and `retry`, a `key` that comes again does nothing.
    """
    if not text.strip() or len(text) > MAX_MESSAGE:
        raise Refused(f"A message has 1 to {MAX_MESSAGE:,} characters.")
    stored = await _find(core, caller, conversation_id)
    await find_agent(core, caller, stored.agent_id)
    picked = tuple(tool.id for tool in await _tools(core, caller, stored, picked))
    text = text.encode(errors="replace").decode()
    await _begin(core, caller, stored, key, Turn(text=text, picked=picked))


async def run_tool(
    core: Core, caller: Caller, conversation_id: str, tool_id: str, arguments: dict[str, Any], *, key: str = ""
) -> None:
    """Run one tool with no model, as a turn of its own. The model sees the call in later turns.

    Submitting the form counts as confirming the call. A tool's own approval still holds.
    """
    stored = await _find(core, caller, conversation_id)
    [tool] = await _tools(core, caller, stored, [tool_id])
    if len(jsontext.encode(arguments)) > MAX_ARGUMENTS:
        raise Refused(f"The arguments are over the limit of {MAX_ARGUMENTS:,} bytes.")
    turn = Turn(text=f"/{tool.name}", uses_model=False)
    await _begin(core, caller, stored, key, turn, turns.call_row(tool, arguments))


async def stop(core: Core, caller: Caller, conversation_id: str) -> None:
    """End the turn, keeping the text so far, and cancel its ask. A call that is changing data finishes first."""

    def change(connection: Connection, stored: Stored) -> bool:
        if stored.status != "idle":
            transcript.change(connection, stored, stopped=True, status="running")
            announce(connection, stop_topic(stored.id))
        return stored.status == "waiting"

    await _change(core, caller, conversation_id, change)


async def retry(core: Core, caller: Caller, conversation_id: str, *, key: str = "") -> None:
    """Ask the model again. Its last words stay until it has new ones, and the results of tool calls stay for good."""

    def change(connection: Connection, stored: Stored) -> bool:
        if key in stored.turn.keys:
            return False
        if stored.status != "idle" or not stored.length:
            raise Busy("There is nothing to retry until a turn has ended.")
        _check_room(connection, stored)
        rows = transcript.entries_between(connection, core.vault, stored.id, stored.turn.start, stored.length)
        last = list(itertools.takewhile(lambda e: e.kind in ("assistant", "notice"), (r.entry for r in reversed(rows))))
        removed = [EntryRow(replace(each, status="removed", text="")) for each in last if each.kind == "notice"]
        words = tuple(each.number for each in last if each.kind == "assistant" and each.is_shown)
        turn = replace(stored.turn, uses_model=True, steps=0, tokens=0, replaces=words, keys=_keys(stored, key))
        transcript.write(connection, core.vault, stored, removed, turn=turn, stopped=False, status="running")
        return True

    core.calls.rate.spend(caller.user.id, time.time())
    await _change(core, caller, conversation_id, change)


async def read(core: Core, caller: Caller, conversation_id: str, *, after: int = -1, seconds: float = 0) -> Changes:
    """Return what has changed since the revision `after`; by default, everything.

    While nothing has, it waits up to `seconds`. It raises if the conversation is deleted.
    """
    with core.watches.open(caller.user.id, *topics_of(conversation_id), seconds=seconds) as watch:
        async for _ in watch:
            if (stored := await _find(core, caller, conversation_id)).revision > after:
                return await _changes(core.database, stored, after)
    return Changes(stored.shown)


def topics_of(conversation_id: str) -> list[str]:
    """List the signals after which `read` may have something new."""
    return [transcript.topic(conversation_id), ACCESS_CHANGED]


async def _changes(database: Database, stored: Stored, after: int) -> Changes:
    """Read the changed entries. They may be newer than the revision: those come again, and none is missed."""
    found = await (database.read if after > 0 else database.scan)(transcript.changed_since, stored.id, after)
    removed = [entry.number for entry in found if not entry.is_shown] if after >= 0 else []
    return Changes(stored.shown, [entry for entry in found if entry.is_shown], removed, stored.turn.keys)


async def _begin(core: Core, caller: Caller, found: Stored, key: str, turn: Turn, *calls: EntryRow) -> None:
    rows = [EntryRow(Entry(kind="user", text=turn.text, picked=turn.picked)), *calls]

    def change(connection: Connection, stored: Stored) -> bool:
        if key in stored.turn.keys:
            return False
        if stored.status == "running":
            raise Busy("The agent is still working. Wait for it, or stop it.")
        _check_room(connection, stored)
        written = [replace(row, entry=replace(row.entry, number=at)) for at, row in enumerate(rows, stored.length)]
        title = stored.title or " ".join(turn.text[:500].replace("\0", "").split())[:MAX_TITLE]
        begun = {"turn": replace(turn, start=stored.length, keys=_keys(stored, key)), "title": title, "stopped": False}
        transcript.write(connection, core.vault, stored, written, **begun, status="running")
        return True

    core.calls.rate.spend(caller.user.id, time.time())
    await _change(core, caller, found.id, change)


async def _change(
    core: Core, caller: Caller, conversation_id: str, change: Callable[[Connection, Stored], bool]
) -> None:
    """Change the caller's conversation under its lock. If the change returns true, this worker runs its turn."""

    def locked(connection: Connection) -> tuple[None, Lease | None]:
        runs = change(connection, _own(caller, transcript.lock(connection, conversation_id)))
        return None, core.jobs.take(connection, Job("turn", conversation_id)) if runs else None

    await _find(core, caller, conversation_id)
    await core.jobs.commit(locked)


def _keys(stored: Stored, key: str) -> tuple[str, ...]:
    return (*stored.turn.keys, key)[-MAX_KEYS:] if key else stored.turn.keys


def _check_room(connection: Connection, stored: Stored) -> None:
    if stored.length >= MAX_LENGTH:
        raise Refused(f"This conversation has reached its limit of {MAX_LENGTH:,} entries. Start a new one.")
    if connection.execute(_RUNNING, {"user": stored.user_id}).scalar_one() >= MAX_RUNNING:
        raise TooMany(f"You have {MAX_RUNNING} conversations at work, which is the limit. Wait for one, or stop it.")


async def _tools(core: Core, caller: Caller, stored: Stored, ids: Iterable[str]) -> list[AgentTool]:
    if not (wanted := dict.fromkeys(ids)):
        return []
    box = await tools_of(core, caller, stored.agent_id)
    known = {tool.id: tool for tool in box.tools}
    if missing := wanted.keys() - known.keys():
        name = min(missing).partition("/")[2][:128]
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
