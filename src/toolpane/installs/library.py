"""The apps that the server holds, for sites to choose from. Adding one runs its code, so only org admins may."""

import asyncio
import tempfile
from pathlib import Path

from msgspec import Struct
from sqlalchemy import Connection, delete, func, select

from toolpane.apps.load import load_app
from toolpane.apps.model import AppModel, derived_id
from toolpane.apps.snapshots import Snapshot, take_snapshot, unpack
from toolpane.bundled import SURFACES
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.installs.uploads import extract
from toolpane.installs.versions import NotLoaded, Versions, add_version
from toolpane.problems import Problem, Report, did_you_mean, sentence
from toolpane.sites.authority import OPERATOR, Actor, record_change, require_org_admin
from toolpane.store.database import Database
from toolpane.store.pagination import ALL_ROWS, Page
from toolpane.store.server_metadata import set_metadata
from toolpane.store.tables import installations, sites, versions

# The apps that ship with Toolpane and are meant for real sites.
BUNDLED = {"surfaces": SURFACES}

_LEFT_OUT = (
    "The folder loads, but a version leaves out hidden files, `node_modules`, virtual environments and links that "
    "leave the folder. Copy what the app needs into its folder, and keep credentials with `toolpane secret set`."
)


class Version(Struct, frozen=True):
    app: str
    version: str
    added_at: float


class StoredApp(Struct, frozen=True):
    name: str
    latest: str
    added_at: float
    sites: int


class Added(Struct, frozen=True):
    app: str
    version: str
    warnings: list[Problem]


async def add_folder(database: Database, actor: Actor, folder: Path, *, shown_as: Path | None = None) -> Added:
    require_org_admin(actor, "add an app's code")
    app, snapshot, warnings = await asyncio.to_thread(_package, folder, shown_as or folder)
    if app.server and app.server.command and actor != OPERATOR:
        raise Forbidden("Only the operator can add a server that is a command, with `toolpane app add`.")
    await database.write(_store, actor, app, snapshot)
    return Added(app.name, snapshot.digest, warnings)


async def add_zip(database: Database, actor: Actor, archive: bytes, file_name: str) -> Added:
    require_org_admin(actor, "add an app's code")
    with tempfile.TemporaryDirectory() as scratch:
        folder = await asyncio.to_thread(extract, archive, file_name, Path(scratch))
        return await add_folder(database, actor, folder, shown_as=Path())


def delete_app(connection: Connection, actor: Actor, app: str) -> None:
    """Delete every version of an app that no site has installed."""
    require_org_admin(actor, "delete an app's code")
    _take_turn(connection)
    version_named(connection, app, None)
    using = select(sites.c.slug).join(installations, installations.c.site_id == sites.c.id).distinct()
    if slugs := connection.scalars(using.where(installations.c.app == app).order_by(sites.c.slug).limit(10)).all():
        raise Refused(f"`{app}` is still installed. Uninstall it first from: {', '.join(slugs)}.")
    connection.execute(delete(versions).filter_by(app=app))
    record_change(connection, actor, "delete app", app=app)


def list_apps(connection: Connection, page: Page = ALL_ROWS) -> list[StoredApp]:
    latest = select(func.max(versions.c.number)).group_by(versions.c.app)
    using = select(func.count(installations.c.site_id.distinct())).where(installations.c.app == versions.c.app)
    query = select(versions.c.app, versions.c.digest, versions.c.added_at, using.scalar_subquery())
    query = query.where(versions.c.number.in_(latest), page.finds(versions.c.app))
    return [StoredApp(*row) for row in connection.execute(page.of(query, versions.c.app))]


def list_versions(connection: Connection, app: str | None = None) -> list[Version]:
    """The latest first."""
    query = select(versions.c.app, versions.c.digest, versions.c.added_at).order_by(versions.c.number.desc())
    if app is not None:
        query = query.where(versions.c.app == app if app.isprintable() else versions.c.app.is_(None))
    return [Version(*row) for row in connection.execute(query)]


def version_named(connection: Connection, app: str, version: str | None) -> str:
    """The app's version that starts so, or its latest."""
    if not (stored := list_versions(connection, app)):
        hint = did_you_mean(app, connection.scalars(select(versions.c.app).distinct())) or "."
        raise NotFound(f"The server has no app `{app[:100]}`{hint} An org admin can add one from its folder.")
    matching = [each.version for each in stored if each.version.startswith(version or stored[0].version)]
    if len(matching) != 1:
        raise NotFound(f"`{version}` does not name one version of `{app}`. See `toolpane app versions {app}`.")
    return matching[0]


async def load_version(stored: Versions, version: str) -> AppModel:
    """Load a version for an admin, who may read why it fails."""
    try:
        return await stored.load(version)
    except NotLoaded as error:
        advice = error.cause and f"{sentence(error.cause)} Put that right, or install another version."
        raise Refused(advice or str(error)) from None


def _package(folder: Path, shown_as: Path) -> tuple[AppModel, Snapshot, list[Problem]]:
    original = _load(folder, shown_as, None, "Nothing was added.")[0]
    name, snapshot = original.name, take_snapshot(folder, original)
    with tempfile.TemporaryDirectory() as scratch:
        unpack(snapshot.archive, copy := Path(scratch) / "app")
        app, warnings = _load(copy, shown_as, name, _LEFT_OUT)
    if app.name != name:
        raise Refused(f"The app's name changes from `{name}` to `{app.name}` in a version. {_LEFT_OUT}")
    return app, snapshot, warnings


def _load(folder: Path, shown_as: Path, name: str | None, advice: str) -> tuple[AppModel, list[Problem]]:
    report = Report()
    app = load_app(folder, report, default_name=name)
    problems = [problem.under(shown_as) for problem in report.problems]
    if app is None:
        raise Refused("\n".join([*(str(each) for each in problems if each.severity == "error"), advice]))
    return app, [each for each in problems if each.severity == "warning"]


def _store(connection: Connection, actor: Actor, app: AppModel, snapshot: Snapshot) -> None:
    _take_turn(connection)
    if other := connection.scalar(
        select(versions.c.app).where(versions.c.app_id == app.id, versions.c.app != app.name)
    ):
        raise Refused(
            f"`{app.name}` has the id {app.id}, which belongs to the app `{other}`. Give it an id of its own, "
            f"or if it replaces that app, run `toolpane app delete {other}` first."
        )
    # A namesake would inherit the other app's data, secrets and consents.
    declared = {app.id, *connection.scalars(select(versions.c.app_id).filter_by(app=app.name))} - {derived_id(app.name)}
    if len(declared) > 1:
        raise Refused(
            f"The server already has an app `{app.name}`, with another id. Give this one a name of its own, "
            f"or if it replaces that app, run `toolpane app delete {app.name}` first."
        )
    if add_version(connection, app, snapshot):
        record_change(connection, actor, "add version", app=app.name, version=snapshot.digest)


def _take_turn(connection: Connection) -> None:
    """No constraint can say that an id has one name, so changes to the library queue on one row's lock."""
    set_metadata(connection, "library lock", "")
