"""An MCP server on loopback that owes nothing to Toolpane. It sends `__surface`, and can sit behind OAuth."""

import base64
import hashlib
import json
import secrets
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.loopback import service

READS = {"readOnlyHint": True}
TOOLS = [
    {"name": "echo", "description": "Return `reply` as the whole result.", "annotations": READS},
    {"name": "pick_parcel", "description": "Ask which parcel is meant.", "annotations": READS},
    {"name": "track", "description": "Wait for a parcel.", "annotations": READS},
    {"name": "ship", "description": "Send a parcel."},
]
PICK = {
    "surface_id": "parcels",
    "wait_for_action": True,
    "send_data_model": True,
    "data_model": {"note": ""},
    "components": [
        {"id": "note", "component": "TextField", "label": "Note", "value": {"path": "/note"}},
        {"id": "small", "component": "Button", "label": "The small one", "action": "small"},
    ],
}


class Depot:
    """`url` is its endpoint, `calls` has each `(tool, arguments)` that ran, and `requests` all that it got."""

    def __init__(self, oauth, key):
        self.oauth, self.key = oauth, key
        self.tools = [each | {"inputSchema": {"type": "object"}} for each in TOOLS]
        self.calls, self.polls = [], 0
        self.codes, self.access_tokens, self.refresh_tokens = {}, set(), set()

    def answer(self, request):
        url = urlsplit(request.path)
        if self.oauth and (step := self._oauth_steps().get(url.path)):
            return step(dict(parse_qsl(url.query or request.body.decode())), request)
        if url.path not in ("/mcp", "/progress"):
            return 404, {}, b""
        if self.key and request.headers.get("x-api-key") != self.key:
            return 401, {}, b""
        if self.oauth and request.headers.get("authorization", "").removeprefix("Bearer ") not in self.access_tokens:
            return 401, {"www-authenticate": f'Bearer resource_metadata="{self.origin}/about"'}, b""
        if url.path == "/progress":
            self.polls += 1
            return _json({"done": self.polls >= 2, "progress": 50 * self.polls})
        return self._rpc(json.loads(request.body)) if request.command == "POST" else (405, {}, b"")

    def _rpc(self, message):
        if "id" not in message:
            return 202, {}, b""
        match message["method"]:
            case "initialize":
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "depot", "version": "1"}}
                reply = {"result": {"protocolVersion": "2025-06-18", **about}}
            case "tools/list":
                start = int(message.get("params", {}).get("cursor") or 0)
                more = {} if start else {"nextCursor": "2"}
                reply = {"result": {"tools": self.tools[start:] if start else self.tools[:2], **more}}
            case "tools/call":
                reply = {"result": self._call(message["params"]["name"], message["params"].get("arguments") or {})}
            case _:
                reply = {"error": {"code": -32601, "message": "Method not found"}}
        return _json({"jsonrpc": "2.0", "id": message["id"], **reply})

    def _call(self, tool, arguments):
        self.calls.append((tool, arguments))
        loader = {"id": "wait", "component": "Loader", "action": "arrived", "interval": 1}
        tracking = {"wait_for_action": True, "components": [loader | {"poll": arguments.get("poll", "/progress")}]}
        return {
            "echo": arguments.get("reply") or _text("x" * arguments.get("length", 1)),
            "pick_parcel": _text("Asked which parcel.") | {"__surface": PICK},
            "track": _text("Tracking.") | {"__surface": tracking},
            "ship": _text("Shipped."),
        }[tool]

    def _oauth_steps(self):
        endpoints = {f"{name}_endpoint": f"{self.origin}/{name}" for name in ("authorization", "token", "registration")}
        metadata = {"issuer": self.origin, "response_types_supported": ["code"], **endpoints}
        metadata |= {"code_challenge_methods_supported": ["S256"], "token_endpoint_auth_methods_supported": ["none"]}
        return {
            "/about": lambda *_: _json({"resource": self.url, "authorization_servers": [self.origin]}),
            "/.well-known/oauth-authorization-server": lambda *_: _json(metadata),
            "/registration": lambda _, request: _json(json.loads(request.body) | {"client_id": "toolpane"}, 201),
            "/authorization": self._authorize,
            "/token": self._token,
        }

    def _authorize(self, query, request):
        """Whoever comes is signed in, and agrees."""
        self.codes[code := secrets.token_hex(8)] = query["code_challenge"]
        return 302, {"location": f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"}, b""

    def _token(self, form, request):
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
        if form.get("refresh_token") in self.refresh_tokens:
            self.refresh_tokens.remove(form["refresh_token"])
        elif self.codes.pop(form.get("code"), None) != proof.decode():
            return _json({"error": "invalid_grant"}, 400)
        self.access_tokens.add(access := secrets.token_hex(16))
        self.refresh_tokens.add(refresh := secrets.token_hex(16))
        return _json({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600})


@contextmanager
def remote_server(*, oauth=False, key=None):
    """With `key`, it wants that in the header `X-Api-Key`."""
    depot = Depot(oauth, key)
    with service(depot.answer) as server:
        depot.origin, depot.url, depot.requests = server.url, f"{server.url}/mcp", server.requests
        yield depot


def _text(text):
    return {"content": [{"type": "text", "text": text}]}


def _json(value, status=200):
    return status, {"content-type": "application/json"}, json.dumps(value).encode()
