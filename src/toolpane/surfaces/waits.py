"""The Loaders of a surface, whose clocks and polls are the server's to keep."""

from typing import Any

from msgspec import Struct

from toolpane.surfaces.bindings import member
from toolpane.surfaces.tree import Node, Tree
from toolpane.surfaces.values import items, words

# The keys of a surface that stay on the server.
OUR_KEYS = ("on_action", "state", "answered_by")


class LoaderSpec(Struct, frozen=True):
    """A Loader that can end its ask, and when it does."""

    id: str
    action: str
    # Seconds. None when there is a `poll`, which wins.
    timeout: float | None
    # As written: whoever polls must check that it is a path of the app.
    poll: str | None
    interval: float


def loaders(surface: Any) -> list[LoaderSpec]:
    # Most surfaces have none, and that shows without a tree.
    components = items(member(surface, "components"))
    if not any(member(each, "component") == "Loader" for each in components):
        return []
    tree = Tree(surface)
    return [spec for node in tree.nodes if (spec := loader_spec(node, tree.model))]


def loader_spec(node: Node, model: Any) -> LoaderSpec | None:
    if node.kind != "Loader" or node.id is None or node.action is None:
        return None
    poll = node.get("poll", model)
    poll = "…" if isinstance(poll, dict | list) else words(poll) or None
    timeout = None if poll else node.number("timeout", model)
    interval = max(1.0, float(node.number("interval", model) or 0))
    return LoaderSpec(node.id, node.action, None if timeout is None else max(0.0, float(timeout)), poll, interval)
