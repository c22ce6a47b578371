"""Turns the value that a handler returned into plain JSON, or says why it cannot reach a client as it was meant."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from types import NoneType
from typing import Annotated, Any, Literal
from uuid import UUID

import jsonschema_rs
import msgspec

from toolpane import jsontext
from toolpane.apps.schemas import output_for_listing
from toolpane.egress.paths import no_remote
from toolpane.errors import ToolError

MAX_BYTES = 20_000_000

BLOCK_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}
# The classes of the `mcp` package are known by name, since importing it takes longer than Toolpane's whole start.
_SDK_PACKAGES = ("mcp.", "mcp_types.")
_SDK_BLOCKS = {"TextContent", "ImageContent", "AudioContent", "EmbeddedResource", "ResourceLink"}

_JSON = (dict, msgspec.Raw)
_decode = msgspec.json.Decoder().decode


class BadResult(Exception):
    """The handler ran, but its author made a mistake in what it returned."""


def as_json(value: Any) -> tuple[Any, bytes, bool]:
    """A copy of the value in plain JSON, its encoding, and whether it is data even if it looks like an MCP result."""
    is_data = not isinstance(value, _JSON)
    try:
        encoded = _encode(value)
        if is_data and type(value) is not str and (result := _sdk_result(value)) is not None:
            value, encoded, is_data = result, _encode(result), False
        if len(encoded) > MAX_BYTES:
            raise ToolError(f"The tool ran, but its result is over the limit of {MAX_BYTES:,} bytes.")
        copy = _decode(encoded)
    except (TypeError, ValueError, RecursionError) as error:
        cause = "it contains itself" if isinstance(error, RecursionError) else error
        raise BadResult(f"the handler returned something that is not JSON: {cause}") from None
    # NaN and the infinities are written as null, so only a result that has one can hold them.
    if type(value) is not msgspec.Raw and encoded.find(b"null") >= 0:
        _refuse_nan(value, copy)
    return copy, encoded, is_data


def is_block(block: Any) -> bool:
    """Whether a value has the fields that MCP requires of a content block."""
    if type(block) is not dict or type(kind := block.get("type")) is not str or kind not in BLOCK_FIELDS:
        return False
    fields = BLOCK_FIELDS[kind]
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


def _sdk_result(value: Any) -> Any:
    """The result that the `mcp` package's result, block or list of blocks stands for, or `None` for other values."""
    if type(value) is list or type(value) is tuple:
        has_blocks = not _SDK_BLOCKS.isdisjoint(map(_sdk_name, set(map(type, value))))
        return {"content": list(map(_as_block, value))} if has_blocks else None
    name = _sdk_name(value.__class__)
    return value if name == "CallToolResult" else {"content": [value]} if name in _SDK_BLOCKS else None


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
    if value is None or type(value) is bool:  # the encoder asks about these only as a mapping's keys
        return jsontext.dumps(value)
    if hasattr(value, "model_dump"):
        if _sdk_name(value.__class__):
            return value.model_dump(mode="json", by_alias=True, exclude_none=True)
        return value.model_dump(mode="json", by_alias=True)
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


_encode = msgspec.json.Encoder(enc_hook=_converted).encode


def _refuse_nan(value: Any, copy: Any) -> None:
    """Fail for a NaN or an infinity in the value that is null in its copy."""
    if type(value) is dict and "__surface" in value:
        return  # there, a missing number is an empty cell or a gap in a chart
    if (type(value) is type(copy) and value == copy) or not _may_hold_float(value.__class__):
        return
    if type(value) is list and not any(map(_may_hold_float, set(map(type, value)))):
        return
    waiting: list[tuple[tuple[Any, ...], Any, Any]] = [((), value, copy)]
    for path, item, written in waiting:
        if written is None and isinstance(item, float) and not math.isfinite(item):
            where = f" at `{'.'.join(map(str, path))}`" if path else ""
            raise BadResult(f"the handler returned {item}{where}, which JSON cannot hold; return None or text")
        if (type(written) is dict or type(written) is list) and len(parts := _parts(item, written)) == len(written):
            steps = written if type(written) is dict else range(len(written))
            pairs = zip(steps, parts, strict=True)
            waiting += (((*path, step), part, written[step]) for step, part in pairs if _may_hold_float(part.__class__))


def _parts(item: Any, written: Any) -> Collection[Any]:
    """The values in a container, in the order in which they were written, unless it equals its copy."""
    if hasattr(item, "model_dump"):
        item = item.model_dump(by_alias=True)
    elif isinstance(item, msgspec.Struct) or is_dataclass(item):
        with suppress(TypeError):  # it has a mapping whose keys are objects
            item = msgspec.to_builtins(item, enc_hook=_unconverted)
    if not isinstance(item, Collection) or (type(item) is type(written) and item == written):
        return ()
    return item.values() if isinstance(item, Mapping) else item


def _unconverted(value: Any) -> Any:
    return value.model_dump(by_alias=True) if hasattr(value, "model_dump") else None


@lru_cache(maxsize=1024)
def _may_hold_float(kind: Any) -> bool:
    """Whether a value of this type is worth searching. A model is only if it has a float or an untyped part."""
    if (schema := getattr(kind, "__pydantic_core_schema__", None)) is None:
        return not issubclass(kind, str | int | bytes | date | Decimal | UUID | NoneType)
    waiting = [schema]
    for part in waiting:
        if type(part) is dict:
            if part.get("type") in ("float", "any", "function-plain") or part.get("extra_fields_behavior") == "allow":
                return True
            waiting += part.values()
        elif type(part) is list:
            waiting += part
    return False


def forget_types() -> None:
    """Drop what is known of each class, so that those of an unloaded app can be freed."""
    _sdk_name.cache_clear()
    _may_hold_float.cache_clear()
