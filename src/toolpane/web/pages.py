"""What all pages share: templates, headers, replies and errors."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from toolpane import jsontext
from toolpane.core import Core
from toolpane.errors import Refused

HEADERS = {
    # No `form-action`: Chromium applies it to the redirects that follow a form, which breaks OAuth callbacks.
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' http: https:; base-uri 'none'; frame-ancestors 'none'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def _time(at: float) -> Markup:
    moment = datetime.fromtimestamp(at, UTC)
    return Markup('<time datetime="{}">{} UTC</time>').format(moment.isoformat(), f"{moment:%Y-%m-%d %H:%M}")


templates = Environment(
    loader=PackageLoader("toolpane.web"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters["time"] = _time
templates.policies.update({"json.dumps_function": jsontext.dumps, "json.dumps_kwargs": {}})


def core_of(request: Request) -> Core:
    core: Core = request.app.state.core
    return core


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    core = core_of(request)
    shared = {
        "request": request,
        "links": request.app.state.links,
        "session": getattr(request.state, "session", None),
        "local": core.access.author is not None,
        "public_url": core.public_url,
    }
    return HTMLResponse(templates.get_template(template).render(shared | values), status, HEADERS)


def redirect(location: str) -> Response:
    return RedirectResponse(location, 303, HEADERS)


def with_query(url: str, fields: dict[str, str]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(fields)}"


def json_reply(value: Any, status: int = 200) -> Response:
    return Response(jsontext.encode(value), status, HEADERS, "application/json")


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


async def show_error(request: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        status, message = error.status, str(error)
    elif isinstance(error, HTTPException):
        status = error.status_code
        message = "There is nothing at this address. Check the link." if status == 404 else error.detail
    else:
        status, message = 500, "Something went wrong on the server. Try again; its log has the cause."
    if not wants_page(request):
        return json_reply({"error": message, **(error.details if isinstance(error, Refused) else {})}, status)
    return page(request, "error.html", status, title=HTTPStatus(status).phrase.capitalize(), message=message)
