"""Runs what an answer sets off, at most once: the approved call, or the ask's `on_action`."""

import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane.access import Access, Caller
from toolpane.calls.call import ApprovedCall, OnAction
from toolpane.calls.pipeline import Pipeline, UnknownTool
from toolpane.calls.results import Result, failure, text_block
from toolpane.errors import Forbidden, Refused
from toolpane.jobs.scheduler import Scheduler
from toolpane.people import User
from toolpane.store import asks, audit
from toolpane.store.ask_secrets import unmasked
from toolpane.store.asks import Ask
from toolpane.store.database.outages import Outage
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Job, Lease


class FollowUps:
    def __init__(self, vault: Vault, access: Access, calls: Pipeline, jobs: Scheduler) -> None:
        self._vault, self._database = vault, vault.database
        self._access, self._calls, self._jobs = access, calls, jobs

    def lease(self, connection: Connection, ask: Ask) -> Lease:
        return self._jobs.take(connection, Job("follow-up", ask.id))

    async def commit(self, change: Callable[..., tuple[Ask, Lease | None]], *arguments: Any) -> Ask:
        """Write a change to an ask, and start its follow-up if the change has leased that."""
        return await self._jobs.commit(lambda connection: change(connection, *arguments), self.run)

    async def run(self, lease: Lease) -> None:
        """Do the job `follow-up`. If a worker that has gone silent had started it, its ask becomes interrupted."""
        ask = await self._database.read(asks.get, lease.job.subject)
        if ask and ask.status == "running" and ask.started_at is None:
            await self._database.write(_finish, ask, lease, await self._call(ask, lease))
        else:
            await self._database.write(_interrupt, lease)

    def may_run_again(self, ask: Ask, user: User) -> bool:
        """Whether this person authorized an interrupted run or an approved call that failed, and still could."""
        has_failed = ask.status == "failed" and ask.is_approval and ask.runs > 0 and time.time() < ask.expires_at
        gave_answer = user.id == (ask.answerer_id or ask.caller_id)
        return (has_failed or ask.status == "interrupted") and gave_answer and self._access.may_answer(ask, user)

    async def run_again(self, ask: Ask, user: User) -> Ask:
        def restart(connection: Connection) -> tuple[Ask, Lease]:
            current = asks.required(asks.lock(connection, ask.id))
            if not self.may_run_again(current, user):
                raise Forbidden(
                    "Only an interrupted or a failed call can be run again, and only by whoever answered, "
                    "while they still may."
                )
            audit.append(connection, ask.record(user.email, "page", "run again"))
            return asks.change(connection, current, status="running", started_at=None, result=None), self.lease(
                connection, ask
            )

        return await self.commit(restart)

    async def caller_of(self, ask: Ask, door: str) -> Caller:
        """Get an ask's caller, with the rights that they have now."""
        if member := await self._access.member(ask.site_id, ask.caller_id):
            return Caller(*member, door, ask.external)
        raise Forbidden(f"{ask.caller_email} is no longer a member of the site.")

    async def _call(self, ask: Ask, lease: Lease) -> Result:
        await self._database.hear_others()  # a right that was taken away a moment ago is gone
        try:
            caller = await self.caller_of(ask, "follow-up")
            payload = await self._database.read(self._payload, ask)
        except Outage:
            raise
        except Refused as error:
            await self._calls.audit.commit(ask.record(ask.caller_email, "follow-up", "call", "refused", str(error)))
            return replace(failure(str(error)), has_run=False)
        try:
            kind = ApprovedCall if ask.is_approval else OnAction
            return await self._calls.perform(
                kind(caller, ask.app, ask.tool, payload, version=ask.version, ask=ask, lease=lease)
            )
        except UnknownTool as error:
            return replace(failure(str(error)), has_run=False)

    def _payload(self, connection: Connection, ask: Ask) -> dict[str, Any]:
        if ask.call:
            return unmasked(connection, self._vault, ask.id, ask.call.values, ask.call.secrets)
        answer = ask.answer
        assert answer
        return {
            "action": ask.action(answer),
            "dataModel": unmasked(connection, self._vault, ask.id, answer.data_model, answer.secrets),
            "state": ask.state,
            "answeredBy": answer.user_id and {"id": answer.user_id, "email": answer.email},
            "verified": answer.verified,
        }


def _interrupt(connection: Connection, lease: Lease) -> None:
    ask = asks.lock(connection, lease.job.subject)
    if lease.finish(connection) and ask and ask.status == "running":
        audit.append(connection, ask.record("Toolpane", "clock", "interrupt", "interrupted"))
        asks.change(connection, ask, status="interrupted")


def _finish(connection: Connection, before: Ask, lease: Lease, result: Result) -> None:
    if (ask := asks.lock(connection, before.id)) is None:
        return
    # A worker that was only slow has lost its lease, but the true outcome of its run replaces `interrupted`.
    if lease.finish(connection) or (ask.status == "interrupted" and ask.runs == before.runs + 1 and result.has_run):
        if ask.started_at is None:
            result = replace(result, content=[text_block(f"It did not run{' again' * bool(ask.runs)}. {result.text}")])
        kept = msgspec.to_builtins(replace(result, ask=None, surface=None if result.ask else result.surface))
        status = "failed" if result.is_error else "answered"
        asks.change(connection, ask, status=status, result=kept, next_id=result.ask and result.ask.id)
