"""The consent screen. Its form posts back to the same URL, so the request is checked afresh and kept nowhere."""

import re

from msgspec import Struct
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.access.available import AvailableApp, AvailableSite, available_apps, available_sites
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.oauth import OAuthError, clients, grants, redirects
from toolpane.web.inputs import form_fields
from toolpane.web.pages import FORM_KEY, core_of, page, redirect, with_query
from toolpane.web.sessions import login_path, signed_in, visitor
from toolpane.web.submissions import require_shown_to

_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_DENIED = OAuthError("access_denied", "The person did not allow it.")


class Authorization(Struct, frozen=True):
    """An authorization request from a known client, and the way back to that client."""

    client: clients.Client
    redirect_uri: str
    # What every response carries.
    echo: dict[str, str]
    # What the person is told of the redirect URI.
    destination: str
    is_local: bool

    def url(self, fields: dict[str, str]) -> str:
        return with_query(self.redirect_uri, fields | self.echo)


class Offers(Struct, frozen=True):
    """What the person may choose among. A client that names no `resource` leaves them both kinds."""

    wanted: grants.Resource | None
    installed: list[AvailableApp]
    sites: list[AvailableSite]

    @property
    def exposed(self) -> list[AvailableApp]:
        return [each for each in self.installed if each.is_exposed]

    def find(self, key: str) -> AvailableApp | AvailableSite | None:
        choices: list[AvailableApp | AvailableSite] = [*self.exposed, *self.sites]
        return next((each for each in choices if each.key == key), None)


async def authorize(request: Request) -> Response:
    core, query = core_of(request), request.query_params
    # Signing in comes first, so that a stranger cannot have the server fetch a client's document.
    if not (person := await visitor(request)):
        return redirect(login_path(request, posts_to_itself=True))
    auth = await _checked_client(core, query)
    try:
        _check(query)
        wanted = await grants.resource_at(core.access, core.public_url, query.get("resource"))
    except OAuthError as error:
        return _send_back(request, auth, error)
    offers = await _offers(core, person.id, wanted)
    if request.method != "POST":
        return _screen(request, auth, offers)
    require_shown_to(await signed_in(request), form := await form_fields(request))
    if form["decision"] != "allow":
        return redirect(auth.url(_DENIED.fields))
    if not (chosen := offers.find(form["offer"])):
        return _screen(request, auth, offers, "The app has changed since this page was shown. Look again.")
    terms = grants.CodeTerms(query["code_challenge"], auth.redirect_uri, person.until, form[FORM_KEY][:100])
    code = await core.database.write(grants.allow, auth.client, chosen, terms, auth.destination)
    return redirect(auth.url({"code": code}))


async def _offers(core: Core, user_id: str, wanted: grants.Resource | None) -> Offers:
    whose, app = (core.database, core.access, user_id), wanted.app if wanted else None
    installed = await available_apps(*whose, app) if app or not wanted else []
    return Offers(wanted, installed, [] if app else await available_sites(*whose))


async def _checked_client(core: Core, query: QueryParams) -> Authorization:
    """Check the client and its redirect URI. Until then, an error cannot safely be sent to any address."""
    try:
        client = await clients.find(core.vault, core.egress, query.get("client_id", ""))
    except OAuthError as error:
        raise Refused(str(error)) from None
    uri = query.get("redirect_uri") or (client.redirect_uris[0] if len(client.redirect_uris) == 1 else "")
    if not redirects.is_among(uri, client.redirect_uris):
        raise Refused("The `redirect_uri` is not one that this client has registered, so you were not sent there.")
    echo = ({"state": query["state"]} if "state" in query else {}) | {"iss": core.public_url}
    return Authorization(client, uri, echo, redirects.destination(uri), redirects.is_local(uri))


def _check(query: QueryParams) -> None:
    """Check the request's other parameters. `scope` is ignored: the person agrees to the whole manifest, or not."""
    if len(set(query.getlist("resource"))) > 1:
        raise OAuthError("invalid_target", "A token is for one URL, so name one `resource`.")
    if query.get("response_type") != "code":
        raise OAuthError("unsupported_response_type", "The `response_type` must be `code`.")
    if query.get("code_challenge_method") != "S256" or not _CHALLENGE.fullmatch(query.get("code_challenge", "")):
        raise OAuthError("invalid_request", "PKCE is required, with the `code_challenge_method` `S256`.")


def _send_back(request: Request, auth: Authorization, error: OAuthError) -> Response:
    """Return an error to the client. Off loopback that takes a click, or it would be an open redirect."""
    if redirects.is_loopback(auth.redirect_uri):
        return redirect(auth.url(error.fields))
    return page(request, "consent_error.html", error.status, auth=auth, error=error)


def _screen(request: Request, auth: Authorization, offers: Offers, problem: str = "") -> Response:
    values = {"auth": auth, "offers": offers, "problem": problem}
    return page(request, "consent.html", 409 if problem else 200, here=f"/authorize?{request.url.query}", **values)


routes = [Route("/authorize", authorize, methods=["GET", "POST"])]
