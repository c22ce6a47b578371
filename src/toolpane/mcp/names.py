"""What `/mcp` calls the tools, prompts and resources of a site's apps.

Each name depends on its app's and its own alone, so nothing else that is installed, hidden or removed can change it.
"""

import hashlib
import re
from functools import lru_cache

MAX_NAME = 64
SEPARATOR = "__"

_MAX_PREFIX = 24
_DIGITS = 10
# Model providers take no other character in a tool's name, and refuse a whole request for one.
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_HASHED = re.compile(rf"-[0-9a-f]{{{_DIGITS}}}$")
_URI_PREFIX = "toolpane://apps/"


@lru_cache(maxsize=50_000)
def qualified(app: str, name: str) -> str:
    """Give `APP__NAME`. Where that is too long, unsafe or open to another reading, a likeness that ends in a hash."""
    joined = f"{app}{SEPARATOR}{name}"
    is_ambiguous = joined.index(SEPARATOR) != len(app) or _HASHED.search(joined)
    if len(joined) <= MAX_NAME and not is_ambiguous and not _UNSAFE.search(joined):
        return joined
    likeness = (hashed_prefix(app) + _UNSAFE.sub("_", name))[: MAX_NAME - _DIGITS - 1]
    digest = hashlib.sha256(f"{app}/{name}".encode(errors="surrogatepass")).hexdigest()
    return f"{likeness}-{digest[:_DIGITS]}"


@lru_cache(maxsize=10_000)
def hashed_prefix(app: str) -> str:
    """Give the start of each of an app's names that ends in a hash. Several apps may share it."""
    return _UNSAFE.sub("-", app)[:_MAX_PREFIX] + SEPARATOR


def split_name(joined: str) -> tuple[str, str] | None:
    """Give the app and the name in `APP__NAME`, or None if that is not the form which `qualified` gave them."""
    app, _, name = joined.partition(SEPARATOR)
    return (app, name) if name and len(joined) <= MAX_NAME and qualified(app, name) == joined else None


def qualified_uri(app: str, uri: str) -> str:
    """Put the app before a URI or a URI template. Two servers may well use the same ones."""
    return f"{_URI_PREFIX}{app}/{uri}"


def split_uri(joined: str) -> tuple[str, str] | None:
    app, _, uri = joined.removeprefix(_URI_PREFIX).partition("/")
    return (app, uri) if uri and joined.startswith(_URI_PREFIX) else None
