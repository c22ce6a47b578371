"""Arranges the data folder of `toolpane serve` from within a test's process, before a server starts or while it runs.

setup = Setup(tmp_path / "data")
setup.site("acme")
setup.user("member@example.com", "acme", password=PASSWORD)
app = setup.install(folder, "acme", expose=True)
with Server(setup.data, "serve") as server:
    server.client(app, setup.token("member@example.com", "acme", app)).call("greet")

A running server follows a change within a second, so check for its effect with `eventually`.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from tests.postgres import settings_of
from toolpane.accounts import connections, people
from toolpane.accounts.passwords import hash_password
from toolpane.installs import installations, library, switches
from toolpane.installs import secrets as app_secrets
from toolpane.server.data import open_server_core
from toolpane.settings import Settings
from toolpane.sites import directory, members, webhooks
from toolpane.sites.authority import OPERATOR, administered
from toolpane.store.audit.search import Filter, search

PASSWORD = "correct horse battery"

_hash = cache(hash_password)


class Setup:
    """Acts as the operator, through the operations that the commands call."""

    def __init__(self, data, **settings):
        self.data = Path(data)
        self._settings = Settings(data=str(data), **settings_of(data) | settings)

    def run(self, work):
        """The result of `await work(core)`. It gets a thread, since this one may have an event loop already."""

        async def with_core():
            async with open_server_core(self._settings) as core:
                return await work(core)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, with_core()).result()

    def write(self, change, *arguments, **options):
        """Any function of a connection, in a transaction."""
        return self.run(lambda core: core.database.write(change, *arguments, **options))

    def site(self, slug):
        return self.write(directory.add_site, OPERATOR, slug)

    def site_id(self, slug):
        return self.write(administered, OPERATOR, slug).id

    def user(self, email, site, role="member", groups=(), *, password=None, org_admin=False):
        """Adds a member, or changes one. Returns their id. Giving a password signs them out."""

        def add(connection):
            site_id = administered(connection, OPERATOR, site).id
            user_id = people.add_person(
                connection, OPERATOR, site_id, email, role, groups, password and _hash(password)
            )
            if org_admin:
                people.set_org_admin(connection, OPERATOR, email, True)
            return user_id

        return self.write(add)

    def change(self, email, site, role=None, groups=None):
        self.write(members.change_member, OPERATOR, self.site_id(site), email, role, groups)

    def remove(self, email, site):
        self.write(members.remove_member, OPERATOR, self.site_id(site), email)

    def install(self, folder, site, product="default", *, expose=False):
        """Returns the app's name. With `expose`, the tools of a `server.yml` are pinned first."""

        async def work(core, site):
            added = await library.add_folder(core.database, OPERATOR, Path(folder))
            where = (site.id, added.app, product, added.version)
            await installations.install(core.database, core.versions, OPERATOR, *where)
            if expose and (await core.versions.load(added.version)).server:
                await core.pins.accept(OPERATOR, await core.pins.review(OPERATOR, site, added.app))
            if expose:
                await _switch(core, site, added.app, switches.set_exposure, (), "exposed")
            return added.app

        return self._on_site(site, work)

    def uninstall(self, app, site, product=None):
        self._on_site(
            site,
            lambda core, site: installations.uninstall(core.database, core.versions, OPERATOR, site.id, app, product),
        )

    def expose(self, app, site, *names, public=False):
        """With no names, every tool. An endpoint's name starts with a slash."""
        self._on_site(site, _switch, app, switches.set_exposure, names, "public" if public else "exposed")

    def hide(self, app, site, *names):
        self._on_site(site, _switch, app, switches.set_exposure, names, "hidden")

    def approval(self, app, site, tool, approver):
        self._on_site(site, _switch, app, switches.set_approval, [tool], approver)

    def allow(self, app, site, groups, tools=None):
        """With None for `groups`, everyone. With None for `tools`, the whole app."""

        async def work(core, site):
            served = await switches.find_served(core.database, core.versions, site, app)
            await core.database.write(switches.set_allowed, OPERATOR, served, tools, groups)

        self._on_site(site, work)

    def token(self, email, site, app=None, name="test", days=None):
        async def work(core, site):
            member = await core.database.read(members.member_named, site, email)
            model = app and (await switches.find_served(core.database, core.versions, site, app)).app
            return await core.database.write(
                connections.personal_token, OPERATOR, site.id, member.id, model, name, days
            )

        return self._on_site(site, work)

    def secret(self, app, site, name, value):
        self._on_site(site, _configure, app_secrets.set_secret, app, name, value)

    def webhook(self, site, url):
        """Returns the signing secret."""
        return self._on_site(site, _configure, webhooks.set_webhook, url)

    def audit(self, **wanted):
        """The records that match a `Filter`, the oldest first."""
        return self.write(search, Filter(**wanted), 10_000).entries[::-1]

    def _on_site(self, slug, work, *arguments):
        async def with_site(core):
            return await work(core, await core.database.read(administered, OPERATOR, slug), *arguments)

        return self.run(with_site)


async def _switch(core, site, app, operation, names, value):
    served = await switches.find_served(core.database, core.versions, site, app)
    await core.database.write(operation, OPERATOR, served, names or list(served.app.tools), value)


async def _configure(core, site, operation, *arguments):
    return await core.database.write(operation, OPERATOR, core.vault, site.id, *arguments)
