"""Encrypts and decrypts, with a key that the database never holds."""

from __future__ import annotations

import contextlib
import hmac
import os
from collections import deque
from functools import cache
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from toolpane import jsontext
from toolpane.errors import Refused, Unavailable
from toolpane.store.database import Database, insert_new
from toolpane.store.database.signals import until
from toolpane.store.encryption.keys import ID_BYTES, Keys, key_id
from toolpane.store.encryption.secrets import Secrets
from toolpane.store.server_metadata import KEY_ID, get_metadata
from toolpane.store.tables import server_metadata

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

MAX_OPENED = 2000
KEY_CHANGED = "key"
# Starts the name of a fact that is encrypted.
SEALED_METADATA = "sealed "

_NONCE_BYTES = 12
_IN_USE = select(server_metadata.c.value).where(server_metadata.c.name == KEY_ID).with_for_update(read=True)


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
        """The one to sign with."""
        return self.keys.named(self._in_use)

    def of(self, site_id: str, holder: str) -> Secrets:
        """`holder` is an app's name, or a name with a colon for something that is not an app."""
        return Secrets(self, site_id, holder)

    def seal(self, connection: Connection, value: str, *address: str) -> bytes:
        """For `secrets` and `events` alone: `rotation` must know of every place where the result is kept.

        The address is authenticated with the value, so a row copied to another site will not open.
        """
        # The lock keeps a rotation from passing over a value that has yet to commit.
        in_use, nonce = connection.scalar(_IN_USE) or self._in_use, os.urandom(_NONCE_BYTES)
        encrypted = _cipher(self.keys.named(in_use)).encrypt(nonce, value.encode(), jsontext.encode(address))
        return bytes.fromhex(in_use) + nonce + encrypted

    def open(self, sealed: bytes, *address: str) -> str:
        key, rest = self.keys.named(sealed[:ID_BYTES].hex()), sealed[ID_BYTES:]
        return _cipher(key).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], jsontext.encode(address)).decode()

    def reseal(self, connection: Connection, sealed: bytes, *address: str) -> bytes:
        return self.seal(connection, self.open(sealed, *address), *address)

    def get_metadata(self, connection: Connection, name: str) -> str | None:
        """A secret of the server's own, which belongs to no site."""
        sealed = get_metadata(connection, SEALED_METADATA + name)
        return sealed and self.open(bytes.fromhex(sealed), SEALED_METADATA + name)

    def add_metadata(self, connection: Connection, name: str, value: str) -> None:
        """One that is there already stays."""
        sealed = self.seal(connection, value, SEALED_METADATA + name)
        insert_new(connection, server_metadata, name=SEALED_METADATA + name, value=sealed.hex())

    async def check_key(self) -> None:
        """With the wrong key, a server would start, and then fail on each secret."""
        if not await self.database.read(get_metadata, KEY_ID):
            await self.database.write(insert_new, server_metadata, name=KEY_ID, value=self._in_use)
        await self._learn_key()
        if not self.keys.find(self._in_use):
            raise Refused(
                f"This data was encrypted with another key, whose id is {self._in_use}. "
                "Set TOOLPANE_SECRET_KEY to that key, or put its `secret.key` back into the data folder."
            )

    async def follow_key(self) -> None:
        """Runs until it is cancelled."""
        with self.database.signals.watch(KEY_CHANGED) as changed:
            while True:
                with contextlib.suppress(Unavailable):
                    await self._learn_key()
                    self.keys.named(self._in_use)  # so that the log tells of a missing key before a caller does
                await until(changed, 60)

    async def _learn_key(self) -> None:
        in_use = await self.database.read(get_metadata, KEY_ID)
        self._in_use = in_use or self._in_use


@cache
def _cipher(key: str) -> AESGCM:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(key.encode(), b"secrets", "sha256"))
