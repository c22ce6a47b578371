"""Turns the value that a handler returned into plain JSON, or says why it cannot reach a client as it was meant."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal

import jsonschema_rs
import msgspec

from toolpane import jsontext
from toolpane.apps.schemas import output_for_listing
from toolpane.egress.paths import no_remote
from toolpane.errors import ToolError

MAX_BYTES = 20_000_000

_BLOCK_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}
# The classes of the `mcp` package are known by name, since importing it takes longer than Toolpane's whole start.
_SDK_PACKAGES = ("mcp.", "mcp_types.")
_SDK_BLOCKS = {"TextContent", "ImageContent", "AudioContent", "EmbeddedResource", "ResourceLink"}

_encode = msgspec.json.Encoder().encode


class BadResult(Exception):
    """The handler ran, but its author made a mistake in what it returned."""


def as_json(value: Any) -> tuple[Any, bytes, bool]:
    """A copy of the value in plain JSON, its encoding, and whether it is data even if it looks like an MCP result."""
    is_data = not isinstance(value, dict | msgspec.Raw)
    try:
        try:
            encoded = _encode(value)
        except TypeError:  # it holds more than JSON's types, dates and dataclasses
            value, is_data = _from_objects(value, is_data)
            encoded = _encode(value)
        if len(encoded) > MAX_BYTES:
            raise ToolError(f"The tool ran, but its result is over the limit of {MAX_BYTES:,} bytes.")
        copy = msgspec.json.decode(encoded)
    except (TypeError, ValueError, RecursionError) as error:
        cause = "it contains itself" if isinstance(error, RecursionError) else error
        raise BadResult(f"the handler returned something that is not JSON: {cause}") from None
    # NaN and the infinities are written as null. Only a result that has one, and differs from its copy, can hold them.
    if type(value) is not msgspec.Raw and b"null" in encoded and copy != value:
        _refuse_nan(value, copy)
    return copy, encoded, is_data


def is_block(block: Any) -> bool:
    """Whether a value has the fields that MCP requires of a content block."""
    if type(block) is not dict or type(kind := block.get("type")) is not str or kind not in _BLOCK_FIELDS:
        return False
    fields = _BLOCK_FIELDS[kind]
    return all(map(isinstance, map(block.get, fields), fields.values()))


def clean_blocks(blocks: list[dict[str, Any]]) -> None:
    """Drop the null of each optional field, and refuse any other block that would make a client throw."""
    for index, block in enumerate(blocks):
        if len(block) == 2 and block["type"] == "text":
            continue
        icons = block["icons"] if type(block.get("icons")) is list else ()
        for part in (block, block.get("annotations"), block.get("resource"), *icons):
            if type(part) is dict:
                for key in [key for key, item in part.items() if item is None]:
                    del part[key]
        if fault := _block_fault(block):
            raise BadResult(f"`content.{index}` is not a valid `{block['type']}` block: {fault}")


def check_output(schema: dict[str, Any], structured: dict[str, Any] | None) -> None:
    """Refuse a result that does not fit its tool's `outputSchema`. Clients throw on one that does not."""
    if structured is None:
        raise BadResult("the tool lists an `outputSchema`, but the handler returned no structured value")
    validator = _output_validator(jsontext.encode(schema))
    if not validator.is_valid(structured):
        error = next(validator.iter_errors(structured))
        where = ".".join(map(str, error.instance_path))
        raise BadResult(
            f"the result does not fit the tool's `outputSchema`{where and f' at `{where}`'}: {error.message}"
        )


@lru_cache(maxsize=1024)
def _output_validator(schema: bytes) -> jsonschema_rs.Validator:
    listed = output_for_listing(msgspec.json.decode(schema))
    return jsonschema_rs.validator_for(listed, retriever=no_remote, mask="the value")


class _Annotations(msgspec.Struct, rename="camel"):
    audience: list[Literal["user", "assistant"]] = []
    priority: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0
    last_modified: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Resource(msgspec.Struct, rename="camel"):
    uri: str
    mime_type: str = ""
    text: str | None = None
    blob: bytes | None = None

    def __post_init__(self) -> None:
        if self.text is None and self.blob is None:
            raise ValueError("a resource has `text` or `blob`")


class _Block(msgspec.Struct, rename="camel"):
    """What clients check in a block besides its required fields. Reading `bytes` checks their base64."""

    data: bytes = b""
    annotations: _Annotations | None = None
    resource: _Resource | None = None
    mime_type: str = ""
    title: str = ""
    description: str = ""
    size: float = 0
    meta: dict[str, Any] = msgspec.field(default={}, name="_meta")


