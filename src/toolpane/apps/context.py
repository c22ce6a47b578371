"""What a handler knows about its call, and what it can reach."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from toolpane.apps.awaits import Made, Watched, note
from toolpane.errors import ToolError
from toolpane.people import Site, User

if TYPE_CHECKING:
    import httpx2

    from toolpane.apps.model import AppModel, Handler
    from toolpane.egress import Egress
    from toolpane.store.database import Database
    from toolpane.store.encryption.signing import Signer
    from toolpane.store.encryption.vault import Secrets, Vault
    from toolpane.store.storage import Storage


Progress = Callable[[float, float | None, str | None], None]


class Services(Struct, frozen=True):
    """What the server lends to every context. Handlers reach it only through the context's own methods."""

    database: Database
    vault: Vault
    egress: Egress
    signer: Signer
    # Takes `(context, product, acting_as, path, **request)`.
    request_product: Callable[..., Awaitable[httpx2.Response]]


class Context(Struct, frozen=True):
    user: User
    site: Site
    app: str
    _model: AppModel
    _version: str
    _services: Services
    # Starts `(name, handler, payload)` as an errand: in the background, as this user, on this version.
    _leave_running: Callable[[str, Handler, dict[str, Any]], None]
    _progress: Progress | None = None
    # The tools and endpoints for which an admin requires an approval.
    _approvals: Collection[str] = ()
    # The coroutines that the handler was given, and may not have awaited.
    _made: list[Made] = []

    @property
    def storage(self) -> Storage:
        """This app's key-value store in this site."""
        # Imported here so that `import toolpane` does not load the database layer.
        from toolpane.store.storage import Storage

        _require_async("storage")
        return cast(Storage, Watched(Storage(self._services.database, self.site.id, self.app), "storage", self._made))

    @property
    def secrets(self) -> Secrets:
        """The secrets that an admin has set for this app in this site."""
        _require_async("secrets")
        return cast("Secrets", Watched(self._services.vault.of(self.site.id, self.app), "secrets", self._made))

    def request(self, product: str, path: str, *, as_app: bool = False, **request: Any) -> Awaitable[httpx2.Response]:
        """Call a product's API as the user. `request` takes `method`, `params`, `headers`, `json` and `content`."""
        _require_async("request")
        sending = self._services.request_product(self, product, "app" if as_app else "user", path, **request)
        return note(sending, "request", self._made)

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Tell the caller how far the call has come. It never waits, and works from sync handlers too."""
        if self._progress:
            self._progress(done, total, message)


def _require_async(name: str) -> None:
    """A sync handler runs in a thread and cannot await, so what it asked for would never happen."""
    import asyncio  # `import toolpane` need not wait for it

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        raise ToolError(
            f"`context.{name}` does nothing in a plain `def`. Write `async def`, and `await` each call to it."
        ) from None
