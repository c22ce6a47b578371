"""Opens asks: an approval for a call that must wait, and a question for a result that does."""

import asyncio
import hashlib
import hmac
import time
from secrets import token_hex
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane import jsontext, surfaces
from toolpane.access import Access, Installation, mark_if_stranded
from toolpane.approval import Approver, Stage
from toolpane.apps.arguments import Values
from toolpane.calls.approval_surface import approval_surface
from toolpane.calls.call import Call, FollowUp, Poll
from toolpane.calls.results import Result, Terms, text_block
from toolpane.calls.stages import Screening
from toolpane.errors import Refused, TooMany
from toolpane.installs.versions import Versions
from toolpane.notify import webhooks
from toolpane.settings import Settings
from toolpane.store import ask_secrets, asks
from toolpane.store.asks import Ask
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Job, schedule
from toolpane.store.records import CallRecord

# For one caller.
MAX_PENDING = 10_000
MAX_PENDING_BYTES = 100_000_000

_REPLACED = "The same call was made again after the app or its approval rule had changed, so this one did not run."


class AskOpener:
    def __init__(self, settings: Settings, vault: Vault, access: Access, versions: Versions) -> None:
        self._settings, self._vault, self._access, self._versions = settings, vault, access, versions

    async def hold(self, call: Call, screening: Screening, stages: tuple[Stage, ...]) -> Result:
        """Hold a call for approval. While the same call is already held, this returns that ask."""
        caller, installation, values = call.caller, screening.installation, screening.values
        tool, arguments = values.tool, values.arguments
        same = [caller.site.id, caller.user.id, caller.external, call.app, tool.name, arguments, call.conversation_id]
        identity = jsontext.encode_sorted(same)
        # Large arguments take long to record, and would hold up the event loop.
        record, secrets, surface = await asyncio.to_thread(_shown, values) if len(identity) > 20_000 else _shown(values)
        # A plain hash would let whoever reads the database guess at a short secret.
        digest = (
            hmac.digest(self._vault.key.encode(), identity, "sha256") if secrets else hashlib.sha256(identity).digest()
        )
        held = Result([text_block(f"`{tool.name}` has not run: it needs approval.")], surface=surface)
        terms = {"call": record, "stages": stages, "answered_by": stages[0].by}
        held.ask = await self._open(
            call, installation, held, secrets, kind="approval", fingerprint=digest.hex(), **terms
        )
        held.surface = held.ask.surface  # if that ask was there already, a default such as the time may differ
        return held

    async def open(self, call: Call, installation: Installation, result: Result, terms: Terms) -> Ask:
        """Store the surface of a result that waits for an answer."""
        answered_by = Approver.parse(terms.answered_by) if terms.answered_by else None
        fields = {"on_action": terms.on_action, "state": terms.state, "answered_by": answered_by}
        return await self._open(call, installation, result, [], kind="question", **fields)

    async def _open(
        self, call: Call, installation: Installation, result: Result, secrets: list[Any], /, **fields: Any
    ) -> Ask:
        if isinstance(call, Poll):
            raise Refused(f"A Loader cannot poll `{call.name}`, since it waits for a person.")
        caller, surface, now = call.caller, result.surface or {}, time.time()
        ask = Ask(
            # In order of time, so that asks which share a commit also share the pages of their indexes.
            id=(ask_id := f"{int(now):08x}{token_hex(8)}"),
            chain_id=call.ask.chain_id if isinstance(call, FollowUp) else ask_id,
            site_id=caller.site.id,
            app=call.app,
            version=installation.version,
            tool=call.name,
            caller_id=caller.user.id,
            caller_email=caller.user.email,
            external=caller.external,
            conversation_id=call.conversation_id,
            client=call.ask.client if isinstance(call, FollowUp) else caller.client,
            agent=call.ask.agent if isinstance(call, FollowUp) else caller.agent,
            title=(surfaces.title(surface) or call.name).replace("\0", ""),
            created_at=now,
            expires_at=now + self._settings.ask_days * 86_400,
            surface=surface,
            content=result.content,
            size=len(jsontext.encode([surface, result.content, fields])),
            **fields,
        )
        if ask.needs_server:
            await self._versions.keep(ask.version)
        added = await self._vault.database.write(self._add, ask, secrets, _loader_jobs(ask), installation.has_webhook)
        return await mark_if_stranded(self._access, added)

    def _add(
        self, connection: Connection, ask: Ask, secrets: list[Any], jobs: dict[Job, float], has_webhook: bool
    ) -> Ask:
        if ask.fingerprint and (same := asks.lock_same_call(connection, ask.fingerprint)):
            if same.expires_at <= ask.created_at:
                asks.expire(connection, same)
            elif same.version == ask.version and [each.by for each in same.stages] == [each.by for each in ask.stages]:
                return same
            else:
                asks.cancel(connection, same, "Toolpane", "clock", _REPLACED)
        count, size = asks.count_pending(connection, ask.caller_id)
        if size + ask.size > MAX_PENDING_BYTES:
            raise TooMany(
                f"Your pending asks would hold over the limit of {MAX_PENDING_BYTES:,} bytes. Answer or cancel some."
            )
        if count >= MAX_PENDING:
            raise TooMany(f"You have {MAX_PENDING:,} pending asks, which is the limit. Answer or cancel some.")
        asks.add(connection, ask)
        ask_secrets.keep(connection, self._vault, ask.id, secrets)
        for job, seconds in jobs.items():
            schedule(connection, job, seconds)
        if has_webhook:
            webhooks.tell_of(connection, ask, self._settings.public_url)
        return ask


def _shown(call: Values) -> tuple[CallRecord, list[Any], dict[str, Any]]:
    """Record a call. Returns the record with its secrets masked, those secrets, and what the approver is shown."""
    record = call.record()
    values, secrets = ask_secrets.split(record.values, record.secrets)
    return (masked := replace(record, values=values)), secrets, approval_surface(call.tool, masked)


def loaders_of(ask: Ask) -> list[surfaces.LoaderSpec]:
    """List the Loaders that can end an ask. None can where a person must answer."""
    found = [] if ask.answered_by else surfaces.loaders(ask.surface)
    return [loader for loader in found if loader.poll or loader.timeout is not None]


def _loader_jobs(ask: Ask) -> dict[Job, float]:
    """Give an ask's first timeout, and the polls of one that a conversation waits for. Other polls need a watcher."""
    loaders = loaders_of(ask)
    jobs = {Job("poll", ask.id, each.id): 0.0 for each in loaders if each.poll and ask.conversation_id}
    if timeouts := [each.timeout or 0 for each in loaders if not each.poll]:
        jobs[Job("timeout", ask.id)] = min(timeouts)
    return jobs
