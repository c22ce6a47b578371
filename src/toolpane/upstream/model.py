"""An agent's remote server as it is stored, and what passes between the pipeline and any other server."""

from collections.abc import Callable, Collection
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, delete, select

from toolpane.access import Caller
from toolpane.errors import Refused
from toolpane.store import tables
from toolpane.store.asks import cancel_pending
from toolpane.store.database import upsert
from toolpane.store.encryption.vault import Secrets
from toolpane.store.tables import asks, upstreams

# A Starlette route. Each authorization server gets a path of its own (RFC 9700, section 4.4.2.2).
CALLBACK_PATH = "/chat/connect/{app}/{issuer_hash}"

# The page on which a person connects their account at an installed app's server.
CONNECT_PATH = "/sites/{site}/connect/{app}"

LOG_LEVEL = "io.modelcontextprotocol/logLevel"
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

# Starts the name of the secret that holds a header's value.
_HEADER = "header/"


class NeedsConnection(Refused):
    """The server wants this person to authorize Toolpane. Nothing ran."""

    def __init__(self, message: str, challenge: Any) -> None:
        super().__init__(message)
        # The SDK's `Challenge`. It says where the metadata is, and which scopes to ask for.
        self.challenge = challenge


class Extras(Struct, gc=False):
    """What an MCP client's request passes on to a server: its `_meta`, and who hears the server's log messages."""

    meta: dict[str, Any]
    log: Callable[[dict[str, Any]], None] | None = None


class Relayed(Struct, gc=False):
    """A server's result, as it was sent."""

    method: str
    result: dict[str, Any]


class Upstream(Struct, frozen=True, kw_only=True):
    # It stands where an app's name would.
    name: str
    site_id: str
    agent_id: str
    url: str
    label: str
    headers: tuple[str, ...]
    # Those of its agent.
    author_id: str
    updated_at: float


def find_upstream(connection: Connection, name: str) -> Upstream | None:
    row = name.isprintable() and connection.execute(select(upstreams).filter_by(name=name)).mappings().first()
    return msgspec.convert(row, Upstream) if row else None


def header_values(connection: Connection, stored: Secrets, label: str, given: dict[str, str | None]) -> dict[str, str]:
    """Fill in the stored value of each header that is given as None."""
    values = {}
    for name, new in given.items():
        if (value := new or stored.read(connection, _HEADER + name)) is None:
            raise Refused(f"The header `{name}` of `{label}` needs a value: none is stored for this URL.")
        values[name] = value
    return values


def save_upstream(connection: Connection, stored: Secrets, upstream: Upstream, given: dict[str, str | None]) -> None:
    values = header_values(connection, stored, upstream.label, given)
    for name in stored.names(connection):
        if name.startswith(_HEADER):
            stored.remove(connection, name)
    for name, value in values.items():
        stored.write(connection, _HEADER + name, value)
    upsert(connection, upstreams, **asdict(upstream))


def remove_upstreams(connection: Connection, caller: Caller, agent_id: str, but: Collection[str] = ()) -> None:
    """Remove an agent's servers with their secrets, and cancel the asks that wait to call them."""
    gone = list(set(connection.scalars(select(upstreams.c.name).filter_by(agent_id=agent_id))).difference(but))
    reason = "The agent no longer has this remote server, so nothing ran."
    cancel_pending(connection, caller.user.email, caller.door, reason, asks.c.app.in_(gone))
    for column in (tables.secrets.c.holder, upstreams.c.name):
        connection.execute(delete(column.table).filter_by(site_id=caller.site.id).where(column.in_(gone)))
