"""Our cookies, and who is at the browser. Only the session's cookie says so: a bearer token never does."""

from typing import Any
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import Response

from toolpane.accounts import sessions
from toolpane.errors import Unauthorized
from toolpane.signed import sign, verify
from toolpane.sites.authority import Actor
from toolpane.web.pages import core_of, page_of_form, redirect, show_error, wants_page


class Cookie:
    def __init__(self, name: str, seconds: int) -> None:
        self._name = name
        self._seconds = seconds

    def get(self, request: Request) -> str:
        return request.cookies.get(self.full_name(request), "")

    def set(self, request: Request, response: Response, value: str) -> None:
        """An empty value removes the cookie."""
        # Not `Strict`: a client or the provider sends people here from another site.
        name, seconds = self.full_name(request), self._seconds if value else 0
        response.set_cookie(name, value, seconds, secure=_is_secure(request), httponly=True, samesite="lax")

    def seal(self, request: Request, response: Response, value: Any) -> None:
        self.set(request, response, sign(core_of(request).vault.key, f"cookie {self._name}", value))

    def unseal(self, request: Request) -> Any:
        return verify(core_of(request).vault.key, f"cookie {self._name}", self.get(request), self._seconds)

    def full_name(self, request: Request) -> str:
        return f"{'__Host-' if _is_secure(request) else ''}toolpane-{self._name}"


def _is_secure(request: Request) -> bool:
    return core_of(request).public_url.startswith("https:")


SESSION = Cookie("session", sessions.SECONDS)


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
        request.state.is_signed_in = True
        return person
    raise SignInFirst


async def ask_to_sign_in(request: Request, error: Exception) -> Response:
    return redirect(login_path(request)) if wants_page(request) else await show_error(request, error)


async def show_not_found(request: Request, error: Exception) -> Response:
    """No route has looked at who is there, and they should still get their navigation."""
    await visitor(request)
    return await show_error(request, error)


def login_path(request: Request, *, posts_to_itself: bool = False) -> str:
    """The sign-in page, set to come back here, or to the page of a form that found its session ended."""
    query = request.scope["query_string"].decode("latin-1")
    here = quote(request.scope["path"], safe="/:") + (query and f"?{query}")
    if request.method in ("GET", "HEAD"):
        return "/login?" + urlencode({"next": here})
    return "/login?" + urlencode({"next": here if posts_to_itself else page_of_form(request), "ended": 1})


async def admit(request: Request, token: str, path: str) -> Response:
    """Give the browser a new session in place of any that it had, and send it on."""
    if earlier := SESSION.get(request):
        await core_of(request).database.write(sessions.end, earlier)
    response = redirect(path)
    SESSION.set(request, response, token)
    return response
