"""The host of an automation: what one invocation lets it reach."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from toolpane.apps.model import AutomationHandler
from toolpane.people import Anonymous
from toolpane.runners.code import run_function, run_javascript
from toolpane.runners.fetch import send
from toolpane.runners.invocation import Invocation
from toolpane.runners.node.runner import Node
from toolpane.runners.threads import Threads
from toolpane.store.encryption.vault import Secrets
from toolpane.store.events import Events
from toolpane.store.storage import Storage, is_key

if TYPE_CHECKING:
    from toolpane.automations import Program
    from toolpane.automations.host import Function, Request, Response


class CallHost(Struct):
    invocation: Invocation
    _threads: Threads
    _node: Node

    @property
    def is_anonymous(self) -> bool:
        return isinstance(self.invocation.user, Anonymous)

    @property
    def session_id(self) -> str:
        name = f"{self.invocation.site.id}:{self._holder('session')}"
        return (uuid.uuid4() if self.is_anonymous else uuid.uuid5(uuid.NAMESPACE_URL, name)).hex

    async def recall(self, scope: str, key: str | None) -> dict[str, Any]:
        if key is None:
            return await self._storage(scope).query()
        return {key: await self._storage(scope).get(key)} if is_key(key) else {}

    async def remember(
        self, scope: str, key: str, change: Callable[[Any], Any], ttl: Callable[[Any], float | None]
    ) -> None:
        await self._storage(scope).update(key, change, ttl=ttl)

    async def secret(self, name: str) -> str | None:
        return await self.invocation.secrets.get(name)

    async def kept_secret(self, scope: str, name: str) -> Any:
        return await self.invocation.services.vault.database.read(self._kept(scope).read_json, name)

    async def keep_secret(self, scope: str, name: str, value: Any, ttl: float | None) -> None:
        if value is None:
            await self._kept(scope).delete(name)
        else:
            await self.invocation.services.vault.database.write(self._kept(scope).write_json, name, value, ttl)

    async def fetch(self, request: Request) -> Response:
        return await send(self.invocation.services.egress, request)

    async def publish(self, event: Any) -> int:
        return await self._events.publish(event)

    async def last_event(self) -> int:
        return await self._events.last()

    async def events_after(self, number: int, seconds: float) -> dict[int, Any]:
        return await self._events.after(number, seconds)

    def start(self, program: Program, slug: str, variables: dict[str, Any]) -> None:
        self.invocation.start_errand(slug, AutomationHandler(program, slug, "variables"), variables)

    async def run_code(self, function: Function, parameters: dict[str, Any], printed: list[str]) -> Any:
        if not function.compiled:
            return await run_javascript(self._node, self.invocation, function, parameters, printed)
        return await run_function(self._threads, self.invocation, function, parameters, printed)

    @property
    def _events(self) -> Events:
        return Events(self.invocation.services.vault, self.invocation.site.id, self.invocation.app.name)

    def _storage(self, scope: str) -> Storage:
        return Storage(self.invocation.services.vault.database, self.invocation.site.id, self._holder(scope))

    def _kept(self, scope: str) -> Secrets:
        return self.invocation.services.vault.of(self.invocation.site.id, self._holder(scope))

    def _holder(self, scope: str) -> str:
        """No app's name has a colon, so `context.storage` and `context.secrets` never reach these."""
        app, user = self.invocation.app.name, self.invocation.user
        return f"{app}:{scope}:{user.id}" if scope in ("user", "session") else f"{app}:{scope}"
