"""Runs what an answer sets off, at most once, under a lease that outlives no worker."""

import asyncio
import logging
import secrets
import time
from typing import Any

import msgspec
from sqlalchemy import Connection

from toolpane.access import Caller
from toolpane.calls.call import Call
from toolpane.calls.core import Core
from toolpane.calls.outcomes import action_of
from toolpane.calls.path import perform
from toolpane.calls.results import Result, failure
from toolpane.errors import Forbidden
from toolpane.people import User
from toolpane.store import asks as stored
from toolpane.store import audit
from toolpane.store.asks import Ask, record_of
from toolpane.store.database.outages import Outage

log = logging.getLogger("toolpane")


def new_lease(core: Core) -> dict[str, Any]:
    return {"lease": secrets.token_hex(8), "due_at": time.time() + core.settings.lease_seconds}


async def run(core: Core, ask: Ask) -> None:
    """Follow up an ask whose lease this worker has just taken."""
    # The start is on disk before anything runs, so a crash can never pass for work not yet begun.
    if not await core.database.write(_while_leased, ask, started_at=time.time()):
        return
    renewing = asyncio.create_task(_renew(core, ask))
    try:
        result = await _call_as_caller(core, ask)
        await core.database.write(_finish, ask, result)
    finally:
        renewing.cancel()


async def take_over(core: Core, ask: Ask) -> None:
    """Deal with an ask whose worker has gone silent."""

    def claim(connection: Connection) -> Ask | None:
        current = stored.lock(connection, ask.id)
        if current.status != "running" or (current.due_at or 0) > time.time():
            return None
        if current.started_at is None:
            return stored.change(connection, current, **new_lease(core))
        audit.append(connection, record_of(ask, "Toolpane", "clock", "interrupt"))
        stored.change(connection, current, status="interrupted", due_at=None)
        return None

    if claimed := await core.database.write(claim):
        core.detach(run(core, claimed))


def may_run_again(ask: Ask, user: User) -> bool:
    """A second run needs the say of whoever authorized the first."""
    return ask.status == "interrupted" and user.id == (ask.answerer_id or ask.caller_id)


async def run_again(core: Core, ask: Ask, user: User) -> Ask:
    def claim(connection: Connection) -> Ask:
        current = stored.lock(connection, ask.id)
        if not may_run_again(current, user):
            raise Forbidden("Only an interrupted call can be run again, and only by the person who answered.")
        audit.append(connection, record_of(ask, user.email, "page", "run again"))
        return stored.change(connection, current, status="running", started_at=None, **new_lease(core))

    claimed = await core.database.write(claim)
    core.detach(run(core, claimed))
    return claimed


async def caller_of(core: Core, ask: Ask, door: str) -> Caller | None:
    """The ask's caller, with the rights that they have now."""
    member = await core.access.member(ask.site_id, ask.caller_id)
    return Caller(*member, door, ask.external) if member else None


async def _call_as_caller(core: Core, ask: Ask) -> Result:
    await core.database.hear_others()  # a right that was taken away a moment ago is gone
    if caller := await caller_of(core, ask, "follow-up"):
        payload = _on_action_payload(ask) if ask.arguments is None else ask.arguments
        result = await perform(core, Call(caller, ask.app, ask.tool, payload, follows=ask))
        return failure(f"It did not run. {result.text}") if result.status in (403, 404) else result
    reason = f"{ask.caller_email} is no longer a member of the site."
    await core.audit.commit(record_of(ask, ask.caller_email, "follow-up", "call", "refused", reason))
    return failure(f"It did not run. {reason}")


def _on_action_payload(ask: Ask) -> dict[str, Any]:
    answer = ask.answer
    assert answer
    return {
        "action": action_of(ask, answer),
        "dataModel": msgspec.to_builtins(answer.data_model),
        "state": ask.state,
        "answeredBy": answer.user_id and {"id": answer.user_id, "email": answer.email},
        "verified": answer.verified,
    }


async def _renew(core: Core, ask: Ask) -> None:
    while True:
        await asyncio.sleep(core.settings.lease_seconds / 3)
        try:
            await core.database.write(_while_leased, ask, due_at=time.time() + core.settings.lease_seconds)
        except Outage as outage:
            outage.report()
        except Exception:
            log.exception("Could not renew the lease of ask %s", ask.id)


def _while_leased(connection: Connection, ask: Ask, /, **changes: Any) -> bool:
    current = stored.lock(connection, ask.id)
    if leased := current.lease == ask.lease and current.status == "running":
        stored.change(connection, current, **changes)
    return leased


def _finish(connection: Connection, ask: Ask, result: Result) -> None:
    # A worker that was only slow still holds its lease, and the true outcome replaces `interrupted`.
    if (current := stored.lock(connection, ask.id)).lease == ask.lease:
        kept = msgspec.structs.replace(result, ask=None, surface=None if result.ask else result.surface)
        stored.change(
            connection,
            current,
            status="failed" if result.is_error else "answered",
            result=msgspec.to_builtins(kept),
            next_id=result.ask and result.ask.id,
            due_at=None,
        )
