"""One page of a list that can grow, as the request's query asks for it."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct
from starlette.requests import Request

from toolpane.errors import Refused
from toolpane.store.pagination import Page
from toolpane.web.pages import core_of

T = TypeVar("T")

PAGE_SIZE = 25
MAX_SEARCH = 300


class Listing(Struct, Generic[T], frozen=True):
    # The plural of what it lists, which tells its parameters from those of another list on the page.
    name: str
    rows: list[T]
    search: str
    first: str | None
    next: str | None


def chosen_in(request: Request, shape: type[T]) -> T:
    """Read a form of filters, in which a field that is left empty chooses nothing."""
    given = {name: " ".join(value.split()) for name, value in request.query_params.items() if value.strip()}
    if "\0" in "".join(given.values()):
        raise Refused("A filter cannot hold a NUL.")
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise Refused(f"This filter is not valid: {error}.") from None


def cursor_in(request: Request) -> tuple[str, ...]:
    """Read the `after` of a page."""
    if "\0" in "".join(after := request.query_params.getlist("after")):
        raise Refused("This list has no such page. Check the link.")
    return tuple(after)


async def listing(
    request: Request, name: str, key: tuple[str, ...], query: Callable[..., list[T]], *args: Any, **kwargs: Any
) -> Listing[T]:
    """`query` takes a `page`, and `key` names the fields by which it orders its rows."""
    given, cursor = request.query_params, f"{name}-after"
    search, after = " ".join(given.get(name, "").split()), tuple(given.getlist(cursor))
    if len(search) > MAX_SEARCH or "\0" in "".join([search, *after]):
        raise Refused(f"A search has up to {MAX_SEARCH} characters, and no NUL.")
    found = await core_of(request).database.scan(query, *args, **kwargs, page=Page(search, after, PAGE_SIZE + 1))
    rows, kept = found[:PAGE_SIZE], [pair for pair in given.multi_items() if pair[0] != cursor]

    def link(*fields: str) -> str:
        return "?" + urlencode([*kept, *((cursor, getattr(rows[-1], each)) for each in fields)])

    return Listing(name, rows, search, link() if after else None, link(*key) if found[PAGE_SIZE:] else None)
