"""The events of one workspace in one site, kept for as long as a run may still wait for one.

They are rows of `storage`, under a holder that is no app's name. A payload may hold a secret, so each is sealed.
"""

import time
from base64 import b64decode, b64encode
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Connection, Text, cast, delete, insert, select, update

from toolpane import jsontext
from toolpane.errors import ToolError
from toolpane.store.database import insert_new
from toolpane.store.database.signals import announce, until
from toolpane.store.encryption.vault import Vault
from toolpane.store.storage import MAX_VALUE_BYTES
from toolpane.store.tables import storage

KEEP_SECONDS = 900

_PAGE = 100
# Sorts before every number.
_COUNTER = "#"
_HOLDER = ":events"

# Picks the rows of `storage` that are events, of any workspace.
IS_EVENT = storage.c.app.endswith(_HOLDER) & (storage.c.key != _COUNTER)


class Events:
    def __init__(self, vault: Vault, site_id: str, app: str) -> None:
        self._vault = vault
        self._database = vault.database
        self._address = {"site_id": site_id, "app": app + _HOLDER}
        self._ours = (storage.c.site_id == site_id) & (storage.c.app == self._address["app"])
        self._topic = _topic(site_id, app)

    async def publish(self, event: Any) -> int:
        """Returns the event's number."""
        if len(text := jsontext.dumps(event)) > MAX_VALUE_BYTES:
            raise ToolError(f"The event is over the limit of {MAX_VALUE_BYTES:,} characters.")
        return await self._database.write(self._append, text)

    async def last(self) -> int:
        query = select(storage.c.value).where(self._ours, storage.c.key == _COUNTER)
        return int(await self._database.read(lambda connection: connection.scalar(query)) or 0)

    async def after(self, number: int, seconds: float) -> dict[int, Any]:
        """The next events by their numbers. If there are none, it waits until some worker may have added one."""
        with self._database.signals.watch(self._topic) as added:
            rows = await self._database.read(self._after, number)
            if not rows and seconds and await until(added, seconds):
                rows = await self._database.read(self._after, number)
        return {int(key): msgspec.json.decode(self._vault.open(b64decode(value), self._topic)) for key, value in rows}

    def _append(self, connection: Connection, text: str) -> int:
        sealed = b64encode(self._vault.seal(connection, text, self._topic)).decode()
        insert_new(connection, storage, **self._address, key=_COUNTER, value="0")
        # The counter's row stays locked until the commit, so events commit in the order of their numbers.
        following = cast(cast(storage.c.value, BigInteger) + 1, Text)
        counted = update(storage).where(self._ours, storage.c.key == _COUNTER).values(value=following)
        number, now = int(connection.execute(counted.returning(storage.c.value)).scalar_one()), time.time()
        row = {"key": _key(number), "value": sealed, "expires_at": now + KEEP_SECONDS}
        connection.execute(insert(storage), self._address | row)
        if number % _PAGE == 0:
            connection.execute(delete(storage).where(self._ours, storage.c.expires_at < now))
        announce(connection, self._topic)
        return number

    def _after(self, connection: Connection, number: int) -> list[Any]:
        query = select(storage.c.key, storage.c.value).where(self._ours, storage.c.key > _key(number))
        return list(connection.execute(query.order_by(storage.c.key).limit(_PAGE)))


def resealed(connection: Connection, vault: Vault, site_id: str, holder: str, value: str) -> str:
    topic = _topic(site_id, holder.removesuffix(_HOLDER))
    return b64encode(vault.reseal(connection, b64decode(value), topic)).decode()


def _topic(site_id: str, app: str) -> str:
    return f"events:{site_id}:{app}"


def _key(number: int) -> str:
    return f"{number:016}"
