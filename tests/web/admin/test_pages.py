"""The admin pages in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.agents.test_built_in import library
from tests.people import ROOT
from tests.servers import eventually
from tests.sites.ledger import beacon, ledger, source, zipped
from toolpane.accounts import links
from toolpane.sites import members
from toolpane.sites.authority import OPERATOR
from toolpane.store import audit


def press(page, name):
    page.get_by_role("button", name=name).click()


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name).click()


def approve_a_call(org, site):
    """Returns the ask's id."""
    client = org.server.client(site.app, org.setup.token(site.member, site.slug, site.app))
    ask = client.ask("write", entry="a private argument")
    org.browser(site.admin).post(f"/asks/{ask['id']}/answer", json={"componentId": "approve", "dataModel": {}})
    assert client.wait(ask)["status"] == "answered"
    eventually(lambda: len(org.setup.audit(ask_id=ask["id"])) == 3)
    return ask["id"]


def test_an_org_admin_goes_from_a_zip_to_an_exposed_tool(org, page, visit):
    visit(ROOT, "/admin/library")
    for code, shown in [
        ("import nothing_such", "app.py:1: ModuleNotFoundError"),
        (source(name="uploaded"), "has uploaded"),
    ]:
        archive = {"name": "a.zip", "mimeType": "application/zip", "buffer": zipped({"a/app.py": code})}
        page.get_by_label("Zip file").set_input_files(archive)
        press(page, "Upload")
        expect(page.get_by_text(shown)).to_be_visible()

    page.get_by_role("link", name="Sites").click()
    page.get_by_label("Name").fill("New Site")
    press(page, "Add site")
    expect(page.get_by_role("alert")).to_contain_text("lower-case letters")
    expect(page.get_by_label("Name")).to_have_value("New Site")
    page.get_by_label("Name").fill("new-site")
    press(page, "Add site")
    press(page, "Join as admin")
    expect(page.get_by_label(f"Role: {ROOT}")).to_have_value("admin")

    page.get_by_role("link", name="Connected apps").click()
    page.get_by_label("App", exact=True).select_option("uploaded")
    press(page, "Install")
    page.get_by_role("switch", name="Exposed: read").press("Space")
    expect(page.get_by_role("status")).to_have_text("Saved")
    client = org.server.client("uploaded", org.setup.token(ROOT, "new-site", "uploaded"))
    eventually(lambda: set(client.tools()) == {"read"})

    page.get_by_text("VS Code").click()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    press(page, "Copy: VS Code")
    expect(page.get_by_role("status")).to_have_text("Copied")
    server = {"type": "http", "url": f"{org.url}/mcp/uploaded"}
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == {"servers": {"uploaded": server}}


def test_members(org, site, page, visit):
    visit(site.admin, f"{site.base}/members")
    page.get_by_label(f"Role: {site.admin}").select_option("viewer")
    expect(page.get_by_role("alert")).to_contain_text("no admin left")
    expect(page.get_by_label(f"Role: {site.admin}")).to_have_value("admin")

    page.get_by_label(f"Groups: {site.member}").fill("finance, on-call")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Saved")
    assert org.setup.audit(target=site.member)[-1].detail == "member, in finance, on-call"

    page.get_by_label("Email").fill("invited@example.com")
    press(page, "Invite")
    link = page.locator("#news pre").inner_text()
    assert org.browser().get(link).status_code == 200
    press(page, "Withdraw")
    expect(page.get_by_role("status")).to_have_text("Withdrawn")
    assert org.browser().get(link).status_code == 404

    for choice, rows in [("Cancel", 1), ("Remove", 0)]:
        press(page, f"Remove: {site.member}")
        confirm(page, choice)
        expect(page.get_by_role("row", name=site.member)).to_have_count(rows)


