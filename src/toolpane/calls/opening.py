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
from toolpane.approval import CALLER, Approver, Stage
from toolpane.apps.arguments import Values
from toolpane.calls.approval_surface import approval_surface
from toolpane.calls.call import Call, FollowUp, Poll
from toolpane.calls.results import Result, Terms, text_block
from toolpane.calls.stages import Screening
from toolpane.errors import Refused, TooMany
from toolpane.installs import standing
from toolpane.installs.standing import Standing
from toolpane.installs.versions import Versions
from toolpane.notify.outbox import Outbox
from toolpane.settings import Settings
from toolpane.store import ask_secrets, asks
from toolpane.store.asks import Ask, Briefing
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
        self._outbox = Outbox(settings, vault)

    async def standing_for(self, call: Call, screening: Screening, stages: tuple[Stage, ...]) -> tuple[Standing, ...]:
        """Find standing approvals that pass all of a call's stages. With fewer, it is asked in full."""
        caller, tool, database = call.caller, screening.values.tool, self._vault.database
        if not all(stage.standing for stage in stages) or call.confirmation(tool):
            return ()
        called = (caller.site.id, caller.user.id, call.app, screening.installation.version, tool.name)
        if given := await database.read(standing.for_call, *called):
            await database.hear_others()  # someone just taken out of a group no longer speaks for it
        used: dict[str, Standing] = {}
        for stage in stages:
            found = [each for each in given if each.rule_id == stage.rule_id]
            if self._access.author and found:  # the one local user stands for everyone
                used[found[0].id] = found[0]
                continue
            found = [each for each in found if each.giver_id not in used and await is_in_force(self._access, each)]
            if len(found) < stage.count:
                return ()
            used |= {each.giver_id: each for each in found[: stage.count]}
        return tuple(used.values())

    async def hold(
        self, call: Call, screening: Screening, stages: tuple[Stage, ...], briefings: tuple[Briefing, ...]
    ) -> Result:
        """Hold a call for approval. While the same call is already held, this returns that ask."""
        caller, values, tool = call.caller, screening.values, screening.values.tool
        same = [
            caller.site.id,
            caller.user.id,
            caller.external,
            call.app,
            tool.name,
            values.arguments,
            call.conversation_id,
        ]
        identity = jsontext.encode_sorted(same)
        # Large arguments take long to record, and would hold up the event loop.
        record, secrets, surface = (
            await asyncio.to_thread(_shown, values, stages) if len(identity) > 20_000 else _shown(values, stages)
        )
        # However they were spelt, and through whichever door.
        sent = {name: each for name, each in values.record().values.items() if (name,) not in record.defaulted}
        held = Result([text_block(f"`{tool.name}` has not run: it needs approval.")], surface=surface)
        held.ask = await self._open(
            call,
            screening.installation,
            held,
            secrets,
            kind="approval",
            fingerprint=self._digest(identity, is_secret=bool(secrets)),
            call_hash=self._call_hash(call, sent, is_secret=bool(secrets)),
            call=record,
            stages=stages,
            answered_by=stages[0].by,
            briefings=briefings or None,
        )
        held.surface = held.ask.surface  # if that ask was there already, an edit or a default may differ
        return held

    async def open(self, call: Call, installation: Installation, result: Result, terms: Terms) -> Ask:
        """Store the surface of a result that waits for an answer.

        If the same call already waits for a second person, the result becomes that ask's.
        """
        answered_by = Approver.parse(terms.answered_by) if terms.answered_by else None
        fields = {"on_action": terms.on_action, "state": terms.state, "answered_by": answered_by}
        if answered_by not in (None, CALLER):
            fields["call_hash"] = self._call_hash(call, ["question", terms.answered_by, call.identity], is_secret=True)
            same = [fields["call_hash"], call.caller.external, call.conversation_id]
            fields["fingerprint"] = self._digest(jsontext.encode(same), is_secret=False)
        ask = await self._open(call, installation, result, [], kind="question", **fields)
        if ask.surface is not result.surface and ask.fingerprint:
            result.content, result.surface, result.structured, result.wrapped = ask.content, ask.surface, None, False
        return ask

    def _call_hash(self, call: Call, values: Any, *, is_secret: bool) -> str:
        identity = jsontext.encode_sorted([call.caller.site.id, call.caller.user.id, call.app, call.name, values])
        return self._digest(identity, is_secret=is_secret)

    def _digest(self, identity: bytes, *, is_secret: bool) -> str:
        # A plain hash would let whoever reads the database guess at a short secret.
        if is_secret:
            return hmac.digest(self._vault.key.encode(), identity, "sha256").hex()
        return hashlib.sha256(identity).hexdigest()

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
        if ask.stages and (seconds := ask.stages[0].expires):
            ask = replace(ask, expires_at=now + seconds)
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
            elif same.version == ask.version and _first_demands(same) == _first_demands(ask):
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
        if ask.stages and any(ask.stages[0].times):
            asks.set_clocks(connection, ask)
        return self._outbox.tell(connection, ask, "ask.opened", has_webhook=has_webhook)


async def is_in_force(access: Access, given: Standing) -> bool:
    """Whether the giver of a standing approval could still approve under its rule."""
    member = await access.member(given.site_id, given.giver_id)
    return bool(access.author or (member and given.approver.includes(member[0], given.caller_id)))


def _first_demands(ask: Ask) -> list[tuple[Approver, int]]:
    """List whose approvals an ask needed for the values as they were asked."""
    return [(each.by, each.count) for each in (ask.edits[0].stages if ask.edits else ask.stages)]


def _shown(call: Values, stages: tuple[Stage, ...]) -> tuple[CallRecord, list[Any], dict[str, Any]]:
    """Record a call. Returns the record with its secrets masked, those secrets, and what the approver is shown."""
    record = call.record()
    values, secrets = ask_secrets.split(record.values, record.secrets)
    return (masked := replace(record, values=values)), secrets, approval_surface(call.tool, masked, stages)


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
