"""The interface through which a run reaches storage, secrets, events, HTTP and custom code."""

from collections.abc import Callable
from types import CodeType
from typing import Any, Protocol

from msgspec import Struct

from toolpane.problems import Place

JAVASCRIPT = ("nodejs", "javascript")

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


class Function(Struct):
    """A function of the Custom Code app."""

    name: str
    place: Place
    language: str
    source: str
    # Each parameter, with its default.
    parameters: dict[str, Any]
    # For Python: a module that defines `function`, which takes the parameters by name.
    compiled: CodeType | None = None

    @property
    def refusal(self) -> str | None:
        if self.language in ("python", *JAVASCRIPT):
            return None
        return f"`{self.name}` is in `{self.language}`, which is not supported; Custom Code is `nodejs` or `python`"


class Host(Protocol):
    """The services of one site, app and user. A method fails with `ToolError` or `Refused`."""

    def about_call(self) -> dict[str, Any]:
        """Give `callId` and `approvals`, for the `run` scope."""

    @property
    def is_anonymous(self) -> bool: ...

    @property
    def session_id(self) -> str: ...

    async def recall(self, scope: str, key: str | None) -> dict[str, Any]:
        """Return the record of one key of a stored scope or, with `None`, of all its keys."""

    async def remember(
        self, scope: str, key: str, change: Callable[[Any], Any], ttl: Callable[[Any], float | None]
    ) -> None:
        """Change a record, with no other write in between. `ttl` says how long the new one lasts."""

    async def secret(self, name: str) -> str | None:
        """Return a secret that an admin has set."""

    async def kept_secret(self, scope: str, name: str) -> Any:
        """Return a secret that the secrets module has set, or `None`."""

    async def keep_secret(self, scope: str, name: str, value: Any, ttl: float | None) -> None:
        """Store a secret for the secrets module or, with `None` as the value, remove it."""

    async def fetch(self, request: Request) -> Response: ...

    async def publish(self, event: Any) -> int:
        """Store an event and return its number. Numbers rise in the order in which events can be heard."""

    async def last_event(self) -> int: ...

    async def events_after(self, number: int, seconds: float) -> dict[int, Any]:
        """Return the events after this number, and wait for up to `seconds` if there are none yet."""

    async def run_code(self, function: Function, parameters: dict[str, Any], printed: list[str]) -> Any: ...
