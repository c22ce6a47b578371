"""The key that signs tokens for remotes. It is made when first needed, and is stored encrypted for every node."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from toolpane.store.encryption.vault import KEY_CHANGED, Vault

if TYPE_CHECKING:
    from joserfc.jwk import RSAKey

SIGNING_KEY = "signing key"

_ALGORITHM = "RS256"


class Signer:
    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._key: RSAKey | None = None
        self._loading = asyncio.Lock()
        # A restore brings the backup's key.
        vault.database.signals.listen(KEY_CHANGED, self._forget)

    async def sign(self, claims: dict[str, Any]) -> str:
        from joserfc import jwt

        key = await self._load()
        return jwt.encode({"alg": _ALGORITHM, "kid": key.kid}, claims, key)

    async def public_keys(self) -> dict[str, Any]:
        return {"keys": [(await self._load()).as_dict(private=False, use="sig", alg=_ALGORITHM)]}

    def _forget(self) -> None:
        self._key = None

    async def _load(self) -> RSAKey:
        from joserfc.jwk import RSAKey

        async with self._loading:
            if self._key is None:
                self._key = await asyncio.to_thread(RSAKey.import_key, await self._stored())
                self._key.ensure_kid()
        return self._key

    async def _stored(self) -> str:
        from joserfc.jwk import RSAKey

        database = self._vault.database
        # Of workers that make one at the same time, all use the first that is stored.
        while not (pem := await database.read(self._vault.get_metadata, SIGNING_KEY)):
            made = (await asyncio.to_thread(RSAKey.generate_key, 2048)).as_pem(private=True).decode()
            await database.write(self._vault.add_metadata, SIGNING_KEY, made)
        return pem
