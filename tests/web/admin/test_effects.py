"""What an admin's changes do to MCP calls, on a server with two workers."""

import time
from contextlib import ExitStack

import httpx2
import pytest

from tests.people import ROOT
from tests.servers import BareClient, eventually, text_of, write_files
from tests.sites.ledger import beacon, ledger, source
from toolpane.errors import NotFound
from toolpane.web.admin import routes


@pytest.fixture
def admin(org, site):
    browser = org.browser(site.admin)

    def post(path, **fields):
        reply = browser.post(path, data=fields)
        assert reply.status_code == 303, reply.text

    return post


@pytest.fixture
def workers(org, site):
    """The member's client, once for each worker: a connection stays with the worker that accepted it."""
    token, found = connect(org, site).token, {}

    def reach_another():
        http = stack.enter_context(httpx2.Client(base_url=org.url, trust_env=False, verify=False))
        client = BareClient(http, f"/mcp/{site.app}", token, {})
        if found.setdefault(read(client)["worker"], client) is not client:
            http.close()
        return len(found) == 2

    with ExitStack() as stack:
        eventually(reach_another)
        yield list(found.values())


def connect(org, site):
    org.setup.expose(site.app, site.slug)
    return org.server.client(site.app, org.setup.token(site.member, site.slug, site.app))


def read(client):
    return client.call("read")["structuredContent"]


def within_a_second(clients, holds):
    """A request that starts a second after the change must see it, however slowly this machine answers."""
    deadline = time.monotonic() + 1
    for client in clients:
        while True:
            started = time.monotonic()
            if holds(client):
                break
            assert started < deadline


def is_shut_out(client):
    return client.send("tools/list").status_code == 401


def test_every_worker_follows_switches_roles_versions_and_removal(org, site, admin, workers, tmp_path):
    admin(f"{site.page}/exposure", name="write")
    within_a_second(workers, lambda client: site.page in text_of(client.call("write", entry="a")))
    admin(f"{site.page}/exposure", name="write", exposure="exposed")
    within_a_second(workers, lambda client: text_of(client.call("write", entry="a")) == "written")

    admin(f"{site.base}/members/change", email=site.member, role="viewer")
    within_a_second(workers, lambda client: "is a viewer" in text_of(client.call("write", entry="a")))
    assert [set(client.tools()) for client in workers] == [{"read"}, {"read"}]
    org.setup.change(site.member, site.slug, "member")

    org.setup.install(ledger(tmp_path, 2, ["write", "amend"], site.app), site.slug)
    within_a_second(workers, lambda client: read(client)["edition"] == 2)
    assert [set(client.tools()) for client in workers] == [{"read", "write"}] * 2

    admin(f"{site.base}/members/remove", email=site.member)
    within_a_second(workers, is_shut_out)


def test_the_latest_version_among_products_serves(org, site, admin, workers, tmp_path):
    org.setup.install(ledger(tmp_path, 2, name=site.app), site.slug, "jira")
    org.setup.install(ledger(tmp_path, 1, name=site.app), site.slug, "confluence")
    within_a_second(workers, lambda client: read(client)["edition"] == 2)
    admin(f"{site.page}/uninstall", product="jira")
    within_a_second(workers, lambda client: read(client)["edition"] == 1)


def test_uninstalling_ends_access_and_keeps_data_until_it_is_purged(org, site, admin, workers):
    workers[0].call("write", entry="kept")
    admin(f"{site.page}/secrets/set", name="key", value="line 1\r\nline 2")
    admin(f"{site.page}/uninstall")
    within_a_second(workers, is_shut_out)
    admin(f"{site.base}/install", app=site.app)
    assert all(map(is_shut_out, workers))
    assert org.server.client(site.app, org.setup.token(site.member, site.slug, site.app)).tools() == {}

    client = connect(org, site)
    within_a_second([client], lambda client: "read" in client.tools())
    assert (read(client)["entry"], read(client)["secret"]) == ("kept", "line 1\nline 2")
    admin(f"{site.page}/uninstall")
    admin(f"{site.base}/purge", app=site.app, typed=site.app)
    org.browser(ROOT).post(f"{site.base}/install", data={"app": site.app})
    client = connect(org, site)
    within_a_second([client], lambda client: "read" in client.tools())
    assert (read(client)["entry"], read(client)["secret"]) == (None, None)


