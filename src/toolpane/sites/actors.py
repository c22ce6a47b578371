"""Who makes a change, and the record that every change leaves."""

import time

from msgspec import Struct
from sqlalchemy import Connection

from toolpane.sites.access import ACCESS_CHANGED
from toolpane.store import audit
from toolpane.store.signals import announce


class Actor(Struct, frozen=True):
    """A signed-in person, or the operator at the command line."""

    id: str
    email: str
    door: str
    is_org_admin: bool = False
    # When all that they grant must end, if it rests on a single sign-on.
    until: float | None = None


OPERATOR = Actor("", "operator", "cli", is_org_admin=True)


def record_change(
    connection: Connection,
    actor: Actor,
    event: str,
    site_id: str | None = None,
    *,
    app: str | None = None,
    version: str | None = None,
    target: str | None = None,
    detail: str | None = None,
) -> None:
    """Audit a change to who may do what, and make every worker drop what it has cached."""
    where = (app, version, target)
    audit.append(connection, audit.Record(time.time(), site_id, actor.email, actor.door, event, *where, detail=detail))
    announce(connection, ACCESS_CHANGED)
