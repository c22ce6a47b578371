"""The endpoints that OAuth clients call, from any origin. None of them reads or sets a cookie."""

import base64
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote, unquote_plus

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.access import Access
from toolpane.accounts import attempts, tokens
from toolpane.errors import NotFound, Refused, Unavailable
from toolpane.mcp.http import ENDPOINT
from toolpane.oauth import OAuthError, clients, grants
from toolpane.store.database import Database
from toolpane.web.inputs import SMALL_BYTES, body_of, form_fields
from toolpane.web.pages import core_of, json_reply

# For each grant: the kind of its credential, and the field that holds it.
_CREDENTIALS: dict[str, tuple[tokens.Kind, str]] = {
    "authorization_code": ("code", "code"),
    "refresh_token": ("refresh", "refresh_token"),
}


class TooManyFailures(OAuthError):
    """A 429 that keeps the failure's own code, by which a client knows to register or connect again."""

    def __init__(self, code: str, minutes: int) -> None:
        super().__init__(code, f"Too many requests like this one have failed. Connect again, or wait {minutes} min.")
        self.status, self.seconds = 429, minutes * 60


async def resource_metadata(request: Request) -> dict[str, Any]:
    """Describe an MCP endpoint (RFC 9728), alike whether or not the app exists, so nobody can probe for names."""
    url, path = core_of(request).public_url, _endpoint_path(request)
    return {"resource": url + path, "authorization_servers": [url], "bearer_methods_supported": ["header"]}


async def server_metadata(request: Request) -> dict[str, Any]:
    """Describe the authorization server (RFC 8414)."""
    _endpoint_path(request)
    url = core_of(request).public_url
    return {
        "issuer": url,
        "authorization_endpoint": f"{url}/authorize",
        "token_endpoint": f"{url}/token",
        "registration_endpoint": f"{url}/register",
        "revocation_endpoint": f"{url}/revoke",
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": clients.GRANTS,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
    }


def _endpoint_path(request: Request) -> str:
    """Return the MCP endpoint's path, which a client may have put after the well-known name."""
    if "path" not in request.path_params:
        return ""
    if not ENDPOINT.fullmatch(path := "/" + request.path_params["path"]):
        raise NotFound("No MCP endpoint has this path. A site's is /mcp, and an app's is /mcp/NAME.")
    return quote(path, safe="/:")


async def register(request: Request) -> dict[str, Any]:
    return await clients.register(core_of(request).vault, await body_of(request, SMALL_BYTES))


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
        wanted = await grants.resource_at(core.access, core.public_url, form["resource"])
        await _check_resource(core.access, found, wanted)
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


async def _check_resource(access: Access, token: tokens.Token, wanted: grants.Resource | None) -> None:
    if wanted and wanted.app != token.app:
        raise OAuthError("invalid_target", "The person allowed another URL than the one that `resource` names.")
    if token.app is None:
        return
    if not (installation := await access.installation(token.site_id, token.app)):
        raise OAuthError("invalid_grant", "The app is no longer installed on the site.")
    if wider := sorted(set(installation.app.scopes) - set(token.scopes)):
        raise OAuthError("invalid_grant", f"The app now asks for more ({', '.join(wider)}). Connect again.")


@asynccontextmanager
async def _as_client(request: Request, form: defaultdict[str, str], credential: str) -> AsyncIterator[str]:
    """Authenticate the calling client by its secret, if it has one, and give its id."""
    client_id, secret = form["client_id"], form["client_secret"]
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            client_id, secret = map(unquote_plus, base64.b64decode(encoded).decode().split(":", 1))
        except ValueError:
            raise OAuthError("invalid_client", "The `Authorization` header is not valid.") from None
    if not client_id:
        raise OAuthError("invalid_client", "The form lacks `client_id`.")
    database, address = core_of(request).database, request.client and request.client.host
    is_known = await database.read(tokens.exists, credential)
    # Behind a proxy all clients have one address, and all users of a published client have one id. So a token that
    # exists has a count of its own, which nobody without it can spend.
    subject = f"{request.url.path} {credential}" if is_known else f"from {address} {client_id}"
    async with _failure_limit(database, subject, is_known):
        await database.read(clients.authenticate, client_id, secret)
        yield client_id


def _required(form: defaultdict[str, str], name: str) -> str:
    if not form[name]:
        raise OAuthError("invalid_request", f"The request must be a URL-encoded form that has `{name}`.")
    return form[name]


@asynccontextmanager
async def _failure_limit(database: Database, subject: str, is_known: bool) -> AsyncIterator[None]:
    """Count a failure or an unknown token, and refuse past the limit. Past it, as on success, nothing is written."""
    minutes = await database.read(attempts.minutes_to_wait, subject)
    if minutes and is_known:
        raise TooManyFailures("invalid_grant", minutes)

    async def count(code: str) -> None:
        if wait := minutes or await database.write(attempts.spend, subject):
            raise TooManyFailures(code, wait)

    try:
        yield
    except OAuthError as error:
        await count(error.code)
        raise
    if not is_known:
        await count("invalid_grant")


def _cors_route(path: str, method: str, answer: Callable[[Request], Awaitable[Any]], status: int = 200) -> Route:
    async def respond(request: Request) -> Response:
        response = _preflight(request, method) if request.method == "OPTIONS" else await reply(request)
        response.headers["access-control-allow-origin"] = "*"
        return response

    async def reply(request: Request) -> Response:
        try:
            return json_reply(await answer(request), status)
        except Refused as refusal:
            # A client that is told of a fault in its request gives up its tokens.
            code = "temporarily_unavailable" if isinstance(refusal, Unavailable) else "invalid_request"
            error = refusal if isinstance(refusal, OAuthError) else OAuthError(code, str(refusal))
            response = json_reply(error.fields, refusal.status)
            if isinstance(error, TooManyFailures):
                response.headers["retry-after"] = str(error.seconds)
        # RFC 6749, 5.2. Without the condition, a browser would ask its user for a password.
        if response.status_code == 401 and "authorization" in request.headers:
            response.headers["www-authenticate"] = 'Basic realm="Toolpane"'
        return response

    return Route(path, respond, methods=[method, "OPTIONS"])


def _preflight(request: Request, method: str) -> Response:
    headers = {
        "access-control-allow-methods": method,
        "access-control-allow-headers": request.headers.get("access-control-request-headers", "*"),
        "access-control-max-age": "7200",
    }
    return Response(status_code=204, headers=headers)


metadata_routes = [
    _cors_route(f"/.well-known/oauth-{name}{path}", "GET", answer)
    for name, answer in [("protected-resource", resource_metadata), ("authorization-server", server_metadata)]
    for path in ("", "/{path:path}")
]
routes = [
    _cors_route("/register", "POST", register, 201),
    _cors_route("/token", "POST", token),
    _cors_route("/revoke", "POST", revoke),
]
