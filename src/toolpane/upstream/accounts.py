"""A person's own account at a server that is behind OAuth. The official SDK runs the flow."""

import asyncio
import contextlib

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
)
from sqlalchemy import Connection

from toolpane.apps.upstream import Server
from toolpane.egress import Egress, FetchFailed
from toolpane.sites.authority import lock_site
from toolpane.sites.members import OAUTH
from toolpane.store.encryption.vault import Vault
from toolpane.upstream.model import NeedsConnection

DISCOVERY_SECONDS = 10

_PENDING = OAUTH + "pending_authorization/"


class Account:
    def __init__(
        self, server: Server, user_id: str, store: "TokenStore", egress: Egress, callback_url: str, connect_url: str
    ) -> None:
        self._server, self._connect_url = server, connect_url
        client = None
        if given := server.client:
            client = RegisteredClient(issuer=given.issuer, client_id=given.id, client_secret=given.secret or None)
        self.oauth = OAuthApp(
            "Toolpane",
            store=store,
            redirect_uri=callback_url,
            server_settings={server.url: ServerSettings(client=client, scopes=server.scopes or None)},
            http_client_factory=egress.new_client,
        )
        self.auth = self.oauth.auth(server.url, user_id=user_id)

    async def token(self) -> str | None:
        """Get the access token to send, if the person has connected."""
        try:
            return await self.auth.get_access_token() if await self.auth.get_tokens() else None
        except AuthorizationRequiredError:
            return None  # the server's refusal will say how to connect again
        except OAuthError as error:
            raise self._failure(error) from None

    async def renewed(self, rejected: str | None, status: int, authenticate: str) -> str | None:
        """Get a token in place of one that the server refused, or None if it is no token that it wants."""
        refusal = httpx2.Response(status, headers={b"www-authenticate": authenticate.encode(errors="replace")})
        if (challenge := Challenge.from_response(refusal, self._server.url)) is None:
            return None
        try:
            return await self.auth.get_access_token(rejected_token=rejected, challenge=challenge)
        except AuthorizationRequiredError:
            if not (rejected or await self._offers_oauth(challenge)):
                return None
        except OAuthError as error:
            raise self._failure(error) from None
        link = f" Give them this link, and then call again: {self._connect_url}" if self._connect_url else ""
        raise NeedsConnection(f"{self._server.label} needs the user to connect their account.{link}", challenge)

    async def _offers_oauth(self, challenge: Challenge) -> bool:
        """Whether a 401 comes from OAuth. One that wants a key in a header answers so too, and the SDK would guess."""
        if challenge.resource_metadata_url or self._server.client:
            return True
        with contextlib.suppress(OAuthError, TimeoutError):
            async with asyncio.timeout(DISCOVERY_SECONDS):
                # RFC 8414 requires this field, so only the SDK's guess lacks it.
                return "response_types_supported" in (await self.auth.discover()).authorization_server.model_dump()
        return False

    def _failure(self, error: OAuthError) -> FetchFailed:
        return FetchFailed(self._server.masked(f"{self._server.label} could not be authorized: {error}."))


class TokenStore:
    def __init__(self, vault: Vault, site_id: str, holder: str) -> None:
        self._database, self._site_id, self._secrets = vault.database, site_id, vault.of(site_id, holder)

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
