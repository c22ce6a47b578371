"""`toolpane serve`, which starts the real server."""

import re
from typing import Annotated

from cyclopts import Parameter, validators

from toolpane.errors import Refused
from toolpane.settings import from_environment

_LOOPBACK = r"(localhost|127(\.\d+){3}|::1|\[::1\])"


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1,
    public_url: str = "",
) -> None:
    """Run the real server, where everything needs sign-in.

    Args:
        host: The address to listen on. Any but loopback needs a public URL.
        port: The port to listen on.
        workers: How many processes serve requests.
        public_url: The HTTPS address at which people and clients reach the server. Only loopback may use HTTP.
    """
    from toolpane.server.workers import supervise

    settings = from_environment(public_url=public_url)
    require_https(settings.public_url, host, port)
    supervise(settings, host, port, workers)


def require_https(public_url: str, host: str, port: int) -> None:
    """Refuse a plain HTTP address off loopback, as OAuth 2.1 and MCP require."""
    url = public_url or f"http://{host}:{port}"
    if not re.fullmatch(rf"https://.*|http://{_LOOPBACK}(:\d+)?/?", url, re.IGNORECASE):
        raise Refused(
            f"{'At' if public_url else 'With no public URL, at'} {url}, passwords and tokens would cross the network "
            "unencrypted. Put a proxy with TLS in front, and set TOOLPANE_PUBLIC_URL (--public-url) to its https:// "
            "address. For a container whose port is published on loopback only, set it to "
            f"http://localhost:{port}."
        )
