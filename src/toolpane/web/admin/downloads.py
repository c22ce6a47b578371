"""An export, as a file that a browser saves."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from msgspec import Struct
from starlette.responses import Response, StreamingResponse

from toolpane import exports
from toolpane.errors import NotFound
from toolpane.web.admin.requests import AdminRequest
from toolpane.web.pages import HEADERS


async def download(
    admin: AdminRequest, name: str, kind: type[Struct], start: Callable[[], Awaitable[AsyncIterator[Sequence[Struct]]]]
) -> Response:
    """Stream what `start` gives, in the format that the path ends in."""
    if (format := admin.request.path_params["format"]) not in exports.MEDIA_TYPES:
        raise NotFound("An export ends in `.csv` or `.json`.")
    file = f"{admin.site.slug}-{name}" if admin.site_if_any else name
    headers = HEADERS | {"content-disposition": f'attachment; filename="{file}.{format}"'}
    return StreamingResponse(exports.written(await start(), kind, format), 200, headers, exports.MEDIA_TYPES[format])
