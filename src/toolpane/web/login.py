"""Signing in with a password, and signing out."""

import secrets
import time

from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.accounts import attempts, passwords, sessions
from toolpane.errors import Refused, TooMany, Unauthorized
from toolpane.people import normal_email
from toolpane.store.audit import Record
from toolpane.web.inputs import form_fields
from toolpane.web.pages import core_of, own_path, page
from toolpane.web.sessions import Cookie, admit
from toolpane.web.submissions import once

# A browser that has signed in as an address gets a count of its own, so a stranger's guesses cannot lock it out.
_KNOWN_BROWSER = Cookie("browser", 365 * 86_400)


class WrongPassword(Unauthorized):
    def __init__(self) -> None:
        super().__init__("The email or the password is wrong.")


async def show(request: Request) -> Response:
    return login_page(request, own_path(request.query_params.get("next")))


async def sign_in(request: Request) -> Response:
    form = await form_fields(request)
    email, onward = normal_email(form["email"]), own_path(request.query_params.get("next"))
    try:
        checked = await check_password(request, email, form["password"])
        token = await core_of(request).database.write(_start, email, checked)
    except Refused as refusal:
        return login_page(request, onward, refusal, form["email"])
    response = await admit(request, token, onward)
    _KNOWN_BROWSER.seal(request, response, [email, secrets.token_hex(8)])
    return response


async def sign_out(request: Request) -> Response:
    return await admit(request, "", own_path(request.query_params.get("next") or "/login"))


def login_page(request: Request, onward: str, refusal: Refused | None = None, email: str = "") -> Response:
    values = {"next": onward, "sso": bool(core_of(request).settings.oidc_issuer)}
    return page(request, "login.html", refusal.status if refusal else 200, problem=refusal, email=email, **values)


async def check_password(request: Request, email: str, password: str) -> str:
    """Returns the hash that the password fits. An unknown address takes the same steps as a known one."""
    core, known = core_of(request), _KNOWN_BROWSER.unseal(request)
    browser = known[1] if known and known[0] == email else ""
    is_known = browser or getattr(request.state, "session", None)
    # An attempt counts only once its turn has come, so neither a busy server nor giving up the wait locks anyone out.
    async with (passwords.KNOWN if is_known and not passwords.KNOWN.is_full else passwords.STRANGERS).turn():
        if await request.is_disconnected():
            raise Refused("The client hung up before its password was checked.")
        user_id, stored = await core.database.read(passwords.password_of, email)
        # A browser's count starts afresh with each new password, since a reset cannot know which browsers there are.
        subject = attempts.at_address(email, browser and f"{browser} {stored}")
        if minutes := await core.database.write(attempts.spend, subject):
            raise TooMany(f"There were too many wrong passwords for this address. Try again in {minutes} min.")
        if await passwords.in_turn(passwords.matches, stored, password) and stored:
            await core.database.write(attempts.forgive, subject)
            return stored
    core.calls.audit.note(
        Record(time.time(), None, email if user_id else "anonymous", "page", "sign in", outcome="refused")
    )
    raise WrongPassword


def still_has(connection: Connection, email: str, checked: str) -> str:
    """The person's id, unless a reset has overtaken the check of their password."""
    user_id, stored = passwords.password_of(connection, email, lock=True)
    if not user_id or stored != checked:
        raise WrongPassword
    return user_id


def _start(connection: Connection, email: str, checked: str) -> str:
    return sessions.start(connection, still_has(connection, email, checked), "password")


routes = [
    Route("/login", show),
    Route("/login", once(sign_in), methods=["POST"]),
    Route("/logout", sign_out, methods=["POST"]),
]
