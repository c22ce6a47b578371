"""Makes a form take effect once, however often it is sent. A repeat gets the reply of the first time.

`page` gives every form a random key, which the server does not keep. A reply may hold a token or a session's cookie,
so it is stored encrypted with a secret that only the same request yields again.
"""

import base64
import functools
import hmac
import time
from collections.abc import Awaitable, Callable, Mapping
from http.cookies import SimpleCookie

import msgspec
from cryptography.fernet import Fernet, InvalidToken
from msgspec import Struct
from sqlalchemy import Connection, delete, select, update
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from toolpane.accounts import sessions
from toolpane.accounts.tokens import hashed
from toolpane.bodies import MAX_BYTES
from toolpane.errors import Conflict, Refused
from toolpane.sites.authority import Actor
from toolpane.store.database import insert_new
from toolpane.store.database.signals import announce
from toolpane.store.tables import submissions
from toolpane.web.inputs import SMALL_BYTES, body_of, fields_in, is_multipart
from toolpane.web.pages import FORM_KEY, SHOWN_TO, core_of
from toolpane.web.sessions import SESSION, visitor

# For how long a repeat gets the first reply. Later, it is refused.
REPLAY_SECONDS = 600

Endpoint = Callable[[Request], Awaitable[Response]]


class Reply(Struct, frozen=True):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    # The session cookies that the browser had before and after. No other gets this reply.
    cookies: list[str]


class Submission:
    """One form, with the values that it was sent with."""

    def __init__(self, request: Request, key: str, body: bytes) -> None:
        secret = hmac.digest(key.encode(), b"%b\0%b" % (str(request.url).encode(), body), "sha256")
        self.id = hashed(secret.hex())
        self.topic = f"submission {self.id}"
        self._cipher = Fernet(base64.urlsafe_b64encode(secret))

    def claim(self, connection: Connection) -> bool:
        """Return whether this is the first time."""
        return insert_new(connection, submissions, id=self.id, expires_at=time.time() + sessions.SECONDS)

    def finish(self, connection: Connection, reply: Reply | None) -> None:
        """Keep the reply. With none, nothing was done, and the form may be sent again."""
        if reply:
            sealed = self._cipher.encrypt(msgspec.msgpack.encode(reply)).decode()
            connection.execute(update(submissions).filter_by(id=self.id).values(reply=sealed))
        else:
            connection.execute(delete(submissions).filter_by(id=self.id))
        announce(connection, self.topic)

    def reply_to(self, connection: Connection, cookie: str) -> Response | None:
        """Return the first time's reply, or None while there is none."""
        if not (sealed := connection.scalar(select(submissions.c.reply).filter_by(id=self.id))):
            return None
        try:
            reply = msgspec.msgpack.decode(self._cipher.decrypt(sealed, REPLAY_SECONDS), type=Reply)
        except InvalidToken:
            reply = None
        if not reply or cookie not in reply.cookies:
            raise Conflict("This form was sent before, and took effect then. To do it again, open its page anew.")
        response = Response(reply.body, reply.status)
        response.raw_headers = reply.headers
        return response


def require_shown_to(person: Actor, fields: Mapping[str, str]) -> None:
    """Refuse a form from a page that was shown to someone else."""
    if fields.get(SHOWN_TO, person.id) != person.id:
        raise Conflict(f"This browser is now signed in as {person.email}, so nothing was done. Reload.")


def once(endpoint: Endpoint) -> Endpoint:
    """Wrap the endpoint that a page's form is sent to. A request with no key, such as a script's, just runs."""

    @functools.wraps(endpoint)
    async def guarded(request: Request) -> Response:
        # The only upload is of a version, which is the same version each time.
        if request.method != "POST" or is_multipart(request):
            return await endpoint(request)

        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        async def run() -> Response:
            if person:
                require_shown_to(person, fields)
            return await endpoint(Request(request.scope, receive))

        request.state.is_signed_in = bool(person := await visitor(request))
        fields = dict(fields_in(body := await body_of(request, MAX_BYTES if person else SMALL_BYTES)))
        if not (key := fields.get(FORM_KEY)):
            return await run()
        return await _run_or_replay(run, request, Submission(request, key, body), bool(person))

    return guarded


async def _run_or_replay(
    run: Callable[[], Awaitable[Response]], request: Request, submission: Submission, signed_in: bool
) -> Response:
    core = core_of(request)
    with core.watches.open(submission.id, submission.topic) as watch:
        async for _ in watch:
            if await core.database.write(submission.claim):
                return await _run(run, request, submission, signed_in)
            if response := await core.database.read(submission.reply_to, SESSION.get(request)):
                return response
    raise Conflict("This form was sent before, and how that ended is not known. Open its page anew to see.")


async def _run(
    run: Callable[[], Awaitable[Response]], request: Request, submission: Submission, signed_in: bool
) -> Response:
    database = core_of(request).database
    try:
        response = await run()
    except Refused:
        await database.write(submission.finish, None)
        raise
    given = [SimpleCookie(each).get(SESSION.full_name(request)) for each in response.headers.getlist("set-cookie")]
    started = [each.value for each in given if each]
    reply = Reply(response.status_code, response.raw_headers, bytes(response.body), [SESSION.get(request), *started])
    # Someone who is signed in neither before nor after was only sent to sign in.
    took_effect = response.status_code < 400 and (signed_in or started)
    await database.write(submission.finish, reply if took_effect else None)
    return response
