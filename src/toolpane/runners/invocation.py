"""One run of a handler: for whom it runs, and what of the server it can reach."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from secrets import token_hex
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from toolpane.apps.awaits import Made
from toolpane.apps.context import Approved, Context, Progress
from toolpane.apps.model import AppModel, Handler
from toolpane.egress import Egress
from toolpane.installs.allowed import Allowed
from toolpane.people import Site, User
from toolpane.runners.products import Products
from toolpane.store.encryption.signing import Signer
from toolpane.store.encryption.vault import Secrets, Vault
from toolpane.store.storage import Storage

if TYPE_CHECKING:
    import httpx2


class Services(Struct, frozen=True):
    """What the server lends to every run."""

    vault: Vault
    egress: Egress
    signer: Signer
    products: Products


class Invocation(Struct):
    """Runners work with this. An app's own code gets only its `context`."""

    user: User
    site: Site
    app: AppModel
    version: str
    services: Services
    # Starts `(name, handler, payload)` as an errand: in the background, as this user, on this version.
    start_errand: Callable[[str, Handler, dict[str, Any]], None]
    progress: Progress | None
    # The tools for which an admin requires an approval.
    approvals: Collection[str]
    allowed: Allowed | None
    made: list[Made] = []
    # That of its ask, if it follows from one.
    id: str | None = None
    approved: tuple[Approved, ...] = ()

    @property
    def call_id(self) -> str:
        self.id = self.id or token_hex(12)
        return self.id

    def about_call(self) -> dict[str, Any]:
        """Give the call's id and approvals as code in other languages gets them."""
        return {"callId": self.call_id, "approvals": msgspec.to_builtins(list(self.approved))}

    @property
    def denied(self) -> list[str]:
        """The tools that the site has limited to groups which this user is not in."""
        return [name for name in self.app.tools if not self.allowed.includes(self.user, name)] if self.allowed else []

    @property
    def context(self) -> Context:
        return Context(self.user, self.site, self.app.name, self)

    @property
    def storage(self) -> Storage:
        return Storage(self.services.vault.database, self.site.id, self.app.name)

    @property
    def secrets(self) -> Secrets:
        return self.services.vault.of_app(self.site.id, self.app.name)

    def request(self, product: str, acting_as: str | None, path: str, **request: Any) -> Awaitable[httpx2.Response]:
        return self.services.products.request(self.user, self.site, self.app, product, acting_as, path, **request)
