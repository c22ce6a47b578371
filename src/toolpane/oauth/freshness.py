"""How long a fetched document may be used again, by its HTTP headers (RFC 9111)."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

DEFAULT_SECONDS = 300
# A redirect URI that its publisher has withdrawn must not work for long.
MAX_SECONDS = 3600


def fresh_seconds(headers: Mapping[str, str]) -> float:
    """Headers that cannot be read make it stale."""
    try:
        return max(0, min(_lifetime(headers) - max(0, int(headers.get("age", 0))), MAX_SECONDS))
    except (ValueError, OverflowError):
        return 0


def _lifetime(headers: Mapping[str, str]) -> float:
    directives = dict(re.findall(r'([\w-]+)(?:="?([^",\s]*))?', headers.get("cache-control", "").lower()))
    if "no-store" in directives or "no-cache" in directives:
        return 0
    if "max-age" in directives:
        return int(directives["max-age"])
    if "expires" in headers:
        sent_at = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
        return parsedate_to_datetime(headers["expires"]).timestamp() - sent_at
    return DEFAULT_SECONDS
