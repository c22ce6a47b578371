"""Connections, and the tokens that stand for them. Each is bound to a user, and to one site or one of its apps."""

import base64
import hashlib
import secrets
import time
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import Connection, bindparam, insert, select

from toolpane.store.tables import connections, tokens

Kind = Literal["code", "access", "refresh"]

_FIND = (
    select(connections, tokens.c.expires_at, tokens.c.used_at, tokens.c.terms)
    .join_from(tokens, connections)
    .where(tokens.c.hash == bindparam("hash"), tokens.c.kind == bindparam("kind"))
)


class Token(Struct, frozen=True):
    """A stored token, with the connection that it belongs to."""

    connection_id: str
    site_id: str
    user_id: str
    # None if it is for the site's `/mcp`.
    app: str | None
    client_id: str | None
    name: str
    scopes: list[str]
    created_at: float
    expires_at: float | None
    used_at: float | None
    terms: Any


def hashed(credential: str) -> str:
    """Hash a credential for storage. Ours are long and random, so a fast hash is enough."""
    return hashlib.sha256(credential.encode(errors="replace")).hexdigest()


def challenge_of(verifier: str) -> str:
    """Return a verifier's PKCE challenge, by `S256` (RFC 7636, 4.2)."""
    return base64.urlsafe_b64encode(bytes.fromhex(hashed(verifier))).decode().rstrip("=")


def add_connection(
    connection: Connection,
    site_id: str,
    user_id: str,
    app: str | None,
    *,
    name: str,
    scopes: Iterable[str],
    client_id: str | None = None,
) -> str:
    """Store a connection, and return its id."""
    row = {"site_id": site_id, "user_id": user_id, "app": app, "name": name, "client_id": client_id}
    connection_id = secrets.token_hex(8)
    connection.execute(insert(connections).values(id=connection_id, scopes=list(scopes), created_at=time.time(), **row))
    return connection_id


def expiry(seconds: float | None, until: float | None) -> float | None:
    """Return the earlier of `seconds` from now and `until`, or None if there is neither."""
    return min(filter(None, [seconds and time.time() + seconds, until]), default=None)


def issue(connection: Connection, connection_id: str, kind: Kind, expires_at: float | None, terms: Any = None) -> str:
    """Store and return a new token. With no expiry, it lasts until it is revoked."""
    token = f"tp_{secrets.token_urlsafe(32)}"
    row = {"connection_id": connection_id, "kind": kind, "terms": terms}
    connection.execute(insert(tokens), row | {"hash": hashed(token), "expires_at": expires_at})
    return token


def exists(connection: Connection, token: str) -> bool:
    return connection.scalar(select(tokens.c.kind).filter_by(hash=hashed(token))) is not None


def find(connection: Connection, token: str, kind: Kind) -> Token | None:
    """Return the stored token of this kind, even if it has expired."""
    row = connection.execute(_FIND, {"hash": hashed(token), "kind": kind}).first()
    return None if row is None else Token(*row)
