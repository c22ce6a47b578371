import time

import pytest

from tests.people import ADMIN, MEMBER, OUTSIDER, ROOT, new_address, sign_in, signed_in_as
from tests.servers import eventually
from tests.sites.setup import PASSWORD
from toolpane.accounts import links, sessions, tokens
from toolpane.errors import Forbidden, Refused
from toolpane.sites import members
from toolpane.sites.authority import OPERATOR

NEW = {"password": "a brand new password"}


def actor(org, email):
    return org.setup.write(sessions.find, org.session(email)).person


def invite(org, issuer, email, site="acme", role="member", groups=()):
    return org.setup.write(links.invitation, actor(org, issuer), email, org.setup.site_id(site), role, groups)


def standing(org, email, site):
    found = org.setup.write(members.list_members, org.setup.site_id(site))
    return next(((each.role, each.groups) for each in found if each.email == email), None)


def test_an_invitation_makes_an_account_once(org):
    path, browser = invite(org, ADMIN, email := new_address(), role="viewer", groups=["finance"]), org.browser()
    assert browser.get(path).status_code == 200
    assert "at least 8" in browser.post(path, data={"password": "short"}).text
    assert standing(org, email, "acme") is None
    browser.post(path, data=NEW)
    assert (signed_in_as(browser), standing(org, email, "acme")) == (email, ("viewer", ("finance",)))
    assert org.browser().post(path, data=NEW).status_code == 404


@pytest.mark.parametrize("password", [PASSWORD, None])
def test_an_invitation_gives_no_hold_on_an_existing_account(org, password):
    path, holder = invite(org, OUTSIDER, email := org.newcomer(password=password), "other"), org.browser()
    assert holder.post(path, data=NEW).status_code == 400
    assert org.browser(OUTSIDER).post(path).status_code == 403
    assert (signed_in_as(holder), sign_in(holder, email, **NEW).status_code) == (None, 401)
    assert standing(org, email, "other") is None
    assert org.browser(email).post(path).status_code == 303
    assert standing(org, email, "other") == ("member", ())


def test_claiming_an_address_first_gains_nothing_in_other_sites(org):
    email, claimant, owner = new_address(), org.browser(), org.browser()
    claimant.post(invite(org, ADMIN, email), data=NEW)
    token, user_id = org.setup.token(email, "acme", "pantry"), actor(org, email).id
    org.setup.write(members.set_member, OPERATOR, org.setup.site_id("other"), user_id, "admin", [])
    assert signed_in_as(claimant) is None
    assert "reset link" in sign_in(claimant, email, **NEW).text.partition('role="alert"')[2][:300]
    owner.post(org.setup.write(links.reset, OPERATOR, email), data={"password": PASSWORD})
    assert (signed_in_as(owner), signed_in_as(claimant)) == (email, None)
    eventually(lambda: not org.accepts(token), 1)


def test_invitations_carry_one_person_into_several_sites(org):
    email, browser = new_address(), org.browser()
    browser.post(invite(org, ADMIN, email), data=NEW)
    browser.post(invite(org, OUTSIDER, email, "other"))
    assert (signed_in_as(browser), standing(org, email, "other")) == (email, ("member", ()))


def test_joining_is_audited_as_the_act_of_the_one_who_joins(org):
    org.browser().post(invite(org, ADMIN, email := new_address()), data=NEW)
    [joined] = [each for each in org.setup.audit(target=email) if each.event == "add member"]
    assert (joined.actor, joined.door) == (email, "page")


def test_an_org_admins_invitation_confirms_the_address(org):
    email, browser = new_address(), org.browser()
    browser.post(invite(org, ROOT, email), data=NEW)
    org.setup.user(email, "other")
    assert signed_in_as(browser) == email


def test_a_link_dies_with_time_a_newer_link_or_its_issuers_rights(org):
    issuer, email = org.newcomer(role="admin"), new_address()
    replaced, expired, orphaned = (
        invite(org, ADMIN, email),
        invite(org, ADMIN, email),
        invite(org, issuer, new_address()),
    )
    org.change_row("links", expired.rpartition("/")[2], expires_at=time.time() - 1)
    assert org.http.get(orphaned).status_code == 200
    assert org.http.get(orphaned.replace("invitation", "reset")).status_code == 404
    org.setup.change(issuer, "acme", "member")
    assert [org.browser().post(each, data=NEW).status_code for each in (replaced, expired, orphaned)] == [404] * 3


def test_who_may_issue_links(org):
    with pytest.raises(Forbidden, match="only an org admin"):
        org.setup.write(links.reset, actor(org, ADMIN), MEMBER)
    for issuer, refusal in [(MEMBER, "admin of the site"), (OUTSIDER, "You have no site")]:
        with pytest.raises(Refused, match=refusal):
            invite(org, issuer, new_address())


def test_a_reset_works_once_and_ends_other_sessions_and_all_connections(org):
    earlier, browser = org.browser(email := org.newcomer(password=PASSWORD)), org.browser()
    connected = (client := org.register()).connect(earlier)
    token, path = org.setup.token(email, "acme", "pantry"), org.setup.write(links.reset, actor(org, ROOT), email)
    browser.post(path, data=NEW)
    assert (signed_in_as(browser), signed_in_as(earlier)) == (email, None)
    assert (org.accepts(token), org.accepts(connected["access_token"])) == (False, False)
    assert client.refresh(connected).json()["error"] == "invalid_grant"
    assert [sign_in(earlier, email, each).status_code for each in (PASSWORD, NEW["password"])] == [401, 303]
    assert browser.post(path, data=NEW).status_code == 404


def test_issuing_a_reset_shuts_out_whoever_holds_the_account(org):
    thief = org.browser(email := org.newcomer(role="admin", password=PASSWORD))
    token, invitation = org.setup.token(email, "acme", "pantry"), invite(org, email, new_address())
    path = org.setup.write(links.reset, actor(org, ROOT), email)
    thief.post("/account/password", data=NEW | {"current": PASSWORD})
    assert (signed_in_as(thief), sign_in(thief, email).status_code) == (None, 401)
    eventually(lambda: not org.accepts(token), 1)
    assert [org.http.get(each).status_code for each in (invitation, path)] == [404, 200]


def test_a_demoted_admins_invitation_is_not_open(org):
    def is_open():
        listed = org.setup.write(members.list_invitations, org.setup.site_id("acme"))
        return email in [each.email for each in listed], org.setup.write(links.is_invited, email)

    invite(org, issuer := org.newcomer(role="admin"), email := new_address())
    assert is_open() == (True, True)
    org.setup.change(issuer, "acme", "member")
    assert is_open() == (False, False)


def test_the_operators_new_password_ends_connections_unless_it_is_the_first(org):
    def is_known():
        return org.setup.write(tokens.find, token, "access") is not None

    token = org.setup.token(email := org.newcomer(), "acme", "pantry")
    org.setup.user(email, "acme", password=PASSWORD)
    assert is_known()
    org.setup.user(email, "acme", password=NEW["password"])
    assert not is_known()
