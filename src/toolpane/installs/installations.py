"""Installs, upgrades, rolls back, uninstalls and purges a site's apps."""

import re
import time
from collections.abc import Callable, Container
from typing import Any, Literal, TypeVar

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, insert, select, union, update

from toolpane.apps.model import AppModel, Tool
from toolpane.errors import Conflict, NotFound, Refused
from toolpane.installs import allowed, standing
from toolpane.installs.library import list_versions, load_version, version_named
from toolpane.installs.versions import ROLLED_BACK, Versions, serving
from toolpane.people import Site
from toolpane.problems import did_you_mean
from toolpane.sites.authority import Actor, administer, record_change
from toolpane.sites.directory import add_product, list_products
from toolpane.sites.visitors import remove_widget
from toolpane.store.asks import cancel_pending
from toolpane.store.database import Database, insert_new, upsert
from toolpane.store.tables import (
    allowed_groups,
    asks,
    connections,
    install_history,
    installations,
    secrets,
    storage,
    switches,
    upstreams,
    versions,
    widgets,
)

T = TypeVar("T")
Event = Literal["install", "upgrade", "roll back"]

_HOLDER_COLUMNS = (storage.c.app, secrets.c.holder, switches.c.app, allowed_groups.c.app, asks.c.app)
# An app's name, alone or with a workspace's scope: `orders`, `orders:global` or `orders:user:ID`.
_APP_HOLDER = re.compile(r"([^:]+)(?::[a-z]+|:(?:user|session):.+)?")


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


class Unreviewed(Conflict):
    """An install would replace a version, and the admin has not been shown what that changes."""


class _NotLoaded(Exception):
    """Names the version whose tools a change needs to know."""


async def install(
    database: Database,
    stored: Versions,
    actor: Actor,
    site_id: str,
    app: str,
    product: str,
    version: str | None = None,
    *,
    replaces: Container[str] | None = None,
) -> Change:
    """Put a version of the app, by default its latest, in a product, which is added if new.

    With `replaces`, it raises `Unreviewed` rather than put a version out of service that is not among those.
    """
    digest = await database.read(version_named, app, version)
    loaded = {digest: await load_version(stored, digest)}
    return await _change(database, stored, loaded, _install, actor, site_id, app, product, digest, replaces)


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
    row = install_history.c
    held = select(row.version).filter_by(site_id=site.id, app=installed.app, product=installed.product)
    older = row.version.in_(stored[stored.index(installed.version) + 1 :])
    version: str | None = connection.scalar(held.where(older).order_by(row.number.desc()).limit(1))
    if version is None:
        raise Refused(
            f"The product `{installed.product}` of `{site.slug}` has had no earlier version of `{installed.app}`. "
            f"Choose one of `toolpane app versions {installed.app}`, and install it with --version."
        )
    return version


def _holders(connection: Connection, site_id: str) -> dict[str, str]:
    """Each name under which the site keeps an app's data, with that app."""
    names = union(*(select(column).filter_by(site_id=site_id) for column in _HOLDER_COLUMNS))
    held = set(connection.scalars(names)) - set(connection.scalars(select(upstreams.c.name).filter_by(site_id=site_id)))
    return {name: found[1] for name in held if (found := _APP_HOLDER.fullmatch(name))}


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
    connection: Connection,
    loaded: dict[str, AppModel],
    actor: Actor,
    site_id: str,
    app: str,
    product: str,
    digest: str,
    replaces: Container[str] | None,
) -> Change:
    administer(connection, actor, site_id)
    if product not in [each.name for each in list_products(connection, site_id)]:
        add_product(connection, actor, site_id, product)
    key = {"site_id": site_id, "app": app, "product": product}
    old = connection.execute(select(installations).filter_by(**key)).first()
    if old and old.version == digest:
        return Change(digest)
    before = serving(connection, site_id, app)
    upsert(connection, installations, **key, version=digest, installed_at=old.installed_at if old else time.time())
    after = serving(connection, site_id, app)
    if before and after and before.version != after.version and replaces is not None and before.version not in replaces:
        raise Unreviewed(f"Version {before.version[:8]} of `{app}` now serves the site. Look at what changes from it.")
    connection.execute(insert(install_history).values(**key, version=digest))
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


