"""All that a run can reach outside itself. The runner supplies it, for one site, app and user."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from toolpane.automations.code import Function
    from toolpane.automations.program import Program

# A part of a multipart body: its field, then its file name, content and type.
Part = tuple[str, tuple[str | None, bytes, str | None]]


class Request(Struct):
    method: str
    url: str
    # With names in lower case.
    headers: dict[str, str]
    content: bytes | None
    parts: list[Part] | None
    seconds: float


class Response(Protocol):
    status_code: int

    @property
    def headers(self) -> Any: ...
    @property
    def content(self) -> bytes: ...
    @property
    def text(self) -> str: ...


class Host(Protocol):
    """A method fails with `ToolError` or `Refused`, which the instruction makes its own failure."""

    @property
    def is_anonymous(self) -> bool: ...

    @property
    def session_id(self) -> str: ...

    async def recall(self, scope: str, key: str | None) -> dict[str, Any]:
        """The record of one key of a stored scope or, with `None`, of all its keys."""

    async def remember(
        self, scope: str, key: str, change: Callable[[Any], Any], ttl: Callable[[Any], float | None]
    ) -> None:
        """Change a record, with no other write in between. `ttl` says how long the new one lasts."""

    async def secret(self, name: str) -> str | None:
        """One that an admin has set."""

    async def kept_secret(self, scope: str, name: str) -> Any:
        """One that the secrets module has set, or `None`."""

    async def keep_secret(self, scope: str, name: str, value: Any, ttl: float | None) -> None:
        """With `None` as the value, it is removed."""

    async def fetch(self, request: Request) -> Response: ...

    async def publish(self, event: Any) -> int:
        """Returns the event's number. Numbers rise in the order in which events can be heard."""

    async def last_event(self) -> int: ...

    async def events_after(self, number: int, seconds: float) -> dict[int, Any]:
        """Waits for up to `seconds` if there are none yet."""

    def start(self, program: Program, slug: str, variables: dict[str, Any]) -> None:
        """Run an automation in the background."""

    async def run_code(self, function: Function, parameters: dict[str, Any], printed: list[str]) -> Any: ...
