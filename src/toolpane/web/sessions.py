"""Who is at the browser. Only the session's cookie says so: a bearer token never does."""

import re
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import Response

from toolpane.accounts import sessions
from toolpane.errors import Unauthorized
from toolpane.sites.authority import Actor
from toolpane.web.cookies import Cookie
from toolpane.web.pages import core_of, redirect, show_error, wants_page

SESSION = Cookie("session", sessions.SECONDS)

# Browsers read `//host`, `/\host` and either with a tab or a newline inside as another origin.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class SignInFirst(Unauthorized):
    def __init__(self) -> None:
        super().__init__("Sign in first.")


async def visitor(request: Request) -> Actor | None:
    core = core_of(request)
    if author := core.access.author:
        return Actor(author.user.id, author.user.email, "page")
    token = SESSION.get(request)
    session = request.state.session = await core.database.read(sessions.find, token) if token else None
    return session.person if session else None


async def signed_in(request: Request) -> Actor:
    if person := await visitor(request):
        return person
    raise SignInFirst


async def ask_to_sign_in(request: Request, error: Exception) -> Response:
    return redirect(login_path(request)) if wants_page(request) else await show_error(request, error)


async def show_not_found(request: Request, error: Exception) -> Response:
    """No route has looked at who is there, and they should still get their navigation."""
    await visitor(request)
    return await show_error(request, error)


def login_path(request: Request) -> str:
    """The sign-in page, set to come back here."""
    if request.method not in ("GET", "HEAD"):
        return "/login"
    query = request.scope["query_string"].decode("latin-1")
    return "/login?" + urlencode({"next": quote(request.scope["path"], safe="/:") + (query and f"?{query}")})


def own_path(wanted: str | None) -> str:
    """Where to go after signing in. It is never another origin."""
    return wanted if wanted and _OWN_PATH.fullmatch(wanted) else "/"


async def admit(request: Request, token: str, path: str) -> Response:
    """Give the browser a new session in place of any that it had, and send it on."""
    if earlier := SESSION.get(request):
        await core_of(request).database.write(sessions.end, earlier)
    response = redirect(path)
    SESSION.set(request, response, token)
    return response
