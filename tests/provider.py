"""An OpenID Connect provider on loopback. It signs in whoever its `claims` describe."""

import base64
import json
import secrets
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

from tests.loopback import service
from toolpane.accounts.tokens import challenge_of

CLIENT_ID, CLIENT_SECRET = "toolpane", "a secret: with + signs"


class Provider:
    def __init__(self):
        self.published = RSAKey.generate_key(2048, {"kid": "one"})
        self._codes = {}
        self.reset()

    def reset(self):
        self.claims, self.userinfo, self.metadata, self.key, self.algorithm = {}, {}, {}, self.published, "RS256"

    def answer(self, request):
        url = urlsplit(request.path)
        fields = dict(parse_qsl(url.query or request.body.decode()))
        if url.path == "/authorize":
            self._codes[code := secrets.token_hex(8)] = fields
            return (
                302,
                {"location": f"{fields['redirect_uri']}?{urlencode({'code': code, 'state': fields['state']})}"},
                b"",
            )
        reply = self._token(request, fields) if url.path == "/token" else self._documents()[url.path]
        return 400 if reply is None else 200, {"content-type": "application/json"}, json.dumps(reply).encode()

    def _documents(self):
        paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "userinfo_endpoint": "/userinfo"}
        urls = {name: self.url + path for name, path in (paths | {"issuer": "", "jwks_uri": "/keys"}).items()}
        return {
            "/.well-known/openid-configuration": urls | self.metadata,
            "/keys": KeySet([self.published]).as_dict(private=False),
            "/userinfo": self.userinfo,
        }

    def _token(self, request, form):
        shown = [form.get("client_id"), form.get("client_secret")]
        if "token_endpoint_auth_methods_supported" not in self.metadata:
            shown = list(map(unquote, base64.b64decode(request.headers["authorization"][6:]).decode().split(":")))
        asked = self._codes.pop(form["code"], {})
        if shown != [CLIENT_ID, CLIENT_SECRET] or challenge_of(form["code_verifier"]) != asked.get("code_challenge"):
            return None
        claims = {"iss": self.url, "aud": CLIENT_ID, "exp": int(time.time()) + 60, "nonce": asked["nonce"]}
        header = {"alg": self.algorithm, "kid": "one"}
        return {"access_token": "opaque", "id_token": jwt.encode(header, claims | self.claims, self.key)}


@contextmanager
def running_provider():
    provider = Provider()
    with service(provider.answer) as server:
        # Another site than Toolpane's 127.0.0.1, as a real provider is.
        provider.url = f"http://localhost:{server.server_port}"
        yield provider
