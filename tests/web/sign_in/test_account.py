import re

import pytest

from tests.people import ADMIN, MEMBER, OUTSIDER, VIEWER, sign_in, signed_in_as
from tests.servers import eventually
from tests.sites.setup import PASSWORD
from toolpane.accounts import connections, sessions
from toolpane.errors import Forbidden


def revoke_paths(browser):
    return re.findall(r'action="([^"]+/revoke)"', browser.get("/account").text)


def test_a_personal_token_is_shown_once_and_can_be_revoked(org):
    browser = org.browser(email := org.newcomer())
    form = {"name": "<b>nightly", "offer": re.search(r'value="(acme pantry [^"]+)"', browser.get("/account").text)[1]}
    for bad in ({"expires": "0"}, {"expires": "Never", "name": " "}):
        assert browser.post("/account/tokens", data=form | bad).status_code == 400
    assert org.browser(OUTSIDER).post("/account/tokens", data=form | {"expires": "Never"}).status_code == 400
    token = re.search(r"tp_[\w-]+", browser.post("/account/tokens", data=form | {"expires": "30 days"}).text)[0]
    assert (org.accepts(token), org.accepts(token, "office-workspace")) == (True, False)
    page = browser.get("/account").text
    assert ("&lt;b&gt;nightly" in page, token in page) == (True, False)
    browser.post(*revoke_paths(browser))
    assert (org.accepts(token), revoke_paths(browser)) == (False, [])
    assert [each.event for each in org.setup.audit(actor=email)] == ["sign in", "token create", "revoke"]


def test_a_token_for_all_apps_is_for_the_persons_own_site_and_is_listed_with_each_app(org):
    browser, form = org.browser(org.newcomer()), {"name": "everywhere", "expires": "Never"}
    assert browser.post("/account/tokens", data=form | {"offer": "other"}).status_code == 400
    token = re.search(r"tp_[\w-]+", browser.post("/account/tokens", data=form | {"offer": "acme"}).text)[0]
    assert (org.accepts(token, None), org.accepts(token)) == (True, False)
    page = org.browser(ADMIN).get("/admin/sites/acme/apps/pantry").text
    assert re.search("everywhere.*All apps</span> </td>", page)
    browser.post(*revoke_paths(browser))
    assert not org.accepts(token, None)


def test_only_its_owner_or_an_admin_of_its_site_revokes_a_connection(org):
    browser = org.browser(org.newcomer())
    token = org.register().connect(browser)["access_token"]
    [path] = revoke_paths(browser)
    assert [org.browser(each).post(path).status_code for each in (VIEWER, OUTSIDER)] == [404, 404]
    assert org.accepts(token)
    assert org.browser(ADMIN).post(path).status_code == 303
    eventually(lambda: not org.accepts(token), 1)


def test_a_site_admin_cannot_make_a_token_for_someone_else(org):
    admin, member = (org.setup.write(sessions.find, org.session(each)).person for each in (ADMIN, MEMBER))
    site_id = org.setup.site_id("acme")
    app = org.setup.run(lambda core: core.access.installation(site_id, "pantry")).app
    with pytest.raises(Forbidden):
        org.setup.write(connections.personal_token, admin, site_id, member.id, app, "borrowed", None)


def test_changing_the_password_needs_the_old_one_and_ends_other_sessions(org):
    email = org.newcomer(password=PASSWORD)
    browser, other, form = org.browser(email), org.browser(email), {"password": "a brand new password"}
    assert browser.post("/account/password", data=form | {"current": "a guess"}).status_code == 400
    assert signed_in_as(other) == email
    browser.post("/account/password", data=form | {"current": PASSWORD})
    assert (signed_in_as(browser), signed_in_as(other)) == (email, None)
    assert sign_in(other, email, **form).status_code == 303
