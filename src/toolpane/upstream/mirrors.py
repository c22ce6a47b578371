"""The headers in which a 2026 request to a server repeats parts of its body."""

import base64
import re
from functools import reduce
from typing import Any

from toolpane import jsontext
from toolpane.apps.subschemas import mirrored

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")


def mirror_headers(message: dict[str, Any], tool: dict[str, Any] | None) -> dict[str, str]:
    params = message.get("params", {})
    values = {"mcp-method": message.get("method"), "mcp-name": params.get("name", params.get("uri"))}
    for name, path, _ in mirrored(tool.get("inputSchema")) if tool else ():
        values[f"mcp-param-{name}"] = reduce(_member, path, params.get("arguments"))
    return {name: _encoded(value) for name, value in values.items() if value is not None}


def has_valid_mirrors(tool: dict[str, Any]) -> bool:
    """Whether a tool's `x-mcp-header` marks are as MCP requires. A client must not list one whose marks are not."""
    marks = list(mirrored(tool.get("inputSchema")))
    names = {name.lower() for name, _, _ in marks if isinstance(name, str) and _TOKEN.fullmatch(name)}
    are_simple = all(schema.get("type") not in ("object", "array", "number", "null") for _, _, schema in marks)
    return are_simple and len(names) == jsontext.encode(tool.get("inputSchema")).count(b'"x-mcp-header":')


def _member(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _encoded(value: Any) -> str:
    text = value if isinstance(value, str) else jsontext.dumps(value)
    return text if _PLAIN.fullmatch(text) else f"=?base64?{base64.b64encode(text.encode()).decode()}?="
