"""The groups to which a site has limited an app and its tools."""

from collections.abc import Iterable

from msgspec import Struct
from sqlalchemy import Connection, delete, select

from toolpane.apps.model import AppModel
from toolpane.people import User
from toolpane.sites.authority import Actor, record_change
from toolpane.store.database import upsert
from toolpane.store.tables import allowed_groups, switches

# Its row's name, which no tool or endpoint can have.
_WHOLE_APP = "*"


class Allowed(Struct, frozen=True):
    """Who may use an app. A member of any one of the groups may, and with no groups every member may."""

    # For all that is not in `tools`, now or after an upgrade.
    app: tuple[str, ...]
    tools: dict[str, tuple[str, ...]]

    @property
    def named(self) -> set[str]:
        """Every group that makes a difference."""
        return set(self.app).union(*self.tools.values())

    def groups_for(self, name: str) -> tuple[str, ...]:
        return self.tools.get(name, self.app)

    def includes(self, user: User, name: str) -> bool:
        return not (groups := self.groups_for(name)) or any(each in user.groups for each in groups)


def in_words(groups: tuple[str, ...]) -> str:
    return f"the group{'s' * (len(groups) > 1)} {', '.join(f'`{each}`' for each in groups)}" if groups else "everyone"


def read_allowed(connection: Connection, site_id: str, app: str) -> Allowed:
    rows = connection.execute(select(allowed_groups).filter_by(site_id=site_id, app=app))
    found = dict(sorted((row.name, tuple(row.groups)) for row in rows))
    return Allowed(found.pop(_WHOLE_APP, ()), found)


def limit_app(connection: Connection, actor: Actor, site_id: str, app: str, groups: tuple[str, ...]) -> None:
    """Set the groups for all of an app, in place of any that single tools have. The caller checks the actor."""
    if read_allowed(connection, site_id, app) != Allowed(groups, {}):
        connection.execute(delete(allowed_groups).filter_by(site_id=site_id, app=app))
        if groups:
            upsert(connection, allowed_groups, site_id=site_id, app=app, name=_WHOLE_APP, groups=groups)
        record_change(connection, actor, "allow", site_id, app=app, detail=in_words(groups))


def limit_tools(
    connection: Connection, actor: Actor, site_id: str, app: str, names: Iterable[str], groups: tuple[str, ...]
) -> None:
    """Set the groups for some tools. Given the app's own, they follow the app again. The caller checks the actor."""
    before = read_allowed(connection, site_id, app)
    for name in (name for name in names if before.groups_for(name) != groups):
        key = {"site_id": site_id, "app": app, "name": name}
        if groups == before.app:
            connection.execute(delete(allowed_groups).filter_by(**key))
        else:
            upsert(connection, allowed_groups, **key, groups=groups)
        record_change(connection, actor, "allow", site_id, app=app, target=name, detail=in_words(groups))


def hand_on(connection: Connection, actor: Actor, site_id: str, app: AppModel) -> None:
    """Give each new tool the groups of one that has gone. It may be that one renamed, and agents need no exposure."""
    allowed, tools = read_allowed(connection, site_id, app.name), app.tools | app.agent_tools
    gone = [groups for name, groups in allowed.tools.items() if groups and name not in tools and "/" not in name]
    if gone:
        known = {*connection.scalars(select(switches.c.name).filter_by(site_id=site_id, app=app.name)), *allowed.tools}
        limit_tools(connection, actor, site_id, app.name, [name for name in tools if name not in known], gone[0])