def test_secrets_connections_and_the_webhook(org, site, page, visit):
    client = org.server.client(site.app, org.setup.token(site.member, site.slug, site.app, "<b>script</b>"))
    visit(site.admin, site.page)
    page.get_by_label("Name", exact=True).fill("key")
    page.get_by_label("Value").fill("a private value")
    press(page, "Set secret")
    expect(page.get_by_role("button", name="Remove: key")).to_be_visible()
    assert "a private value" not in page.content()
    press(page, "Revoke: <b>script</b>")
    confirm(page, "Revoke")
    eventually(lambda: client.send("tools/list").status_code == 401)

    page.get_by_role("link", name="Settings").click()
    page.get_by_label("URL", exact=True).fill(f"{org.url}/private-path")
    press(page, "Add webhook")
    expect(page.locator("#news")).to_contain_text("whsec_")
    page.reload()
    expect(page.locator("#webhooks").get_by_role("cell", name=re.compile("^127.0.0.1"))).to_be_visible()
    assert not re.search("whsec_|private-path", page.content())
    page.get_by_role("button", name="Send a test").click()
    expect(page.locator("#webhooks").get_by_role("alert")).to_contain_text("The test did not arrive")


def test_the_audit_shows_who_asked_who_answered_and_what_ran(org, site, page, visit):
    visit(site.admin, site.page)
    press(page, "Expose all")
    expect(page.get_by_role("switch", name="Exposed: write")).to_be_checked()
    page.get_by_label("Approval by: write").select_option("admin")
    eventually(lambda: org.setup.audit(app=site.app)[-1].event == "set approval")
    approve_a_call(org, site)
    calls = [audit.Record(0, org.setup.site_id(site.slug), site.member, "mcp", "call", site.app, target="write")] * 25
    org.setup.write(audit.append, *calls)

    page.get_by_role("link", name="Audit", exact=True).click()
    page.get_by_label("Kind").select_option("calls")
    page.get_by_label("Tool or target").fill("write")
    press(page, "Filter")
    page.wait_for_url("**/*kind=calls*")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("link", name="Follow this ask").first.click()
    story = f"Asked by.*{site.member}.*Answered by.*{site.admin} verified.*approve.*What ran.*write ok"
    expect(page.locator("#trail")).to_contain_text(re.compile(story, re.DOTALL))
    assert "a private argument" not in page.content()


def test_a_rejection_does_not_look_like_an_approval(org, site):
    org.setup.expose(site.app, site.slug)
    org.setup.approval(site.app, site.slug, "write", "admin")
    ask = org.server.client(site.app, org.setup.token(site.member, site.slug, site.app)).ask("write", entry="x")
    browser = org.browser(site.admin)
    browser.post(f"/asks/{ask['id']}/answer", json={"componentId": "reject", "dataModel": {}})
    log = browser.get(f"{site.base}/audit", params={"actor": site.admin.upper()}).text
    assert ('"error">rejected, verified' in log, '"success"' in log) == (True, False)
    assert "<code>yesterday</code> is not a date" in browser.get(f"{site.base}/audit?since=yesterday").text


def test_a_long_list_is_paged_and_searched(org, site, page, visit, axe):
    def add_many(connection, site_id):
        for number in range(30):
            user_id = members.ensure_user(connection, f"many-{number}@example.com")
            members.set_member(connection, OPERATOR, site_id, user_id, "viewer", [])
            links.invitation(connection, OPERATOR, f"invited-{number}@example.com", site_id, "viewer", [])

    org.setup.write(add_many, org.setup.site_id(site.slug))
    visit(site.admin, f"{site.base}/members")
    roles, invited = page.get_by_label("Role: "), page.get_by_label("Withdraw: ")
    assert axe(page) == []
    for link, counts in [("Next", (7, 25)), ("Next", (7, 5)), ("First", (25, 5))]:
        page.get_by_role("link", name=link).first.click()
        expect(roles).to_have_count(counts[0])
        expect(invited).to_have_count(counts[1])
    page.get_by_label("Search members").fill("MANY-2")
    page.keyboard.press("Enter")
    expect(roles).to_have_count(11)
    assert org.browser(site.admin).get(f"{site.base}/members?members-after=%00").status_code == 400


def test_every_page_passes_axe_and_fits_a_phone(org, site, page, visit, axe, tmp_path):
    org.setup.install(beacon(tmp_path), site.slug, "jira")
    org.setup.expose(site.app, site.slug)
    org.setup.approval(site.app, site.slug, "write", "admin")
    org.setup.secret(site.app, site.slug, "key", "value")
    org.setup.user(f"{'long' * 15}@example.com", site.slug)
    ask_id = approve_a_call(org, site)
    visit(ROOT, "/admin")
    of_site = ["apps", f"apps/{site.app}", "apps/beacon", "members", "settings", f"audit?ask_id={ask_id}"]
    of_all = ["", f"/people?search={site.slug}", "/library", f"/audit?app={site.app}"]
    for path in [*(f"{site.base}/{each}" for each in of_site), *(f"/admin{each}" for each in of_all)]:
        assert page.goto(org.url + path).status == 200
        for scheme, width in [("light", 1100), ("dark", 360)]:
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert axe(page) == [], (path, scheme)
            too_wide = "[...document.querySelectorAll('html, .panel')].some(e => e.scrollWidth > e.clientWidth)"
            assert not page.evaluate(too_wide), (path, width)


