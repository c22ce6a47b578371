"""Base URLs, and paths that stay under them."""

import re
from typing import NoReturn
from urllib.parse import unquote

from toolpane.errors import Refused

MAX_CHARACTERS = 16_000

_ELSEWHERE = re.compile(r"//|[a-z][a-z0-9+.-]*:/", re.IGNORECASE)
# Servers differ in what they take for a step up: some read `\` as `/`, and some drop what follows `;`.
_STEP_UP = re.compile(r"(^|[/\\])\.\.\s*($|[/\\;?#])")
_CONTROL = re.compile(r"[\0-\x1f]")
_DECODINGS = 3


def web_url(text: str) -> str | None:
    """The URL as a browser would write it, if it is one of the web's."""
    from pydantic_core import Url

    try:
        url = Url(text)
    except ValueError:
        return None
    return str(url) if url.scheme in ("http", "https") else None


def base_url(text: str) -> str | None:
    """The URL in its usual form, with no final slash, if it is fit to put paths under."""
    url = web_url(text)
    return url.rstrip("/") if url and not re.search("[?#]|^[^/]*//[^/]*@", url) else None


def under(base: str, path: str) -> str:
    """Join a base URL and a path, which may have a query. A path that would leave the base is refused."""
    if len(path) > MAX_CHARACTERS:
        raise Refused(f"A request's path is over the limit of {MAX_CHARACTERS:,} characters.")
    if _ELSEWHERE.match(path) or steps_up(path) or _CONTROL.search(_decoded(path)):
        raise Refused("A request's path must stay under the base URL, so it can hold no host, `..` or line break.")
    return f"{base}/{path.removeprefix('/')}"


def steps_up(url: str) -> bool:
    """Whether a URL, or a path, has a `..` before its query."""
    return bool(_STEP_UP.search(_decoded(url)))


def no_remote(uri: str) -> NoReturn:
    """Refuse a JSON Schema's remote `$ref`, which the validator would fetch around the guarded client."""
    raise ValueError(f"`$ref` may only point inside the schema, not to {uri}")


def _decoded(url: str) -> str:
    path = url.partition("?")[0]
    for _ in range(_DECODINGS):
        path = unquote(path)
    return path
