"""Secrets, encrypted with a key that the database never holds."""

from __future__ import annotations

import hmac
import os
import re
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, Connection, delete, select

from toolpane import jsontext
from toolpane.errors import Refused
from toolpane.store.database import Database, upsert
from toolpane.store.tables import secrets

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MAX_CHARACTERS = 100_000

_NAME = re.compile(r"[^\0-\x1f]{1,500}")
_NONCE_BYTES = 12


class Vault:
    def __init__(self, database: Database, key: str) -> None:
        self.database = database
        self._key = key

    def of(self, site_id: str, holder: str) -> Secrets:
        """`holder` is an app's name, or a name with a colon for something that is not an app."""
        return Secrets(self, site_id, holder)

    def seal(self, value: str, *address: str) -> bytes:
        """The address is authenticated with the value, so a row copied to another site will not open."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value.encode(), jsontext.encode(address))

    def open(self, sealed: bytes, *address: str) -> str:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], jsontext.encode(address)).decode()

    @cached_property
    def _cipher(self) -> AESGCM:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(hmac.digest(self._key.encode(), b"secrets", "sha256"))


class Secrets:
    """Those of one holder in one site. The sync methods are for use inside a larger transaction."""

    def __init__(self, vault: Vault, site_id: str, holder: str) -> None:
        self._vault = vault
        self._address = (site_id, holder)

    async def get(self, name: str, default: str | None = None) -> str | None:
        value = await self._vault.database.read(self.read, name)
        return default if value is None else value

    async def set(self, name: str, value: str) -> None:
        await self._vault.database.write(self.write, name, value)

    async def delete(self, name: str) -> bool:
        return await self._vault.database.write(self.remove, name)

    def read(self, connection: Connection, name: str) -> str | None:
        sealed = connection.scalar(select(secrets.c.sealed).where(self._ours(), secrets.c.name == name))
        return None if sealed is None else self._vault.open(sealed, *self._address, name)

    def names(self, connection: Connection) -> list[str]:
        return sorted(connection.scalars(select(secrets.c.name).where(self._ours())))

    def write(self, connection: Connection, name: str, value: str) -> None:
        if not _NAME.fullmatch(name) or len(value) > MAX_CHARACTERS:
            raise Refused(f"A secret has a name of 1 to 500 characters, and a value of up to {MAX_CHARACTERS:,}.")
        site_id, holder = self._address
        sealed = self._vault.seal(value, site_id, holder, name)
        upsert(connection, secrets, site_id=site_id, holder=holder, name=name, sealed=sealed)

    def remove(self, connection: Connection, name: str) -> bool:
        return connection.execute(delete(secrets).where(self._ours(), secrets.c.name == name)).rowcount == 1

    def _ours(self) -> ColumnElement[bool]:
        return (secrets.c.site_id == self._address[0]) & (secrets.c.holder == self._address[1])
