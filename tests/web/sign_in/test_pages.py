import re

from tests.people import MEMBER, new_address
from tests.servers import APPS, Server
from tests.sites.setup import PASSWORD, Setup
from toolpane.accounts import links
from toolpane.sites.authority import OPERATOR


def check(page, axe):
    page.set_viewport_size({"width": 360, "height": 700})
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert axe(page) == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= 360, page.url


def test_the_first_start_prints_a_link_that_makes_the_first_admin(tmp_path, page, axe):
    with Server(tmp_path, "serve") as server:
        [link] = re.findall(r"http\S+/setup/\S+", server.log)
        another = Setup(tmp_path).write(links.setup)
        page.goto(link)
        check(page, axe)
        for site in ("Not a name", "acme"):
            page.get_by_label("Email").fill("first@example.com")
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_label("First site").fill(site)
            page.get_by_role("button", name="Create admin").dblclick()
        page.get_by_role("link", name="Account").click()
        page.get_by_text("first@example.com · Org admin").wait_for()
        assert page.get_by_role("link", name="Admin").is_visible()
        assert ("add member", "admin") in [(each.event, each.detail) for each in Setup(tmp_path).audit()]
        assert [server.http.get(each).status_code for each in (another, link)] == [404, 404]


def test_pages_are_accessible_and_fit_a_phone(org, page, axe):
    org.setup.site("second-site")
    org.setup.install(APPS / "protocol/pantry", "second-site", expose=True)
    org.setup.user(email := org.newcomer(password=PASSWORD), "second-site")
    client = org.register(client_name="W" * 80, redirect_uris=["https://client.example/callback"])
    invitation = org.setup.write(links.invitation, OPERATOR, new_address(), org.setup.site_id("acme"), "member", [])
    for path in (invitation, org.setup.write(links.reset, OPERATOR, MEMBER), client.path()):
        page.goto(org.url + path)
        check(page, axe)
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_label("second-site").check()
    assert page.get_by_text("count-jars").locator("visible=true").count() == 1
    check(page, axe)
    page.get_by_role("link", name="Account").click()
    assert not page.get_by_role("link", name="Admin").is_visible()
    page.get_by_label("Name").fill("nightly report")
    page.get_by_role("button", name="Create token").click()
    page.get_by_role("button", name="Revoke nightly report").wait_for()
    check(page, axe)
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/login")
