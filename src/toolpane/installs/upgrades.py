"""What changes for a site when another version of an app starts to serve it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, select

from toolpane.approval import Approval
from toolpane.apps.model import AppModel, Tool
from toolpane.apps.rules import rule_in_words
from toolpane.errors import Refused
from toolpane.installs.installations import list_installed, switchable
from toolpane.installs.library import list_versions, load_version, version_named
from toolpane.installs.versions import Versions
from toolpane.store.database import Database
from toolpane.store.tables import install_history, switches


class ToolChange(Struct, frozen=True):
    name: str
    is_exposed: bool
    differences: list[str]


class Upgrade(Struct, frozen=True):
    """A change of the version that serves a site. A roll back is one too."""

    old_version: str
    new_version: str
    is_roll_back: bool
    # Whether the site has had the new version, and went back from it.
    undoes_roll_back: bool
    app: AppModel
    # The tools and endpoints that run the new code for outside clients at once.
    live: list[str]
    # False if the old version no longer loads, and what follows is therefore empty.
    is_compared: bool = False
    tools: tuple[ToolChange, ...] = ()
    added_scopes: tuple[str, ...] = ()
    dropped_scopes: tuple[str, ...] = ()


async def preview(
    database: Database, stored: Versions, site_id: str, app: str, product: str, version: str | None
) -> Upgrade | None:
    """Say what putting a version in a product would do. None for a first install, or if the same version serves on."""
    digest = await database.read(version_named, app, version)
    order = [each.version for each in await database.scan(list_versions, app)]
    installed = [each for each in await database.read(list_installed, site_id) if each.app == app]
    new_version = min([digest, *(each.version for each in installed if each.product != product)], key=order.index)
    if not installed or (old_version := installed[0].version) == new_version:
        return None
    is_roll_back = order.index(new_version) > order.index(old_version)
    undoes = not is_roll_back and await database.read(_has_had, site_id, app, new_version)
    new, exposed = await load_version(stored, new_version), await database.read(_exposed, site_id, app)
    known = old_version, new_version, is_roll_back, undoes, new, [name for name in new.targets if name in exposed]
    try:
        old = await load_version(stored, old_version)
    except Refused:
        return Upgrade(*known)
    before, after = switchable(old), switchable(new)
    tools = tuple(
        ToolChange(name, name in exposed, differences)
        for name in after | before
        if (differences := list(_differences(before.get(name), after.get(name))))
    )
    added, dropped = set(new.scopes) - set(old.scopes), set(old.scopes) - set(new.scopes)
    return Upgrade(*known, True, tools, tuple(sorted(added)), tuple(sorted(dropped)))


def _has_had(connection: Connection, site_id: str, app: str, version: str) -> bool:
    query = select(install_history).filter_by(site_id=site_id, app=app, version=version).limit(1)
    return connection.execute(query).first() is not None


def _exposed(connection: Connection, site_id: str, app: str) -> set[str]:
    return set(connection.scalars(select(switches.c.name).filter_by(site_id=site_id, app=app, exposed=True)))


def _differences(old: Tool | None, new: Tool | None) -> Iterator[str]:
    if not old or not new:
        yield "New. It starts hidden." if new else "Removed."
        return
    if old.verb != new.verb:
        yield f"Its verb changes from {old.verb} to {new.verb}."
    if (was := _approvers(old)) != (now := _approvers(new)):
        yield f"The approval that the app requires changes from {was} to {now}."
    if old.input.listed != new.input.listed:
        yield from list(_argument_differences(old.input.listed, new.input.listed)) or ["Its input schema changes."]
    if old.output_schema != new.output_schema:
        yield "Its output schema changes."
    if old.description != new.description:
        yield "Its description changes."


def _approvers(tool: Tool) -> str:
    words = (f"`{rule.by}`" if rule == Approval(rule.by) else f"“{rule_in_words(rule)}”" for rule in tool.approval)
    return " and ".join(words) or "none"


def _argument_differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    before, after = old["properties"], new["properties"]
    for name in after | before:
        was_required, is_required = name in old.get("required", ()), name in new.get("required", ())
        need = "required" if is_required else "optional"
        if name not in after:
            yield f"The argument `{name}` is removed."
        elif name not in before:
            yield f"The argument `{name}` is new, and {need}."
        elif was_required != is_required:
            yield f"The argument `{name}` becomes {need}."
        elif before[name] != after[name]:
            yield f"The schema of the argument `{name}` changes."
