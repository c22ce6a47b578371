"""Opens asks: an approval for a call that must wait, and a question for a result that does."""

import hashlib
import secrets
import time
from typing import Any

import msgspec
from sqlalchemy import Connection

from toolpane import surfaces
from toolpane.access import Access, Installation, mark_if_stranded
from toolpane.approval import Approval, Approver
from toolpane.apps.model import PythonHandler, Tool
from toolpane.calls.approval_surface import approval_surface
from toolpane.calls.call import Call, FollowUp, Poll
from toolpane.calls.results import Result, Terms, text_block
from toolpane.errors import Refused, TooMany
from toolpane.installs.versions import Versions
from toolpane.notify import webhooks
from toolpane.settings import Settings
from toolpane.store import asks
from toolpane.store.asks import Ask
from toolpane.store.database import Database
from toolpane.store.jobs import Job, schedule

MAX_PENDING = 10_000

_REPLACED = "The same call was made again after the app or its approval rule had changed, so this one did not run."


class AskOpener:
    def __init__(self, settings: Settings, database: Database, access: Access, versions: Versions) -> None:
        self._settings, self._database, self._access, self._versions = settings, database, access, versions

    async def hold(
        self,
        call: Call,
        installation: Installation,
        tool: Tool,
        arguments: dict[str, Any],
        stages: tuple[Approval, ...],
    ) -> Result:
        """Hold a call for approval. While the same call is already held, this returns that ask."""
        if isinstance(tool.handler, PythonHandler) and tool.handler.precheck:
            tool.handler.precheck(arguments)
        caller = call.caller
        same = [caller.site.id, caller.user.id, caller.external, call.app, tool.name, arguments, call.conversation_id]
        fingerprint = hashlib.sha256(msgspec.json.encode(same, order="sorted")).hexdigest()
        held = Result([text_block(f"`{tool.name}` has not run: it needs approval.")])
        held.surface = approval_surface(tool, arguments)
        terms = {"arguments": arguments, "stages": stages, "answered_by": stages[0].by, "fingerprint": fingerprint}
        held.ask = await self._open(call, installation, held, kind="approval", **terms)
        return held

    async def open(self, call: Call, installation: Installation, result: Result, terms: Terms) -> Ask:
        """Store the surface of a result that waits for an answer."""
        answered_by = Approver.parse(terms.answered_by) if terms.answered_by else None
        fields = {"on_action": terms.on_action, "state": terms.state, "answered_by": answered_by}
        return await self._open(call, installation, result, kind="question", **fields)

    async def _open(self, call: Call, installation: Installation, result: Result, **fields: Any) -> Ask:
        if isinstance(call, Poll):
            raise Refused(f"A Loader cannot poll `{call.name}`, since it waits for a person.")
        caller, surface, now = call.caller, result.surface or {}, time.time()
        ask = Ask(
            # In order of time, so that asks which share a commit also share the pages of their indexes.
            id=(ask_id := f"{int(now):08x}{secrets.token_hex(8)}"),
            chain_id=call.ask.chain_id if isinstance(call, FollowUp) else ask_id,
            site_id=caller.site.id,
            app=call.app,
            version=installation.version,
            tool=call.name,
            caller_id=caller.user.id,
            caller_email=caller.user.email,
            external=caller.external,
            conversation_id=call.conversation_id,
            title=(surfaces.title(surface) or call.name).replace("\0", ""),
            created_at=now,
            expires_at=now + self._settings.ask_days * 86_400,
            surface=surface,
            content=result.content,
            **fields,
        )
        if ask.needs_server:
            await self._versions.keep(ask.version)
        added = await self._database.write(self._add, ask, _loader_jobs(ask), installation.has_webhook)
        return await mark_if_stranded(self._access, added)

    def _add(self, connection: Connection, ask: Ask, jobs: dict[Job, float], has_webhook: bool) -> Ask:
        if ask.fingerprint and (same := asks.lock_same_call(connection, ask.fingerprint)):
            if same.expires_at <= ask.created_at:
                asks.expire(connection, same)
            elif same.version == ask.version and [each.by for each in same.stages] == [each.by for each in ask.stages]:
                return same
            else:
                asks.cancel(connection, same, "Toolpane", "clock", _REPLACED)
        if asks.count_pending(connection, ask.caller_id) >= MAX_PENDING:
            raise TooMany(f"You have {MAX_PENDING:,} pending asks, which is the limit. Answer or cancel some.")
        asks.add(connection, ask)
        for job, seconds in jobs.items():
            schedule(connection, job, seconds)
        if has_webhook:
            webhooks.tell_of(connection, ask, self._settings.public_url)
        return ask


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
