"""Clients: those that register (RFC 7591), and those whose id is the URL of a document about them."""

import hmac
import re
import secrets
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Annotated, Any

import msgspec
from cachetools import TLRUCache
from msgspec import Meta, Struct
from msgspec.structs import replace
from sqlalchemy import Connection, select, update

from toolpane import jsontext
from toolpane.accounts.tokens import hashed
from toolpane.egress import Egress
from toolpane.errors import Unavailable
from toolpane.oauth import OAuthError, redirects
from toolpane.signed import sign, verify
from toolpane.store.database import insert_new
from toolpane.store.encryption.vault import Vault
from toolpane.store.tables import clients

GRANTS = ("authorization_code", "refresh_token")
AUTH_METHODS = ("none", "client_secret_post", "client_secret_basic")

MAX_BYTES = 16_000
MAX_NAME = 80
# Anyone may register, so only this many clients that nobody has allowed are stored. A further one is given an
# id that holds its own registration, signed, and is stored once somebody allows it. So none has to make way.
MAX_NEVER_ALLOWED = 5_000
# An id must fit in a URL, and in an index of PostgreSQL's.
MAX_ID = 2000
MAX_DOCUMENTS = 500
# How long a document is used again. A redirect URI that its publisher has withdrawn must not work for long.
DEFAULT_SECONDS, MAX_SECONDS = 300, 3600

_DOCUMENT_URL = re.compile(r"https://([A-Za-z0-9.-]+(?::\d+)?)/[\w.~/?=&%+:@-]{1,500}", re.ASCII)
_ID = re.compile(r"[\w.-]+", re.ASCII)
_UNKNOWN = "This client is not registered here. Remove the server from the client, and add it again."


class Client(Struct, frozen=True):
    id: str
    # Its own word for itself, which proves nothing.
    name: str
    redirect_uris: list[str]
    # The host that serves its document.
    publisher: str | None = None
    secret_hash: str | None = None


# This worker's valid documents by URL, each with the time until which it is fresh.
_documents: TLRUCache[str, tuple[float, Client]] = TLRUCache(MAX_DOCUMENTS, lambda url, kept, now: kept[0])


class _Metadata(Struct):
    redirect_uris: Annotated[list[str], Meta(min_length=1, max_length=20)]
    client_id: str | None = None
    client_name: str | None = None
    grant_types: list[str] | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None

    @property
    def name(self) -> str:
        # Control characters could reorder the text around the name.
        shown = "".join(filter(str.isprintable, " ".join((self.client_name or "").split())))
        return shown[:MAX_NAME] or "Unnamed client"


async def register(vault: Vault, body: bytes) -> dict[str, Any]:
    """Register a client, and return the reply. What it asks for and we lack is left out, and is no error."""
    metadata = _read(body)
    for uri in metadata.redirect_uris:
        redirects.check(uri)
    method = metadata.token_endpoint_auth_method
    secret = secrets.token_urlsafe(32) if method in AUTH_METHODS[1:] else None
    client = Client(secrets.token_hex(16), metadata.name, metadata.redirect_uris, secret_hash=secret and hashed(secret))
    if await vault.database.read(_has_room):
        await vault.database.write(_add, client)
    else:
        client = replace(client, id=sign(vault.key, "client", msgspec.to_builtins(client)))
    if len(client.id) > MAX_ID:
        raise Unavailable("Too many clients are registering. Try again with fewer or shorter `redirect_uris`.")
    return {
        "client_id": client.id,
        "client_id_issued_at": int(time.time()),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "grant_types": GRANTS if "refresh_token" in (metadata.grant_types or GRANTS) else GRANTS[:1],
        "response_types": ["code"],
        "token_endpoint_auth_method": method if secret else "none",
    } | ({"client_secret": secret, "client_secret_expires_at": 0} if secret else {})


async def find(vault: Vault, egress: Egress, client_id: str) -> Client:
    if client_id.startswith("https://"):
        return await _from_document(egress, client_id)
    if len(client_id) <= MAX_ID and (signed := verify(vault.key, "client", client_id)):
        return replace(msgspec.convert(signed, Client), id=client_id)
    row = await vault.database.read(_row, client_id)
    return Client(row.id, row.name, row.redirect_uris, secret_hash=row.secret_hash)


