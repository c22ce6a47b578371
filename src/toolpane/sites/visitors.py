"""The people who chat through an agent's widget. They count in a site for as long as that widget is on."""

import time

from sqlalchemy import Connection, delete, select

from toolpane.people import Site, Visitor
from toolpane.store.asks import cancel_pending
from toolpane.store.database import upsert
from toolpane.store.tables import asks, sites, visitors, widgets


def admit_visitor(connection: Connection, site_id: str, agent_id: str, name: str) -> str:
    """Record that a widget's host vouches for one of its users, and return their id."""
    # Apps keep data under a user's id, so it is the same for the same visitor even after this row has been deleted.
    visitor_id = f"visitor:{agent_id}:{name}"
    upsert(connection, visitors, id=visitor_id, site_id=site_id, agent_id=agent_id, name=name, seen_at=time.time())
    return visitor_id


def find_visitor(connection: Connection, site_id: str, user_id: str) -> tuple[Visitor, Site] | None:
    joined = visitors.join(sites).join(widgets, widgets.c.agent_id == visitors.c.agent_id)
    query = select(visitors.c.name, visitors.c.agent_id, widgets.c.tools, sites.c.slug).select_from(joined)
    if not (row := connection.execute(query.where(visitors.c.id == user_id, sites.c.id == site_id)).first()):
        return None
    visitor = Visitor(user_id, f"visitor {row.name}", "member", agent_id=row.agent_id, tools=frozenset(row.tools))
    return visitor, Site(site_id, row.slug)


def remove_widget(connection: Connection, actor: str, door: str, agent_id: str) -> bool:
    """Turn a widget off, and cancel its visitors' pending asks. Returns whether it was on."""
    theirs = asks.c.caller_id.in_(select(visitors.c.id).filter_by(agent_id=agent_id))
    cancel_pending(connection, actor, door, "The widget was turned off, so nothing ran.", theirs)
    return connection.execute(delete(widgets).filter_by(agent_id=agent_id)).rowcount == 1
