"""Checks redirect URIs: where a client may have people sent."""

import re
from urllib.parse import urlsplit

from toolpane.oauth import OAuthError

# With no backslash, space or user name in a URI, a browser goes to the very host that the consent screen names.
_URI = re.compile(r"([a-z][a-z0-9+.-]*):[\w.~:/?\[\]@!$&'()*+,;=%-]{1,2000}", re.ASCII)
_HTTPS = re.compile(r"https://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?([/?].*)?", re.ASCII)
_LOOPBACK = re.compile(r"(https?://(?:localhost|127\.0\.0\.1|\[::1\]))(?::\d{1,5})?([/?].*)?", re.ASCII)
# Those that a browser itself acts on. Any other belongs to a desktop client.
_BROWSERS = {"http", "https", "javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "view-source"}
_BROWSERS |= {"ftp", "ws", "wss", "intent"}


def check(uri: str) -> None:
    if not _is_safe(uri):
        raise OAuthError(
            "invalid_redirect_uri",
            "A redirect URI uses https, http on loopback, or a desktop client's own scheme, "
            "and has no user name and no fragment.",
        )


def is_among(uri: str, registered: list[str]) -> bool:
    return _is_safe(uri) and _without_port(uri) in map(_without_port, registered)


def is_loopback(uri: str) -> bool:
    return _LOOPBACK.fullmatch(uri) is not None


def is_local(uri: str) -> bool:
    """Whether it leads to a program on the person's own computer."""
    return is_loopback(uri) or not uri.startswith("https:")


def destination(uri: str) -> str:
    """The part that tells a person where they will be sent."""
    return urlsplit(uri).netloc if uri.startswith(("http:", "https:")) else uri.partition("?")[0][:100]


def _is_safe(uri: str) -> bool:
    if not (parts := _URI.fullmatch(uri)):
        return False
    try:
        urlsplit(uri).port  # noqa: B018 - reading it checks it
    except ValueError:
        return False
    return parts[1] not in _BROWSERS or is_loopback(uri) or _HTTPS.fullmatch(uri) is not None


def _without_port(uri: str) -> str:
    """Drop the port of a loopback URI, since a native client listens on any free one (RFC 8252, 7.3)."""
    return parts[1] + (parts[2] or "/") if (parts := _LOOPBACK.fullmatch(uri)) else uri
