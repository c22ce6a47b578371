"""A workspace's plain endpoints, as targets of the call path."""

import re
from collections.abc import Iterable
from functools import cache

from toolpane.apps.model import Endpoint


def match_endpoint(endpoints: Iterable[Endpoint], path: str) -> tuple[str, dict[str, str]] | None:
    """The name of the first endpoint that the path fits, and the path's parameters."""
    for endpoint in endpoints:
        pattern, names = _pattern(endpoint.path)
        if found := pattern.fullmatch(path.strip("/")):
            return endpoint.name, dict(zip(names, found.groups(), strict=True))
    return None


@cache
def _pattern(declared: str) -> tuple[re.Pattern[str], list[str]]:
    wildcards = {":": "([^/]+)", "*": "(.+)"}
    segments = declared.strip("/").split("/")
    pattern = "/".join(wildcards.get(segment[:1]) or re.escape(segment) for segment in segments)
    return re.compile(pattern), [segment[1:] for segment in segments if segment[:1] in wildcards]
