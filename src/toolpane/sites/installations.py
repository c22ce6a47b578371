"""Installs, upgrades, rolls back, uninstalls and purges a site's apps."""

import re
import time
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, select, union

from toolpane.apps.context import ANONYMOUS, Site
from toolpane.apps.model import AppModel
from toolpane.errors import NotFound, Refused
from toolpane.problems import did_you_mean
from toolpane.sites.actors import Actor, record_change
from toolpane.sites.authority import administer
from toolpane.sites.directory import add_product, list_products
from toolpane.sites.library import list_versions, load_version, version_named
from toolpane.sites.stored import VISITOR, serving
from toolpane.sites.versions import Versions
from toolpane.sites.withdrawals import cancel_later_asks, hide_what_is_gone
from toolpane.store.database import Database, upsert
from toolpane.store.tables import asks, audit, connections, installations, secrets, storage, switches, versions

T = TypeVar("T")
Event = Literal["install", "upgrade", "roll back"]

_HOLDER_COLUMNS = (storage.c.app, secrets.c.holder, switches.c.app, asks.c.app)
# An app's name, alone or with a workspace's scope: `orders`, `orders:global` or `orders:user:ID`.
_APP_HOLDER = re.compile(rf"([^:]+)(?::[a-z]+|:(?:user|session):(?:(?:{ANONYMOUS})?[^:]+|{VISITOR}.+))?")


class Installed(Struct, frozen=True):
    app: str
    product: str
    version: str
    # Whether this is the installation that serves the site's calls.
    serves: bool
    installed_at: float


class Change(Struct, frozen=True):
    version: str
    # None where the product had this version already.
    event: Event | None = None
    # How many pending asks of later versions it has cancelled.
    cancelled: int = 0


class _NotLoaded(Exception):
    """Names the version whose tools a change needs to know."""


async def install(
    database: Database, stored: Versions, actor: Actor, site_id: str, app: str, product: str, version: str | None = None
) -> Change:
    """Put a version of the app, by default its latest, in a product, which is added if new."""
    digest = await database.read(version_named, app, version)
    loaded = {digest: await load_version(stored, digest)}
    return await _change(database, stored, loaded, _install, actor, site_id, app, product, digest)


async def uninstall(
    database: Database, stored: Versions, actor: Actor, site_id: str, app: str, product: str | None = None
) -> None:
    """Take the app out of one product, or of all. With the last go its connections and exposure, but not its data."""
    await _change(database, stored, {}, _uninstall, actor, site_id, app, product)


def purge(connection: Connection, actor: Actor, site_id: str, app: str) -> None:
    """Delete all that an uninstalled app has left in the site, but for the audit."""
    site = administer(connection, actor, site_id)
    if any(each.app == app for each in list_installed(connection, site_id)):
        raise Refused(f"`{app}` is still installed on the site `{site.slug}`. Uninstall it first.")
    if app not in (left := list_leftovers(connection, site_id)):
        raise NotFound(f"The site `{site.slug}` has no data of an app `{app[:100]}`{did_you_mean(app, left) or '.'}")
    holders = [{"held_by": holder} for holder, owner in _holders(connection, site_id).items() if owner == app]
    for column in _HOLDER_COLUMNS:
        connection.execute(
            delete(column.table).filter_by(site_id=site_id).where(column == bindparam("held_by")), holders
        )
    record_change(connection, actor, "purge", site_id, app=app)


def list_installed(connection: Connection, site_id: str) -> list[Installed]:
    """By app, and for each app the installation that serves first."""
    row = installations.c
    query = select(row.app, row.product, row.version, row.installed_at).join(versions).where(row.site_id == site_id)
    found: list[Installed] = []
    for each in connection.execute(query.order_by(row.app, versions.c.number.desc(), row.installed_at)):
        serves = not found or found[-1].app != each.app
        found.append(Installed(each.app, each.product, each.version, serves, each.installed_at))
    return found


