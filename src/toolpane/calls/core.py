"""What every door shares within one worker."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from toolpane.access import Access, Caller, Installation
from toolpane.access.local import LocalAccess
from toolpane.access.product_requests import request_product
from toolpane.access.stored import StoredAccess
from toolpane.apps.context import Services
from toolpane.apps.model import Tool
from toolpane.calls.deadlines import Deadlines
from toolpane.calls.limits import ERRAND_SECONDS, RateLimit, Streams
from toolpane.egress import Egress
from toolpane.errors import Unavailable
from toolpane.installs.versions import Versions
from toolpane.runners.dispatch import Runners
from toolpane.settings import Settings
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.store.audit import Audit, Record
from toolpane.store.database import Database
from toolpane.store.database.signals import EVERYTHING
from toolpane.store.encryption.keys import Keys
from toolpane.store.encryption.signing import Signer
from toolpane.store.encryption.vault import Vault

log = logging.getLogger("toolpane")


class Core:
    def __init__(self, settings: Settings, database: Database, versions: Versions, access: Access, keys: Keys) -> None:
        self.settings = settings
        self.database = database
        self.versions = versions
        self.access = access
        self.public_url = settings.public_url.rstrip("/")
        # One user, who is the app's author: no sign-in, no rate limit, and errors in full.
        self.local = isinstance(access, LocalAccess)
        self.vault = Vault(database, keys, local=self.local)
        self.egress = Egress(None if self.local else settings.allow_hosts)
        to_product = partial(request_product, lambda: self.public_url)
        self.services = Services(database, self.vault, self.egress, Signer(self.vault), to_product)
        self.audit = Audit(database)
        self.runners = Runners(settings)
        database.signals.listen(ACCESS_CHANGED, self.runners.node.forget_secrets)
        self.deadlines = Deadlines(settings.call_seconds)
        self.errand_deadlines = Deadlines(ERRAND_SECONDS)
        self.errands: Counter[tuple[str, str]] = Counter()
        self.rate = RateLimit(settings.calls_per_minute)
        self.streams = Streams()
        # The records of calls that the metrics have yet to count.
        self.finished: deque[Record] = deque(maxlen=0 if self.local else 200_000)
        # Tools that Toolpane adds to every app.
        self.own_tools: dict[str, Tool] = {}
        # Presents an agent's remote server, whose name has a colon, as an installation.
        self.find_remote: Callable[[Caller, str], Awaitable[Installation]] | None = None
        # What the layers above must close, once all work has ended.
        self.closing = AsyncExitStack()
        self.detached: set[asyncio.Task[Any]] = set()
        # Once set, waits and streams end early.
        self.stopping = False

    @property
    def key(self) -> str:
        """The one to sign with. It changes when the operator rotates it."""
        return self.vault.key

    @property
    def stored(self) -> StoredAccess:
        """The access of `serve`, for the doors that only it has."""
        assert isinstance(self.access, StoredAccess)
        return self.access

    def detach(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run work that must go on after its request has ended."""
        task = asyncio.create_task(work)
        self.detached.add(task)
        task.add_done_callback(self._finished)
        return task

    def begin_stop(self) -> None:
        self.stopping = True
        self.database.signals.deliver([EVERYTHING])

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.detached.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed: %s", error, exc_info=None if isinstance(error, Unavailable) else error)
