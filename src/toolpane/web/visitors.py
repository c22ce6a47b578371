"""Who is at the browser."""

from starlette.requests import Request

from toolpane.errors import Unauthorized
from toolpane.sites import local
from toolpane.web.pages import core_of


async def signed_in(request: Request) -> str:
    """The person's id."""
    if core_of(request).local:
        return local.USER.id
    raise Unauthorized("Sign in first.")
