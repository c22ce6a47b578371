"""Bindings, and the JSON Pointers (RFC 6901) with which they read and write a data model."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NotRequired, TypedDict

Steps = tuple[str, ...]

MAX_STEPS = 64
# A write past the end of a list pads it with nulls, as in the renderer, but only this far.
MAX_PADDING = 100


class Binding(TypedDict):
    """A prop's value that is read from the data model."""

    path: str
    default: NotRequired[Any]


def is_binding(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("path"), str)


def steps(path: str) -> Steps | None:
    """Returns the keys of a JSON Pointer, or None for what is not one."""
    found = path.split("/")
    if found.pop(0) or len(found) > MAX_STEPS:
        return None
    return tuple([step.replace("~1", "/").replace("~0", "~") for step in found] if "~" in path else found)


_short_steps = lru_cache(maxsize=1024)(steps)


def pointer(path: Iterable[str]) -> str:
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in path)


def bound_to(value: Any) -> Steps | None:
    return steps(value["path"]) if is_binding(value) else None


def member(parent: Any, step: str, missing: Any = None) -> Any:
    if isinstance(parent, dict):
        return parent.get(step, missing)
    if isinstance(parent, list) and (index := _index(step)) is not None and index < len(parent):
        return parent[index]
    return missing


def read(model: Any, path: Steps) -> Any:
    for step in path:
        model = model.get(step) if type(model) is dict else member(model, step)
    return model


def resolve(value: Any, model: Any) -> Any:
    if not isinstance(value, dict) or not isinstance(written := value.get("path"), str):
        return value
    path = _short_steps(written) if len(written) < 100 else steps(written)
    found = None if path is None else read(model, path)
    return value.get("default") if found is None else found


class Draft:
    """A data model with changes. It copies only the containers that a write passes through."""

    def __init__(self, model: dict[str, Any]) -> None:
        self.model = dict(model)
        self._copies: dict[int, Any] = {}

    def write(self, path: Steps, value: Any) -> None:
        parent: Any = self.model
        for step in path[:-1]:
            child = member(parent, step)
            if id(child) not in self._copies:
                child = child.copy() if isinstance(child, dict | list) else {}
                self._copies[id(child)] = child
                _put(parent, step, child)
            parent = child
        _put(parent, path[-1], value)


def _put(parent: Any, step: str, value: Any) -> None:
    if isinstance(parent, dict):
        parent[step] = value
    elif (index := _index(step)) is not None and index <= len(parent) + MAX_PADDING:
        parent.extend([None] * (index + 1 - len(parent)))
        parent[index] = value


def _index(step: str) -> int | None:
    plain = step.isascii() and step.isdigit() and len(step) < 10 and (step == "0" or step[0] != "0")
    return int(step) if plain else None
