"""What a site loses when another version of an app comes to serve it, or none."""

from sqlalchemy import Connection, delete, select, update

from toolpane.apps.model import AppModel, Tool
from toolpane.sites.actors import Actor, record_change
from toolpane.sites.library import list_versions
from toolpane.sites.stored import serving
from toolpane.sites.versions import ROLLED_BACK
from toolpane.store import asks as stored_asks
from toolpane.store.agent_tables import widgets
from toolpane.store.database import insert_new
from toolpane.store.tables import asks, switches


def switchable(app: AppModel) -> dict[str, Tool]:
    """Its tools and endpoints, and the actions that only its agents list."""
    return app.targets | app.agent_tools


def cancel_later_asks(connection: Connection, actor: Actor, site_id: str, app: str) -> int:
    """An answer runs code of the version that asked, and none later than the one that serves may run."""
    order, served = [each.version for each in list_versions(connection, app)], serving(connection, site_id, app)
    withdrawn = order[: order.index(served.version)] if served else []
    query = select(asks.c.id).filter_by(site_id=site_id, status="pending").where(asks.c.version.in_(withdrawn))
    count = 0
    for ask_id in connection.scalars(query.order_by(asks.c.id)).all() if withdrawn else ():
        ask = stored_asks.lock(connection, ask_id)
        record = stored_asks.record_of(ask, actor.email, actor.door, "cancel", detail="rolled back")
        if (ask.is_approval or ask.on_action) and stored_asks.cancel(connection, ask, record, ROLLED_BACK):
            count += 1
    return count


def hide_what_is_gone(connection: Connection, actor: Actor, site_id: str, app: str, model: AppModel | None) -> None:
    """So a tool that comes back starts hidden, as a new one does. An approval stays: dropping it would widen access."""
    gone = switches.c.name.not_in(list(model.targets) if model else [])
    connection.execute(
        update(switches).filter_by(site_id=site_id, app=app).where(gone), {"exposed": False, "public": False}
    )
    if model:
        _hand_on_approval(connection, actor, site_id, model)
    _trim_widgets(connection, actor, site_id, app, model)


def _hand_on_approval(connection: Connection, actor: Actor, site_id: str, app: AppModel) -> None:
    """A new tool, which has no row yet, may be one that was renamed. Agents need no exposure to call it."""
    ours, gone = {"site_id": site_id, "app": app.name}, switches.c.name.not_in(switchable(app))
    connection.execute(delete(switches).filter_by(**ours, approval=None).where(gone))
    # The caller's own approval is the weakest.
    left = select(switches.c.approval).filter_by(**ours).where(gone)
    approver = connection.scalar(left.order_by(switches.c.approval == "caller", switches.c.name).limit(1))
    for name in app.tools | app.agent_tools:
        if (
            insert_new(connection, switches, **ours, name=name, exposed=False, public=False, approval=approver)
            and approver
        ):
            record_change(connection, actor, "set approval", site_id, app=app.name, target=name, detail=approver)


def _trim_widgets(connection: Connection, actor: Actor, site_id: str, app: str, model: AppModel | None) -> None:
    """A widget loses the tools that have gone. It goes with an agent of the app, whose id is `SITE.KEY.APP`."""
    for agent_id, ticked in connection.execute(
        select(widgets.c.agent_id, widgets.c.tools).filter_by(site_id=site_id)
    ).all():
        key, _, declared_by = agent_id.partition(".")[2].partition(".")
        owner = model.agents.get(key) if model and declared_by == app else model
        gone = [each for each in ticked if each.startswith(f"{app}/")]
        gone = [each for each in gone if not owner or each.partition("/")[2] not in owner.tools]
        if declared_by == app and not owner:
            connection.execute(delete(widgets).filter_by(agent_id=agent_id))
            record_change(connection, actor, "remove widget", site_id, app=app, target=key, detail=agent_id)
        elif gone:
            kept = [each for each in ticked if each not in gone]
            connection.execute(update(widgets).filter_by(agent_id=agent_id).values(tools=kept))
            record_change(connection, actor, "change widget", site_id, app=app, detail=agent_id)
