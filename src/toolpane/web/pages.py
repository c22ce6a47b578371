"""What all pages share: templates, headers, replies and errors."""

import re
import secrets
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

# The hidden fields that every form gets, for `submissions.once`.
FORM_KEY, SHOWN_TO = "form-key", "form-shown-to"

# Browsers read `//host`, `/\host` and either with a tab or a newline inside as another origin.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_POST_FORM = re.compile(r'<form\b[^>]* method="post"[^>]*>')
_HIDDEN = Markup('<input type="hidden" name="{}" value="{}">')


def _code(message: object) -> Markup:
    """Show what a message has between backticks as code."""
    parts = re.split("`([^`]*)`", str(message))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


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
templates.filters.update(time=_time, code=_code)
templates.policies.update({"json.dumps_function": jsontext.dumps, "json.dumps_kwargs": {}})


def core_of(request: Request) -> Core:
    core: Core = request.app.state.core
    return core


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    core, session = core_of(request), getattr(request.state, "session", None)
    shared = {
        "request": request,
        "links": request.app.state.links,
        "session": session,
        "local": core.access.author is not None,
        "public_url": core.public_url,
        # Where a reload goes, if not to the request itself. Empty for a GET of the same address.
        "reload_at": "" if request.method == "POST" else None,
    }
    html = templates.get_template(template).render(shared | values)
    shown_to = _HIDDEN.format(SHOWN_TO, session.person.id) if session else ""
    html = _POST_FORM.sub(lambda form: f"{form[0]}{_HIDDEN.format(FORM_KEY, secrets.token_urlsafe())}{shown_to}", html)
    return HTMLResponse(html, status, HEADERS)


def redirect(location: str) -> Response:
    return RedirectResponse(location, 303, HEADERS)


def with_query(url: str, fields: dict[str, str]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(fields)}"


def json_reply(value: Any, status: int = 200) -> Response:
    return Response(jsontext.encode(value), status, HEADERS, "application/json")


def own_path(wanted: str | None) -> str:
    """Return a path that someone asks to be sent to. It is never another origin."""
    return wanted if wanted and _OWN_PATH.fullmatch(wanted) else "/"


def page_of_form(request: Request) -> str:
    """Return the path of the page that sent a form."""
    return own_path(request.headers.get("referer", "").removeprefix(core_of(request).public_url))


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
    title, back = HTTPStatus(status).phrase.capitalize(), page_of_form(request) if request.method == "POST" else None
    return page(request, "error.html", status, title=title, message=message, reload_at=back)
