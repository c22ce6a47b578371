"""The log of `serve`: one JSON object a line, with the request's id and without secrets."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Collection
from contextvars import ContextVar

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolpane import jsontext
from toolpane.jsontext import iso

# Shorter secrets are not masked, since they would match ordinary words.
MIN_SECRET = 6

_TOKEN = re.compile(r"\btp_[\w-]{20,}")
_GIVEN_ID = re.compile(rb"[\w.:-]{1,100}").fullmatch
_WORKER = secrets.token_hex(4)

# The id that a proxy gave the request, or else its number on this worker.
request_id: ContextVar[bytes | int | None] = ContextVar("request_id", default=None)
request_numbers = itertools.count(1)

log = logging.getLogger("toolpane")


def current_id() -> str | None:
    given = request_id.get()
    if isinstance(given, bytes):
        return given.decode() if _GIVEN_ID(given) else None
    return None if given is None else f"{_WORKER}-{given}"


class JsonLines(logging.Formatter):
    def __init__(self, known_secrets: Collection[str]) -> None:
        super().__init__()
        self._secrets = known_secrets

    def format(self, record: logging.LogRecord) -> str:
        entry = {"at": iso(record.created), "level": record.levelname.lower(), "request": current_id()}
        entry["message"] = self._masked(record.getMessage())
        if record.exc_info and record.exc_info[0]:
            entry["traceback"] = self._masked(self.formatException(record.exc_info))
        return jsontext.dumps(entry | getattr(record, "fields", {}))

    def _masked(self, text: str) -> str:
        """An app's exception may quote a secret that the app has read."""
        for secret in sorted((each for each in list(self._secrets) if each in text), key=len, reverse=True):
            text = text.replace(secret, "[secret]") if len(secret) >= MIN_SECRET else text
        return _TOKEN.sub("[token]", text).encode(errors="replace").decode()


def log_as_json(known_secrets: Collection[str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(known_secrets))
    logging.basicConfig(handlers=[handler], force=True)
    log.setLevel(logging.INFO)


class LogRequests:
    """Logs each page request by its route. The path itself may hold a one-time link, and the query a code."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", (current_id() or "").encode())]
                route, status = getattr(scope.get("route"), "path", None), message["status"]
                if status >= 400 or scope["method"] not in ("GET", "HEAD", "OPTIONS"):
                    milliseconds = round((time.monotonic() - started) * 1000, 1)
                    fields = {"method": scope["method"], "route": route, "status": status, "ms": milliseconds}
                    log.info("request", extra={"fields": fields})
            await send(message)

        await self._app(scope, receive, send_and_log)
