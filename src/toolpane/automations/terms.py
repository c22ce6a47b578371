"""A surface's `on_action`, `state` and `answered_by` count only where the workspace's own files write them.

A run notes each value that its files put under one of these keys. Without that, a tool that shows a
surface from its arguments would let a model choose what runs next, and who must say so.
"""

from collections.abc import Iterator
from typing import Any

from toolpane.errors import ToolError

TERMS = ("on_action", "state", "answered_by")

# A key and a value written under it. Or, with a third part, JSON of the workspace's own in which to look
# for that key or, with `None`, for all three.
Written = tuple[str | None, Any, Any]


def without_foreign_terms(result: Any, written: list[Written]) -> Any:
    if type(result) is not dict or type(surface := result.get("__surface")) is not dict:
        return result
    if surface.keys().isdisjoint(TERMS):
        return result
    keys = [key for key in TERMS if key in surface]
    if not (foreign := [key for key in keys if surface[key] not in _values(key, written)]):
        return result
    # Dropping only some could leave an `on_action` without the `answered_by` that guards it.
    if foreign != keys:
        raise ToolError(f"The surface's `{foreign[0]}` must be written, whole, by the workspace's own files.")
    return result | {"__surface": {key: value for key, value in surface.items() if key not in TERMS}}


def _values(key: str, written: list[Written]) -> Iterator[Any]:
    searched = set()
    for name, value, source in written:
        if source is None and name == key:
            yield value
        elif name in (key, None) and id(source) not in searched:
            searched.add(id(source))
            yield from _within(source, key)


def _within(source: Any, key: str) -> Iterator[Any]:
    if type(source) is dict and key in source:
        yield source[key]
    for item in source.values() if type(source) is dict else source if type(source) is list else ():
        yield from _within(item, key)