def test_browsing_the_approvers_by_keyboard_saves_only_where_it_stops(org, site, page, visit):
    org.setup.approval(site.app, site.slug, "write", "admin")
    visit(site.admin, site.page)
    approver = page.get_by_label("Approval by: write")
    for key in ("ArrowUp", "ArrowUp", "Escape", "ArrowUp", "ArrowUp", "ArrowDown", "Tab"):
        approver.press(key)
    expect(page.get_by_role("status")).to_have_text("Saved")
    assert [each.detail for each in org.setup.audit(app=site.app, target="write")] == ["admin", "caller"]


@pytest.mark.parametrize("control", ["[aria-label='Exposed: write']", "#expose-all"])
def test_the_approver_that_is_shown_holds_before_the_tool_is_exposed(org, site, page, visit, control):
    org.setup.change(site.admin, site.slug, groups=["finance"])
    visit(site.admin, site.page)
    page.get_by_label("Name", exact=True).fill("half typed")
    page.get_by_label("Approval by: write").select_option("group:finance")
    page.locator(control).click()
    eventually(lambda: [each.event for each in org.setup.audit(app=site.app, target="write")][1:] == ["expose"])
    expect(page.get_by_role("status")).to_have_text("Saved")
    expect(page.get_by_label("Approval by: write")).to_have_value("group:finance")
    expect(page.get_by_label("Name", exact=True)).to_have_value("half typed")
    assert org.setup.audit(app=site.app, target="write")[0].detail == "group:finance"


def test_a_tool_stays_hidden_if_its_approver_is_refused(org, site, page, visit):
    org.setup.change(site.admin, site.slug, groups=["finance"])
    visit(site.admin, site.page)
    org.setup.change(site.admin, site.slug, groups=[])
    held = []
    page.route("**/approval", lambda route: held.append(route))
    page.get_by_label("Approval by: write").select_option("group:finance")
    page.get_by_role("switch", name="Exposed: write").click()
    held[0].continue_()
    expect(page.get_by_role("alert")).to_contain_text(["Nobody could approve", "was not sent"])
    expect(page.get_by_label("Approval by: write")).to_have_value("")
    expect(page.get_by_role("switch", name="Exposed: write")).not_to_be_checked()
    assert org.setup.audit(app=site.app, target="write") == []


def test_the_page_tells_of_a_gone_tool_and_of_what_a_roll_back_cancelled(org, site, page, visit, axe, tmp_path):
    org.setup.approval(site.app, site.slug, "write", "admin")
    org.setup.install(ledger(tmp_path, 2, ["amend"], site.app), site.slug, expose=True)
    org.setup.approval(site.app, site.slug, "amend", "caller")
    org.server.client(site.app, org.setup.token(site.member, site.slug, site.app)).ask("amend", entry="x")
    visit(site.admin, site.page)
    expect(page.get_by_text("This version has no tool write")).to_be_visible()
    page.get_by_role("combobox", name="Version: default").select_option(index=1)
    press(page, "Use version")
    press(page, "Roll back")
    expect(page.locator("#news")).to_contain_text("cancelled 1 pending ask")
    assert axe(page) == []
    press(page, "Drop: approval of amend")
    confirm(page, "Drop")
    expect(page.get_by_text("This version has no tool")).to_have_count(0)


def test_an_action_of_the_apps_agent_has_an_approver_and_no_switch(org, site, page, visit, axe, tmp_path):
    org.setup.install(library(tmp_path / "library"), site.slug)
    visit(site.admin, f"{site.base}/apps/library")
    page.get_by_label("Approval by: waive").select_option("admin")
    press(page, "Expose all")
    expect(page.get_by_role("switch")).to_be_checked()
    expect(page.get_by_label("Approval by: waive")).to_have_value("admin")
    expect(page.get_by_text("This version has no tool")).to_have_count(0)
    assert axe(page) == []
