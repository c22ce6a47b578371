import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.people import offers_on
from tests.servers import APPS, eventually
from toolpane.oauth.grants import GRACE_SECONDS
from toolpane.store.tables import metadata


def error_of(reply):
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]


def test_a_code_used_twice_revokes_what_it_gave(org, member, client):
    first = client.redeem(code := client.code(member))
    assert first.headers["cache-control"] == "no-store"
    assert org.accepts(first.json()["access_token"])
    assert error_of(client.redeem(code)) == "invalid_grant"
    eventually(lambda: not org.accepts(first.json()["access_token"]), 1)
    assert error_of(client.refresh(first.json())) == "invalid_grant"


def test_a_padded_token_is_refused_instead_of_cached(org, member, client):
    token = client.connect(member)["access_token"]
    assert org.accepts(" " + token)
    assert not org.accepts(" " * 1000 + token)


def test_of_racing_redemptions_one_wins(member, client):
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(client.redeem, [client.code(member)] * 8)
    assert sorted(reply.status_code for reply in replies) == [200] + [400] * 7


def test_a_code_is_bound_to_its_request(org, member, client):
    code = client.code(member)
    assert error_of(client.redeem(code, code_verifier="x" * 43)) == "invalid_grant"
    assert error_of(client.redeem(code, code_verifier="")) == "invalid_request"
    assert error_of(client.redeem(code, redirect_uri="http://127.0.0.1:1/callback")) == "invalid_grant"
    assert error_of(client.redeem(code, resource=f"{org.url}/mcp/office-workspace")) == "invalid_target"
    assert error_of(client.redeem(code, grant_type="password")) == "unsupported_grant_type"
    assert error_of(org.register().redeem(code)) == "invalid_grant"
    assert client.redeem(code, resource=f"{org.url}/mcp/pantry").status_code == 200


def test_each_credential_does_only_its_own_job(org, member, client):
    code, tokens = client.code(member), client.connect(member)
    assert not org.accepts(code)
    assert not org.accepts(tokens["refresh_token"])
    for wrong in (code, tokens["access_token"]):
        assert error_of(client.refresh({"refresh_token": wrong})) == "invalid_grant"
    assert error_of(org.register().refresh(tokens)) == "invalid_grant"


def test_each_credential_expires(org, member, client):
    code, tokens = client.code(member), client.connect(member)
    for credential in (code, tokens["access_token"], tokens["refresh_token"]):
        org.change_row("tokens", credential, expires_at=time.time() - 1)
    assert not org.accepts(tokens["access_token"])
    assert error_of(client.redeem(code)) == error_of(client.refresh(tokens)) == "invalid_grant"


def test_windows_that_refresh_up_to_80_seconds_apart_all_get_working_tokens(org, member, client):
    shared = client.connect(member)
    with ThreadPoolExecutor(4) as pool:
        windows = [reply.json() for reply in pool.map(client.refresh, [shared] * 4)]
    org.change_row("tokens", shared["refresh_token"], used_at=time.time() - 80)
    windows.append(client.refresh(shared).json())
    assert len({each["refresh_token"] for each in [shared, *windows]}) == 6
    assert all(org.accepts(each["access_token"]) and client.refresh(each).is_success for each in windows)


def test_reuse_after_the_grace_period_revokes_the_family(org, member, client):
    old, unrelated = client.connect(member), client.connect(member)
    new = client.refresh(old).json()
    org.change_row("tokens", old["refresh_token"], used_at=time.time() - GRACE_SECONDS - 1)
    assert error_of(client.refresh(old)) == error_of(client.refresh(new)) == "invalid_grant"
    eventually(lambda: not org.accepts(new["access_token"]), 1)
    assert org.accepts(unrelated["access_token"])
    assert org.setup.audit(actor="Toolpane")[-1].detail == "Editor: an old refresh token was used"


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_revokes_only_its_own_connection(org, member, client, kind):
    tokens = client.connect(member)
    assert org.register().post("/revoke", token=tokens[kind]).status_code == 200
    assert client.refresh(tokens).is_success
    assert org.accepts(tokens["access_token"])
    assert client.post("/revoke", token=tokens[kind]).status_code == 200
    eventually(lambda: not org.accepts(tokens["access_token"]), 1)
    assert error_of(client.refresh(tokens)) == "invalid_grant"


def test_wider_scopes_need_new_consent(org, client, tmp_path):
    folder = shutil.copytree(APPS / "protocol/pantry", tmp_path / "app")
    manifest = (folder / "manifest.yml").read_text().replace("key: pantry", "key: larder").replace("0b6f", "1b6f")

    def install(scopes):
        (folder / "manifest.yml").write_text(f"{manifest}permissions: {{scopes: [{scopes}]}}\n")
        org.setup.install(folder, "growing", expose=True)

    org.setup.site("growing")
    install("'read:jira-work'")
    browser, larder = org.browser(org.newcomer("growing")), {"resource": f"{org.url}/mcp/larder"}
    tokens, seen = client.connect(browser, **larder), offers_on(browser.get(client.path(**larder)))[0]
    assert tokens["scope"] == "read:jira-work"
    install("'read:jira-work', 'write:jira-work'")
    eventually(lambda: not org.accepts(tokens["access_token"], "larder"))
    # Each of these may reach a worker that has yet to hear of the upgrade.
    eventually(lambda: "write:jira-work" in client.refresh(tokens).json().get("error_description", ""), 1)
    eventually(lambda: "write:jira-work" in browser.get(client.path(**larder)).text, 1)
    stale = browser.post(client.path(**larder), data={"decision": "allow", "offer": seen})
    assert (stale.status_code, "write:jira-work" in stale.text) == (409, True)
    assert org.accepts(client.connect(browser, **larder)["access_token"], "larder")


def test_a_removed_member_cannot_refresh_even_if_added_again(org, client):
    tokens = client.connect(org.browser(email := org.newcomer()))
    org.setup.remove(email, "acme")
    org.setup.user(email, "acme")
    assert error_of(client.refresh(tokens)) == "invalid_grant"


def test_no_credential_is_stored_or_logged(org, member):
    client = org.register(token_endpoint_auth_method="client_secret_post")
    code, secret = client.code(member), client.registered["client_secret"]
    tokens = client.redeem(code, client_secret=secret).json()
    stored = b"".join(path.read_bytes() for path in org.setup.data.rglob("*") if path.is_file())
    stored += org.setup.write(lambda c: repr([c.execute(t.select()).all() for t in metadata.sorted_tables]).encode())
    assert client.id.encode() in stored
    for each in (code, secret, tokens["access_token"], tokens["refresh_token"], member.cookies["toolpane-session"]):
        assert each.encode() not in stored
