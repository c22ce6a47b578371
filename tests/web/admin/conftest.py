import itertools
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.people import Organisation
from tests.servers import Server
from tests.sites.ledger import ledger
from tests.sites.setup import Setup

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def org(tmp_path_factory):
    setup = Setup(tmp_path_factory.mktemp("admin"))
    setup.site("head-office")
    setup.user("org-admin@example.com", "head-office", org_admin=True)
    with Server(setup.data, "serve", "--workers", 2, calls_per_minute=100_000) as server, ExitStack() as browsers:
        yield Organisation(setup, server, browsers)


@pytest.fixture
def new_site(org, tmp_path):
    """Makes a site with an admin and a member, and a ledger of its own or another site's, installed and hidden."""

    def make(app=None):
        number = next(_numbers)
        slug, admin, member = f"site-{number}", f"admin-{number}@example.com", f"member-{number}@example.com"
        org.setup.site(slug)
        org.setup.user(admin, slug, "admin")
        org.setup.user(member, slug)
        app = org.setup.install(ledger(tmp_path, name=app or f"ledger-{number}"), slug)
        base = f"/admin/sites/{slug}"
        return SimpleNamespace(slug=slug, admin=admin, member=member, app=app, base=base, page=f"{base}/apps/{app}")

    return make


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def visit(org, page):
    def visit(email, path):
        page.context.add_cookies([{"name": "toolpane-session", "value": org.session(email), "url": org.url}])
        page.goto(org.url + path)

    return visit
