"""The consent screen. Its form posts back to the same URL, so the request is checked afresh and kept nowhere."""

import re

from msgspec import Struct
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.access.available import AvailableApp, available_apps
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.oauth import clients, grants, redirects
from toolpane.oauth.errors import OAuthError
from toolpane.oauth.resources import app_at
from toolpane.web.inputs import form_fields
from toolpane.web.pages import core_of, page, redirect, with_query
from toolpane.web.sessions import login_path, visitor

_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_DENIED = OAuthError("access_denied", "The person did not allow it.")


class Asking(Struct, frozen=True):
    """A known client, and the way back to it."""

    client: clients.Client
    redirect_uri: str
    # What every response carries.
    echo: dict[str, str]

    @property
    def destination(self) -> str:
        return redirects.destination(self.redirect_uri)

    @property
    def is_local(self) -> bool:
        return redirects.is_local(self.redirect_uri)

    def url(self, fields: dict[str, str]) -> str:
        return with_query(self.redirect_uri, fields | self.echo)


async def authorize(request: Request) -> Response:
    core, query = core_of(request), request.query_params
    # Signing in comes first, so that a stranger cannot have the server fetch a client's document.
    if not (person := await visitor(request)):
        return redirect(login_path(request))
    asking = await _asking(core, query)
    try:
        _check(query)
        app = await app_at(core, query.get("resource"))
    except OAuthError as error:
        return _send_back(request, asking, error)
    installed = await available_apps(core.database, core.access, person.id, app)
    if request.method != "POST":
        return _screen(request, asking, app, installed)
    form = await form_fields(request)
    if form["decision"] != "allow":
        return redirect(asking.url(_DENIED.fields))
    if not (offer := next((each for each in installed if each.is_exposed and each.key == form["offer"]), None)):
        return _screen(request, asking, app, installed, "The app has changed since this page was shown. Look again.")
    terms = grants.Terms(query["code_challenge"], asking.redirect_uri, person.until)
    code = await core.database.write(grants.allow, asking.client, offer, terms, asking.destination)
    return redirect(asking.url({"code": code}))


async def _asking(core: Core, query: QueryParams) -> Asking:
    """Until this has passed, there is no address to which an error could safely be sent."""
    try:
        client = await clients.find(core, query.get("client_id", ""))
    except OAuthError as error:
        raise Refused(str(error)) from None
    uri = query.get("redirect_uri") or (client.redirect_uris[0] if len(client.redirect_uris) == 1 else "")
    if not redirects.is_among(uri, client.redirect_uris):
        raise Refused("The `redirect_uri` is not one that this client has registered, so you were not sent there.")
    return Asking(client, uri, ({"state": query["state"]} if "state" in query else {}) | {"iss": core.public_url})


def _check(query: QueryParams) -> None:
    """`scope` is ignored: the app's manifest says what it may do, and the person agrees to all of it or to none."""
    if len(set(query.getlist("resource"))) > 1:
        raise OAuthError("invalid_target", "A token is for one app, so name one `resource`.")
    if query.get("response_type") != "code":
        raise OAuthError("unsupported_response_type", "The `response_type` must be `code`.")
    if query.get("code_challenge_method") != "S256" or not _CHALLENGE.fullmatch(query.get("code_challenge", "")):
        raise OAuthError("invalid_request", "PKCE is required, with the `code_challenge_method` `S256`.")


def _send_back(request: Request, asking: Asking, error: OAuthError) -> Response:
    """Anyone can register any address, so leaving for one without a click would be an open redirect."""
    if redirects.is_loopback(asking.redirect_uri):
        return redirect(asking.url(error.fields))
    return page(request, "consent_error.html", error.status, asking=asking, error=error)


def _screen(
    request: Request, asking: Asking, app: str | None, installed: list[AvailableApp], problem: str = ""
) -> Response:
    offers = [each for each in installed if each.is_exposed]
    values = {"asking": asking, "app": app, "installed": installed, "offers": offers, "problem": problem}
    return page(request, "consent.html", 409 if problem else 200, here=f"/authorize?{request.url.query}", **values)


routes = [Route("/authorize", authorize, methods=["GET", "POST"])]
