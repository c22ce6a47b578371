"""Pins a server's definitions in a version, and finds out how the server has changed since."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, select

from toolpane import jsontext
from toolpane.access import Caller
from toolpane.apps.model import AppModel
from toolpane.apps.server.definitions import Difference, differences, is_same_tool
from toolpane.apps.server.imports import write_server
from toolpane.apps.server.loader import PINS_FILE, with_definitions, with_stand_in
from toolpane.apps.snapshots import Snapshot, with_file
from toolpane.apps.upstream import Definitions
from toolpane.errors import NotFound, Refused
from toolpane.installs import installations, library, server_status
from toolpane.installs.switches import Served, find_served
from toolpane.installs.versions import Versions, add_version
from toolpane.people import Site, User
from toolpane.problems import Report
from toolpane.sites.authority import Actor, administer, record_change
from toolpane.sites.members import ACCOUNTS, OAUTH
from toolpane.store.database import Database
from toolpane.store.tables import members, secrets, versions
from toolpane.upstream.gateway import Gateway
from toolpane.upstream.model import NeedsConnection


class Review(Struct, frozen=True):
    """What an installed app's server offers now, and how that differs from its version."""

    served: Served
    found: Definitions
    differences: list[Difference]

    @property
    def is_news(self) -> bool:
        return bool(self.differences) or self.served.app.pins is None

    @property
    def digest(self) -> str:
        """Names what was found, so that an admin accepts only what they were shown."""
        return hashlib.sha256(msgspec.json.encode([self.served.version, self.differences])).hexdigest()[:32]


class Pins:
    def __init__(self, database: Database, stored: Versions, gateway: Gateway) -> None:
        self._database, self._stored, self._gateway = database, stored, gateway

    async def add_server(self, actor: Actor, keys: dict[str, Any]) -> library.Added:
        """Add an app or a version to the library, from the keys of its `server.yml`."""
        known = await self._database.scan(library.list_versions, keys["name"])
        if known and not (await library.load_version(self._stored, known[0].version)).server:
            raise Refused(f"There is already an app `{keys['name']}`, in another format. Choose another name.")
        with tempfile.TemporaryDirectory() as scratch:
            return await library.add_folder(self._database, actor, write_server(Path(scratch), keys), shown_as=Path())

    async def version_for(self, actor: Actor, site: Site, app: str, version: str | None) -> str:
        """Name the version to install in a site. That of a server gets the site's pins, so no change enters unseen."""
        version = await self._database.read(library.version_named, app, version)
        model = await library.load_version(self._stored, version)
        if model.server and not model.pins and (pins := await self._pins_of(site, app)):
            version = await self._database.write(_store, actor, site, model, version, pins)
        return version

    async def follow(
        self, caller: Caller, app: AppModel, snapshot: Snapshot, report: Report
    ) -> tuple[AppModel, Snapshot]:
        """Give an app from its author's folder what its server offers now. A failure goes into the report."""
        if not (app.server and app.server_file):
            return app, snapshot
        try:
            found = await self._gateway.definitions(caller, app.name, app.server)
        except NeedsConnection as needed:
            report.warning(app.server_file.place, str(needed))
            return with_stand_in(app), snapshot
        except Refused as error:
            report.error(app.server_file.place, str(error))
            return app, snapshot
        pins = jsontext.encode(found)
        return with_definitions(app, found, report), with_file(snapshot.archive, app.name, PINS_FILE, pins)

    async def review(self, actor: Actor, site: Site, app: str) -> Review:
        served = await find_served(self._database, self._stored, site, app)
        if not (server := served.app.server):
            raise Refused(f"`{app}` is not a `server.yml` app, so it has no server to ask.")
        user_id = actor.id
        if server.has_accounts and not user_id:
            user_id = await self._database.read(_connected_admin, site.id, app)
        caller = Caller(User(user_id, actor.email, "admin"), site, actor.door)
        # A process that has run for a while may be older than the program that the next person would start.
        own = await self._gateway.session(caller, app, server)
        self._gateway.stop(lambda each: each is own and not (each.is_busy or server.shared))
        found, pins = await self._gateway.definitions(caller, app, server), served.app.pins or Definitions()
        now = {name: found.tools.get(name, each if server.has_accounts else {}) for name, each in pins.tools.items()}
        withheld = frozenset(name for name, each in now.items() if not is_same_tool(pins.tools[name], each))
        await self._database.write(server_status.note_withheld, site.id, app, served.version, withheld)
        return Review(served, found, differences(pins, found))

    async def accept(self, actor: Actor, review: Review) -> installations.Change:
        """Install what was found as a new version, in the product that serves the site."""
        site, app, old = review.served.site, review.served.app, review.served.version
        current = (await self._database.read(installations.installations_of, site, app.name))[0]
        if current.version != old:
            raise Refused(f"Another version of `{app.name}` has just been installed. Check for changes again.")
        version = await self._database.write(_store, actor, site, app, old, replace(review.found, follows=old))
        return await installations.install(
            self._database, self._stored, actor, site.id, app.name, current.product, version
        )

    async def _pins_of(self, site: Site, app: str) -> Definitions | None:
        try:
            return (await find_served(self._database, self._stored, site, app)).app.pins
        except Refused:
            return None


def _store(connection: Connection, actor: Actor, site: Site, app: AppModel, version: str, pins: Definitions) -> str:
    """Add a version that differs from another only in its pins. It has no new code, so a site's admin may."""
    administer(connection, actor, site.id)
    if (archive := connection.scalar(select(versions.c.archive).filter_by(digest=version))) is None:
        raise NotFound(f"Version {version} of `{app.name}` is no longer stored.")
    snapshot = with_file(archive, app.name, PINS_FILE, jsontext.encode(pins))
    if add_version(connection, app, snapshot):
        record_change(connection, actor, "pin definitions", site.id, app=app.name, version=snapshot.digest)
    return snapshot.digest


def _connected_admin(connection: Connection, site_id: str, app: str) -> str:
    """Find an admin of the site who has connected their account, for the operator to list the tools with."""
    names = connection.scalars(select(secrets.c.name).filter_by(site_id=site_id, holder=app + ACCOUNTS)).all()
    admins = connection.scalars(select(members.c.user_id).filter_by(site_id=site_id, role="admin")).all()
    return next((each for each in admins if any(name.startswith(f"{OAUTH}{each}/") for name in names)), "operator")
