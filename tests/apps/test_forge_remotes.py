import json

import pytest
from joserfc import jwt
from joserfc.jwk import KeySet

from tests.loopback import service
from tests.servers import Server, text_of, write_files
from tests.sites.setup import Setup
from toolpane.store.encryption.signing import Signer
from toolpane.testing import Client

APP_ID = "ari:cloud:ecosystem::app/3d1c0b9a-7e55-4f00-8c11-2a3b4c5d6e7f"
MANIFEST = """
    app: {id: "%s"}
    remotes: [{key: backend, baseUrl: {default: "%s/api"}}]
    modules:
      rovo:mcp: [{key: far, name: Far, tools: [ask]}]
      action:
        - {key: ask, endpoint: asking, actionVerb: GET, description: Asks., inputs: {want: {type: string}}}
      endpoint:
        - {key: asking, remote: backend, route: {path: /ask}}
        - {key: saving, remote: backend, route: {path: /save}}
"""
JSON = {"content-type": "application/json"}
BUTTON = {"id": "go", "component": "Button", "label": "Go", "action": "go"}
FORM = {"__surface": {"wait_for_action": True, "on_action": "saving", "components": [BUTTON]}}
REPLIES = {
    "json": (200, JSON, b'{"a": 1}'),
    "form": (200, JSON, json.dumps(FORM).encode()),
    "refusal": (422, {}, b"No such room."),
    "crash": (500, {}, b"a stack trace"),
    "redirect": (307, {"location": "/api/save"}, b""),
    None: (200, {}, b"saved"),
}


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with service(lambda request: REPLIES[json.loads(request.body).get("want")]) as remote:
        remote.app = write_files(tmp_path_factory.mktemp("far"), {"manifest.yml": MANIFEST % (APP_ID, remote.url)})
        yield remote


def test_a_token_verifies_with_the_keys_that_another_node_publishes(remote, tmp_path):
    setup = Setup(tmp_path)
    site, user = setup.site("acme"), setup.user("member@example.com", "acme")
    token = setup.token("member@example.com", "acme", setup.install(remote.app, "acme", expose=True))
    keys = setup.run(lambda core: Signer(core.vault).public_keys())
    with Server(tmp_path, "serve", allow_hosts=remote.host) as server:
        assert text_of(server.client("far", token).call("ask", want="json")) == '{"a":1}'
        assert server.http.get("/.well-known/jwks.json").json() == keys
    sent, context = remote.requests[-1], {"cloudId": site.id, "moduleKey": "ask"}
    assert (sent.path, json.loads(sent.body)) == ("/api/ask", {"want": "json", "context": context})
    claims = jwt.decode(sent.headers["authorization"].split()[1], KeySet.import_key_set(keys), ["RS256"]).claims
    assert [claims[name] for name in ("iss", "aud", "principal")] == ["forge/invocation-token", APP_ID, user]
    assert (claims["context"], claims["exp"] - claims["iat"]) == (context, 60)
    assert "d" not in keys["keys"][0]
    assert not any(b"PRIVATE KEY" in file.read_bytes() for file in tmp_path.glob("server/toolpane.db*"))


def test_a_remote_may_ask_refuse_or_fail(remote, caplog):
    with Client(remote.app) as client:
        assert client.call("ask", want="form").press("Go").text == "saved"
        assert client.call("ask", want="refusal").text == "No such room."
        assert "log has more" in client.call("ask", want="crash").text
        assert client.call("ask", want="redirect").is_error
    assert "status 307, and redirects are not followed" in caplog.text


def test_an_unknown_remote_is_an_error(load_files):
    manifest = (MANIFEST % (APP_ID, "https://example.com")).replace("asking, remote: backend", "asking, remote: backnd")
    assert load_files({"manifest.yml": manifest})[1] == ["manifest.yml:8: no remote `backnd`; did you mean `backend`?"]
