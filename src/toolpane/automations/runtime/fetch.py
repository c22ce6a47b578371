"""The instruction `fetch`, which turns its settings into a request and the response into a value."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import msgspec

from toolpane import jsontext
from toolpane.automations.errors import Fatal, Fault
from toolpane.automations.host import Part, Request, Response
from toolpane.automations.language.values import absent, member, of_type, to_json, to_seconds, to_text, truthy
from toolpane.automations.runtime.host_calls import emit
from toolpane.automations.runtime.runs import Frame
from toolpane.egress.paths import steps_up

SECONDS = 30
MODES = ("body", "detailed_response", "base64", "data_url")
RELATIVE_URL = "a URL without a host is not supported; to run an automation of this workspace, call it by its slug"

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_FORM = "application/x-www-form-urlencoded"
_HOST = re.compile(r"https?://(?:[^/?#]*@)?([^/?#]+)", re.IGNORECASE)


async def fetch(frame: Frame, settings: dict[str, Any]) -> Any:
    if (mode := settings.get("outputMode") or "body") not in MODES:
        raise Fault(f"`outputMode` must be one of {', '.join(MODES)}")
    url, resolve = settings.get("url"), frame.run.secrets.resolve
    if frame.run.texts and type(url) is str:
        settings = settings | {"url": frame.run.texts.encoded(url, lambda piece: to_text(resolve(piece)))}
    request = _request(resolve(settings))
    response = await frame.run.host.fetch(request)
    if not 200 <= response.status_code < 300:
        host, details = _host(request.url), _detailed(response)
        if not truthy(settings.get("emitErrors")):
            raise Fault(f"{host} answered with HTTP status {response.status_code}", "FetchError", details)
        payload = {"request": {"method": request.method, "host": host}, "response": details}
        await emit(frame, {"event": "prismeai.fetch.error", "payload": payload})
    return _output(response, mode)


def _request(settings: dict[str, Any]) -> Request:
    if (method := to_text(settings.get("method") or "GET").upper()) not in _METHODS:
        raise Fault(f"`method` must be one of {', '.join(_METHODS)}")
    given = _mapping(settings, "headers").items()
    headers = {name.lower(): to_text(value).strip() for name, value in given if value is not None}
    for name in ("content-length", "transfer-encoding"):
        headers.pop(name, None)
    if basic := _mapping(_mapping(settings, "auth"), "basic"):
        pair = f"{to_text(basic.get('user'))}:{to_text(basic.get('password'))}"
        headers["authorization"] = "Basic " + b64encode(_bytes(pair)).decode()
    if parts := _parts(settings.get("multipart")):
        headers.pop("content-type", None)  # It must name the boundary, which the client chooses.
    content = None if parts else _content(settings.get("body"), headers)
    seconds = to_seconds(settings.get("timeout", SECONDS), "timeout")
    return Request(method, _url(settings), headers, content, parts, seconds)


def _url(settings: dict[str, Any]) -> str:
    url = to_text(settings.get("url")).strip().partition("#")[0]
    _host(url)
    # In `…/orders/{{id}}`, a caller's `../users` would take the workspace's credentials to another resource.
    if steps_up(url):
        raise Fault("the path of `url` cannot hold `..`")
    query = _encoded(_mapping(settings, "query"))
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def _host(url: str) -> str:
    if found := _HOST.match(url):
        return found[1]
    raise Fatal(RELATIVE_URL) if url.startswith("/") else Fault("`url` must start with https:// or http://")


def _mapping(settings: dict[str, Any], key: str) -> Any:
    return of_type(settings.get(key), dict, f"`{key}` must be a mapping")


def _encoded(fields: dict[str, Any]) -> str:
    listed = [(name, value if type(value) is list else [value]) for name, value in fields.items()]
    return urlencode([(name, _bytes(each)) for name, values in listed for each in values if each is not None])


def _content(body: Any, headers: dict[str, str]) -> bytes | None:
    if absent(body):
        return None
    is_given = "content-type" in headers
    media = headers.setdefault("content-type", "application/json").lower()
    if type(body) is dict and media.startswith(_FORM):
        return _encoded(body).encode()
    return _bytes(body if is_given else to_json(body))


def _parts(fields: Any) -> list[Part] | None:
    if absent(fields):
        return None
    if type(fields) is not list or not all(truthy(member(each, "fieldname")) for each in fields):
        raise Fault("`multipart` must be a list of mappings, each with a `fieldname`")
    return [(to_text(each["fieldname"]), _part(each)) for each in fields]


def _part(field: dict[str, Any]) -> tuple[str | None, bytes, str | None]:
    value, name, media = field.get("value"), to_text(field.get("filename")), to_text(field.get("contentType"))
    if not media.isprintable():
        raise Fault("`contentType` holds a character that HTTP does not allow")
    content = _bytes(value)
    if name and isinstance(value, str | list):
        with suppress(ValueError, TypeError):
            content = b64decode(value, validate=True) if isinstance(value, str) else bytes(value)
    return name or None, content, media or None


def _bytes(value: Any) -> bytes:
    return to_text(value).encode(errors="replace")


def _output(response: Response, mode: str) -> Any:
    if mode in ("base64", "data_url"):
        start = f"data:{_media(response) or 'application/octet-stream'};base64," if mode == "data_url" else ""
        return start + b64encode(response.content).decode()
    is_detailed = mode == "detailed_response" or _media(response) == "text/event-stream"
    return _detailed(response) if is_detailed else _body(response)


def _detailed(response: Response) -> dict[str, Any]:
    return {"body": _body(response), "headers": dict(response.headers), "status": response.status_code}


def _body(response: Response) -> Any:
    if _media(response) == "text/event-stream":
        events = response.text.replace("\r\n", "\n").split("\n\n")
        lines = [re.findall(r"^data: ?(.*)", event, re.MULTILINE) for event in events]
        return [{"chunk": {"data": [_json_or_text("\n".join(each))]}} for each in lines if each]
    return _json_or_text(response.text) if "json" in _media(response) else response.text


def _json_or_text(text: str) -> Any:
    try:
        return jsontext.decode(text.removeprefix("\ufeff"))
    except msgspec.DecodeError:
        return text


def _media(response: Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()
