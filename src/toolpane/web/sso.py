"""Single sign-on: the way out to the provider, and the way back."""

import time

from msgspec.structs import astuple
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.accounts import identities
from toolpane.core import Core
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.store.audit import Record
from toolpane.web.cookies import Cookie
from toolpane.web.login import login_page
from toolpane.web.oidc import CALLBACK, Attempt, open_provider
from toolpane.web.pages import core_of, redirect
from toolpane.web.sessions import admit, own_path

_ATTEMPT = Cookie("sso", 600)


async def leave(request: Request) -> Response:
    core, attempt = _with_sso(request), Attempt(own_path(request.query_params.get("next")))
    try:
        async with open_provider(core) as provider:
            response = redirect(provider.sign_in_url(attempt))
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
