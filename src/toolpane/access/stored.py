"""Access as the database has it, under `serve`. What is read is kept until the next change anywhere."""

import math
import time
from typing import Any

from cachetools import FIFOCache
from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy import Connection, Row, select

from toolpane.access import Caller, Exposed, Installation, is_answerer
from toolpane.accounts import tokens
from toolpane.approval import Approval
from toolpane.errors import Forbidden, Unauthorized
from toolpane.installs.allowed import read_allowed
from toolpane.installs.installations import list_installed
from toolpane.installs.server_status import withheld_tools
from toolpane.installs.switches import count_exposed
from toolpane.installs.versions import LOAD_SECONDS, ROLLED_BACK, NotLoaded, Versions, is_later, serving
from toolpane.notify import webhooks
from toolpane.people import Site, User
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.sites.members import count_approvers, find_member
from toolpane.sites.visitors import find_visitor
from toolpane.store.asks import Ask
from toolpane.store.database import Database
from toolpane.store.tables import secrets, sites, switches, versions

MAX_CACHED_TOKENS = 50_000
# The cache keeps each header whole, and one token can be padded with spaces in many ways.
MAX_CREDENTIAL = 200
# For how long after an import has begun a page that can do without the app still waits for it.
PAGE_LOAD_SECONDS = 4.0


