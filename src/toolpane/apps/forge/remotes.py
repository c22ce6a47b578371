"""Remotes: servers of the app's own, which get each request with a signed token."""

from __future__ import annotations

import time
import uuid
from typing import TYPE_CHECKING, Any

import msgspec

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.model import PythonHandler, derived_id
from toolpane.egress.paths import base_url, under
from toolpane.errors import Refused, ToolError
from toolpane.problems import did_you_mean

if TYPE_CHECKING:
    import httpx2

    from toolpane.apps.fields import Fields

ISSUER = "forge/invocation-token"
TOKEN_SECONDS = 60
REQUEST_SECONDS = 55

# With these, a remote says that the caller asked for the wrong thing.
_CALLERS_FAULT = (400, 409, 422)


class RemoteFailed(Exception):
    pass


def read_remotes(manifest: Fields) -> dict[str, str]:
    """Each remote's base URL, by its key."""
    remotes = {}
    for remote in manifest.sections("remotes"):
        is_regional = isinstance(remote.source.get("baseUrl"), dict)
        declared = remote.section("baseUrl").text("default") if is_regional else remote.text("baseUrl")
        if (key := remote.text("key", required=True)) and (url := base_url(declared or "")):
            remotes[key] = url
        elif key:
            manifest.report.warning(remote.at("baseUrl"), f"`{key}` needs a `baseUrl` such as `https://example.com`")
    return remotes


def read_endpoint(key: str, endpoint: Fields, remotes: dict[str, str]) -> PythonHandler | None:
    path, remote = endpoint.section("route").text("path") or "", endpoint.text("remote", required=True)
    if remote is None:
        return None
    if remote not in remotes:
        fix = did_you_mean(remote, remotes) or "; declare it under `remotes`, with a `baseUrl`"
        endpoint.report.error(endpoint.at("remote"), f"no remote `{remote}`{fix}")
        return None

    async def call(payload: dict[str, Any], context: Context) -> Any:
        module, body = payload.get("context", {}).get("moduleKey", key), jsontext.encode(payload)
        headers = {"content-type": "application/json"}
        response = await request_remote(context, remote, path, "POST", headers, body, module)
        return _result(remote, response)

    return PythonHandler(call, is_async=True)


async def request_remote(
    context: Context,
    remote: str,
    path: str,
    method: str,
    headers: dict[str, str],
    content: bytes | None,
    module: str = "",
) -> httpx2.Response:
    if not (base := context._model.remotes.get(remote)):
        raise Refused(f"The app's manifest has no remote `{remote[:100]}`.")
    url, services = under(base, path) if path else base, context._services
    headers = headers | {"authorization": f"Bearer {await services.signer.sign(_claims(context, module))}"}
    return await services.egress.fetch(method, url, seconds=REQUEST_SECONDS, headers=headers, content=content)


def installation_id(context: Context) -> str:
    return derived_id(f"{context.site.id}/{context.app}")


def _claims(context: Context, module: str) -> dict[str, Any]:
    now, app = int(time.time()), f"ari:cloud:ecosystem::app/{context._model.id}"
    return {
        "iss": ISSUER,
        "aud": app,
        "iat": now,
        "nbf": now,
        "exp": now + TOKEN_SECONDS,
        "jti": uuid.uuid4().hex,
        "principal": context.user.id,
        "context": {"cloudId": context.site.id, "moduleKey": module},
        "app": {
            "id": app,
            "installationId": f"ari:cloud:ecosystem::installation/{installation_id(context)}",
            "module": {"type": "action", "key": module},
        },
        "user": context.user.as_json(),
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
