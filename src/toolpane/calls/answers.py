"""The ways in which a pending ask ends. Whichever comes first wins."""

import time
from typing import Any

from sqlalchemy import Connection

from toolpane import surfaces
from toolpane.calls import follow_ups
from toolpane.calls.approvals import APPROVE
from toolpane.calls.asks import answerer_in_words, ask_url, may_answer
from toolpane.calls.core import Core
from toolpane.errors import Forbidden, Refused
from toolpane.people import User
from toolpane.store import asks as stored
from toolpane.store.asks import Answer, Ask, Status, record_of
from toolpane.store.audit import Record


async def answer(core: Core, ask: Ask, user: User, component_id: str, data_model: Any, *, verified: bool) -> Ask:
    """Record a person's answer. Returns the ask as it now stands, which may be with an earlier answer.

    Only the page door, which has seen a signed-in browser, may pass `verified`.
    """
    door = "page" if verified else "mcp"
    try:
        if not may_answer(core, ask, user):
            raise Forbidden(f"This must be answered by {answerer_in_words(ask)}, and not by its caller.")
        if ask.answered_by and not verified:
            raise Forbidden(f"This can be answered only on its page: {ask_url(core, ask.id)}")
    except Refused as error:
        core.audit.note(record_of(ask, user.email, door, "answer", "refused", str(error)))
        raise
    if ask.status != "pending":
        return ask
    checked = surfaces.check_answer(ask.surface, component_id, data_model)
    given = Answer(
        name=checked.name,
        component_id=checked.component_id,
        data_model=checked.data_model,
        at=time.time(),
        user_id=user.id,
        email=user.email,
        verified=verified,
    )
    return await record_answer(core, ask, given, door)


async def record_answer(core: Core, ask: Ask, given: Answer, door: str) -> Ask:
    if ask.expires_at <= given.at:
        return await expire(core, ask)
    lease = follow_ups.new_lease(core) if ask.on_action or (ask.is_approval and given.name == APPROVE) else {}
    trust = "verified" if given.verified else "relayed" if given.email else "automatic"
    detail = f"{given.name[:200]} (asked by {ask.caller_email})"
    record = record_of(ask, given.email or "Loader", door, "answer", trust, detail)
    changes = lease | {"answer": given, "answerer_id": given.user_id, "closed_at": given.at}
    ask = await core.database.write(_close, ask, "running" if lease else "answered", record, **changes)
    if lease and ask.lease == lease["lease"]:
        core.detach(follow_ups.run(core, ask))
    return ask


async def cancel(core: Core, ask: Ask, user: User, door: str) -> Ask:
    if user.id != ask.caller_id:
        raise Forbidden("Only its caller can cancel an ask.")
    return await core.database.write(_close, ask, "cancelled", record_of(ask, user.email, door, "cancel"))


async def expire(core: Core, ask: Ask) -> Ask:
    return await core.database.write(_close, ask, "expired", record_of(ask, "Toolpane", "clock", "expire"))


def _close(connection: Connection, ask: Ask, status: Status, record: Record, /, **changes: Any) -> Ask:
    """The ask as it now stands, which may be with an earlier end."""
    return stored.close(connection, ask, status, record, **changes) or stored.lock(connection, ask.id)
