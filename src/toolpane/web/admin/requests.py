"""What every admin page starts from: who is there, and which site they may administer."""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from msgspec import Struct
from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane.errors import Refused
from toolpane.people import Site
from toolpane.sites.authority import Actor, administered, audited, role_in
from toolpane.web.inputs import form_fields
from toolpane.web.pages import core_of, page, redirect
from toolpane.web.sessions import signed_in
from toolpane.web.submissions import once

P = ParamSpec("P")
T = TypeVar("T")


class ShownOnce(Struct, frozen=True):
    """A credential. It is in the reply to the request that made it, and never in a URL."""

    title: str
    value: str
    advice: str


class AdminRequest:
    def __init__(self, request: Request, actor: Actor, site: Site | None, only_audits: bool) -> None:
        self.request = request
        self.core = core_of(request)
        self.actor = actor
        self.site_if_any = site
        self.only_audits = only_audits
        self.base = f"/admin/sites/{site.slug}" if site else "/admin"

    @property
    def site(self) -> Site:
        assert self.site_if_any
        return self.site_if_any

    async def fields(self) -> defaultdict[str, str]:
        return await form_fields(self.request)

    async def change(
        self, operation: Callable[Concatenate[Connection, Actor, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self.core.database.write(operation, self.actor, *args, **kwargs)

    def show(self, template: str, shown: ShownOnce | None = None, **values: Any) -> Response:
        shared = {"actor": self.actor, "site": self.site_if_any, "base": self.base, "once": shown}
        return page(self.request, f"admin/{template}.html", 200, only_audits=self.only_audits, **shared, **values)

    def go(self, path: str) -> Response:
        return redirect(self.base + path)


Handler = Callable[[AdminRequest], Awaitable[Response]]


def route(
    method: str, path: str, handler: Handler, site_for: Callable[[Connection, Actor, str], Site] = administered
) -> Route:
    """A path with `{site}` is for those whom `site_for` admits. Other handlers and operations check for themselves."""

    async def endpoint(request: Request) -> Response:
        actor, slug = await signed_in(request), request.path_params.get("site")
        database = core_of(request).database
        site = None if slug is None else await database.read(site_for, actor, slug)
        only_audits = site_for is audited and site and await database.read(role_in, site.id, actor) == "auditor"
        return await handler(AdminRequest(request, actor, site, bool(only_audits) and not actor.is_org_admin))

    return Route("/admin" + path, once(endpoint), methods=[method], name=handler.__name__)


def require_typed(typed: str, name: str) -> None:
    if typed.strip() != name:
        raise Refused(f"Nothing was deleted. To confirm, type `{name}`.")
