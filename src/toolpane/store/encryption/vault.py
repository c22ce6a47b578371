"""Encrypts and decrypts with a key that the database never holds, and stores named secrets that way."""

from __future__ import annotations

import contextlib
import hmac
import logging
import os
import re
import time
from collections import deque
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, select

from toolpane import jsontext
from toolpane.errors import Refused, Unavailable
from toolpane.store.database import Database, insert_new, upsert
from toolpane.store.database.signals import until
from toolpane.store.encryption.keys import FILE_NAME, ID_BYTES, Keys, key_id
from toolpane.store.server_metadata import KEY_ID, get_metadata
from toolpane.store.tables import secrets, server_metadata

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MAX_OPENED = 2000
MAX_CHARACTERS = 100_000
VARIABLE_PREFIX = "TOOLPANE_APP_SECRET_"
KEY_CHANGED = "key"
# Starts the name of server metadata that is encrypted.
SEALED_METADATA = "sealed "

_NONCE_BYTES = 12
_IN_USE = select(server_metadata.c.value).where(server_metadata.c.name == KEY_ID).with_for_update(read=True)
_NAME = re.compile(r"[^\0-\x1f]{1,500}")

log = logging.getLogger("toolpane")


class Vault:
    def __init__(self, database: Database, keys: Keys, *, local: bool = False) -> None:
        self.database = database
        self.keys = keys
        # Whether a secret that has no value may come from the environment.
        self.local = local
        # The secrets that this worker has read lately, for the log to mask.
        self.opened: deque[str] = deque(maxlen=MAX_OPENED)
        self._in_use = key_id(keys.own)

    @property
    def key(self) -> str:
        """The key in use, which is also the one to sign with."""
        return self.keys.require(self._in_use)

    def of(self, site_id: str, holder: str) -> Secrets:
        """Return a holder's secrets: an app's name, or a name with a colon for something that is not an app."""
        return Secrets(self, site_id, holder)

    def of_app(self, site_id: str, app: str) -> Secrets:
        """Get the secrets that an app's code reads. On an author's machine, they may come from the environment."""
        return Secrets(self, site_id, app, from_environment=self.local)

    def seal(self, connection: Connection, value: str, *address: str) -> bytes:
        """Encrypt a value. `rotation` must know of every place where it is kept.

        The address is authenticated with the value, so a row copied to another site will not open.
        """
        # The lock keeps a rotation from passing over a value that has yet to commit.
        in_use, nonce = connection.scalar(_IN_USE) or self._in_use, os.urandom(_NONCE_BYTES)
        encrypted = _cipher(self.keys.require(in_use)).encrypt(nonce, value.encode(), jsontext.encode(address))
        return bytes.fromhex(in_use) + nonce + encrypted

    def open(self, sealed: bytes, *address: str) -> str:
        key, rest = self.keys.require(sealed[:ID_BYTES].hex()), sealed[ID_BYTES:]
        return _cipher(key).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], jsontext.encode(address)).decode()

    def reseal(self, connection: Connection, sealed: bytes, *address: str) -> bytes:
        return self.seal(connection, self.open(sealed, *address), *address)

    def get_metadata(self, connection: Connection, name: str) -> str | None:
        """Return a secret of the server's own, which belongs to no site."""
        sealed = get_metadata(connection, SEALED_METADATA + name)
        return sealed and self.open(bytes.fromhex(sealed), SEALED_METADATA + name)

    def add_metadata(self, connection: Connection, name: str, value: str) -> None:
        """Store a secret of the server's own, unless it is there already."""
        sealed = self.seal(connection, value, SEALED_METADATA + name)
        insert_new(connection, server_metadata, name=SEALED_METADATA + name, value=sealed.hex())

    async def check_key(self) -> None:
        """Refuse to start with the wrong key, with which the server would fail on each secret."""
        if not await self.database.read(get_metadata, KEY_ID):
            await self.database.write(insert_new, server_metadata, name=KEY_ID, value=self._in_use)
        await self._learn_key()
        if not self.keys.find(self._in_use):
            raise Refused(
                f"This data was encrypted with a key that this server lacks, whose id is {self._in_use}. "
                f"Set TOOLPANE_SECRET_KEY to that key, or put its file back as {self.keys.folder / FILE_NAME}. "
                "If it is lost for good, `toolpane key reset` deletes the secrets and keeps all else."
            )

    async def follow_key(self) -> None:
        """Keep track of which key is in use, until cancelled."""
        with self.database.signals.watch(KEY_CHANGED) as changed:
            while True:
                before = self._in_use
                with contextlib.suppress(Unavailable):
                    await self._learn_key()
                if (key := self._in_use) != before and not self.keys.find(key):
                    log.error("This node lacks the new key %s. Restart it with that as TOOLPANE_SECRET_KEY.", key)
                await until(changed, 60)

    async def _learn_key(self) -> None:
        in_use = await self.database.read(get_metadata, KEY_ID)
        self._in_use = in_use or self._in_use


@cache
def _cipher(key: str) -> AESGCM:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(key.encode(), b"secrets", "sha256"))


class Secrets:
    """The secrets of one holder in one site. The sync methods are for use inside a larger transaction."""

    def __init__(self, vault: Vault, site_id: str, holder: str, *, from_environment: bool = False) -> None:
        self._from_environment = from_environment
        self._vault = vault
        self._address = (site_id, holder)

    async def get(self, name: str, default: str | None = None) -> str | None:
        value = await self._vault.database.read(self.read, name)
        if value is None and self._from_environment:
            variable = self.variable(name)
            if (value := os.getenv(variable, default)) is None:
                log.warning("A secret has no value. Give it one in the environment variable %s.", variable)
        return default if value is None else value

    @staticmethod
    def variable(name: str) -> str:
        """Name the environment variable from which an author's machine takes a secret."""
        return VARIABLE_PREFIX + re.sub("[^A-Z0-9]", "_", name.upper())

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
        variables = os.environ.items() if self._from_environment else ()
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
