"""Single sign-on through an OpenID Connect provider."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.accounts import identities
from toolpane.accounts.identities import Identity
from toolpane.accounts.tokens import challenge_of
from toolpane.core import Core
from toolpane.egress import Egress, FetchFailed
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.store.audit import Record
from toolpane.web.login import login_page
from toolpane.web.pages import core_of, own_path, redirect, with_query
from toolpane.web.sessions import Cookie, admit

T = TypeVar("T")

CALLBACK = "/login/sso/callback"

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "Ed25519"]

_ATTEMPT = Cookie("sso", 600)


class Attempt(Struct, frozen=True):
    """What a browser holds while it is away at the provider."""

    next: str
    state: str = field(default_factory=secrets.token_urlsafe)
    nonce: str = field(default_factory=secrets.token_urlsafe)
    verifier: str = field(default_factory=secrets.token_urlsafe)


class _Metadata(Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


class _Tokens(Struct):
    id_token: str
    access_token: str = ""


class Provider:
    def __init__(self, core: Core, egress: Egress, metadata: _Metadata) -> None:
        self._egress = egress
        self._metadata = metadata
        self._secret = core.settings.oidc_client_secret
        self._client = {"client_id": core.settings.oidc_client_id, "redirect_uri": core.public_url + CALLBACK}

    def sign_in_url(self, attempt: Attempt, *, fresh: bool) -> str:
        wanted = {"response_type": "code", "scope": "openid email", "state": attempt.state, "nonce": attempt.nonce}
        proof = {"code_challenge": challenge_of(attempt.verifier), "code_challenge_method": "S256"}
        # With `max_age`, the ID token must have `auth_time` (OpenID Connect Core, 3.1.2.1).
        again = {"prompt": "login", "max_age": "0"} if fresh else {}
        return with_query(self._metadata.authorization_endpoint, self._client | wanted | proof | again)

    async def identify(self, attempt: Attempt, code: str) -> Identity:
        tokens = await self._exchange(attempt, code)
        keys = await _fetch(self._egress, dict[str, Any], "GET", self._metadata.jwks_uri)
        claims = self._claims(tokens.id_token, keys, attempt.nonce)
        auth_time = at if isinstance(at := claims.get("auth_time"), int | float) else 0
        # Some providers keep the address out of the ID token.
        if not _verified_email(claims) and (url := self._metadata.userinfo_endpoint):
            bearer = {"authorization": f"Bearer {tokens.access_token}"}
            info = await _fetch(self._egress, dict[str, Any], "GET", url, headers=bearer)
            claims = info if info.get("sub") == claims["sub"] else claims
        return Identity(self._metadata.issuer, claims["sub"], _verified_email(claims), auth_time)

    async def _exchange(self, attempt: Attempt, code: str) -> _Tokens:
        data = self._client | {"grant_type": "authorization_code", "code": code, "code_verifier": attempt.verifier}
        auth = None
        if self._secret and "client_secret_post" in self._metadata.token_endpoint_auth_methods_supported:
            data["client_secret"] = self._secret
        elif self._secret:
            auth = quote(data.pop("client_id"), safe=""), quote(self._secret, safe="")
        return await _fetch(self._egress, _Tokens, "POST", self._metadata.token_endpoint, data=data, auth=auth)

    def _claims(self, id_token: str, keys: Any, nonce: str) -> dict[str, Any]:
        from joserfc import jwt
        from joserfc.errors import JoseError
        from joserfc.jwk import KeySet

        expected = jwt.JWTClaimsRegistry(
            leeway=60,
            iss={"essential": True, "value": self._metadata.issuer},
            aud={"essential": True, "value": self._client["client_id"]},
            azp={"value": self._client["client_id"]},
            nonce={"essential": True, "value": nonce},
            sub={"essential": True},
            exp={"essential": True},
        )
        try:
            claims = jwt.decode(id_token, KeySet.import_key_set(keys), _ALGORITHMS).claims
            expected.validate(claims)
        except (JoseError, ValueError, KeyError) as error:
            raise FetchFailed(f"The provider's ID token is not valid: {error}") from None
        return claims


@asynccontextmanager
async def open_provider(core: Core) -> AsyncIterator[Provider]:
    """The operator chose the issuer, so its host may be a private one."""
    issuer = core.settings.oidc_issuer.rstrip("/")
    egress = Egress(f"{core.settings.allow_hosts},{urlsplit(issuer).netloc}")
    try:
        metadata = await _fetch(egress, _Metadata, "GET", f"{issuer}/.well-known/openid-configuration")
        if metadata.issuer.rstrip("/") != issuer:
            raise FetchFailed(f"The provider calls itself {metadata.issuer}. TOOLPANE_OIDC_ISSUER must say the same.")
        yield Provider(core, egress, metadata)
    finally:
        await egress.close()


async def _fetch(egress: Egress, shape: type[T], method: str, url: str, **request: Any) -> T:
    response = await egress.fetch(method, url, seconds=10, max_bytes=1_000_000, **request)
    if not response.is_success:
        raise FetchFailed(f"{url} answered with HTTP status {response.status_code}. Check the TOOLPANE_OIDC settings.")
    try:
        return msgspec.json.decode(response.content, type=shape)
    except msgspec.DecodeError as error:
        raise FetchFailed(f"The answer of {url} is not valid: {error}") from None


def _verified_email(claims: dict[str, Any]) -> str | None:
    # Entra ID has no `email_verified`, and says the same in `xms_edov`.
    is_verified = claims.get("email_verified", claims.get("xms_edov")) in (True, "true")
    return email if is_verified and isinstance(email := claims.get("email"), str) else None


async def leave(request: Request) -> Response:
    core, attempt = _with_sso(request), Attempt(own_path(request.query_params.get("next")))
    try:
        async with open_provider(core) as provider:
            response = redirect(provider.sign_in_url(attempt, fresh="fresh" in request.query_params))
    except Refused as refusal:
        return login_page(request, attempt.next, refusal)
    _ATTEMPT.seal(request, response, astuple(attempt))
    return response


async def come_back(request: Request) -> Response:
    core, held = _with_sso(request), _ATTEMPT.unseal(request)
    if not held or (attempt := Attempt(*held)).state != request.query_params.get("state"):
        return login_page(request, "/", Refused("That sign-in took too long, or began in another browser. Try again."))
    try:
        response = await admit(request, await _sign_in(core, attempt, request.query_params.get("code")), attempt.next)
    except Refused as refusal:
        record = Record(time.time(), None, "anonymous", "page", "sign in", outcome="refused", detail=str(refusal))
        core.calls.audit.note(record)
        response = login_page(request, attempt.next, refusal)
    _ATTEMPT.set(request, response, "")
    return response


async def _sign_in(core: Core, attempt: Attempt, code: str | None) -> str:
    if not code:
        raise Forbidden("The provider did not sign you in. Try again, or ask its admin for access to Toolpane.")
    async with open_provider(core) as provider:
        identity = await provider.identify(attempt, code)
    return await core.database.write(identities.sign_in, identity)


def _with_sso(request: Request) -> Core:
    if not core_of(request).settings.oidc_issuer:
        raise NotFound("Single sign-on is not set up. The operator turns it on with TOOLPANE_OIDC_ISSUER.")
    return core_of(request)


routes = [Route("/login/sso", leave), Route(CALLBACK, come_back)]
