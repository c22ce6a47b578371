"""How often a request to `/token` or `/revoke` may fail.

Behind a proxy all clients have one address, and all users of a published client have one id. So a token that exists
has a count of its own, which nobody without it can spend.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import Request

from toolpane.accounts import attempts, tokens
from toolpane.oauth.errors import OAuthError, TooManyFailures
from toolpane.web.pages import core_of


@asynccontextmanager
async def limited(request: Request, client_id: str, credential: str) -> AsyncIterator[None]:
    """A success costs no write, and nor does a failure past the limit. An unknown token is a failure."""
    database, address = core_of(request).database, request.client and request.client.host
    is_known = await database.read(tokens.exists, credential)
    subject = f"{request.url.path} {credential}" if is_known else f"from {address} {client_id}"
    minutes = await database.read(attempts.wait, subject)
    if minutes and is_known:
        raise TooManyFailures("invalid_grant", minutes)

    async def count(code: str) -> None:
        if wait := minutes or await database.write(attempts.spend, subject):
            raise TooManyFailures(code, wait)

    try:
        yield
    except OAuthError as error:
        await count(error.code)
        raise
    if not is_known:
        await count("invalid_grant")
