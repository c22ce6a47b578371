"""MCP Apps: the renderer as a `ui://` resource."""

import hashlib
from functools import cache
from typing import Any

from toolpane.access import Installation
from toolpane.browser import self_contained_view

MIME_TYPE = "text/html;profile=mcp-app"
# Hosts cache by URI, so it ends in a hash. Any older hash is answered with today's document.
URI_PREFIX = "ui://toolpane/surface-"


@cache
def resource_uri() -> str:
    return f"{URI_PREFIX}{hashlib.sha256(self_contained_view().encode()).hexdigest()[:12]}.html"


def resource_entry() -> dict[str, Any]:
    return {"uri": resource_uri(), "name": "surface", "title": "Toolpane surface", "mimeType": MIME_TYPE}


def resource_contents(uri: str, installation: Installation) -> dict[str, Any]:
    csp = {"resourceDomains": [f"https://{host}" for host in installation.image_hosts]}
    meta = {"ui": {"prefersBorder": False, "csp": csp}}
    return {"uri": uri, "mimeType": MIME_TYPE, "text": self_contained_view(), "_meta": meta}
