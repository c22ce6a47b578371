"""Puts one worker's parts together, for its doors to use."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import astuple, replace

from toolpane.access import Access
from toolpane.access.local import LocalAccess
from toolpane.accounts.passkeys import RelyingParty
from toolpane.asks.lifecycle import Asks
from toolpane.asks.loaders import run_loader
from toolpane.asks.reminders import remind
from toolpane.asks.tools import builtin_tools
from toolpane.calls.call import BuiltinCall, Call
from toolpane.calls.pipeline import Pipeline
from toolpane.calls.results import Result
from toolpane.egress import Egress
from toolpane.installs.versions import Versions
from toolpane.jobs.scheduler import Scheduler
from toolpane.jobs.watch import Watches
from toolpane.notify import webhooks
from toolpane.notify.mail import Mailer
from toolpane.notify.outbox import Outbox
from toolpane.runners.invocation import Services
from toolpane.runners.products import Products
from toolpane.settings import Settings
from toolpane.store.database import Database
from toolpane.store.encryption.keys import Keys
from toolpane.store.encryption.signing import Signer
from toolpane.store.encryption.vault import Vault
from toolpane.store.server_metadata import KEY_ID, PUBLIC_URL, get_metadata
from toolpane.upstream.pins import Pins

LOCAL_DRAIN_SECONDS = 10


class Core:
    def __init__(self, settings: Settings, vault: Vault, versions: Versions, access: Access) -> None:
        self.settings, self.database, self.vault = settings, vault.database, vault
        self.versions, self.access, self.public_url = versions, access, settings.public_url
        self.egress = Egress(None if vault.local else settings.allow_hosts)
        self.jobs = Scheduler(self.database, settings.lease_seconds)
        self.outbox = Outbox(settings, vault)
        self.watches = Watches(self.database.signals)
        services = Services(vault, self.egress, Signer(vault), Products(vault, self.egress, settings.public_url))
        self.calls = Pipeline(settings, services, access, versions, self.jobs)
        self.pins = Pins(self.database, versions, self.calls.gateway)
        self.asks = Asks(settings, vault, access, self.calls, self.jobs, self.watches)
        self.builtin_tools = builtin_tools(self.asks)

    @property
    def relying_party(self) -> RelyingParty:
        return RelyingParty(self.public_url, self.vault.key)

    def perform(self, call: Call) -> Awaitable[Result]:
        """Perform a client's call, which may name one of the tools that Toolpane adds to every app."""
        tool = self.builtin_tools.get(call.name)
        return self.calls.perform(BuiltinCall(*astuple(call), tool=tool) if tool else call)

    def take_jobs(self) -> None:
        """Take on the work that any worker has scheduled or left. A command that soon exits must not."""
        self.jobs.handle("follow-up", self.asks.follow_ups.run)
        self.jobs.handle("timeout", partial(run_loader, self.asks, self.calls))
        self.jobs.handle("poll", partial(run_loader, self.asks, self.calls))
        self.jobs.handle("remind", partial(remind, self.database, self.outbox))
        self.jobs.handle("escalate", partial(remind, self.database, self.outbox))
        self.jobs.handle("delivery", partial(webhooks.deliver, self.vault, self.egress))
        self.jobs.handle("ending", self.outbox.tell_of_end)
        mailer = Mailer(self.settings, self.vault)
        self.jobs.handle("mail", mailer.send)
        self.jobs.handle("link mail", mailer.send)
        self.jobs.handle("calls", self.calls.journal.interrupt)
        self.jobs.every(1, self.asks.expire_overdue)

    def begin_stop(self) -> None:
        """Take on no more jobs, and end waits and streams early."""
        self.jobs.stopping = True
        self.watches.stop()


@asynccontextmanager
async def open_core(
    settings: Settings, folder: Path, make_access: Callable[[Database, Versions], Access], database_url: str = ""
) -> AsyncIterator[Core]:
    """Open the data in a folder. On leaving, the work under way gets time to end."""
    async with AsyncExitStack() as stack:
        stack.callback((database := Database(folder, database_url)).close)
        last_served_at = await database.read(get_metadata, PUBLIC_URL)
        url = settings.public_url or last_served_at or "http://127.0.0.1:8000"
        versions = Versions(database, folder / "versions")
        access = make_access(database, versions)
        has_key = await database.read(get_metadata, KEY_ID)
        keys = Keys(folder, settings.secret_key, settings.next_secret_key, may_create=not has_key)
        vault = Vault(database, keys, local=isinstance(access, LocalAccess))
        core = Core(replace(settings, public_url=url.rstrip("/")), vault, versions, access)
        stack.push_async_callback(core.egress.close)
        stack.push_async_callback(core.calls.close)
        # A server gives a follow-up as long as any call may take, since cutting it off needs a person to repair.
        stack.push_async_callback(core.jobs.close, LOCAL_DRAIN_SECONDS if access.author else settings.call_seconds + 5)
        stack.callback(core.begin_stop)
        yield core
