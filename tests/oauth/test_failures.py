import time

import pytest
from sqlalchemy import update

from toolpane.accounts.attempts import MAX_ATTEMPTS, SECONDS
from toolpane.store.tables import sign_in_attempts


@pytest.mark.parametrize(("path", "status"), [("/token", 400), ("/revoke", 200)])
def test_unknown_tokens_are_limited_and_hold_up_no_real_one(org, member, client, path, status):
    def send(sender, token):
        return sender.post(path, grant_type="refresh_token", refresh_token=token, token=token)

    replies = [send(client, f"tp_unknown-{number}") for number in range(MAX_ATTEMPTS + 2)]
    assert [each.status_code for each in replies] == [status] * MAX_ATTEMPTS + [429] * 2
    assert (replies[-1].json()["error"], replies[-1].headers["retry-after"]) == ("invalid_grant", str(SECONDS))
    assert send(org.register(), "tp_unknown").status_code == status

    tokens = client.refresh(client.connect(member)).json()
    assert client.post("/revoke", token=tokens["access_token"]).status_code == 200


@pytest.mark.parametrize("wrong", ["code_verifier", "client_secret"])
def test_a_code_that_keeps_failing_is_refused_for_a_while(org, member, wrong):
    client = org.register(token_endpoint_auth_method="client_secret_post")
    code, right = client.code(member), {"client_secret": client.registered["client_secret"]}
    assert {client.redeem(code, **right | {wrong: "wrong"}).status_code for _ in range(MAX_ATTEMPTS)} <= {400, 401}
    assert client.redeem(code, **right).status_code == 429
    assert client.redeem(client.code(member), **right).status_code == 200
    org.setup.write(lambda c: c.execute(update(sign_in_attempts).values(at=time.time() - SECONDS)).close())
    assert client.redeem(code, **right).status_code == 200
