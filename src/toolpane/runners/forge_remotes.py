"""Calls a Forge app's remotes: servers of its own, which get each request with a signed token."""

from __future__ import annotations

import time
import uuid
from typing import TYPE_CHECKING, Any

import msgspec

from toolpane import jsontext
from toolpane.apps.model import RemoteHandler, derived_id
from toolpane.egress.paths import under
from toolpane.errors import Refused, ToolError
from toolpane.runners.invocation import Invocation

if TYPE_CHECKING:
    import httpx2

ISSUER = "forge/invocation-token"
TOKEN_SECONDS = 60
REQUEST_SECONDS = 55

# With these, a remote says that the caller asked for the wrong thing.
_CALLERS_FAULT = (400, 409, 422)


class RemoteFailed(Exception):
    pass


async def run_remote(handler: RemoteHandler, payload: dict[str, Any], invocation: Invocation) -> Any:
    payload = handler.prepare(payload, invocation.context) if handler.prepare else payload
    module, body = payload.get("context", {}).get("moduleKey", handler.key), jsontext.encode(payload)
    headers = {"content-type": "application/json"}
    return _result(
        handler.remote, await request_remote(invocation, handler.remote, handler.path, "POST", headers, body, module)
    )


async def request_remote(
    invocation: Invocation,
    remote: str,
    path: str,
    method: str,
    headers: dict[str, str],
    content: bytes | None,
    module: str = "",
) -> httpx2.Response:
    if not (base := invocation.app.remotes.get(remote)):
        raise Refused(f"The app's manifest has no remote `{remote[:100]}`.")
    url, services = under(base, path) if path else base, invocation.services
    headers = headers | {"authorization": f"Bearer {await services.signer.sign(_claims(invocation, module))}"}
    return await services.egress.fetch(method, url, seconds=REQUEST_SECONDS, headers=headers, content=content)


def installation_id(invocation: Invocation) -> str:
    return derived_id(f"{invocation.site.id}/{invocation.app.name}")


def _claims(invocation: Invocation, module: str) -> dict[str, Any]:
    now, app = int(time.time()), f"ari:cloud:ecosystem::app/{invocation.app.id}"
    return {
        "iss": ISSUER,
        "aud": app,
        "iat": now,
        "nbf": now,
        "exp": now + TOKEN_SECONDS,
        "jti": uuid.uuid4().hex,
        "principal": invocation.user.id,
        "context": {"cloudId": invocation.site.id, "moduleKey": module},
        "app": {
            "id": app,
            "installationId": f"ari:cloud:ecosystem::installation/{installation_id(invocation)}",
            "module": {"type": "action", "key": module},
        },
        "user": invocation.user.as_json(),
        "callId": invocation.call_id,
        # The token travels in a header, which has no room for comments.
        "approvals": [{"id": each.id, "email": each.email, "at": each.at.isoformat()} for each in invocation.approved],
    }


def _result(remote: str, response: httpx2.Response) -> Any:
    status = response.status_code
    if status in _CALLERS_FAULT and response.text:
        raise ToolError(response.text[:2000])
    if not response.is_success:
        note = ", and redirects are not followed" if response.is_redirect else ""
        raise RemoteFailed(f"the remote `{remote}` answered with the status {status}{note}")
    if not (response.content and "json" in response.headers.get("content-type", "")):
        return response.text
    try:
        return jsontext.decode(response.content)
    except msgspec.DecodeError as error:
        raise RemoteFailed(f"the reply of the remote `{remote}` is not valid: {error}") from None