class _Cache(Struct):
    installations: dict[tuple[str, str], Installation] = field(default_factory=dict)
    members: dict[tuple[str, str], tuple[User, Site]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    # By site.
    app_names: dict[str, list[str]] = field(default_factory=dict)
    exposing: dict[str, list[str]] = field(default_factory=dict)
    # The sites and apps that a list has had to leave out.
    missed: set[tuple[str, str]] = field(default_factory=set)
    # By `Authorization` header: the caller, the app unless it is for `/mcp`, and the expiry.
    bearers: FIFOCache[bytes | None, tuple[Caller, str | None, float]] = field(
        default_factory=lambda: FIFOCache(MAX_CACHED_TOKENS)
    )


class StoredAccess:
    """Reads access from the database, through a cache.

    A read takes hold of the cache before it starts, so one that a change overtakes fills a discarded cache.
    """

    author: Caller | None = None

    def __init__(self, database: Database, versions: Versions) -> None:
        self._database = database
        self._versions = versions
        self._cache = _Cache()
        database.signals.listen(ACCESS_CHANGED, self._forget)

    async def installation(self, site_id: str, app: str, seconds: float = LOAD_SECONDS) -> Installation | None:
        cache = self._cache.installations
        if (found := cache.get((site_id, app))) is None and (found := await self._load(site_id, app, seconds)):
            cache[site_id, app] = found
        return found

    async def installation_if_loaded(self, site_id: str, app: str) -> Installation | None:
        try:
            return await self.installation(site_id, app, PAGE_LOAD_SECONDS)
        except NotLoaded:
            return None

    async def installation_at(self, site_id: str, app: str, version: str) -> Installation | None:
        """Keep the version through an upgrade, but not through a roll back."""
        if (found := await self.installation(site_id, app)) is None or found.version == version:
            return found
        if await self._database.read(is_later, version, found.version):
            raise Forbidden(ROLLED_BACK)
        try:
            return replace(found, app=await self._versions.load(version), version=version)
        except NotLoaded as error:
            if not error.cause:
                raise
            # The admin page speaks only of the version that serves.
            message = f"The earlier version of `{app}` that asked no longer loads. Call the tool again."
            raise NotLoaded(message, error.cause) from None

    async def app_names(self, site_id: str) -> list[str]:
        cache = self._cache.app_names
        if site_id not in cache:
            cache[site_id] = sorted({each.app for each in await self._database.read(list_installed, site_id)})
        return cache[site_id]

    async def exposed(self, site_id: str) -> Exposed:
        cache = self._cache.exposing
        if (names := cache.get(site_id)) is None:
            names = cache[site_id] = sorted(await self._database.read(count_exposed, site_id))
        # One by one, since two threads that import at once can upset each other.
        found = [await self._installation_for_list(site_id, name) for name in names]
        return Exposed([each for each in found if each], all(found))

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        cache = self._cache.members
        if not (found := cache.get((site_id, user_id))) and (
            found := await self._database.read(find_member, site_id, user_id)
        ):
            cache[site_id, user_id] = found
        return found or await self._database.read(find_visitor, site_id, user_id)

    def may_answer(self, ask: Ask, user: User) -> bool:
        return is_answerer(ask, user)

    async def has_answerer(self, ask: Ask) -> bool:
        but = {ask.caller_id, *(each.user_id for each in ask.approvals)}
        needed = ask.answers_needed
        return await self._database.scan(count_approvers, ask.site_id, ask.answerers, but, needed) == needed

    async def app_with_id(self, app_id: str) -> str | None:
        cache = self._cache.names
        if not (name := cache.get(app_id)) and (name := await self._database.scan(_name_of, app_id)):
            cache[app_id] = name
        return name

    async def authenticate(self, authorization: bytes | None, app: str | None) -> Caller:
        cache = self._cache.bearers
        try:
            known = cache[authorization]
        except KeyError:
            known = cache[authorization] = await self._check(authorization)
        if known[1] != app:
            wanted = "the site's /mcp" if known[1] is None else "another app" if app else "one app, at /mcp/NAME"
            raise Unauthorized(f"This token is for {wanted}.")
        if known[2] < time.time():
            raise Unauthorized("This token has expired.")
        return known[0]

    async def _installation_for_list(self, site_id: str, app: str) -> Installation | None:
        """Wait for an app's import once. If that has been in vain, later tries go on unwaited for."""
        missed = self._cache.missed
        try:
            return await self.installation(site_id, app, 0 if (site_id, app) in missed else PAGE_LOAD_SECONDS)
        except NotLoaded:
            missed.add((site_id, app))
            return None

    def _forget(self) -> None:
        self._cache = _Cache()

    async def _check(self, authorization: bytes | None) -> tuple[Caller, str | None, float]:
        scheme, _, credential = (authorization or b"").decode("latin-1").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthorized("This needs a token: connect through OAuth, or send `Authorization: Bearer TOKEN`.")
        if len(credential) > MAX_CREDENTIAL:
            raise Unauthorized("This is too long to be one of Toolpane's tokens.")
        token = await self._database.read(tokens.find, credential.strip(), "access")
        if not token or not (member := await self.member(token.site_id, token.user_id)):
            raise Unauthorized("This token is not known. It may have been revoked.")
        installation = await self.installation(token.site_id, token.app) if token.app else None
        if wider := installation and sorted(set(installation.app.scopes) - set(token.scopes)):
            raise Unauthorized(f"The app now asks for more ({', '.join(wider)}). Connect again, to agree to that.")
        return Caller(*member, f"mcp: {token.name}", client=token.name), token.app, token.expires_at or math.inf

    async def _load(self, site_id: str, name: str, seconds: float) -> Installation | None:
        if not name.isprintable() or not (found := await self._database.read(_installed, site_id, name)):
            return None
        row, site, switched = found
        app = await self._versions.load(row.version, seconds)
        withheld = await self._database.read(withheld_tools, site_id, name, row.version) if app.server else None
        allowed = await self._database.read(read_allowed, site_id, name)
        public = [each.name for each in switched if each.exposed and each.public]
        return Installation(
            app,
            row.version,
            exposed=frozenset(each.name for each in switched if each.exposed),
            # Only a caller who signs in can be in a group.
            public=frozenset(name for name in public if not allowed.groups_for(name)),
            allowed=allowed if allowed.named else None,
            approvals={
                each.name: tuple(Approval(**keys) for keys in each.approval) for each in switched if each.approval
            },
            image_hosts=(*app.image_hosts, *(site.image_hosts or ())),
            product=row.product,
            withheld=withheld or frozenset(),
            has_webhook=bool(site.has_webhook),
        )


def _installed(connection: Connection, site_id: str, app: str) -> tuple[Row[Any, Any], Row[Any, Any], list[Any]] | None:
    if (served := serving(connection, site_id, app)) is None:
        return None
    webhook = select(secrets).filter_by(site_id=site_id, holder=webhooks.HOLDER).exists()
    site = connection.execute(select(sites.c.image_hosts, webhook.label("has_webhook")).where(sites.c.id == site_id))
    return served, site.one(), list(connection.execute(select(switches).filter_by(site_id=site_id, app=app)))


def _name_of(connection: Connection, app_id: str) -> str | None:
    query = select(versions.c.app).where(versions.c.app_id == app_id).order_by(versions.c.number.desc())
    return connection.scalar(query.limit(1)) if app_id.isprintable() else None