def installations_of(connection: Connection, site: Site, app: str, product: str | None = None) -> list[Installed]:
    """Never empty. The one that serves is first."""
    installed = list_installed(connection, site.id)
    if found := [each for each in installed if each.app == app and product in (None, each.product)]:
        return found
    where = f"{f'in the product `{product[:100]}` of' if product else 'on'} the site `{site.slug}`"
    hint = did_you_mean(app, {each.app for each in installed} - {app}) or ". Install it first."
    raise NotFound(f"The app `{app[:100]}` is not installed {where}{hint}")


def list_leftovers(connection: Connection, site_id: str) -> list[str]:
    """The apps that are uninstalled, and whose data the site still has."""
    return sorted(set(_holders(connection, site_id).values()) - {a.app for a in list_installed(connection, site_id)})


def earlier_version(connection: Connection, site: Site, installed: Installed) -> str:
    """What a roll back goes to: the last version that this product held, of those older than its present one."""
    stored = [each.version for each in list_versions(connection, installed.app)]
    held = select(audit.c.version).filter_by(site_id=site.id, app=installed.app, target=installed.product)
    held = held.where(audit.c.event.in_(["install", "upgrade", "roll back"]))
    older = audit.c.version.in_(stored[stored.index(installed.version) + 1 :])
    version: str | None = connection.scalar(held.where(older).order_by(audit.c.id.desc()).limit(1))
    if version is None:
        raise Refused(
            f"The product `{installed.product}` of `{site.slug}` has had no earlier version of `{installed.app}`. "
            f"Choose one of `toolpane app versions {installed.app}`, and install it with --version."
        )
    return version


def _holders(connection: Connection, site_id: str) -> dict[str, str]:
    """Each name under which the site keeps an app's data, with that app."""
    names = union(*(select(column).filter_by(site_id=site_id) for column in _HOLDER_COLUMNS))
    return {name: found[1] for name in connection.scalars(names) if (found := _APP_HOLDER.fullmatch(name))}


async def _change(
    database: Database, stored: Versions, loaded: dict[str, AppModel], change: Callable[..., T], *arguments: Any
) -> T:
    """Only the transaction can tell which version will serve, and it cannot wait for one to load."""
    while True:
        try:
            return await database.write(change, loaded, *arguments)
        except _NotLoaded as needed:
            loaded[str(needed)] = await load_version(stored, str(needed))


def _install(
    connection: Connection, loaded: dict[str, AppModel], actor: Actor, site_id: str, app: str, product: str, digest: str
) -> Change:
    administer(connection, actor, site_id)
    if product not in [each.name for each in list_products(connection, site_id)]:
        add_product(connection, actor, site_id, product)
    key = {"site_id": site_id, "app": app, "product": product}
    old = connection.execute(select(installations).filter_by(**key)).first()
    if old and old.version == digest:
        return Change(digest)
    upsert(connection, installations, **key, version=digest, installed_at=old.installed_at if old else time.time())
    hide_what_is_gone(connection, actor, site_id, app, _served(connection, loaded, site_id, app))
    order = [each.version for each in list_versions(connection, app)]
    event: Event = (
        "install" if not old else "upgrade" if order.index(digest) < order.index(old.version) else "roll back"
    )
    detail = f"from {old.version} to {digest}" if old else None
    record_change(connection, actor, event, site_id, app=app, version=digest, target=product, detail=detail)
    return Change(digest, event, cancel_later_asks(connection, actor, site_id, app))


def _uninstall(
    connection: Connection, loaded: dict[str, AppModel], actor: Actor, site_id: str, app: str, product: str | None
) -> None:
    for each in installations_of(connection, administer(connection, actor, site_id), app, product):
        connection.execute(delete(installations).filter_by(site_id=site_id, app=app, product=each.product))
        record_change(connection, actor, "uninstall", site_id, app=app, version=each.version, target=each.product)
    hide_what_is_gone(connection, actor, site_id, app, _served(connection, loaded, site_id, app))
    cancel_later_asks(connection, actor, site_id, app)
    if not serving(connection, site_id, app):
        connection.execute(delete(connections).filter_by(site_id=site_id, app=app))


def _served(connection: Connection, loaded: dict[str, AppModel], site_id: str, app: str) -> AppModel | None:
    served = serving(connection, site_id, app)
    if served and served.version not in loaded:
        raise _NotLoaded(served.version)
    return loaded[served.version] if served else None
