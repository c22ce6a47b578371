"""Keeps what the MCP client's OAuth stores, as secrets of one remote server."""

from mcp.client.oauth import StoreKey
from sqlalchemy import Connection

from toolpane.sites.authority import lock_site
from toolpane.sites.members import OAUTH
from toolpane.store.encryption.vault import Vault

_PENDING = OAUTH + "pending_authorization/"


class TokenStore:
    def __init__(self, vault: Vault, site_id: str, upstream: str) -> None:
        self._database, self._site_id, self._secrets = vault.database, site_id, vault.of(site_id, upstream)

    async def get(self, key: StoreKey, /) -> str | None:
        value: str | None = await self._database.read(self._secrets.read_json, _name(key))
        return value

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        return await self._database.write(self._swap, _name(key), expected, value, ttl)

    def _swap(
        self, connection: Connection, name: str, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        lock_site(connection, self._site_id)  # a row that is not there yet cannot be locked
        if self._secrets.read_json(connection, name) != expected:
            return False
        if name.startswith(_PENDING):
            self._forget_abandoned(connection)
        if value is None:
            self._secrets.remove(connection, name)
        else:
            self._secrets.write_json(connection, name, value, ttl)
        return True

    def _forget_abandoned(self, connection: Connection) -> None:
        for name in self._secrets.names(connection):
            if name.startswith(_PENDING) and self._secrets.read_json(connection, name) is None:
                self._secrets.remove(connection, name)


def _name(key: StoreKey) -> str:
    return f"{OAUTH}{key.context.user_id}/{key}" if key.context else f"{OAUTH}{key}"