def test_sites_are_kept_apart(org, site, admin, new_site):
    other = new_site(site.app)
    ours, theirs = connect(org, site), connect(org, other)
    ours.call("write", entry="ours")
    admin(f"{site.page}/secrets/set", name="key", value="our-secret-value")
    assert (read(ours)["secret"], read(theirs)["entry"], read(theirs)["secret"]) == ("our-secret-value", None, None)
    assert not any(b"our-secret-value" in file.read_bytes() for file in org.setup.data.glob("server/toolpane.db*"))

    theirs.call("write", entry="theirs")
    admin(f"{site.page}/uninstall")
    admin(f"{site.base}/purge", app=site.app, typed=site.app)
    assert read(theirs)["entry"] == "theirs"
    assert other.member not in org.browser(site.admin).get(f"{site.base}/audit?site={other.slug}").text


def test_an_endpoint_is_hidden_then_for_members_then_public(org, site, admin, tmp_path):
    org.setup.install(beacon(tmp_path), site.slug, expose=True)
    bearer = {"authorization": f"Bearer {org.setup.token(site.member, site.slug, 'beacon')}"}

    def statuses(http):
        url = f"/sites/{site.slug}/v2/workspaces/slug:beacon/webhooks/status"
        return http.get(url, headers=bearer).status_code, http.get(url).status_code

    assert statuses(org.http) == (403, 401)
    for exposure, expected in [("exposed", (200, 401)), ("public", (200, 200)), ("hidden", (403, 401))]:
        admin(f"{site.base}/apps/beacon/exposure", name="/status", exposure=exposure)
        within_a_second([org.http], lambda http, expected=expected: statuses(http) == expected)


def test_a_version_that_no_longer_loads_can_be_replaced_from_its_page(org, site, admin, tmp_path):
    needed = write_files(tmp_path, {"needed": ""}) / "needed"
    code = source(2, name=site.app) + f"os.stat({str(needed)!r})"
    first = org.setup.audit(app=site.app)[0].version
    org.setup.install(write_files(tmp_path / "fragile", {"app.py": code}), site.slug)
    needed.unlink()
    assert "no longer loads" in org.browser(site.admin).get(site.page).text
    admin(f"{site.base}/install", app=site.app, version=first, replaces=org.setup.audit(app=site.app)[-1].version)
    assert "Exposed: read" in org.browser(site.admin).get(site.page).text


def test_no_admin_route_serves_a_member_or_another_sites_admin(org, site, new_site):
    outsider = new_site().admin
    fields = {"email": site.member, "role": "admin", "name": "read", "app": site.app, "typed": site.slug, "on": "on"}
    before = org.setup.audit(kind="changes")
    for email in (site.member, outsider):
        browser = org.browser(email)
        for route in routes:
            method, path = min(route.methods), route.path.format(site=site.slug, app=site.app, format="csv", id="0")
            status = browser.request(method, path, data=fields).status_code
            for_outsider = 404 if site.slug in path else 200 if path == "/admin" else 403
            assert status == (for_outsider if email == outsider else 403), (email, path)
    assert [each.event for each in org.setup.audit(kind="changes")[len(before) :]] == ["sign in"] * 2


def test_a_site_admin_cannot_do_what_is_for_org_admins(org, site):
    browser, fields = org.browser(site.admin), {"email": site.member, "typed": site.slug}
    for action in ("members/reset", "members/join", "remove"):
        assert browser.post(f"{site.base}/{action}", data=fields).status_code == 403
    assert "Reset password" not in browser.get(f"{site.base}/members").text


def test_an_org_admin_administers_every_site_but_calls_tools_only_as_a_member(org, site):
    browser = org.browser(ROOT)
    assert browser.post(f"{site.page}/exposure", data={"name": "read", "exposure": "exposed"}).status_code == 303
    with pytest.raises(NotFound, match="not a member"):
        org.setup.token(ROOT, site.slug, site.app)
    browser.post(f"{site.base}/members/join")
    client = org.server.client(site.app, org.setup.token(ROOT, site.slug, site.app))
    within_a_second([client], lambda client: "read" in client.tools())


@pytest.mark.parametrize(
    ("path", "request_options", "status"),
    [
        ("/admin/library/upload", {"files": {"file": ("a.zip", b"0" * 5_000_001)}}, 413),
        ("/admin/library/upload", {"files": {"other": ("a.zip", b"")}}, 400),
        ("/admin/library/upload", {"data": {"file": "text"}}, 400),
        ("{page}/exposure", {"data": {"name": "read", "exposure": "open"}}, 400),
        ("{base}/install", {}, 404),
        ("{base}/purge", {"data": {"app": "ledger", "typed": "yes"}}, 400),
        ("{base}/apps/a%00b/uninstall", {}, 404),
    ],
)
def test_bad_input_is_refused(org, site, path, request_options, status):
    assert org.browser(ROOT).post(path.format(**vars(site)), **request_options).status_code == status
