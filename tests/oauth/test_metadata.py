import re

import pytest

from tests.people import PANTRY_ID

ENDPOINTS = ["/mcp", "/mcp/pantry", f"/forge/{PANTRY_ID}", "/v2/workspaces/slug:office-workspace/webhooks/mcp"]
ORIGIN = {"origin": "https://client.example", "sec-fetch-site": "cross-site"}


@pytest.mark.parametrize("path", [*ENDPOINTS, "/mcp/not-installed"])
@pytest.mark.parametrize("slash", ["", "/"])
def test_the_401_names_the_exact_url_of_the_metadata(org, path, slash):
    refusal = org.http.post(path + slash, json={})
    assert refusal.status_code == 401
    named = re.search('resource_metadata="([^"]+)"', refusal.headers["www-authenticate"])[1]
    assert named == f"{org.url}/.well-known/oauth-protected-resource{path}"
    metadata = org.http.get(named + slash).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (org.url + path, [org.url])


def test_resource_metadata_is_at_the_root_too(org):
    assert org.http.get("/.well-known/oauth-protected-resource").json()["resource"] == org.url
    assert org.http.get("/.well-known/oauth-protected-resource/admin").status_code == 404


@pytest.mark.parametrize("path", ["", *ENDPOINTS])
def test_server_metadata_is_at_the_root_and_with_the_path_inserted(org, path):
    metadata = org.http.get(f"/.well-known/oauth-authorization-server{path}").json()
    assert metadata["issuer"] == org.url
    assert metadata["code_challenge_methods_supported"] == ["S256"]
    assert metadata["authorization_response_iss_parameter_supported"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/.well-known/oauth-authorization-server", 200),
        ("GET", "/.well-known/oauth-protected-resource/mcp/pantry", 200),
        ("POST", "/register", 400),
        ("POST", "/token/", 400),
        ("POST", "/revoke", 400),
    ],
)
def test_a_browser_client_can_call_from_another_origin(org, method, path, status):
    asked = {"access-control-request-method": method, "access-control-request-headers": "authorization"}
    preflight = org.http.options(path, headers=ORIGIN | asked)
    assert (preflight.status_code, preflight.headers["access-control-allow-headers"]) == (204, "authorization")
    reply = org.http.request(method, path, headers=ORIGIN)
    assert reply.status_code == status
    assert reply.headers["access-control-allow-origin"] == preflight.headers["access-control-allow-origin"] == "*"
    assert "access-control-allow-credentials" not in reply.headers
