"""An upgrade says what it changes before it does."""

import pytest
from playwright.sync_api import expect

from tests.servers import write_files
from tests.sites.ledger import ledger, source
from tests.web.admin.test_pages import press
from toolpane.installs import library
from toolpane.sites.authority import OPERATOR


def add_second(org, site, tmp_path):
    """Adds a version with a scope, a new tool, and an argument and an approval for `write`."""
    code = source(2, ["write", "amend"], site.app).replace('title="Ledger"', 'title="Ledger", scopes=["write:books"]')
    code = code.replace('"UPDATE")\nasync def write(', '"UPDATE", approval="admin")\nasync def write(note: str, ')
    folder = write_files(tmp_path / "second", {"app.py": code})
    return org.setup.run(lambda core: library.add_folder(core.database, OPERATOR, folder)).version


def test_installing_a_later_version_is_reviewed_and_marks_what_it_broke(org, site, page, visit, axe, tmp_path):
    org.setup.expose(site.app, site.slug)
    org.setup.token(site.member, site.slug, site.app, "nightly")
    add_second(org, site, tmp_path)
    visit(site.admin, f"{site.base}/apps")
    page.get_by_label("App", exact=True).select_option(site.app)
    press(page, "Install")
    for text in [
        "live at once on all that is exposed: read, write",
        "The argument note is new, and required",
        "changes from none to admin",
        "New. It starts hidden",
        "1 connection will not work",
    ]:
        expect(page.get_by_text(text)).to_be_visible()
    assert axe(page) == []
    assert "upgrade" not in [each.event for each in org.setup.audit(app=site.app)]

    press(page, "Upgrade")
    expect(page.get_by_role("row", name="nightly")).to_contain_text("Broken")
    assert "UTC" not in page.locator("#versions").inner_text()
    assert "also asks for write:books" in org.browser(site.member).get("/account").text

    page.get_by_role("combobox", name="Version: default").select_option(index=1)
    press(page, "Use version")
    press(page, "Roll back")
    page.get_by_role("link", name="Review the upgrade").click()
    expect(page.get_by_text("went back from it")).to_be_visible()


@pytest.mark.parametrize("product", ["default", "jira"])
def test_no_product_upgrades_a_site_without_a_current_review(org, site, tmp_path, product):
    first = org.setup.audit(app=site.app)[0].version
    org.setup.install(ledger(tmp_path, 3, name=site.app), site.slug)
    add_second(org, site, tmp_path)
    before, browser = org.setup.audit(app=site.app), org.browser(site.admin)
    form = {"app": site.app, "product": product}
    assert "/upgrade?" in browser.post(f"{site.base}/install", data=form).headers["location"]
    assert browser.post(f"{site.base}/install", data=form | {"replaces": first}).status_code == 409
    assert org.setup.audit(app=site.app) == before
