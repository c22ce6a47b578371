"""The endpoints that a client posts to."""

import base64
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote_plus

from starlette.requests import Request

from toolpane.accounts import tokens
from toolpane.bodies import read_body
from toolpane.core import Core
from toolpane.oauth import clients, failures, grants
from toolpane.oauth.cors import open_route
from toolpane.oauth.errors import OAuthError
from toolpane.oauth.resources import app_at
from toolpane.web.inputs import form_fields
from toolpane.web.pages import core_of

# For each grant: the kind of its credential, and the field that holds it.
_CREDENTIALS: dict[str, tuple[tokens.Kind, str]] = {
    "authorization_code": ("code", "code"),
    "refresh_token": ("refresh", "refresh_token"),
}


async def register(request: Request) -> dict[str, Any]:
    return await clients.register(core_of(request), await read_body(request.receive))


async def token(request: Request) -> dict[str, Any]:
    core, form = core_of(request), await form_fields(request)
    if _required(form, "grant_type") not in _CREDENTIALS:
        raise OAuthError("unsupported_grant_type", "The `grant_type` is `authorization_code` or `refresh_token`.")
    kind, field = _CREDENTIALS[form["grant_type"]]
    async with _as_client(request, form, form[field]) as client_id:
        found = await core.database.read(tokens.find, _required(form, field), kind)
        if not found or found.client_id != client_id:
            raise OAuthError("invalid_grant", f"This `{field}` is not known. It may have been revoked. Connect again.")
        if kind == "code":
            grants.check_proof(found, _required(form, "code_verifier"), form["redirect_uri"])
        await _check_app(core, found, form["resource"])
        outcome = await core.database.write(grants.exchange, form[field], kind, found.connection_id)
        if isinstance(outcome, OAuthError):
            raise outcome
        return outcome


async def revoke(request: Request) -> dict[str, Any]:
    database, form = core_of(request).database, await form_fields(request)
    async with _as_client(request, form, _required(form, "token")) as client_id:
        if await database.read(tokens.exists, form["token"]):
            await database.write(grants.revoke, form["token"], client_id)
    return {}


async def _check_app(core: Core, token: tokens.Token, resource: str) -> None:
    if await app_at(core, resource) not in (None, token.app):
        raise OAuthError("invalid_target", "The person allowed another app than the one that `resource` names.")
    if not (installation := await core.access.installation(token.site_id, token.app)):
        raise OAuthError("invalid_grant", "The app is no longer installed on the site.")
    if wider := sorted(set(installation.app.scopes) - set(token.scopes)):
        raise OAuthError("invalid_grant", f"The app now asks for more ({', '.join(wider)}). Connect again.")


@asynccontextmanager
async def _as_client(request: Request, form: defaultdict[str, str], credential: str) -> AsyncIterator[str]:
    """Gives the id of the client that is calling, once it has shown its secret, if it has one."""
    client_id, secret = form["client_id"], form["client_secret"]
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            client_id, secret = map(unquote_plus, base64.b64decode(encoded).decode().split(":", 1))
        except ValueError:
            raise OAuthError("invalid_client", "The `Authorization` header is not valid.") from None
    if not client_id:
        raise OAuthError("invalid_client", "The form lacks `client_id`.")
    async with failures.limited(request, client_id, credential):
        await core_of(request).database.read(clients.authenticate, client_id, secret)
        yield client_id


def _required(form: defaultdict[str, str], name: str) -> str:
    if not form[name]:
        raise OAuthError("invalid_request", f"The request must be a URL-encoded form that has `{name}`.")
    return form[name]


routes = [
    open_route("/register", "POST", register, 201),
    open_route("/token", "POST", token),
    open_route("/revoke", "POST", revoke),
]
