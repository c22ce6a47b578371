"""Forms that are sent twice, lose their reply, or outlive their session."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.people import ROOT, new_address, query_of, signed_in_as
from tests.sites.setup import PASSWORD
from tests.web.admin.test_pages import confirm, press
from toolpane.accounts import links
from toolpane.sites.authority import OPERATOR

NEW = "a brand new password"


def events(org, email):
    return [each.event for each in org.setup.audit(actor=email) if each.event not in ("sign in", "sign out")]


def keyed(browser, path, **fields):
    return fields | {"form-key": re.search(r'name="form-key" value="([^"]+)"', browser.get(path).text)[1]}


def token_form(browser):
    offer = re.search(r'<option value="(site-[^"]+)"', browser.get("/account").text)[1]
    return keyed(browser, "/account", name="nightly", offer=offer, expires="Never")


def sign_in(page, email):
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


def lose_one_reply(page, url):
    page.route(url, lambda route: (route.fetch(max_redirects=0), route.abort()), times=1)


def test_a_form_sent_many_times_at_once_makes_one_token_that_only_its_session_sees(org, site):
    browser = org.browser(site.member)
    form = token_form(browser)
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda _: browser.post("/account/tokens", data=form), range(6)))
    [token] = {re.search(r"tp_[\w-]{43}", each.text)[0] for each in replies}
    for other in (org.browser(), org.browser(site.member), org.browser(site.admin)):
        assert other.post("/account/tokens", data=form).status_code == 409
    assert events(org, site.member) == ["token create"]
    assert not any(token.encode() in file.read_bytes() for file in org.setup.data.glob("server/toolpane.db*"))


def test_a_refused_form_can_be_sent_again_and_other_values_are_no_repeat(org, site):
    browser, path = org.browser(site.admin), f"{site.page}/approval"
    form = keyed(browser, site.page, name="write", approver="group:finance")
    assert browser.post(path, data=form).status_code == 400
    org.setup.change(site.member, site.slug, groups=["finance"])
    assert [browser.post(path, data=form | each).status_code for each in ({}, {"approver": "admin"}, {})] == [303] * 3
    assert [each.detail for each in org.setup.audit(app=site.app, target="write")] == ["group:finance", "admin"]


@pytest.mark.parametrize("kind", ["invitation", "reset", "password"])
def test_a_new_password_whose_reply_is_lost_still_signs_in(org, site, kind):
    email, browser = new_address() if kind == "invitation" else site.member, org.browser()
    if kind == "invitation":
        path = org.setup.write(links.invitation, OPERATOR, email, org.setup.site_id(site.slug), "member", [])
    elif kind == "reset":
        path = org.setup.write(links.reset, OPERATOR, email)
    else:
        org.setup.user(email, site.slug, password=PASSWORD)
        browser, path = org.browser(email), "/account/password"
    form = keyed(browser, path.removesuffix("/password"), current=PASSWORD, password=NEW)
    lost = org.browser()
    lost.cookies.update(browser.cookies)
    assert [each.post(path, data=form).status_code for each in (lost, browser, browser)] == [303] * 3
    assert signed_in_as(browser) == email


def test_the_account_page_under_double_clicks_reloads_and_back(org, site, page, visit):
    org.setup.user(site.member, site.slug, password=PASSWORD)
    visit(site.member, "/account")
    page.get_by_label("Name").fill("nightly")
    page.get_by_role("button", name="Create token").dblclick(delay=30)
    expect(page.locator("#token")).to_be_visible()
    page.get_by_role("link", name="Toolpane").click()
    page.wait_for_url(lambda url: "account" not in url)
    for move in (page.go_back, page.reload):
        move()
        expect(page.get_by_role("button", name="Revoke nightly")).to_have_count(1)
        expect(page.locator("#token")).to_have_count(0)

    second = page.context.new_page()
    second.goto(org.url + "/account")
    page.get_by_role("button", name="Revoke nightly").dblclick(delay=30)
    expect(page.get_by_text("The connection is revoked.")).to_be_visible()
    press(second, "Revoke nightly")
    expect(second.get_by_role("alert")).to_contain_text("revoked already")

    page.get_by_label("Current password").fill(PASSWORD)
    page.get_by_label("New password").fill(NEW)
    lose_one_reply(page, "**/account/password")
    with page.expect_event("framenavigated", lambda frame: frame.url.startswith("chrome-error:")):
        press(page, "Change password")
    page.wait_for_load_state()
    page.reload()
    expect(page.get_by_text("Your password is changed.")).to_be_visible()
    assert events(org, site.member) == ["token create", "revoke", "change password"]


def test_a_page_does_not_act_for_someone_who_signed_in_later(org, site, page, visit):
    visit(site.member, "/account")
    page.context.add_cookies([{"name": "toolpane-session", "value": org.session(site.admin), "url": org.url}])
    page.get_by_label("Name").fill("nightly")
    press(page, "Create token")
    expect(page.get_by_text(f"now signed in as {site.admin}")).to_be_visible()
    assert events(org, site.admin) == []


def test_an_ended_session_leads_back_to_the_account_and_to_the_consent(org, site, page, visit):
    org.setup.user(site.member, site.slug, password=PASSWORD)
    org.setup.expose(site.app, site.slug)
    visit(site.member, "/account")
    page.get_by_label("Name").fill("nightly")
    page.context.clear_cookies()
    press(page, "Create token")
    with page.expect_popup() as opened:
        page.get_by_role("alert").get_by_role("link", name="Sign in").click()
    sign_in(opened.value, site.member)
    opened.value.wait_for_url("**/account")
    assert events(org, site.member) == []
    press(page, "Create token")
    expect(page.get_by_role("button", name="Revoke nightly")).to_be_visible()

    callback = f"{org.url}/healthz"
    page.goto(org.url + org.register(redirect_uris=[callback]).path(resource=f"{org.url}/mcp/{site.app}"))
    page.context.clear_cookies()
    press(page, "Allow")
    sign_in(page, site.member)
    page.get_by_role("button", name="Allow").dblclick(delay=30)
    page.wait_for_url(f"{callback}?*")
    assert (query_of(page.url)["state"], events(org, site.member)) == ("a state & more", ["token create", "consent"])


def test_a_switch_takes_no_key_before_the_scripts_have_run(site, page, visit):
    visit(site.admin, site.page)
    page.wait_for_load_state()
    focus = "() => { const it = document.querySelector('[role=switch]'); it.focus(); return it.matches(':focus') }"
    page.evaluate("delete document.documentElement.dataset.ready")
    assert not page.evaluate(focus)
    page.evaluate("document.documentElement.dataset.ready = ''")
    assert page.evaluate(focus)


def test_an_admin_signs_in_again_and_keeps_what_was_typed(org, site, page, visit):
    org.setup.user(site.admin, site.slug, "admin", password=PASSWORD)
    visit(site.admin, site.page)
    page.get_by_label("Name", exact=True).fill("key")
    page.get_by_label("Value").fill("pasted\n")
    page.context.clear_cookies()
    page.keyboard.press("Enter")
    with page.expect_popup() as opened:
        page.get_by_role("alert").get_by_role("link", name="Sign in").click()
    sign_in(opened.value, site.admin)
    opened.value.wait_for_url(f"**{site.page}")
    page.get_by_label("Value").press("Enter")
    expect(page.get_by_role("button", name="Remove: key")).to_be_visible()
    expect(page.get_by_label("Value")).to_have_value("")
    assert org.setup.run(lambda core: core.vault.of(org.setup.site_id(site.slug), site.app).get("key")) == "pasted"


def test_an_admins_lost_replies(org, site, page, visit):
    visit(site.admin, site.page)
    lose_one_reply(page, "**/exposure")
    page.get_by_role("switch", name="Exposed: read").click()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    expect(page.get_by_role("switch", name="Exposed: read")).to_be_checked()

    page.get_by_role("navigation", name="Site").get_by_role("link", name="Members").click()
    page.get_by_label("Email").fill(new_address())
    lose_one_reply(page, "**/invite")
    press(page, "Invite")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    press(page, "Invite")
    assert org.http.get(page.locator("#news pre").inner_text()).status_code == 200
    assert events(org, site.admin) == ["expose", "invitation link"]


def test_groups_from_an_older_tab_do_not_undo_a_change_and_an_emptied_group_is_named(org, site, page, visit):
    visit(ROOT, f"{site.base}/members")
    groups = page.get_by_label(f"Groups: {site.member}")
    groups.fill("Finance")
    org.setup.change(site.member, site.slug, groups=["finance"])
    org.setup.approval(site.app, site.slug, "write", "group:finance")
    groups.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("changed to: finance")
    groups.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The group finance has no member, so nobody can approve write")

    page.get_by_role("button", name=f"Reset password: {site.member}").dblclick(delay=30)
    confirm(page, "Reset password")
    expect(page.locator("#news")).to_contain_text("/reset/")
    assert len([each for each in org.setup.audit(target=site.member) if each.event == "reset link"]) == 1


def test_an_accented_address_signs_in_and_is_found_however_it_is_typed(org, site, page):
    org.setup.user("Jose\u0301@example.com", site.slug, password=PASSWORD)
    for typed in ("jos\u00e9@example.com", "JOSE\u0301@example.com"):
        page.goto(org.url + "/login?next=/account")
        sign_in(page, typed)
        page.wait_for_url("**/account")
    assert [each.event for each in org.setup.audit(actor="JOS\u00c9@Example.com")] == ["sign in"] * 2 + ["sign out"]
