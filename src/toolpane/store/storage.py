"""`context.storage`: JSON values by key, one store for each site and app."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from sqlalchemy import Connection, Row, bindparam, delete, or_, select, update

from toolpane import jsontext
from toolpane.errors import ToolError
from toolpane.store.database import Database, insert_new, upsert
from toolpane.store.tables import storage

MAX_KEY = 500
MAX_VALUE_BYTES = 5_000_000
MAX_PAGE = 10_000

_OURS = (storage.c.site_id == bindparam("site")) & (storage.c.app == bindparam("of"))
_ROW = _OURS & (storage.c.key == bindparam("at"))
_GET = select(storage.c.value, storage.c.expires_at).where(_ROW)
_DELETE = delete(storage).where(_ROW)
_SWAP = update(storage).where(_ROW, storage.c.value == bindparam("old"))

_updating: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()


class Storage:
    def __init__(self, database: Database, site_id: str, app: str) -> None:
        self._database = database
        self._site_id = site_id
        self._app = app

    async def get(self, key: str, default: Any = None) -> Any:
        row = await self._database.read(_get, self._address(key))
        return msgspec.json.decode(row.value) if row and _alive(row) else default

    async def set(self, key: str, value: Any, *, ttl: float | None = None) -> None:
        """Store the value, for `ttl` seconds if given. It is on disk when this returns."""
        await self._database.write(upsert, storage, **self._row(key, value), expires_at=_expiry(ttl))

    async def delete(self, key: str) -> None:
        address = self._address(key)
        await self._database.write(lambda connection: connection.execute(_DELETE, address).close())

    async def query(self, prefix: str = "", *, after: str = "", limit: int | None = None) -> dict[str, Any]:
        """The entries whose keys start with `prefix`, in key order. Page with `limit` and `after`."""
        if limit is not None and not 0 < limit <= MAX_PAGE:
            raise ToolError(f"A storage query's limit must be from 1 to {MAX_PAGE:,}.")
        rows = await self._database.scan(self._query, prefix, after, limit or MAX_PAGE + 1)
        if len(rows) > MAX_PAGE:
            raise ToolError(f"Over {MAX_PAGE:,} stored keys match. Page through them with `limit` and `after`.")
        return {key: msgspec.json.decode(value) for key, value in rows}

    async def update(
        self,
        key: str,
        change: Callable[[Any], Any],
        default: Any = None,
        *,
        ttl: Callable[[Any], float | None] | None = None,
    ) -> Any:
        """Store and return `change(current value)`, with no other write in between.

        `change` runs again if another worker wrote first, so it should only compute. `ttl(new value)` gives
        its seconds to live. Without it, the value expires when the old one would have.
        """
        address = self._address(key)
        # Without the lock, each of N waiting updates would retry up to N times.
        async with _updating.setdefault((self._database, *address.values()), asyncio.Lock()):
            while True:
                old = await self._database.read(_get, address)
                current = old.value if old and _alive(old) else jsontext.encode(default)
                value = change(msgspec.json.decode(current))
                expires_at = _expiry(ttl(value)) if ttl else old.expires_at if old and _alive(old) else None
                if await self._database.write(_swap, address, old, self._row(key, value) | {"expires_at": expires_at}):
                    return value

    async def transact(self, entries: Iterable[tuple[str, Any, float | None]], deleted: Iterable[str] = ()) -> None:
        """Store each `(key, value, ttl)` and delete each key, all or nothing."""
        rows = [self._row(key, value) | {"expires_at": _expiry(ttl)} for key, value, ttl in entries]
        await self._database.write(_transact, rows, [self._address(key) for key in deleted])

    def _query(self, connection: Connection, prefix: str, after: str, limit: int) -> list[Any]:
        key, expires_at = storage.c.key, storage.c.expires_at
        statement = (
            select(key, storage.c.value)
            .where(_OURS, key >= prefix, key <= prefix + "\U0010ffff", key > after)
            .where(or_(expires_at.is_(None), expires_at > time.time()))
            .order_by(key)
            .limit(limit)
        )
        return list(connection.execute(statement, {"site": self._site_id, "of": self._app}))

    def _address(self, key: str) -> dict[str, str]:
        return {"site": self._site_id, "of": self._app, "at": _checked(key)}

    def _row(self, key: str, value: Any) -> dict[str, Any]:
        encoded = jsontext.encode(value)
        if len(encoded) > MAX_VALUE_BYTES:
            raise ToolError(f"The value to store is over the limit of {MAX_VALUE_BYTES:,} bytes.")
        return {"site_id": self._site_id, "app": self._app, "key": _checked(key), "value": encoded.decode()}


def is_key(key: object) -> bool:
    return isinstance(key, str) and 0 < len(key) <= MAX_KEY and "\0" not in key


def _expiry(ttl: float | None) -> float | None:
    return None if ttl is None else time.time() + ttl


def _checked(key: str) -> str:
    if not is_key(key):
        raise ToolError(f"A storage key must be text of 1 to {MAX_KEY} characters, with no NUL.")
    return key


def _get(connection: Connection, address: dict[str, str]) -> Row[Any, Any] | None:
    return connection.execute(_GET, address).first()


def _alive(row: Row[Any, Any]) -> bool:
    return row.expires_at is None or row.expires_at > time.time()


def _swap(connection: Connection, address: dict[str, str], old: Row[Any, Any] | None, new: dict[str, Any]) -> bool:
    if old is None:
        return insert_new(connection, storage, **new)
    changes = {"value": new["value"], "expires_at": new["expires_at"]}
    return connection.execute(_SWAP, {**address, "old": old.value, **changes}).rowcount == 1


def _transact(connection: Connection, rows: list[dict[str, Any]], deleted: list[dict[str, str]]) -> None:
    for row in rows:
        upsert(connection, storage, **row)
    for address in deleted:
        connection.execute(_DELETE, address)
