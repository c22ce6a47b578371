"""Queues webhook messages and mail in the transaction that gives cause for them, so that a crash loses none."""

from sqlalchemy import Connection

from toolpane.notify import mail, webhooks
from toolpane.notify.events import Event
from toolpane.settings import Settings
from toolpane.store import asks
from toolpane.store.asks import Ask
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Lease


class Outbox:
    def __init__(self, settings: Settings, vault: Vault) -> None:
        self._vault, self._public_url = vault, settings.public_url
        # An author's machine has no accounts to write to.
        self.has_mail = bool(settings.smtp_url) and not vault.local

    def tell(self, connection: Connection, ask: Ask, event: Event, *, has_webhook: bool = True) -> Ask:
        """Queue what there is to say of a locked ask. A caller who knows that the site has no webhook saves a query."""
        hooks = webhooks.of_site(connection, self._vault, ask.site_id) if has_webhook else {}
        webhooks.queue(connection, hooks, ask, event, self._public_url)
        if is_mailed := self.has_mail and ask.answered_by is not None:
            mail.queue(connection, ask, event)
        tells_of_end = is_mailed or any("ask.closed" in each.events for each in hooks.values())
        return asks.change(connection, ask, tells_of_end=True) if tells_of_end and not ask.tells_of_end else ask

    async def tell_of_end(self, lease: Lease) -> None:
        """Do the job `ending`. Asks end in layers below this one, which only schedule it."""

        def tell(connection: Connection) -> None:
            ask = asks.lock(connection, lease.job.subject)
            if lease.finish(connection) and ask and not ask.is_open:
                self.tell(connection, ask, "ask.closed")

        await self._vault.database.write(tell)

    def mail_link(self, connection: Connection, link: mail.LinkMail) -> None:
        if self.has_mail:
            mail.queue_link(connection, self._vault, link, self._public_url)
