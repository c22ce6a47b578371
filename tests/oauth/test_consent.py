import pytest

from tests.people import CALLBACK, MEMBER, OUTSIDER, PANTRY_ID, VIEWER, offers_on, query_of
from tests.servers import APPS, eventually


def test_the_response_carries_state_and_issuer(org, member, client):
    sent_to = client.allow(member)
    assert sent_to.startswith(CALLBACK + "?")
    assert query_of(sent_to) | {"code": ""} == {"code": "", "state": "a state & more", "iss": org.url}
    record = org.setup.audit()[-1]
    assert (record.event, record.actor, record.app, record.target) == ("consent", MEMBER, "pantry", "Editor")


def test_allowing_twice_gives_two_codes_for_one_connection(org, member, client):
    form = {"decision": "allow", "offer": offers_on(member.get(path := client.path()))[0], "form-key": "same"}
    consents = len(org.setup.audit(actor=MEMBER))
    codes = [query_of(member.post(path, data=form).headers["location"])["code"] for _ in range(2)]
    granted = [client.redeem(code).json()["access_token"] for code in codes]
    assert all(map(org.accepts, granted))
    assert len(org.setup.audit(actor=MEMBER)) == consents + 1
    assert client.redeem(codes[0]).status_code == 400
    eventually(lambda: not any(map(org.accepts, granted)))


def test_a_consent_page_does_not_act_for_someone_who_signed_in_later(member, client):
    form = {"decision": "allow", "offer": offers_on(member.get(client.path()))[0], "form-shown-to": "another"}
    assert member.post(client.path(), data=form).status_code == 409


def test_cancel_gives_no_code(org, member, client):
    sent = query_of(member.post(client.path(), data={"decision": "deny"}).headers["location"])
    assert (sent["error"], sent["iss"], "code" in sent) == ("access_denied", org.url, False)


@pytest.mark.parametrize("scope", [None, "offline_access", "openid unheard-of"])
def test_any_scope_or_none_reaches_consent(org, member, client, scope):
    assert org.accepts(client.connect(member, scope=scope)["access_token"])


@pytest.mark.parametrize(
    ("registered", "used"),
    [
        ("http://localhost/cb", "http://localhost:4321/cb"),
        ("http://[::1]:1/cb", "http://[::1]:2/cb"),
        ("cursor://editor/oauth/callback", "cursor://editor/oauth/callback"),
        ("https://client.example/cb?tenant=1", "https://client.example/cb?tenant=1"),
    ],
)
def test_redirects_of_every_kind_of_client(org, member, registered, used):
    client = org.register(redirect_uris=[registered])
    offer = offers_on(member.get(path := client.path(redirect_uri=used)))[0]
    sent_to = member.post(path, data={"decision": "allow", "offer": offer}).headers["location"]
    assert sent_to.startswith(used + ("&" if "?" in used else "?"))
    assert client.redeem(query_of(sent_to)["code"], redirect_uri=used).status_code == 200


@pytest.mark.parametrize("change", [{"redirect_uri": "https://elsewhere.example/"}, {"client_id": "unknown"}])
def test_nobody_is_sent_to_an_unregistered_address(member, client, change):
    reply = member.get(client.path(**change))
    assert (reply.status_code, reply.headers.get("location")) == (400, None)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://elsewhere.example/mcp/pantry"}, "invalid_target"),
    ],
)
def test_a_bad_request_goes_back_by_itself_only_to_loopback(org, member, client, change, error):
    sent = query_of(member.get(client.path(**change)).headers["location"])
    assert (sent["error"], sent["iss"], sent["state"]) == (error, org.url, "a state & more")
    page = member.get(org.register(redirect_uris=["https://client.example/cb"]).path(**change))
    assert page.status_code == 400
    assert f'href="https://client.example/cb?error={error}' in page.text


@pytest.mark.parametrize(
    ("path", "app"),
    [
        ("/mcp/pantry/", "pantry"),
        (f"/forge/{PANTRY_ID}", "pantry"),
        ("/v2/workspaces/slug%3Aoffice-workspace/webhooks/mcp", "office-workspace"),
    ],
)
def test_each_url_of_an_app_binds_the_token_to_it(org, member, client, path, app):
    token = client.connect(member, resource=org.url.upper() + path)["access_token"]
    assert [each for each in ("pantry", "office-workspace") if org.accepts(token, each)] == [app]


@pytest.mark.parametrize("names_the_server", [False, True])
def test_without_a_resource_the_person_chooses_one_app(org, member, client, names_the_server):
    resource = org.url + "/" if names_the_server else None
    assert " checked" not in member.get(client.path(resource=resource)).text
    token = client.connect(member, "office-workspace", resource=resource)["access_token"]
    assert (org.accepts(token, "office-workspace"), org.accepts(token, "pantry")) == (True, False)


def test_only_the_persons_sites_with_the_app_exposed_are_offered(org, client):
    for site in ("hidden", "shown"):
        org.setup.site(site)
        org.setup.install(APPS / "protocol/pantry", site)
    browser = org.browser(email := org.newcomer("hidden"))
    screen = browser.get(client.path())
    assert offers_on(screen) == []
    assert f"{org.url}/admin/sites/hidden/apps/pantry" in screen.text
    org.setup.user(email, "shown")
    org.setup.expose("pantry", "shown", "count-jars")
    [offer] = eventually(lambda: offers_on(browser.get(client.path())))
    screen = browser.get(client.path()).text
    assert (offer.split()[0], "count-jars" in screen, "set-jars" in screen) == ("shown", True, False)
    for site in ("hidden", "acme"):
        chosen = {"decision": "allow", "offer": offer.replace("shown", site)}
        assert browser.post(client.path(), data=chosen).status_code == 409


def test_the_screen_follows_the_persons_standing(org, client):
    screen = org.browser(VIEWER).get(client.path()).text
    assert ("count-jars" in screen, "set-jars" in screen) == (True, False)
    assert "None of your sites has this app" in org.browser(OUTSIDER).get(client.path()).text


def test_the_clients_name_stays_text(org, member):
    screen = member.get(org.register(client_name="<img src=x>\u202e\n" + "y" * 200).path()).text
    assert f"<bdi>&lt;img src=x&gt; {'y' * 68}</bdi>" in screen


def test_another_site_can_neither_frame_the_screen_nor_press_allow(member, client):
    screen = member.get(client.path())
    assert "frame-ancestors 'none'" in screen.headers["content-security-policy"]
    form = {"decision": "allow", "offer": offers_on(screen)[0]}
    for headers in ({"sec-fetch-site": "same-site"}, {"origin": "https://client.example"}, {"origin": "null"}):
        assert member.post(client.path(), data=form, headers=headers).status_code == 403
