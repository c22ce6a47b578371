"""Stored asks."""

import time
from typing import Any, Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, func, insert, select, update

from toolpane.errors import NotFound
from toolpane.store.audit import Record, append
from toolpane.store.database.signals import announce
from toolpane.store.tables import asks

Status = Literal["pending", "running", "answered", "expired", "cancelled", "failed", "interrupted"]


class Answer(Struct, frozen=True, kw_only=True):
    name: str
    component_id: str
    data_model: dict[str, Any]
    at: float
    # Who gave it. A Loader's outcome has nobody.
    user_id: str | None = None
    email: str | None = None
    verified: bool = False


class LoaderState(Struct, frozen=True, kw_only=True):
    next_poll_at: float = 0
    failures: int = 0
    response: dict[str, Any] | None = None
    error: str | None = None


class Ask(Struct, frozen=True, kw_only=True):
    id: str
    site_id: str
    app: str
    version: str
    tool: str
    caller_id: str
    caller_email: str
    external: bool
    title: str
    status: Status
    created_at: float
    expires_at: float
    # As the person sees it: without `on_action`, `state` and `answered_by`.
    surface: dict[str, Any]
    # What the tool told the model beside the surface.
    content: list[dict[str, Any]]
    answered_by: str | None = None
    on_action: str | None = None
    # An approval keeps here who has approved the call so far.
    state: Any = None
    # The frozen arguments. Only an approval has them.
    arguments: dict[str, Any] | None = None
    fingerprint: str | None = None
    due_at: float | None = None
    lease: str | None = None
    started_at: float | None = None
    closed_at: float | None = None
    answerer_id: str | None = None
    answer: Answer | None = None
    loaders: dict[str, LoaderState] | None = None
    result: dict[str, Any] | None = None
    next_id: str | None = None
    # Whether nobody in the site may answer it. Members come and go, so this is looked up and never stored.
    is_stranded: bool = False

    @property
    def is_approval(self) -> bool:
        return self.arguments is not None

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "running")

    @property
    def needs_server(self) -> bool:
        """Whether an answer counts only if this server hears it."""
        return bool(self.on_action or self.answered_by)


_COLUMNS = [str(column.name) for column in asks.columns]
_GET = select(asks).where(asks.c.id == bindparam("ask"))
_LOCK = _GET.with_for_update()
_INSERT = insert(asks)
_UPDATE = update(asks).where(asks.c.id == bindparam("ask"))
_CLOSE = _UPDATE.where(asks.c.status == "pending")
_PENDING = select(func.count()).where(asks.c.caller_id == bindparam("user"), asks.c.status == "pending")
_DUE = select(asks.c.id).where(asks.c.due_at <= bindparam("now")).order_by(asks.c.due_at).limit(200)


def ask_topic(ask_id: str) -> str:
    return f"ask:{ask_id}"


def inbox_topic(site_id: str) -> str:
    return f"inbox:{site_id}"


def record_of(ask: Ask, actor: str, door: str, event: str, outcome: str = "ok", detail: str | None = None) -> Record:
    where = (ask.app, ask.version, ask.tool)
    return Record(time.time(), ask.site_id, actor, door, event, *where, outcome, None, ask.id, detail)


def get(connection: Connection, ask_id: str) -> Ask | None:
    return _ask(connection.execute(_GET, {"ask": ask_id}).first())


def lock(connection: Connection, ask_id: str) -> Ask:
    """The ask as it is now. No other worker can change it until this transaction ends."""
    if ask := _ask(connection.execute(_LOCK, {"ask": ask_id}).first()):
        return ask
    raise NotFound("This ask has been deleted.")


def with_fingerprint(connection: Connection, fingerprint: str) -> Ask | None:
    return _ask(connection.execute(select(asks).where(asks.c.fingerprint == fingerprint)).first())


def count_pending(connection: Connection, user_id: str) -> int:
    return connection.execute(_PENDING, {"user": user_id}).scalar_one()


def due(connection: Connection, now: float) -> list[str]:
    return list(connection.scalars(_DUE, {"now": now}))


def add(connection: Connection, ask: Ask) -> None:
    connection.execute(_INSERT, {name: value for name in _COLUMNS if (value := getattr(ask, name)) is not None})
    announce(connection, inbox_topic(ask.site_id))


def change(connection: Connection, ask: Ask, /, **changes: Any) -> Ask:
    """Change a locked ask, and wake those who watch it."""
    connection.execute(_UPDATE, {"ask": ask.id, **changes})
    if "status" in changes:
        announce(connection, ask_topic(ask.id), inbox_topic(ask.site_id))
    elif "loaders" in changes:
        announce(connection, ask_topic(ask.id))
    return msgspec.structs.replace(ask, **changes)


def close(connection: Connection, ask: Ask, status: Status, record: Record, /, **changes: Any) -> Ask | None:
    """End an ask if it is still pending, and audit that. Of all who try, one gets it back."""
    changes = {"status": status, "closed_at": time.time(), "due_at": None, "fingerprint": None} | changes
    if not connection.execute(_CLOSE, {"ask": ask.id, **changes}).rowcount:
        return None
    append(connection, record)
    announce(connection, ask_topic(ask.id), inbox_topic(ask.site_id))
    return msgspec.structs.replace(ask, **changes)


def cancel(connection: Connection, ask: Ask, record: Record, reason: str) -> Ask | None:
    """Withdraw a pending ask, and tell its caller why."""
    result = {"content": [{"type": "text", "text": reason}], "is_error": True}
    return close(connection, ask, "cancelled", record, result=result)


def _ask(row: Any) -> Ask | None:
    return None if row is None else msgspec.convert(dict(zip(_COLUMNS, row, strict=True)), Ask)
