"""What a client discovers, given only an app's URL."""

from typing import Any
from urllib.parse import quote

from starlette.requests import Request

from toolpane.errors import NotFound
from toolpane.mcp.http import ENDPOINT
from toolpane.oauth.clients import AUTH_METHODS, GRANTS
from toolpane.oauth.cors import open_route
from toolpane.web.pages import core_of


async def of_resource(request: Request) -> dict[str, Any]:
    """RFC 9728. It is the same whether or not the app exists, so that nobody can probe for names."""
    url = core_of(request).public_url
    return {"resource": url + _path(request), "authorization_servers": [url], "bearer_methods_supported": ["header"]}


async def of_server(request: Request) -> dict[str, Any]:
    """RFC 8414."""
    _path(request)
    url = core_of(request).public_url
    return {
        "issuer": url,
        "authorization_endpoint": f"{url}/authorize",
        "token_endpoint": f"{url}/token",
        "registration_endpoint": f"{url}/register",
        "revocation_endpoint": f"{url}/revoke",
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANTS,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
    }


def _path(request: Request) -> str:
    """The endpoint's path, which a client may have put after the well-known name."""
    if "path" not in request.path_params:
        return ""
    if not ENDPOINT.fullmatch(path := "/" + request.path_params["path"]):
        raise NotFound("No MCP endpoint has this path. An app's is /mcp/NAME.")
    return quote(path, safe="/:")


routes = [
    open_route(f"/.well-known/{name}{path}", "GET", answer)
    for name, answer in [("oauth-protected-resource", of_resource), ("oauth-authorization-server", of_server)]
    for path in ("", "/{path:path}")
]
