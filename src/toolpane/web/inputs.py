"""What a request carries: its query, and a body of JSON or a form."""

from collections import defaultdict
from collections.abc import AsyncGenerator
from typing import TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Struct
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from toolpane import jsontext
from toolpane.bodies import MAX_BYTES, read_body, read_strangers_body
from toolpane.errors import Refused

T = TypeVar("T")

MAX_FIELDS = 10_000
# For a route that anyone may post to, and that takes only a few short values. The longest password fits twice.
SMALL_BYTES = 32_000


class Upload(Struct, frozen=True):
    name: str
    content_type: str | None
    content: bytes


async def body_of(request: Request, limit: int = MAX_BYTES) -> bytes:
    """The body as it was sent. Until a route has found out who is there, the request counts as a stranger's."""
    read = read_body if _is_signed_in(request) else read_strangers_body
    return await read(request.receive, request.headers.get("content-length"), limit)


def _is_signed_in(request: Request) -> bool:
    return getattr(request.state, "is_signed_in", False)


async def json_body(request: Request, shape: type[T], limit: int = MAX_BYTES) -> T:
    try:
        return msgspec.convert(jsontext.decode_entered(await body_of(request, limit)), shape)
    except msgspec.DecodeError as error:
        raise Refused(f"The request's body is not valid: {error}") from None


def query_of(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Refused(f"The request's query is not valid: {error}") from None


async def form_body(request: Request) -> FormData:
    """The fields of a URL-encoded form. Only someone who has signed in may send a long one."""
    body = await body_of(request, MAX_BYTES if _is_signed_in(request) else SMALL_BYTES)
    if b"\0" in body or b"%00" in body:
        raise Refused("A form may have no NUL character.")
    return FormData([*fields_in(body)])


def fields_in(body: bytes) -> list[tuple[str, str]]:
    try:
        return parse_qsl(body.decode(errors="replace"), keep_blank_values=True, max_num_fields=MAX_FIELDS)
    except ValueError:
        raise Refused(f"A form may have up to {MAX_FIELDS:,} fields.") from None


async def form_fields(request: Request) -> defaultdict[str, str]:
    """For a form with one value to a field. One that is missing is empty."""
    return defaultdict(str, {name: str(value) for name, value in (await form_body(request)).items()})


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def multipart_body(request: Request, **limits: int) -> dict[str, str | Upload]:
    """`Request.form` would take a body of any size."""

    async def whole() -> AsyncGenerator[bytes]:
        yield body

    body = await body_of(request)
    try:
        form = await MultiPartParser(request.headers, whole(), max_part_size=len(body), **limits).parse()
    except (MultiPartException, ValueError) as error:
        raise Refused(f"The request's body is not valid: {error}") from None
    try:
        return {
            name: part if isinstance(part, str) else Upload(part.filename or "", part.content_type, await part.read())
            for name, part in form.items()
        }
    finally:
        await form.close()
