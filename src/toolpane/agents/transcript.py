"""Stored conversations and their entries."""

import time
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, bindparam, select, update

from toolpane.store.database import upsert
from toolpane.store.database.signals import announce
from toolpane.store.jobs import Job, schedule
from toolpane.store.tables import conversations, entries

# `waiting` is for an ask or a connection. A message can be sent in any status but `running`.
Status = Literal["idle", "running", "waiting"]
EntryStatus = Literal[
    "queued", "running", "waiting", "connect", "done", "failed", "cancelled", "interrupted", "removed"
]


class Entry(Struct, kw_only=True):
    """One thing in a conversation. All of its text is untrusted."""

    # Its place. It keeps this as it changes.
    number: int = 0
    # `user`: what the person typed. `assistant`: the model's Markdown, `running` while it streams.
    # `call`: a tool call. `notice`: Toolpane's own words on why a turn ended; it is `failed` where retry may help.
    kind: Literal["user", "assistant", "call", "notice"]
    status: EntryStatus = "done"
    # Of a call, it is the result that the model read.
    text: str = ""
    at: float = field(default_factory=time.time)
    # The `id` of each user-first tool that a message picked.
    picked: tuple[str, ...] = ()
    # The rest are a call's. The first five are as its `AgentTool` has them.
    name: str = ""
    title: str = ""
    source: str = ""
    app: str = ""
    tool: str = ""
    arguments: dict[str, Any] = {}
    # The model's id for the call. One that the person ran from a form has none.
    call_id: str = ""
    # A surface that waits for nobody, with the hosts whose images load without a click.
    surface: dict[str, Any] | None = None
    image_hosts: tuple[str, ...] = ()
    # The ask that the call opened. Its view has the surface, and leads to the asks that followed from it.
    ask_id: str | None = None

    @property
    def is_open(self) -> bool:
        return self.kind == "call" and self.status in ("queued", "running", "waiting", "connect")

    @property
    def is_shown(self) -> bool:
        return self.status != "removed" and (self.kind != "assistant" or bool(self.text.strip()))


class Conversation(Struct, frozen=True, kw_only=True):
    id: str
    site_id: str
    agent_id: str
    # The start of its first message.
    title: str
    status: Status
    updated_at: float
    # Grows with each change.
    revision: int


class Turn(Struct, kw_only=True):
    """What a turn carries across a pause."""

    # The message that it answers. Calls that were open before that one are given up.
    start: int = 0
    text: str = ""
    picked: tuple[str, ...] = ()
    uses_model: bool = True
    steps: int = 0
    tokens: int = 0


class Stored(Conversation, frozen=True, kw_only=True):
    user_id: str
    length: int = 0
    stopped: bool = False
    connect_to: str | None = None
    turn: Turn = field(default_factory=Turn)

    @property
    def shown(self) -> Conversation:
        return Conversation(**{name: getattr(self, name) for name in Conversation.__struct_fields__})


class EntryRow(Struct):
    """An entry, with the model's whole reply if it is the assistant's."""

    entry: Entry
    response: str | None = None


_GET = select(conversations).where(conversations.c.id == bindparam("conversation"))
_LOCK = _GET.with_for_update()
_UPDATE = update(conversations).where(conversations.c.id == bindparam("conversation"))
_OURS = entries.c.conversation_id == bindparam("conversation")
_LATEST = (
    select(entries.c.entry, entries.c.response)
    .where(_OURS, entries.c.number >= bindparam("first"))
    .order_by(entries.c.number)
)
_CHANGED = select(entries.c.entry, entries.c.surface).where(_OURS, entries.c.revision > bindparam("after"))


def topic(conversation_id: str) -> str:
    return f"chat:{conversation_id}"


def get(connection: Connection, conversation_id: str) -> Stored | None:
    return _stored(connection.execute(_GET, {"conversation": conversation_id}).mappings().first())


def lock(connection: Connection, conversation_id: str) -> Stored | None:
    """Read a conversation, and keep other workers from changing it or its entries until this transaction ends."""
    return _stored(connection.execute(_LOCK, {"conversation": conversation_id}).mappings().first())


def change(connection: Connection, stored: Stored, written: Iterable[EntryRow] = (), /, **changes: Any) -> Stored:
    """Change a locked conversation, write entries of it, and wake its readers if there is something to see."""
    revision, length = stored.revision + 1, stored.length
    is_news = changes.get("status", stored.status) != stored.status or "connect_to" in changes
    for each in written:
        entry, is_news = each.entry, True
        row = {"entry": replace(entry, surface=None), "surface": entry.surface, "response": each.response}
        upsert(connection, entries, conversation_id=stored.id, number=entry.number, revision=revision, **row)
        length = max(length, entry.number + 1)
    if is_news:
        changes |= {"revision": revision, "length": length, "updated_at": time.time()}
        announce(connection, topic(stored.id))
    connection.execute(_UPDATE, {"conversation": stored.id, **changes})
    return replace(stored, **changes)


def add(connection: Connection, stored: Stored) -> None:
    connection.execute(conversations.insert(), asdict(stored))


def entries_from(connection: Connection, conversation_id: str, first: int) -> list[EntryRow]:
    """Read the entries from a number on, without their surfaces."""
    rows = connection.execute(_LATEST, {"conversation": conversation_id, "first": first})
    return [EntryRow(msgspec.convert(entry, Entry), response) for entry, response in rows]


def changed_since(connection: Connection, conversation_id: str, revision: int) -> list[Entry]:
    rows = connection.execute(_CHANGED, {"conversation": conversation_id, "after": revision})
    found = (replace(msgspec.convert(entry, Entry), surface=surface) for entry, surface in rows)
    return sorted(found, key=lambda entry: entry.number)


def resume_connected(connection: Connection, upstream: str, user_id: str) -> None:
    """Schedule a person's turns that wait for them to connect their account at a server."""
    paused = select(conversations.c.id).filter_by(user_id=user_id, status="waiting", connect_to=upstream)
    for conversation_id in connection.scalars(paused).all():
        schedule(connection, Job("turn", conversation_id))


def _stored(row: Any) -> Stored | None:
    return None if row is None else msgspec.convert(row, Stored)
