"""Access as the database has it, under `serve`. What is read is kept until the next change anywhere."""

import math
import time
from typing import Any

from msgspec import Struct, field
from sqlalchemy import Connection, Row, select

from toolpane.access import Caller, Installation
from toolpane.accounts import tokens
from toolpane.errors import Forbidden, Unauthorized
from toolpane.installs.versions import Versions, serving
from toolpane.notify import webhooks
from toolpane.people import VISITOR, Site, User
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.sites.members import find_member
from toolpane.store.database import Database
from toolpane.store.tables import secrets, sites, switches, versions, widgets

MAX_CACHED_TOKENS = 50_000
# The cache keeps each header whole, and one token can be padded with spaces in many ways.
MAX_CREDENTIAL = 200


class _Cache(Struct):
    installations: dict[tuple[str, str], Installation] = field(default_factory=dict)
    members: dict[tuple[str, str], tuple[User, Site]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    # By `Authorization` header: the caller, the app and the expiry.
    bearers: dict[bytes | None, tuple[Caller, str, float]] = field(default_factory=dict)


class StoredAccess:
    """A read takes hold of the cache before it starts, so one that a change overtakes fills a discarded cache."""

    def __init__(self, database: Database, versions: Versions) -> None:
        self._database = database
        self._versions = versions
        self._cache = _Cache()
        database.signals.listen(ACCESS_CHANGED, self._forget)

    async def installation(self, site_id: str, app: str) -> Installation | None:
        cache = self._cache.installations
        if (found := cache.get((site_id, app))) is None and (found := await self._load(site_id, app)):
            cache[site_id, app] = found
        return found

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        if user_id.startswith(VISITOR):
            return await self._database.read(_visitor, site_id, user_id)
        cache = self._cache.members
        if not (found := cache.get((site_id, user_id))) and (
            found := await self._database.read(find_member, site_id, user_id)
        ):
            cache[site_id, user_id] = found
        return found

    async def app_with_id(self, app_id: str) -> str | None:
        cache = self._cache.names
        if not (name := cache.get(app_id)) and (name := await self._database.scan(_name_of, app_id)):
            cache[app_id] = name
        return name

    async def bearer(self, authorization: bytes | None, app: str) -> Caller:
        """The caller whose token is in the header, if that token is for this app."""
        cache = self._cache.bearers
        if (known := cache.get(authorization)) is None:
            if len(cache) >= MAX_CACHED_TOKENS:
                cache.clear()
            known = cache[authorization] = await self._check(authorization)
        if known[1] != app:
            raise Unauthorized("This token is for another app.")
        if known[2] < time.time():
            raise Unauthorized("This token has expired.")
        return known[0]

    def _forget(self) -> None:
        self._cache = _Cache()

    async def _check(self, authorization: bytes | None) -> tuple[Caller, str, float]:
        scheme, _, credential = (authorization or b"").decode("latin-1").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("This needs a token: connect through OAuth, or send `Authorization: Bearer TOKEN`.")
        if len(credential) > MAX_CREDENTIAL:
            raise Unauthorized("This is too long to be one of Toolpane's tokens.")
        token = await self._database.read(tokens.find, credential.strip(), "access")
        if not token or not (member := await self.member(token.site_id, token.user_id)):
            raise Unauthorized("This token is not known. It may have been revoked.")
        installation = await self.installation(token.site_id, token.app)
        if wider := installation and sorted(set(installation.app.scopes) - set(token.scopes)):
            raise Unauthorized(f"The app now asks for more ({', '.join(wider)}). Connect again, to agree to that.")
        return Caller(*member, f"mcp: {token.name}"), token.app, token.expires_at or math.inf

    async def _load(self, site_id: str, name: str) -> Installation | None:
        if not name.isprintable() or not (found := await self._database.read(_installed, site_id, name)):
            return None
        row, site, switched = found
        app = await self._versions.load(row.version)
        return Installation(
            app,
            row.version,
            exposed=frozenset(each.name for each in switched if each.exposed),
            public=frozenset(each.name for each in switched if each.exposed and each.public),
            approvals={each.name: each.approval for each in switched if each.approval},
            image_hosts=(*app.image_hosts, *(site.image_hosts or ())),
            product=row.product,
            has_webhook=bool(site.has_webhook),
        )


def agent_visited(user_id: str) -> str | None:
    """The agent whose widget the user came through, if they are a visitor."""
    return user_id.split(":")[1] if user_id.startswith(VISITOR) else None


def _visitor(connection: Connection, site_id: str, user_id: str) -> tuple[User, Site] | None:
    """A visitor has standing for as long as their widget is on."""
    query = (
        select(sites.c.slug).join(widgets).where(sites.c.id == site_id, widgets.c.agent_id == agent_visited(user_id))
    )
    slug = connection.scalar(query)
    return (User(user_id, "visitor " + user_id.split(":", 2)[2], "member"), Site(site_id, slug)) if slug else None


def check_visitor(connection: Connection, user_id: str, app: str, name: str) -> None:
    """An endpoint needs no listing: only a Loader that a listed tool showed can lead to one."""
    listed = connection.scalar(select(widgets.c.tools).where(widgets.c.agent_id == agent_visited(user_id)))
    if listed is None or not (name.startswith("/") or f"{app}/{name}" in listed):
        raise Forbidden(f"`{name[:128]}` is not among the tools that an admin has listed for this widget.")


def _installed(connection: Connection, site_id: str, app: str) -> tuple[Row[Any, Any], Row[Any, Any], list[Any]] | None:
    if (served := serving(connection, site_id, app)) is None:
        return None
    webhook = select(secrets).filter_by(site_id=site_id, holder=webhooks.HOLDER, name=webhooks.NAME).exists()
    site = connection.execute(select(sites.c.image_hosts, webhook.label("has_webhook")).where(sites.c.id == site_id))
    return served, site.one(), list(connection.execute(select(switches).filter_by(site_id=site_id, app=app)))


def _name_of(connection: Connection, app_id: str) -> str | None:
    query = select(versions.c.app).where(versions.c.app_id == app_id).order_by(versions.c.number.desc())
    return connection.scalar(query.limit(1)) if app_id.isprintable() else None
