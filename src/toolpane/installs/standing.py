"""Standing approvals: an approver's leave for one caller to pass one rule of one tool, for a time, without asking."""

import time
from secrets import token_hex

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select

from toolpane.approval import Approver
from toolpane.errors import NotFound
from toolpane.jsontext import iso
from toolpane.sites.authority import Actor, record
from toolpane.store import audit
from toolpane.store.asks import Ask, Decision
from toolpane.store.tables import members
from toolpane.store.tables import standing_approvals as table


class Standing(Struct, frozen=True, kw_only=True):
    id: str
    site_id: str
    app: str
    version: str
    tool: str
    rule_id: str
    why: str
    approver: Approver
    caller_id: str
    caller_email: str
    giver_id: str
    giver_email: str
    comment: str
    ask_id: str
    created_at: float
    expires_at: float


def give(connection: Connection, ask: Ask, decision: Decision, seconds: int) -> None:
    """Let an approval stand for the rule of the ask's present stage, in place of the same person's earlier one."""
    stage = ask.stages[ask.stage]
    same = {"site_id": ask.site_id, "app": ask.app, "tool": ask.tool, "caller_id": ask.caller_id}
    same |= {"rule_id": stage.rule_id, "giver_id": decision.user_id}
    connection.execute(delete(table).filter_by(**same))
    given = Standing(
        **same,
        id=token_hex(6),
        version=ask.version,
        why=stage.why,
        approver=stage.by,
        caller_email=ask.caller_email,
        giver_email=decision.email,
        comment=decision.comment,
        ask_id=ask.id,
        created_at=decision.at,
        expires_at=decision.at + seconds,
    )
    connection.execute(insert(table), asdict(given))
    detail = f"{given.id} for {ask.caller_email} until {iso(given.expires_at)}"
    audit.append(connection, ask.record(decision.email, "page", "give standing approval", detail=detail))


def for_call(connection: Connection, site_id: str, caller_id: str, app: str, version: str, tool: str) -> list[Standing]:
    mine = (table.c.site_id == site_id) & (table.c.caller_id == caller_id)
    return _unexpired(connection, mine & (table.c.app == app) & (table.c.version == version) & (table.c.tool == tool))


def list_standing(connection: Connection, actor: Actor, site_id: str | None = None) -> list[Standing]:
    """List those that an actor gave, has, or administers."""
    return _unexpired(connection, _concerning(actor), *([table.c.site_id == site_id] if site_id else []))


def revoke(connection: Connection, actor: Actor, standing_id: str) -> None:
    """End one. Its giver, its caller and an admin of its site may."""
    if not (standing_id.isalnum() and end(connection, actor, _concerning(actor), table.c.id == standing_id)):
        raise NotFound("No such standing approval. It may have expired, or been revoked already.")


def end_for_app(connection: Connection, actor: Actor, site_id: str, app: str, tool: str | None = None) -> None:
    """End all for an app whose code has changed, or for a tool whose rules have."""
    ours = (table.c.site_id == site_id) & (table.c.app == app)
    end(connection, actor, ours, *([table.c.tool == tool] if tool else []))


def end(connection: Connection, actor: Actor, *which: ColumnElement[bool]) -> int:
    for each in (found := _unexpired(connection, *which)):
        connection.execute(delete(table).filter_by(id=each.id))
        detail = f"{each.id}, from {each.giver_email} for {each.caller_email}"
        record(connection, actor, "end standing approval", each.site_id, app=each.app, target=each.tool, detail=detail)
    return len(found)


def _concerning(actor: Actor) -> ColumnElement[bool]:
    if actor.is_org_admin:
        return table.c.id.is_not(None)
    administered = select(members.c.site_id).filter_by(user_id=actor.id, role="admin")
    return or_(table.c.caller_id == actor.id, table.c.giver_id == actor.id, table.c.site_id.in_(administered))


def _unexpired(connection: Connection, *which: ColumnElement[bool]) -> list[Standing]:
    query = select(table).where(table.c.expires_at > time.time(), *which).order_by(table.c.created_at.desc())
    return [msgspec.convert(row, Standing, from_attributes=True) for row in connection.execute(query)]