def authenticate(connection: Connection, client_id: str, secret: str) -> None:
    if _DOCUMENT_URL.fullmatch(client_id):
        return
    if (stored := _row(connection, client_id).secret_hash) and not hmac.compare_digest(stored, hashed(secret)):
        raise OAuthError("invalid_client", "The client's secret is missing or wrong.")


def mark_allowed(connection: Connection, client: Client) -> None:
    if not client.publisher:
        _add(connection, client)
        connection.execute(update(clients).where(clients.c.id == client.id).values(was_allowed=True))


def _row(connection: Connection, client_id: str) -> Any:
    if _ID.fullmatch(client_id) and (row := connection.execute(select(clients).filter_by(id=client_id)).first()):
        return row
    raise OAuthError("invalid_client", _UNKNOWN)


def _has_room(connection: Connection) -> bool:
    last = select(clients.c.created_at).filter_by(was_allowed=False).offset(MAX_NEVER_ALLOWED - 1).limit(1)
    return connection.scalar(last) is None


def _add(connection: Connection, client: Client) -> None:
    row = {"id": client.id, "name": client.name, "redirect_uris": client.redirect_uris, "created_at": time.time()}
    insert_new(connection, clients, secret_hash=client.secret_hash, was_allowed=False, **row)


async def _from_document(egress: Egress, url: str) -> Client:
    if not (kept := _documents.get(url)):
        kept = _documents[url] = await _fetch_document(egress, url)
    return kept[1]


async def _fetch_document(egress: Egress, url: str) -> tuple[float, Client]:
    if not (parts := _DOCUMENT_URL.fullmatch(url)) or {".", ".."} & set(url.split("/")):
        raise _invalid("A client's URL needs a path, and can have no user name, fragment or dot segment.")
    response = await egress.fetch("GET", url, seconds=5, max_bytes=MAX_BYTES)
    if response.status_code != 200:
        raise _invalid(f"The client's document at {url} answered with HTTP status {response.status_code}.")
    metadata = _read(response.content)
    if metadata.client_id != url:
        raise _invalid(f"The `client_id` in the document at {url} is not that URL.")
    if not metadata.client_name:
        raise _invalid(f"The document at {url} needs a `client_name`.")
    methods = [metadata.token_endpoint_auth_method or "none", *(metadata.token_endpoint_auth_methods_supported or [])]
    if "none" not in methods:
        raise _invalid("A client with a document must support the `token_endpoint_auth_method` `none`.")
    client = Client(url, metadata.name, metadata.redirect_uris, parts[1])
    return time.monotonic() + fresh_seconds(response.headers), client


def _read(body: bytes) -> _Metadata:
    if len(body) > MAX_BYTES:
        raise _invalid(f"The client's metadata is over the limit of {MAX_BYTES:,} bytes.")
    try:
        return msgspec.convert(jsontext.decode(body), _Metadata)
    except msgspec.DecodeError as error:
        raise _invalid(f"The client's metadata is not valid: {error}") from None


def _invalid(description: str) -> OAuthError:
    return OAuthError("invalid_client_metadata", description)


def fresh_seconds(headers: Mapping[str, str]) -> float:
    """Return how long a response may be reused, by its headers (RFC 9111). Unreadable ones make it stale."""
    try:
        return max(0, min(_lifetime(headers) - max(0, int(headers.get("age", 0))), MAX_SECONDS))
    except (ValueError, OverflowError):
        return 0


def _lifetime(headers: Mapping[str, str]) -> float:
    directives = dict(re.findall(r'([\w-]+)(?:="?([^",\s]*))?', headers.get("cache-control", "").lower()))
    if "no-store" in directives or "no-cache" in directives:
        return 0
    if "max-age" in directives:
        return int(directives["max-age"])
    if "expires" in headers:
        sent_at = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
        return parsedate_to_datetime(headers["expires"]).timestamp() - sent_at
    return DEFAULT_SECONDS
