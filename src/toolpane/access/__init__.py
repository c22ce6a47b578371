"""Who is calling, which installation serves them, and whether they may."""

from typing import Protocol

from msgspec import Struct, field

from toolpane.apps.model import AppModel, Tool
from toolpane.errors import Forbidden
from toolpane.people import Site, User


class Caller(Struct, frozen=True):
    user: User
    site: Site
    # How the call came in, as the audit shows it.
    door: str
    # Whether it came from outside Toolpane, and so reaches exposed tools only.
    external: bool = True


class Installation(Struct, frozen=True, eq=False, weakref=True):
    """The version of an app that serves a site, with the site's switches for it."""

    app: AppModel
    version: str
    exposed: frozenset[str]
    # Who must approve each tool on the admin's orders, whatever the app itself says.
    approvals: dict[str, str] = field(default_factory=dict)
    # Those that the app lists, and those that the site's admins do.
    image_hosts: tuple[str, ...] = ()
    # The endpoints that need no sign-in.
    public: frozenset[str] = frozenset()
    product: str = "default"
    has_webhook: bool = False


class Access(Protocol):
    async def installation(self, site_id: str, app: str) -> Installation | None: ...

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        """The person's present standing in the site."""

    async def app_with_id(self, app_id: str) -> str | None: ...


def refusal(caller: Caller, installation: Installation, tool: Tool, public_url: str) -> Forbidden | None:
    """Why the caller may not call the tool, if they may not."""
    if caller.external and tool.name not in installation.exposed:
        site, app = caller.site.slug, installation.app.name
        return Forbidden(
            f"`{tool.name}` is not exposed on the site `{site}`. "
            f"An admin of the site can turn it on at {public_url}/admin/sites/{site}/apps/{app}."
        )
    if caller.user.role == "viewer" and tool.verb != "GET":
        return Forbidden(
            f"`{tool.name}` may change data, and {caller.user.email} is a viewer of the site "
            f"`{caller.site.slug}`. An admin of the site can change that role."
        )
    return None
