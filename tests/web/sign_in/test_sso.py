import re
import time

import pytest
from joserfc.jwk import OctKey, RSAKey

from tests.people import ADMIN, new_address, sign_in, signed_in_as
from tests.servers import eventually
from tests.sites.setup import PASSWORD
from toolpane.accounts import links, sessions, tokens
from toolpane.errors import Refused
from toolpane.settings import from_environment
from toolpane.sites.authority import OPERATOR
from toolpane.store import tables


def verified(email):
    return {"sub": f"id of {email}", "email": email, "email_verified": True}


def who_gets_in(org):
    browser = org.browser()
    reply = browser.get("/login/sso", follow_redirects=True)
    assert reply.is_success or 'role="alert"' in reply.text
    return signed_in_as(browser)


def test_the_address_matters_only_the_first_time(org, provider):
    first, second = org.newcomer(), org.newcomer()
    provider.claims = verified(first)
    assert who_gets_in(org) == first
    provider.claims["email"] = second
    assert who_gets_in(org) == first
    provider.claims = verified(first) | {"sub": "its next owner"}
    assert who_gets_in(org) is None


@pytest.mark.parametrize(
    "change",
    [
        {"email_verified": False},
        {"email_verified": None},
        {"iss": "https://elsewhere.example"},
        {"aud": "another client"},
        {"aud": ["toolpane", "another client"], "azp": "another client"},
        {"nonce": "of another attempt"},
        {"exp": 1},
        {"sub": ""},
        {"email": "uninvited@example.com"},
    ],
    ids=str,
)
def test_claims_that_do_not_prove_an_account_are_refused(org, provider, change):
    provider.claims = verified(org.newcomer()) | change
    assert who_gets_in(org) is None


def test_a_token_must_be_signed_with_a_published_key(org, provider):
    provider.claims = verified(org.newcomer())
    for provider.algorithm, provider.key in [("RS256", RSAKey.generate_key(2048)), ("HS256", OctKey.generate_key())]:
        assert who_gets_in(org) is None


def test_providers_differ_in_where_they_put_things(org, provider):
    provider.metadata = {"token_endpoint_auth_methods_supported": ["client_secret_post"]}
    provider.userinfo, provider.claims = verified(email := org.newcomer()), {"sub": "someone else"}
    assert who_gets_in(org) is None
    provider.claims = {"sub": provider.userinfo["sub"]}
    assert who_gets_in(org) == email
    provider.claims = {"sub": "in Entra ID", "email": (email := org.newcomer()), "xms_edov": True}
    assert who_gets_in(org) == email


def test_a_provider_under_another_name_is_refused(org, provider):
    provider.metadata = {"issuer": "https://elsewhere.example"}
    assert "TOOLPANE_OIDC_ISSUER" in org.browser().get("/login/sso").text


def test_a_callback_works_only_in_the_browser_that_left(org, provider):
    provider.claims, left, other = verified(org.newcomer()), org.browser(), org.browser()
    callback = left.get(left.get("/login/sso?next=/account").headers["location"]).headers["location"]
    assert other.get(callback).status_code == 400
    other.get("/login/sso")
    assert other.get(callback).status_code == 400
    assert left.get(callback).headers["location"] == "/account"
    assert left.get(callback).status_code == 400


def test_the_owner_of_an_address_displaces_whoever_claimed_it_first(org, provider):
    admin, email, claimant = org.setup.write(sessions.find, org.session(ADMIN)).person, new_address(), org.browser()
    path = org.setup.write(links.invitation, admin, email, org.setup.site_id("acme"), "member", [])
    claimant.post(path, data={"password": PASSWORD})
    token, provider.claims = org.setup.token(email, "acme", "pantry"), verified(email)
    assert (signed_in_as(claimant), org.accepts(token)) == (email, True)
    assert who_gets_in(org) == email
    assert (signed_in_as(claimant), sign_in(claimant, email).status_code) == (None, 401)
    eventually(lambda: not org.accepts(token), 1)


def test_nothing_outlasts_a_single_sign_on_by_more_than_a_week(org, provider):
    provider.claims, browser, client, day = verified(org.newcomer()), org.browser(), org.register(), 86_400
    browser.get("/login/sso", follow_redirects=True)
    cookie = browser.cookies["toolpane-session"]
    stored = tables.sessions.select().filter_by(hash=tokens.hashed(cookie))
    assert org.setup.write(lambda c: c.execute(stored).one().expires_at) <= time.time() + day

    org.change_row("sessions", cookie, expires_at=(ends := time.time() + 60))
    refreshed = client.refresh(client.refresh(client.connect(browser)).json()).json()
    offer = re.search(r'value="(acme pantry [^"]+)"', browser.get("/account").text)[1]
    made = browser.post("/account/tokens", data={"name": "nightly", "offer": offer, "expires": "Never"})
    for token, kind in [(refreshed["refresh_token"], "refresh"), (re.search(r"tp_[\w-]+", made.text)[0], "access")]:
        assert org.setup.write(tokens.find, token, kind).expires_at == pytest.approx(ends + 6 * day, abs=1)

    org.change_row("tokens", refreshed["refresh_token"], terms={"until": time.time() + 60})
    assert 0 < client.refresh(refreshed).json()["expires_in"] <= 60


def test_a_single_sign_on_leaves_no_way_around_the_provider(org, provider):
    earlier, client = org.browser(email := org.newcomer(password=PASSWORD)), org.register()
    connected, provider.claims = client.connect(earlier), verified(email)
    assert who_gets_in(org) == email
    assert (signed_in_as(earlier), sign_in(earlier, email).status_code) == (None, 401)
    assert client.refresh(connected).status_code == 400

    earlier.get("/login/sso", follow_redirects=True)
    connected = client.connect(earlier)
    assert who_gets_in(org) == signed_in_as(earlier) == email
    assert client.refresh(connected).is_success


def test_an_invited_person_joins_without_a_password(org, provider, page):
    provider.claims = verified(email := new_address())
    page.goto(org.url + org.setup.write(links.invitation, OPERATOR, email, org.setup.site_id("acme"), "member", []))
    page.get_by_role("link", name="Use single sign-on").click()
    page.get_by_role("button", name="Accept invitation").click()
    page.get_by_role("link", name="Account").click()
    page.get_by_text("have no password here").wait_for()
    assert "Pantry on acme" in page.get_by_label("App").inner_text()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"oidc_issuer": "http://provider.example", "oidc_client_id": "x"}, "TOOLPANE_OIDC_ISSUER is not valid"),
        ({"oidc_issuer": "https://provider.example"}, "needs TOOLPANE_OIDC_CLIENT_ID"),
    ],
)
def test_unusable_settings_stop_the_start(settings, named):
    with pytest.raises(Refused, match=named):
        from_environment(**settings)
