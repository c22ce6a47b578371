"""The limit on what one request may carry."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from toolpane.errors import Refused

MAX_BYTES = 5_000_000


class TooLarge(Refused):
    status = 413

    def __init__(self) -> None:
        super().__init__(f"The request is over the limit of {MAX_BYTES:,} bytes.")


async def read_body(receive: Callable[[], Awaitable[Mapping[str, Any]]]) -> bytes:
    chunks, size = [], 0
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Refused("The client hung up before its request was complete.")
        chunks.append(chunk := message.get("body", b""))
        if (size := size + len(chunk)) > MAX_BYTES:
            raise TooLarge
        if not message.get("more_body"):
            return b"".join(chunks)
