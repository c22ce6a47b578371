"""Codes and refresh tokens, what they are for, and the tokens that a client gets for them."""

import time
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select, update

from toolpane.access import Access
from toolpane.access.available import AvailableApp, AvailableSite
from toolpane.accounts import connections, tokens
from toolpane.accounts.tokens import Kind, Token
from toolpane.mcp.http import ENDPOINT
from toolpane.oauth import OAuthError
from toolpane.oauth.clients import Client, mark_allowed
from toolpane.sites.authority import Actor, record
from toolpane.store import tables

CODE_SECONDS = 300
ACCESS_SECONDS = 3600
REFRESH_SECONDS = 30 * 86_400
# Several windows of one client share a refresh token, and each may use it before it hears of the next.
GRACE_SECONDS = 120


class Resource(Struct, frozen=True):
    """The MCP endpoint that a client wants a token for."""

    # None for `/mcp`.
    app: str | None


class CodeTerms(Struct, frozen=True):
    """What a code was issued for."""

    challenge: str
    redirect_uri: str
    # When the connection ends, however often it is refreshed. Each refresh token hands this on.
    until: float | None = None
    # Of the consent page, to know a second press of its button.
    form_key: str = ""


def allow(
    connection: Connection, client: Client, choice: AvailableApp | AvailableSite, terms: CodeTerms, destination: str
) -> str:
    """Record a consent. Returns its code."""
    app: str | None = None
    version: str | None = None
    scopes: tuple[str, ...] = ()
    covers = "Every app that the site exposes, now or later."
    if isinstance(choice, AvailableApp):
        app, version, scopes = choice.installation.app.name, choice.installation.version, choice.installation.app.scopes
        covers = f"Scopes: {', '.join(scopes) or 'none'}."
    site_id = choice.site.id
    who = site_id, choice.user.id, app
    expires_at = tokens.expiry(CODE_SECONDS, terms.until)
    # A repeat gets a code of its own: a client that was sent one code twice would revoke its connection.
    ours = select(tables.connections).filter_by(site_id=site_id, user_id=choice.user.id, app=app, client_id=client.id)
    codes = ours.add_columns(tables.tokens.c.terms).join(tables.tokens).filter_by(kind="code")
    for earlier in connection.execute(codes).all() if terms.form_key else ():
        if earlier.terms.get("form_key") == terms.form_key and set(earlier.scopes) == set(scopes):
            return tokens.issue(connection, earlier.id, "code", expires_at, terms)
    connection_id = tokens.add_connection(connection, *who, name=client.name, scopes=scopes, client_id=client.id)
    mark_allowed(connection, client)
    detail = f"To {destination}. {covers}"
    person = Actor(choice.user.id, choice.user.email, "page")
    record(connection, person, "consent", site_id, app=app, version=version, target=client.name, detail=detail)
    return tokens.issue(connection, connection_id, "code", expires_at, terms)


def check_proof(code: Token, verifier: str, redirect_uri: str) -> None:
    terms = msgspec.convert(code.terms, CodeTerms)
    if tokens.challenge_of(verifier) != terms.challenge:
        raise OAuthError("invalid_grant", "The `code_verifier` does not match the challenge.")
    # OAuth 2.1 lets a client leave it out.
    if redirect_uri not in ("", terms.redirect_uri):
        raise OAuthError("invalid_grant", "The `redirect_uri` is not the one that the code was sent to.")


def exchange(connection: Connection, credential: str, kind: Kind, connection_id: str) -> dict[str, Any] | OAuthError:
    """Trade a code or refresh token for new tokens. A refusal is returned, as raising would undo a revocation."""
    # Exchanges and revocations of one connection take turns, and each reads the token once its turn has come.
    connection.execute(select(tables.connections).filter_by(id=connection_id).with_for_update()).close()
    token, now = tokens.find(connection, credential, kind), time.time()
    if token and token.used_at and (kind == "code" or now > token.used_at + GRACE_SECONDS):
        _end(connection, token, "its code was used twice" if kind == "code" else "an old refresh token was used")
        return OAuthError("invalid_grant", "This was used before, so the connection is revoked. Connect again.")
    if not token or (token.expires_at or 0) < now:
        return OAuthError("invalid_grant", "This has expired or was revoked. Connect again.")
    used = update(tables.tokens).filter_by(hash=tokens.hashed(credential))
    connection.execute(used.values(used_at=token.used_at or now))
    until = (token.terms or {}).get("until")
    seconds = min(ACCESS_SECONDS, int(until - now)) if until else ACCESS_SECONDS
    refresh_token = tokens.issue(
        connection, connection_id, "refresh", tokens.expiry(REFRESH_SECONDS, until), {"until": until}
    )
    return {
        "token_type": "Bearer",
        "access_token": tokens.issue(connection, connection_id, "access", now + seconds),
        "expires_in": seconds,
        "refresh_token": refresh_token,
    } | ({"scope": " ".join(token.scopes)} if token.scopes else {})


def revoke(connection: Connection, credential: str, client_id: str) -> None:
    """End the whole connection of an access or refresh token. An unknown one, or another client's, does nothing."""
    token = tokens.find(connection, credential, "access") or tokens.find(connection, credential, "refresh")
    if token and token.client_id == client_id:
        _end(connection, token, "the client asked")


def _end(connection: Connection, token: Token, why: str) -> None:
    connections.end(connection, Actor("", "Toolpane", "oauth"), tables.connections.c.id == token.connection_id, why=why)


async def resource_at(access: Access, public_url: str, resource: str | None) -> Resource | None:
    """Return the endpoint that a `resource` (RFC 8707) names. None leaves the choice to the person."""
    if not resource:
        return None
    origin, path = _split(resource)
    if (is_ours := origin == _split(public_url)[0]) and not path:
        return None
    if is_ours and (url := ENDPOINT.fullmatch(path)):
        # An unknown id is treated as an app that the person's sites lack, so that nobody can probe for ids.
        return Resource(url[1] or url[3] or (url[2] and (await access.app_with_id(url[2].lower()) or url[2])))
    raise OAuthError(
        "invalid_target", f"`resource` must be {public_url}/mcp, or an app's URL, such as {public_url}/mcp/NAME."
    )


def _split(url: str) -> tuple[str, str]:
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    default_port = ":443" if scheme.lower() == "https" else ":80"
    return f"{scheme}://{host.removesuffix(default_port)}".lower(), unquote(slash + path).rstrip("/")
