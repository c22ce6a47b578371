"""The resources and prompts of an `app.py`."""

import asyncio
import base64
import inspect
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from toolpane import jsontext
from toolpane.apps.context import Context
from toolpane.apps.model import PROMPTS, RESOURCES, PythonHandler, Tool, feature
from toolpane.apps.python.signatures import Signature, read_signature
from toolpane.errors import NotFound
from toolpane.problems import Place, Report

Json = dict[str, Any]

_VARIABLE = re.compile(r"\{(\+?)([A-Za-z_]\w*)\}")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
MAX_URI = 2000


class _Resource(Struct, frozen=True):
    listed: Json
    pattern: re.Pattern[str]
    signature: Signature


class Features:
    """Collects an app's resources and prompts, and answers the requests for them."""

    def __init__(self, report: Report) -> None:
        self.prompts: dict[str, Json] = {}
        self._report = report
        self._prompts: dict[str, Signature] = {}
        self._resources: dict[str, _Resource] = {}

    def add_resource(self, function: Callable[..., Any], place: Place, uri: str, given: Json) -> None:
        if (signature := read_signature(function, place, self._report)) is None:
            return
        names, schema = [name for _, name in _VARIABLE.findall(uri)], signature.input.listed
        if not _SCHEME.match(uri) or uri in self._resources or set("{}") & set(_VARIABLE.sub("", uri)):
            self._report.error(place, f"`{uri}` must be a URI of its own, such as `notes://all` or `notes://{{id}}`")
        elif len(set(names)) < len(names) or not set(schema.get("required", ())) <= set(names) <= {
            *schema["properties"]
        }:
            self._report.error(
                place, f"each `{{name}}` in `{uri}` must be a parameter, and each parameter be in it once"
            )
        else:
            listed = {"uriTemplate" if names else "uri": uri} | _described(signature, given)
            self._resources[uri] = _Resource(listed, _pattern(uri), signature)

    def add_prompt(self, function: Callable[..., Any], place: Place, given: Json) -> None:
        if (name := given["name"]) in self.prompts:
            self._report.error(place, f"a prompt `{name}` is already declared")
        elif signature := read_signature(function, place, self._report):
            schema = signature.input.listed
            arguments = [
                {"name": key, "required": key in schema.get("required", ())}
                | ({"description": each["description"]} if "description" in each else {})
                for key, each in schema["properties"].items()
            ]
            self.prompts[name] = _described(signature, given) | {"arguments": arguments}
            self._prompts[name] = signature

    def targets(self, place: Place) -> dict[str, Tool]:
        handler = PythonHandler(self._answer, is_async=True)
        offered = {RESOURCES: self._resources, PROMPTS: self._prompts}
        return {name: feature(name, handler, place) for name, has in offered.items() if has}

    async def _answer(self, request: Json, context: Context) -> Json:
        params, resources = request["params"], self._resources.values()
        match request["method"]:
            case "resources/list":
                return {"resources": [each.listed for each in resources if "uri" in each.listed]}
            case "resources/templates/list":
                return {"resourceTemplates": [each.listed for each in resources if "uri" not in each.listed]}
            case "resources/read":
                return {"contents": [await self._read(params["uri"], context)]}
        arguments = params.get("arguments")
        value = await _run(self._prompts[params["name"]], arguments if isinstance(arguments, dict) else {}, context)
        return {"messages": list(map(_message, value if isinstance(value, list | tuple) else [value]))}

    async def _read(self, uri: str, context: Context) -> Json:
        exact = [self._resources[uri]] if uri in self._resources else []
        for resource in (*exact, *self._resources.values()) if len(uri) <= MAX_URI else ():
            if found := resource.pattern.fullmatch(uri):
                arguments = {name: unquote(text) for name, text in found.groupdict().items()}
                # Decoded, a value could lead out of the folder that its author had in mind.
                if any(".." in re.split(r"[/\\]", each) or each.startswith("/") for each in arguments.values()):
                    break
                if (value := await _run(resource.signature, arguments, context)) is not None:
                    return _contents(uri, value, resource.listed.get("mimeType"))
                break
        raise NotFound("Resource not found")


def _described(signature: Signature, given: Json) -> Json:
    described = given | {"description": given.get("description") or signature.description}
    return {key: value for key, value in described.items() if value}


def _pattern(uri: str) -> re.Pattern[str]:
    """Match a template of RFC 6570: `{name}` stays within a path's segment, and `{+name}` does not."""
    first, *parts = _VARIABLE.split(uri)
    pattern = re.escape(first)
    for plus, name, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        pattern += f"(?P<{name}>{'.' if plus else '[^/?#]'}+){re.escape(text)}"
    return re.compile(pattern)


async def _run(signature: Signature, arguments: Json, context: Context) -> Any:
    handler, accepted = signature.handler, signature.input.accept(arguments)
    if handler.is_async:
        return await handler.function(accepted, context)
    value = await asyncio.to_thread(handler.function, accepted, context)
    return await value if inspect.isawaitable(value) else value


def _contents(uri: str, value: Any, mime_type: str | None) -> Json:
    if isinstance(value, bytes):
        return {
            "uri": uri,
            "mimeType": mime_type or "application/octet-stream",
            "blob": base64.b64encode(value).decode(),
        }
    if isinstance(value, str):
        return {"uri": uri, "mimeType": mime_type or "text/plain", "text": value}
    return {"uri": uri, "mimeType": mime_type or "application/json", "text": jsontext.dumps(value)}


def _message(item: Any) -> Json:
    """Read text, a content block or a whole message."""
    item = item if isinstance(item, dict) and "role" in item else {"role": "user", "content": item}
    content = item["content"]
    if not isinstance(content, str | dict):
        raise TypeError(f"a prompt returns text, content blocks or messages, and not a `{type(content).__name__}`")
    return {"role": item["role"], "content": {"type": "text", "text": content} if isinstance(content, str) else content}
