"""A workspace's plain endpoints. Each is exposed, authorized and audited like a tool."""

import re
from base64 import b64encode
from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import jsontext
from toolpane.access import Caller
from toolpane.apps.endpoints import match_endpoint
from toolpane.calls.call import Call
from toolpane.calls.results import Result
from toolpane.errors import Forbidden, NotFound, Refused, Unauthorized
from toolpane.people import Anonymous, Site
from toolpane.sites.authority import site_named
from toolpane.sites.members import sites_of
from toolpane.web.forgery import is_cross_origin
from toolpane.web.inputs import Upload, body_of, fields_in, is_multipart, multipart_body
from toolpane.web.pages import core_of, json_reply
from toolpane.web.sessions import signed_in

# Whatever an endpoint returns, and whatever type it gives it, no browser will run it as a page of ours.
_INERT = {
    "content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
}
_SCRIPT_OR_STYLE = re.compile("script|css", re.IGNORECASE)
_OUR_CREDENTIALS = ("authorization", "proxy-authorization", "cookie")
# Response headers that speak for the whole origin or the connection, and so are not an app's to set.
_NOT_THEIRS = re.compile(
    "set-cookie|clear-site-data|strict-transport|service-worker|alt-svc|nel$|report|access-control|x-accel"
    "|content-(length|encoding|security)|transfer-encoding|connection|upgrade"
)
_HEADER = re.compile(r"[\w-]+: [ -~]*", re.ASCII)


async def call_endpoint(request: Request) -> Response:
    core, app, path = core_of(request), request.path_params["app"], request.path_params["path"]
    caller = await _caller(request)
    request.state.is_signed_in = not isinstance(caller.user, Anonymous)
    installation = await core.access.installation(caller.site.id, app)
    if not (found := installation and match_endpoint(installation.app.endpoints, path)):
        raise _no_endpoint(request)
    variables = {
        "method": request.method,
        "headers": {name: value for name, value in request.headers.items() if name not in _OUR_CREDENTIALS},
        "query": dict(request.query_params),
        "pathParams": found[1],
        "body": await _body(request),
    }
    result = await core.calls.perform(Call(caller, app, found[0], variables))
    return json_reply({"error": result.text}, result.status or 500) if result.is_error else _response(result)


async def _anyone(request: Request, site: Site) -> Caller | None:
    """The caller of a public endpoint. Cookies and tokens play no part in it."""
    installation = await core_of(request).access.installation(site.id, request.path_params["app"])
    found = installation and match_endpoint(installation.app.endpoints, request.path_params["path"])
    if installation and found and found[0] in installation.public:
        return Caller(Anonymous(f"anonymous:{site.id}", "anonymous", "member"), site, "endpoint")
    return None


async def _caller(request: Request) -> Caller:
    core, app, slug = core_of(request), request.path_params["app"], request.path_params.get("site")
    # An unknown site is treated as one that the visitor is not in, so that nobody can probe for names.
    site = None if slug is None else await core.database.read(site_named, slug) or Site("", slug)
    if anyone := site and await _anyone(request, site):
        return anyone
    # Even a GET may have an effect, so a link or an image on another site must not set one off.
    if is_cross_origin(request):
        raise Forbidden("A page on another site cannot call this endpoint.")
    if author := core.access.author:
        return replace(author, door="endpoint")
    if token := request.headers.get("authorization"):
        caller = await core.access.authenticate(token.encode("latin-1"), app)
        if site in (None, caller.site):
            return replace(caller, door="endpoint")
        raise Unauthorized("This token is for another site.")
    person = await signed_in(request)
    site_ids = [site.id] if site else await core.database.read(sites_of, person.id)
    with_app = [each for each in site_ids if await core.access.installation(each, app)]
    if len(with_app) > 1:
        raise Refused(f"Several of your sites have this app. Name one: /sites/SITE{request.url.path}")
    if member := with_app and await core.access.member(with_app[0], person.id):
        return Caller(*member, "endpoint")
    raise _no_endpoint(request)


def _no_endpoint(request: Request) -> NotFound:
    return NotFound(f"No endpoint answers at {request.url.path[:200]}.")


async def _body(request: Request) -> Any:
    if is_multipart(request):
        return {name: _part(part) for name, part in (await multipart_body(request)).items()}
    body, kind = await body_of(request), request.headers.get("content-type", "").lower()
    if "x-www-form-urlencoded" in kind:
        return dict(fields_in(body))
    if "json" not in kind and body:
        return body.decode(errors="replace")
    try:
        return jsontext.decode(body or b"{}")
    except msgspec.DecodeError as error:
        raise Refused(f"The request's body is not valid: {error}") from None


def _part(part: str | Upload) -> str | dict[str, Any]:
    if isinstance(part, str):
        return part
    described = {"originalname": part.name, "encoding": "7bit", "mimetype": part.content_type}
    return described | {"size": len(part.content), "base64": b64encode(part.content).decode()}


def _response(result: Result) -> Response:
    given = {name.lower(): value.strip() for name, value in (result.headers or {}).items()}
    headers = {k: v for k, v in given.items() if _HEADER.fullmatch(f"{k}: {v}") and not _NOT_THEIRS.match(k)}
    kind, value, status = headers.pop("content-type", "application/json"), result.value, result.status or 200
    body = value.encode() if isinstance(value, str) and "json" not in kind else jsontext.encode(value)
    # Our pages trust scripts and styles from this origin, so an endpoint may not serve them.
    kind = "text/plain" if _SCRIPT_OR_STYLE.search(kind) else kind
    return Response(
        b"" if status in (204, 304) else body, status, {"cache-control": "no-store"} | headers | _INERT, kind
    )


_PATH = "/v2/workspaces/slug:{app}/webhooks/{path:path}"
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]

routes = [Route(prefix + _PATH, call_endpoint, methods=_METHODS) for prefix in ("", "/sites/{site}")]
