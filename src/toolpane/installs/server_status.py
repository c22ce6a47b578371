"""What workers have seen of an app's MCP server. It lies in the app's storage, which no code of such an app uses."""

import time

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from toolpane import jsontext
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.store.database import upsert
from toolpane.store.database.signals import announce
from toolpane.store.tables import storage


class Failure(Struct, frozen=True):
    at: float
    cause: str
    # The last that the server wrote to its standard error.
    lines: list[str]


class Status(Struct, frozen=True):
    """When a process or a session last started, and last failed, for anyone in the site."""

    started_at: float | None
    failure: Failure | None

    @property
    def is_failing(self) -> bool:
        return self.failure is not None and self.failure.at >= (self.started_at or 0)


def status_of(connection: Connection, site_id: str, app: str) -> Status:
    started_at, failure = (_read(connection, site_id, app, key) for key in ("server started", "server failed"))
    return Status(msgspec.json.decode(started_at), msgspec.json.decode(failure, type=Failure | None))


def note_start(connection: Connection, site_id: str, app: str) -> None:
    _write(connection, site_id, app, "server started", time.time())


def note_failure(connection: Connection, site_id: str, app: str, failure: Failure) -> None:
    _write(connection, site_id, app, "server failed", failure)


def withheld_tools(connection: Connection, site_id: str, app: str, version: str) -> frozenset[str]:
    """Name the tools that the server no longer lists as this version has pinned them."""
    return frozenset(msgspec.json.decode(_read(connection, site_id, app, f"withheld {version}")) or ())


def note_withheld(connection: Connection, site_id: str, app: str, version: str, names: frozenset[str]) -> None:
    if names != withheld_tools(connection, site_id, app, version):
        _write(connection, site_id, app, f"withheld {version}", sorted(names))
        announce(connection, ACCESS_CHANGED)


def _read(connection: Connection, site_id: str, app: str, key: str) -> str:
    return connection.scalar(select(storage.c.value).filter_by(site_id=site_id, app=app, key=key)) or "null"


def _write(connection: Connection, site_id: str, app: str, key: str, value: object) -> None:
    upsert(connection, storage, site_id=site_id, app=app, key=key, value=jsontext.dumps(value), expires_at=None)
