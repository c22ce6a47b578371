"""What a handler knows about its call, and what it can reach."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Protocol, cast

from msgspec import Struct

from toolpane.apps.awaits import Made, Watched, note
from toolpane.errors import ToolError
from toolpane.people import Site, User

if TYPE_CHECKING:
    import httpx2

    from toolpane.store.encryption.vault import Secrets
    from toolpane.store.storage import Storage


Progress = Callable[[float, float | None, str | None], None]


class Approved(Struct, frozen=True):
    """One person's approval of a call."""

    id: str
    email: str
    at: datetime
    comment: str
    # Whether they gave it on an earlier call, and let it stand.
    standing: bool = False

    @classmethod
    def of(cls, user_id: str, email: str, at: float, comment: str, *, standing: bool = False) -> Approved:
        return cls(user_id, email, datetime.fromtimestamp(at, UTC), comment, standing)


class Backing(Protocol):
    """The server's side of a context."""

    progress: Progress | None
    # The coroutines that the handler was given, and may not have awaited.
    made: list[Made]
    approved: tuple[Approved, ...]

    @property
    def call_id(self) -> str: ...

    @property
    def storage(self) -> Storage: ...

    @property
    def secrets(self) -> Secrets: ...

    def request(self, product: str, acting_as: str | None, path: str, **request: Any) -> Awaitable[httpx2.Response]: ...


class Context(Struct, frozen=True):
    user: User
    site: Site
    app: str
    _backing: Backing

    @property
    def call_id(self) -> str:
        """The call's id. It is the same when an approved call is run again, so it can be an idempotency key."""
        return self._backing.call_id

    @property
    def approvals(self) -> list[Approved]:
        """Who approved these values, in order. It is empty if the call needed nobody."""
        return list(self._backing.approved)

    @property
    def storage(self) -> Storage:
        """This app's key-value store in this site."""
        _require_async("storage")
        return cast("Storage", Watched(self._backing.storage, "storage", self._backing.made))

    @property
    def secrets(self) -> Secrets:
        """The secrets that an admin has set for this app in this site."""
        _require_async("secrets")
        return cast("Secrets", Watched(self._backing.secrets, "secrets", self._backing.made))

    def request(self, product: str, path: str, *, as_app: bool = False, **request: Any) -> Awaitable[httpx2.Response]:
        """Call a product's API as the user. `request` takes `method`, `params`, `headers`, `json` and `content`."""
        _require_async("request")
        sending = self._backing.request(product, "app" if as_app else "user", path, **request)
        return note(sending, "request", self._backing.made)

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Tell the caller how far the call has come. It never waits, and works from sync handlers too."""
        if self._backing.progress:
            self._backing.progress(done, total, message)


def _require_async(name: str) -> None:
    """Refuse a sync handler. It runs in a thread and cannot await, so what it asked for would never happen."""
    import asyncio  # `import toolpane` need not wait for it

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise ToolError(
            f"`context.{name}` does nothing in a plain `def`. Write `async def`, and `await` each call to it."
        ) from None
