"""Who is calling, which installation serves them, and whether they may."""

from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from toolpane.approval import Approval
from toolpane.apps.model import AppModel, Tool
from toolpane.errors import Forbidden
from toolpane.installs.allowed import Allowed, in_words
from toolpane.people import Site, User, Visitor, with_article
from toolpane.store.asks import Ask


class Caller(Struct, frozen=True):
    user: User
    site: Site
    # How the call came in, as the audit shows it.
    door: str
    # Whether it came from outside Toolpane, and so reaches exposed tools only.
    external: bool = True
    # The name of the connection that it came through, or of the agent that made it.
    client: str | None = None
    agent: str | None = None


class Installation(Struct, frozen=True, eq=False, weakref=True):
    """The version of an app that serves a site, with the site's switches for it."""

    app: AppModel
    version: str
    exposed: frozenset[str]
    # The site's rules for each tool that has any, whatever the app itself says.
    approvals: dict[str, tuple[Approval, ...]] = field(default_factory=dict)
    # Those that the app lists, and those that the site's admins do.
    image_hosts: tuple[str, ...] = ()
    # The endpoints that need no sign-in.
    public: frozenset[str] = frozenset()
    product: str = "default"
    has_webhook: bool = False
    # The tools that the app's MCP server no longer lists as this version has pinned them.
    withheld: frozenset[str] = frozenset()
    # None where nothing of it is limited to groups.
    allowed: Allowed | None = None


class Exposed(Struct, frozen=True):
    """The apps of a site that expose anything, by name."""

    installations: list[Installation]
    # False if one is left out, because its import has failed or is still under way.
    is_complete: bool = True


class Access(Protocol):
    """Who is in a site, and what it has installed. It is all that differs between `serve` and an author's machine."""

    @property
    def author(self) -> Caller | None:
        """The one user of a local server, who needs no sign-in and is told of the app's faults in full."""

    async def authenticate(self, authorization: bytes | None, app: str | None) -> Caller:
        """Find who sent an `Authorization` header to an app, or with None to `/mcp`, or raise `Unauthorized`."""

    async def installation(self, site_id: str, app: str) -> Installation | None:
        """Find what serves an app in a site. It waits for the app's import, and raises `NotLoaded` if that fails."""

    async def installation_if_loaded(self, site_id: str, app: str) -> Installation | None:
        """Find it for a page that can do without: an app whose import fails or is slow counts as absent."""

    async def installation_at(self, site_id: str, app: str, version: str) -> Installation | None:
        """Get an installation with the version that began some work, which may no longer be the one that serves."""

    async def app_names(self, site_id: str) -> list[str]: ...

    async def exposed(self, site_id: str) -> Exposed: ...

    async def app_with_id(self, app_id: str) -> str | None: ...

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        """Find a member or a visitor, with their present role and groups."""

    def may_answer(self, ask: Ask, user: User) -> bool:
        """Whether an ask waits, or last waited, for this person. `user` must be as `member` has them in its site."""

    async def has_answerer(self, ask: Ask) -> bool:
        """Whether enough people may answer an ask that needs a second person."""


def is_answerer(ask: Ask, user: User) -> bool:
    """Apply the rule of `serve`: the ask names this person, and they have not approved these values already."""
    is_new = user.id == ask.answerer_id or all(each.user_id != user.id for each in ask.approvals)
    return is_new and any(each.includes(user, ask.caller_id) for each in ask.answerers)


async def mark_if_stranded(access: Access, ask: Ask) -> Ask:
    """Set `is_stranded` on a pending ask that needs a second person, if the site has too few."""
    is_stranded = ask.status == "pending" and ask.needs_second_person and not await access.has_answerer(ask)
    return replace(ask, is_stranded=True) if is_stranded else ask


async def is_trusted(access: Access, caller: Caller, author_id: str) -> bool:
    """Whether an author's agent may act for the caller unasked. No member's may borrow another's rights unseen."""
    # Apps' agents and the operator's have no author, and an admin has chosen each tool of a widget.
    if author_id in ("", caller.user.id) or isinstance(caller.user, Visitor):
        return True
    author = await access.member(caller.site.id, author_id)
    return author is not None and author[0].role == "admin"


def changed_tool(caller: Caller, app: str, tool: str, public_url: str) -> Forbidden:
    return Forbidden(
        f"`{tool}` is withheld, since its server has changed it. An admin of the site can review and accept that at "
        f"{public_url}/admin/sites/{caller.site.slug}/apps/{app}/changes."
    )


def refusal(caller: Caller, installation: Installation, tool: Tool, public_url: str) -> Forbidden | None:
    """Say why the caller may not call the tool, if they may not."""
    # An endpoint needs no listing: only a Loader that a listed tool showed can lead a visitor to one.
    user = caller.user
    if type(user) is Visitor and not tool.is_endpoint and f"{installation.app.name}/{tool.name}" not in user.tools:
        return Forbidden(f"`{tool.name}` is not among the tools that an admin has listed for this widget.")
    if caller.external and tool.name not in installation.exposed:
        site, app = caller.site.slug, installation.app.name
        return Forbidden(
            f"`{tool.name}` is not exposed on the site `{site}`. "
            f"An admin of the site can turn it on at {public_url}/admin/sites/{site}/apps/{app}."
        )
    if (allowed := installation.allowed) and not allowed.includes(user, tool.name):
        return Forbidden(
            f"`{tool.name}` is only for {in_words(allowed.groups_for(tool.name))}, and not for {user.email}. "
            f"An admin of the site `{caller.site.slug}` can change that."
        )
    if tool.name in installation.withheld:
        return changed_tool(caller, installation.app.name, tool.name, public_url)
    if tool.verb != "GET" and user.only_reads:
        return Forbidden(
            f"`{tool.name}` may change data, and {caller.user.email} is {with_article(user.role)} of the site "
            f"`{caller.site.slug}`. An admin of the site can change that role."
        )
    return None
