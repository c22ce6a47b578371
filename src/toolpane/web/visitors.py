"""Who is at the browser."""

from starlette.requests import Request

from toolpane.errors import Unauthorized
from toolpane.sites import local
from toolpane.sites.actors import Actor
from toolpane.web.pages import core_of


async def visitor(request: Request) -> Actor | None:
    if core_of(request).local:
        return Actor(local.USER.id, local.USER.email, "page")
    return None


async def signed_in(request: Request) -> Actor:
    if person := await visitor(request):
        return person
    raise Unauthorized("Sign in first.")
