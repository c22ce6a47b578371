"""Named secrets, stored encrypted."""

from __future__ import annotations

import logging
import os
import re
import time
from typing import TYPE_CHECKING, Any

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, select

from toolpane import jsontext
from toolpane.errors import Refused
from toolpane.store.database import upsert
from toolpane.store.tables import secrets

if TYPE_CHECKING:
    from toolpane.store.encryption.vault import Vault

MAX_CHARACTERS = 100_000
VARIABLE_PREFIX = "TOOLPANE_APP_SECRET_"

_NAME = re.compile(r"[^\0-\x1f]{1,500}")

log = logging.getLogger("toolpane")


class Secrets:
    """Those of one holder in one site. The sync methods are for use inside a larger transaction."""

    def __init__(self, vault: Vault, site_id: str, holder: str) -> None:
        self._vault = vault
        self._address = (site_id, holder)

    async def get(self, name: str, default: str | None = None) -> str | None:
        value = await self._vault.database.read(self.read, name)
        if value is None and self._vault.local and ":" not in self._address[1]:
            variable = VARIABLE_PREFIX + re.sub("[^A-Z0-9]", "_", name.upper())
            if (value := os.getenv(variable, default)) is None:
                log.warning("A secret has no value. Give it one in the environment variable %s.", variable)
        return default if value is None else value

    async def set(self, name: str, value: str) -> None:
        await self._vault.database.write(self.write, name, value)

    async def delete(self, name: str) -> bool:
        return await self._vault.database.write(self.remove, name)

    def read(self, connection: Connection, name: str) -> str | None:
        sealed = connection.scalar(select(secrets.c.sealed).where(self._ours(), secrets.c.name == name))
        value = None if sealed is None else self._vault.open(sealed, *self._address, name)
        if value and value not in list(self._vault.opened):
            self._vault.opened.append(value)
        return value

    def read_all(self, connection: Connection) -> dict[str, str]:
        variables = os.environ.items() if self._vault.local else ()
        given = {name.removeprefix(VARIABLE_PREFIX): v for name, v in variables if name.startswith(VARIABLE_PREFIX)}
        return given | {name: self.read(connection, name) or "" for name in self.names(connection)}

    def names(self, connection: Connection) -> list[str]:
        return sorted(connection.scalars(select(secrets.c.name).where(self._ours())))

    def write(self, connection: Connection, name: str, value: str) -> None:
        if not _NAME.fullmatch(name) or len(value) > MAX_CHARACTERS:
            raise Refused(f"A secret has a name of 1 to 500 characters, and a value of up to {MAX_CHARACTERS:,}.")
        site_id, holder = self._address
        sealed = self._vault.seal(connection, value, site_id, holder, name)
        upsert(connection, secrets, site_id=site_id, holder=holder, name=name, sealed=sealed)

    def read_json(self, connection: Connection, name: str, default: Any = None) -> Any:
        """What `write_json` stored, unless it has expired."""
        stored = self.read(connection, name)
        expires_at: Any
        if stored and stored[0] != "[":  # format 0002 kept OAuth tokens so, and a migration has no key to change them
            expires_at, value = stored.split(" ", 1)
        else:
            value, expires_at = msgspec.json.decode(stored) if stored else (default, None)
        return value if expires_at is None or float(expires_at) > time.time() else default

    def write_json(self, connection: Connection, name: str, value: Any, ttl: float | None) -> None:
        self.write(connection, name, jsontext.dumps([value, None if ttl is None else time.time() + ttl]))

    def remove(self, connection: Connection, name: str) -> bool:
        return connection.execute(delete(secrets).where(self._ours(), secrets.c.name == name)).rowcount == 1

    def _ours(self) -> ColumnElement[bool]:
        return (secrets.c.site_id == self._address[0]) & (secrets.c.holder == self._address[1])
