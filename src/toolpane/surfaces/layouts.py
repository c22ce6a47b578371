"""Reads a list of components once, however often it comes: with other data, or at each step of an ask."""

from functools import lru_cache
from typing import Any

import msgspec

from toolpane.surfaces.tree import Tree

MAX_COMPONENTS = 100
MAX_BYTES = 10_000

_encode = msgspec.json.Encoder().encode


def tree_of(surface: Any) -> Tree:
    """The same as `Tree(surface)`. Its nodes may be shared, so they must not be changed."""
    # Any other surface has its data in its components, and is read once.
    recurs = type(surface) is dict and ("data_model" in surface or surface.get("wait_for_action"))
    if recurs and (layout := _layout_of(surface.get("components"))):
        return layout.filled(surface)
    return Tree(surface)


def _layout_of(components: Any) -> Tree | None:
    if type(components) is not list or len(components) > MAX_COMPONENTS:
        return None
    try:
        encoded = _encode(components)
    except (TypeError, ValueError, RecursionError):
        return None
    return _layout(encoded) if len(encoded) <= MAX_BYTES else None


@lru_cache(maxsize=256)
def _layout(encoded: bytes) -> Tree | None:
    """None where the data model has a say in which components are drawn."""
    tree = Tree({"components": msgspec.json.decode(encoded)})
    is_bound = (node.kind == "Tabs" or type(node.json.get("children")) is dict for node in tree.nodes)
    return None if any(is_bound) else tree
