"""Which app a client's `resource` (RFC 8707) names."""

from urllib.parse import unquote

from toolpane.core import Core
from toolpane.mcp.http import ENDPOINT
from toolpane.oauth.errors import OAuthError


async def app_at(core: Core, resource: str | None) -> str | None:
    """None if it is missing or names the whole server, which leaves the choice to the person."""
    if not resource:
        return None
    origin, path = _split(resource)
    if origin == _split(core.public_url)[0] and not path:
        return None
    if origin == _split(core.public_url)[0] and (url := ENDPOINT.fullmatch(path)):
        # An unknown id is treated as an app that the person's sites lack, so that nobody can probe for ids.
        return url[1] or url[3] or await core.access.app_with_id(url[2].lower()) or url[2]
    raise OAuthError("invalid_target", f"`resource` must be an app's URL, such as {core.public_url}/mcp/NAME.")


def _split(url: str) -> tuple[str, str]:
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    default_port = ":443" if scheme.lower() == "https" else ":80"
    return f"{scheme}://{host.removesuffix(default_port)}".lower(), unquote(slash + path).rstrip("/")