def _block_fault(block: dict[str, Any]) -> str | None:
    for holder, key in ((block, "data"), (block.get("resource"), "blob")):
        if type(holder) is dict and type(text := holder.get(key)) is str:
            # Base64 as tools really write it: in lines, or without its padding.
            text = "".join(text.split()) if "\n" in text else text
            holder[key] = text + "=" * (-len(text) % 4)
    try:
        msgspec.convert(block, _Block)
    except msgspec.ValidationError as error:
        return str(error).replace("`$.", "`")
    return None


def _from_objects(value: Any, is_data: bool) -> tuple[Any, bool]:
    """The value with each model as a mapping. The `mcp` package's result, block or list of blocks is a result."""
    items = value if isinstance(value, list | tuple) else [value]
    names = set(map(_sdk_name, set(map(type, items))))
    if names & _SDK_BLOCKS:
        value, is_data = {"content": [_as_block(each) for each in items]}, False
    elif "CallToolResult" in names and items is not value:
        is_data = False
    return msgspec.to_builtins(value, enc_hook=_converted), is_data


def _as_block(item: Any) -> Any:
    if _sdk_name(item.__class__) in _SDK_BLOCKS or is_block(item):
        return item
    value, encoded, _ = as_json(item)
    return {"type": "text", "text": value if type(value) is str else encoded.decode()}


@lru_cache(maxsize=1024)
def _sdk_name(kind: Any) -> str | None:
    """The name of the class of the `mcp` package that a class is or extends, if there is one."""
    for each in kind.__mro__:
        if each.__module__.startswith(_SDK_PACKAGES):
            return str(each.__name__)
    return None


def _converted(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        is_sdk, is_loose = _traits(value.__class__)
        dumped = value.model_dump(mode="json", by_alias=True, exclude_none=is_sdk)
        if is_loose and b"null" in _encode(dumped):
            return _with_nans(dumped, value.model_dump(by_alias=True))
        return dumped
    if isinstance(value, Mapping):
        return dict(value)
    # An iterator would run the app's code here, after its call has ended.
    if not isinstance(value, Iterator):
        from pydantic_core import PydanticSerializationError, to_jsonable_python

        # Paths, URLs, addresses and the like: a handler may return whatever type it can be given.
        with suppress(PydanticSerializationError):
            return to_jsonable_python(value)
    fix = "; add `await`" if hasattr(value, "__await__") else "; return a list" if isinstance(value, Iterator) else ""
    raise TypeError(f"a value of type `{type(value).__name__}`{fix}")


@lru_cache(maxsize=1024)
def _traits(model: Any) -> tuple[bool, bool]:
    """Whether a model is the `mcp` package's, and whether it has an untyped part, where pydantic writes NaN as null."""
    waiting, is_loose = [getattr(model, "__pydantic_core_schema__", None)], False
    for part in waiting:
        if type(part) is dict:
            is_loose = is_loose or part.get("type") == "any" or part.get("extra_fields_behavior") == "allow"
            waiting += (each for key, each in part.items() if key != "default")
        elif type(part) is list:
            waiting += part
    return _sdk_name(model) is not None, is_loose


def _with_nans(dumped: Any, held: Any) -> Any:
    """A model's JSON, with each NaN or infinity that it holds put back, so that it is noticed."""
    if type(dumped) is dict and type(held) is dict and len(dumped) == len(held):
        return dict(zip(dumped, map(_with_nans, dumped.values(), held.values()), strict=True))
    if type(dumped) is list and isinstance(held, list | tuple) and len(dumped) == len(held):
        return list(map(_with_nans, dumped, held))
    return float(held) if dumped is None and isinstance(held, float) and not math.isfinite(held) else dumped


def _refuse_nan(value: Any, copy: Any) -> None:
    if type(value) is dict and "__surface" in value:
        return  # there, a missing number is an empty cell or a gap in a chart
    try:
        plain = msgspec.to_builtins(value)
    except TypeError:  # it holds JSON that was encoded before
        return
    waiting: list[tuple[str, Any]] = [] if plain == copy else [("", plain)]
    for path, item in waiting:
        if type(item) is float and not math.isfinite(item):
            where = f" at `{path[1:]}`" if path else ""
            raise BadResult(f"the handler returned {item}{where}, which JSON cannot hold; return None or text")
        if isinstance(item, dict | list | tuple):
            steps = item.items() if isinstance(item, dict) else enumerate(item)
            waiting += (
                (f"{path}.{step}", each) for step, each in steps if isinstance(each, float | dict | list | tuple)
            )
