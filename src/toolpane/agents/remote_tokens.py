"""Keeps what the MCP client's OAuth stores, as secrets of one remote server."""

import time

from mcp.client.oauth import StoreKey
from sqlalchemy import Connection

from toolpane.sites.authority import lock_site
from toolpane.sites.members import OAUTH
from toolpane.store.encryption.vault import Vault

_PENDING = OAUTH + "pending_authorization/"


class TokenStore:
    """Each value is stored after its expiry and a space."""

    def __init__(self, vault: Vault, site_id: str, app: str) -> None:
        self._database, self._site_id, self._secrets = vault.database, site_id, vault.of(site_id, app)

    async def get(self, key: StoreKey, /) -> str | None:
        return await self._database.read(self._read, _name(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        stored = None if value is None else f"{'inf' if ttl is None else time.time() + ttl} {value}"
        return await self._database.write(self._swap, _name(key), expected, stored)

    def _read(self, connection: Connection, name: str) -> str | None:
        expires_at, _, value = (self._secrets.read(connection, name) or "0").partition(" ")
        return value if float(expires_at) > time.time() else None

    def _swap(self, connection: Connection, name: str, expected: str | None, stored: str | None) -> bool:
        lock_site(connection, self._site_id)  # a row that is not there yet cannot be locked
        if self._read(connection, name) != expected:
            return False
        if name.startswith(_PENDING):
            self._forget_abandoned(connection)
        if stored is None:
            self._secrets.remove(connection, name)
        else:
            self._secrets.write(connection, name, stored)
        return True

    def _forget_abandoned(self, connection: Connection) -> None:
        for name in self._secrets.names(connection):
            if name.startswith(_PENDING) and self._read(connection, name) is None:
                self._secrets.remove(connection, name)


def _name(key: StoreKey) -> str:
    return f"{OAUTH}{key.context.user_id}/{key}" if key.context else f"{OAUTH}{key}"
