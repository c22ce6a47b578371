"""The headers in which a 2026 request repeats its body, for proxies. They must agree with it."""

import base64
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

import msgspec

from toolpane import jsontext
from toolpane.access import Installation
from toolpane.apps.schemas import InputSchema
from toolpane.apps.subschemas import mirrored
from toolpane.mcp.messages import HEADER_MISMATCH, Message, Params, RpcError

Headers = dict[bytes, bytes]


def check_mirrors(headers: Headers, message: Message, installation: Installation | None) -> None:
    """Compare the method and the name, and the arguments too where the URL tells which app it is."""
    if message.method != "tools/call" or headers.get(b"mcp-method") != b"tools/call":
        _compare(headers, b"mcp-method", message.method)
    if not (params := message.params):
        return
    if message.method == "resources/read":
        _compare(headers, b"mcp-name", params.uri)
    elif message.method == "prompts/get":
        _compare(headers, b"mcp-name", params.name)
    elif message.method == "tools/call":
        # A tool's name needs no wrapping, so the usual header has its very bytes.
        name = params.name
        if not (name and name.isascii() and headers.get(b"mcp-name") == name.encode()):
            _compare(headers, b"mcp-name", name)
        if installation:
            check_arguments(headers, params, installation)


def check_arguments(headers: Headers, params: Params, installation: Installation) -> None:
    tool = installation.app.tools.get(params.name or "")
    for header, path in _mirrored(tool.input) if tool else ():
        _compare(headers, header, reduce(_member, path, params.arguments))


def _member(value: Any, name: str) -> Any:
    """An object may arrive as a string, and must not get past a proxy's rules that way."""
    with suppress(msgspec.DecodeError):
        value = jsontext.decode(value) if isinstance(value, str) else value
    return value.get(name) if isinstance(value, dict) else None


def _compare(headers: Headers, name: bytes, value: Any) -> None:
    if (sent := headers.get(name)) is None:
        if value is not None:
            raise RpcError(HEADER_MISMATCH, f"Header mismatch: `{name.decode().title()}` is missing")
    elif value is None or not _agrees(sent, value):
        raise RpcError(HEADER_MISMATCH, f"Header mismatch: `{name.decode().title()}` differs from the body")


def _agrees(sent: bytes, value: Any) -> bool:
    try:
        is_wrapped = sent.startswith(b"=?base64?") and sent.endswith(b"?=")
        text = base64.b64decode(sent[9:-2], validate=True).decode() if is_wrapped else sent.decode("ascii")
        if type(value) is str:
            return text == value
        # As bytes, since `float` would read the digits of any script from text.
        return text == str(value).lower() if type(value) is bool else bool(float(text.encode()) == value)
    except ValueError:
        return False


@lru_cache(maxsize=10_000)
def _mirrored(schema: InputSchema) -> list[tuple[bytes, tuple[str, ...]]]:
    return [(f"mcp-param-{name}".lower().encode(), path) for name, path, _ in mirrored(schema.listed)]


def forget_schemas() -> None:
    """Drop what is known of each tool's schema, so that those of an unloaded app can be freed."""
    _mirrored.cache_clear()
