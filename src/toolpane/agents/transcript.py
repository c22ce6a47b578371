"""Stored conversations and their entries."""

import time
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, Text, bindparam, select, type_coerce, update

from toolpane import jsontext
from toolpane.store.database import upsert
from toolpane.store.database.signals import announce
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Job, schedule
from toolpane.store.tables import conversations, entries

# `waiting` is for an ask or a connection. A message can be sent in any status but `running`.
Status = Literal["idle", "running", "waiting"]
# `deferred` is a call whose ask the conversation has gone on without.
EntryStatus = Literal[
    "queued", "running", "waiting", "connect", "deferred", "done", "failed", "cancelled", "interrupted", "removed"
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
    # Why a reply that is running is held up.
    delay: str = ""
    # Whether its arguments, its result or the model's whole reply hold a secret.
    has_secrets: bool = False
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
    # Whether it takes up the ask of an earlier call that was deferred.
    is_sequel: bool = False

    @property
    def is_open(self) -> bool:
        return self.kind == "call" and self.status in ("queued", "running", "waiting", "connect")

    @property
    def is_shown(self) -> bool:
        return self.status != "removed" and (self.kind != "assistant" or bool(self.text.strip() or self.delay))


class Conversation(Struct, frozen=True, kw_only=True):
    id: str
    site_id: str
    agent_id: str
    # The start of its first message, until it is renamed.
    title: str
    status: Status
    updated_at: float
    # Grows with each change.
    revision: int
    # The asks that it has gone on without, each with the number of its call's entry.
    deferred: dict[str, int] | None = None


class Turn(Struct, kw_only=True):
    """What a turn carries across a pause."""

    # The message that it answers. Calls that were open before that one are given up.
    start: int = 0
    text: str = ""
    picked: tuple[str, ...] = ()
    uses_model: bool = True
    steps: int = 0
    tokens: int = 0
    # The entries of the reply that is being retried. They go once there is a new one.
    replaces: tuple[int, ...] = ()
    # The idempotency keys of the requests that began this turn and the last few.
    keys: tuple[str, ...] = ()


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
    # Of an entry with secrets, the fields that people see otherwise.
    masked: dict[str, Any] | None = None

    def mask(self, **shown: Any) -> None:
        """Have it stored encrypted, and shown with these fields."""
        self.entry, self.masked = replace(self.entry, has_secrets=True), (self.masked or {}) | shown

    @property
    def has_lost_secrets(self) -> bool:
        """Whether it comes from a backup that was restored without its key."""
        return self.entry.has_secrets and self.masked is None


# A call's arguments keep every digit.
_decode_entry = msgspec.json.Decoder(Entry, float_hook=jsontext.read_number).decode
_decode_row = msgspec.json.Decoder(EntryRow, float_hook=jsontext.read_number).decode

_GET = select(conversations).where(conversations.c.id == bindparam("conversation"))
_LOCK = _GET.with_for_update()
_UPDATE = update(conversations).where(conversations.c.id == bindparam("conversation"))
_OURS = entries.c.conversation_id == bindparam("conversation")
_ENTRY = type_coerce(entries.c.entry, Text)
_RANGE = (
    select(_ENTRY, entries.c.response, entries.c.sealed)
    .where(_OURS, entries.c.number.between(bindparam("first"), bindparam("last")))
    .order_by(entries.c.number)
)
_CHANGED = select(_ENTRY, entries.c.surface).where(_OURS, entries.c.revision > bindparam("after"))


def topic(conversation_id: str) -> str:
    return f"chat:{conversation_id}"


def get(connection: Connection, conversation_id: str) -> Stored | None:
    return _stored(connection.execute(_GET, {"conversation": conversation_id}).mappings().first())


def lock(connection: Connection, conversation_id: str) -> Stored | None:
    """Read a conversation, and keep other workers from changing it or its entries until this transaction ends."""
    return _stored(connection.execute(_LOCK, {"conversation": conversation_id}).mappings().first())


def change(connection: Connection, stored: Stored, /, **changes: Any) -> Stored:
    """Change a locked conversation, and wake its readers if there is something to see."""
    if changes.get("status", stored.status) != stored.status or changes.keys() & {"connect_to", "length", "title"}:
        changes = {"revision": stored.revision + 1, "updated_at": time.time()} | changes
        announce(connection, topic(stored.id))
    connection.execute(_UPDATE, {"conversation": stored.id, **changes})
    return replace(stored, **changes)


def write(connection: Connection, vault: Vault, stored: Stored, rows: Iterable[EntryRow], /, **changes: Any) -> Stored:
    """Write entries of a locked conversation, with their secrets encrypted, and then `change` it."""
    for each in rows:
        entry = replace(each.entry, surface=None)
        columns: dict[str, Any] = {"entry": entry, "response": each.response, "sealed": None}
        if each.masked is not None:
            sealed = vault.seal(connection, jsontext.dumps(replace(each, entry=entry)), "entry", stored.id)
            columns = {"entry": replace(entry, **each.masked), "response": None, "sealed": sealed}
        columns |= {"surface": each.entry.surface, "revision": stored.revision + 1}
        upsert(connection, entries, conversation_id=stored.id, number=entry.number, **columns)
        changes["length"] = max(changes.get("length", stored.length), entry.number + 1)
    return change(connection, stored, **changes)


def add(connection: Connection, stored: Stored) -> None:
    connection.execute(conversations.insert(), asdict(stored))


def entries_between(
    connection: Connection, vault: Vault, conversation_id: str, first: int, last: int
) -> list[EntryRow]:
    """Read a range of entries, with their secrets and without their surfaces."""
    rows = connection.execute(_RANGE, {"conversation": conversation_id, "first": first, "last": last})
    return [
        _decode_row(vault.open(sealed, "entry", conversation_id))
        if sealed
        else EntryRow(_decode_entry(entry), response)
        for entry, response, sealed in rows
    ]


def mentions(connection: Connection, conversation_id: str, words: str) -> bool:
    """Whether a message or a reply holds these casefolded words."""
    found = map(_decode_entry, connection.scalars(select(_ENTRY).where(_OURS), {"conversation": conversation_id}).all())
    return any(each.kind in ("user", "assistant") and words in each.text.casefold() for each in found)


def changed_since(connection: Connection, conversation_id: str, revision: int) -> list[Entry]:
    """Read entries as people see them."""
    rows = connection.execute(_CHANGED, {"conversation": conversation_id, "after": revision})
    found = (replace(_decode_entry(entry), surface=surface) for entry, surface in rows)
    return sorted(found, key=lambda entry: entry.number)


def resume_connected(connection: Connection, upstream: str, user_id: str) -> None:
    """Schedule a person's turns that wait for them to connect their account at a server."""
    paused = select(conversations.c.id).filter_by(user_id=user_id, status="waiting", connect_to=upstream)
    for conversation_id in connection.scalars(paused).all():
        if (stored := lock(connection, conversation_id)) and stored.status == "waiting":
            schedule(connection, Job("turn", change(connection, stored, status="running").id))


def _stored(row: Any) -> Stored | None:
    return None if row is None else msgspec.convert(row, Stored)
