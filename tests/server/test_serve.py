"""What clients need of the transport once the server has sign-in and a public URL."""

import pytest

from tests.people import ADMIN, MEMBER, organisation
from tests.sites.setup import PASSWORD

PUBLIC = "https://tools.example.com"
HOST = {"host": "tools.example.com"}


@pytest.fixture(scope="module")
def org(tmp_path_factory):
    with organisation(tmp_path_factory.mktemp("public"), "--public-url", PUBLIC + "/") as running:
        yield running


def test_the_public_url_drives_all_metadata(org):
    headers = HOST | {"x-forwarded-host": "elsewhere.example", "x-forwarded-proto": "http"}
    assert f'"{PUBLIC}/.well-known/' in org.http.post("/mcp/pantry", headers=headers).headers["www-authenticate"]
    resource = org.http.get("/.well-known/oauth-protected-resource/mcp/pantry", headers=headers).json()
    assert (resource["resource"], resource["authorization_servers"]) == (f"{PUBLIC}/mcp/pantry", [PUBLIC])
    server = org.http.get("/.well-known/oauth-authorization-server", headers=headers).json()
    assert {url.rpartition("/")[0] for name, url in server.items() if name.endswith("_endpoint")} == {PUBLIC}


def test_no_setup_link_is_printed_once_there_is_an_org_admin(org):
    assert (f"Toolpane is at {PUBLIC}" in org.server.log, "/setup" in org.server.log) == (True, False)


@pytest.mark.parametrize("path", ["/mcp/pantry", "/login", "/.well-known/oauth-authorization-server"])
def test_another_host_is_refused_by_the_settings_name(org, path):
    reply = org.http.get(path, headers={"host": "elsewhere.example"})
    assert (reply.status_code, "TOOLPANE_PUBLIC_URL" in reply.text) == (403, True)


def test_cookies_are_secure_behind_https(org):
    form = {"email": MEMBER, "password": PASSWORD}
    assert org.http.post("/login", data=form, headers=HOST | {"origin": "http://tools.example.com"}).status_code == 403
    cookies = org.http.post("/login", data=form, headers=HOST | {"origin": PUBLIC}).headers.get_list("set-cookie")
    assert [each.startswith("__Host-") and "; Secure" in each for each in cookies] == [True, True]


def test_a_preflight_needs_no_token_and_a_401_exposes_its_challenge(org):
    origin = {"origin": "https://client.example"}
    preflight = org.http.options("/mcp/pantry", headers=origin | {"access-control-request-headers": "authorization"})
    assert preflight.is_success
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    refusal = org.http.post("/mcp/pantry", headers=origin)
    assert (refusal.status_code, refusal.headers["access-control-allow-origin"]) == (401, "*")
    assert "WWW-Authenticate" in refusal.headers["access-control-expose-headers"]


def test_a_2025_session_is_bound_to_its_user_and_app(org):
    def send(email, app, method, session=None, **params):
        headers = {"authorization": f"Bearer {org.setup.token(email, 'acme', app)}"} if email else {}
        headers |= {"mcp-session-id": session} if session else {}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return org.http.post(f"/mcp/{app}", json=message, headers=headers)

    session = send(MEMBER, "pantry", "initialize", protocolVersion="2025-11-25").headers["mcp-session-id"]
    users = [(MEMBER, "pantry"), (ADMIN, "pantry"), (MEMBER, "office-workspace"), (None, "pantry")]
    assert [send(*each, "tools/list", session).status_code for each in users] == [200, 404, 404, 401]