def switchable(app: AppModel) -> dict[str, Tool]:
    """Its tools and endpoints, and the actions that only its agents list."""
    return app.targets | app.agent_tools


def cancel_later_asks(connection: Connection, actor: Actor, site_id: str, app: str) -> int:
    """Cancel the asks whose answer would run a later version than the one that serves, or all if none does."""
    who, ours = (actor.email, actor.door), (asks.c.site_id == site_id) & (asks.c.app == app)
    if not (served := serving(connection, site_id, app)):
        return cancel_pending(connection, *who, f"The app `{app}` was uninstalled, so nothing ran.", ours)
    order = [each.version for each in list_versions(connection, app)]
    is_later = asks.c.version.in_(order[: order.index(served.version)])
    runs_code = (asks.c.kind == "approval") | asks.c.on_action.is_not(None)
    return cancel_pending(connection, *who, ROLLED_BACK, ours, is_later, runs_code)


def hide_what_is_gone(connection: Connection, actor: Actor, site_id: str, app: str, model: AppModel | None) -> None:
    """So a tool that comes back starts hidden, as a new one does. An approval stays: dropping it would widen access."""
    gone = switches.c.name.not_in(list(model.targets) if model else [])
    connection.execute(
        update(switches).filter_by(site_id=site_id, app=app).where(gone), {"exposed": False, "public": False}
    )
    standing.end_for_app(connection, actor, site_id, app)
    if model:
        allowed.hand_on(connection, actor, site_id, model)
        _hand_on_approval(connection, actor, site_id, model)
    _trim_widgets(connection, actor, site_id, app, model)


def _hand_on_approval(connection: Connection, actor: Actor, site_id: str, app: AppModel) -> None:
    """A new tool, which has no row yet, may be one that was renamed. Agents need no exposure to call it."""
    ours, gone = {"site_id": site_id, "app": app.name}, switches.c.name.not_in(switchable(app))
    connection.execute(delete(switches).filter_by(**ours, approval=None).where(gone))
    # The caller's own approval is the weakest.
    left = connection.scalars(select(switches.c.approval).filter_by(**ours).where(gone).order_by(switches.c.name))
    rules = min(left, key=lambda each: all(rule["by"] == "caller" for rule in each), default=None)
    approver = rules and ", ".join(rule["by"] for rule in rules)
    for name in app.tools | app.agent_tools:
        if (
            insert_new(connection, switches, **ours, name=name, exposed=False, public=False, approval=rules)
            and approver
        ):
            record_change(connection, actor, "set approval", site_id, app=app.name, target=name, detail=approver)


def _trim_widgets(connection: Connection, actor: Actor, site_id: str, app: str, model: AppModel | None) -> None:
    """A widget loses the tools that have gone. It goes with an agent of the app, whose id is `SITE.KEY.APP`."""
    for agent_id, ticked in connection.execute(
        select(widgets.c.agent_id, widgets.c.tools).filter_by(site_id=site_id)
    ).all():
        key, _, declared_by = agent_id.partition(".")[2].partition(".")
        owner = model.agents.get(key) if model and declared_by == app else model
        gone = [each for each in ticked if each.startswith(f"{app}/")]
        gone = [each for each in gone if not owner or each.partition("/")[2] not in owner.tools]
        if declared_by == app and not owner:
            remove_widget(connection, actor.email, actor.door, agent_id)
            record_change(connection, actor, "remove widget", site_id, app=app, target=key, detail=agent_id)
        elif gone:
            kept = [each for each in ticked if each not in gone]
            connection.execute(update(widgets).filter_by(agent_id=agent_id).values(tools=kept))
            record_change(connection, actor, "change widget", site_id, app=app, detail=agent_id)
