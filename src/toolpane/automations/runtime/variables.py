"""Variables whose values act as copies, and are only copied when they change.

Values are shared freely and never changed, except for the lists and mappings that a write has just
copied. `owned` is the tree of their keys. Those change in place, which keeps appending linear, until
a read hands them to someone else.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from msgspec import Struct

from toolpane.automations.errors import Fault
from toolpane.automations.language.values import (
    CONTAINERS,
    ITEM_SIZE,
    MISSING,
    absent,
    check_size,
    index,
    kind,
    member,
    size_of,
)

Owned = dict[str, "Owned"]
Keys = Sequence[str]


class Position(str):
    """A key that was written as an index, so that a parent made for it is a list."""


class Variables(Struct):
    values: dict[str, Any]
    owned: Owned

    def share(self, keys: Keys) -> None:
        """Note that the value at the keys has another holder, so that the next write copies it."""
        owned: Owned | None = self.owned
        for key in keys[:-1]:
            owned = owned and owned.get(key)
        if owned:
            owned.pop(keys[-1], None)

    def find(self, keys: Keys) -> Any:
        return reduce(member, keys, self.values)

    def replace(self, keys: Keys, value: Any) -> None:
        parent, owned = self._parent(keys)
        owned.pop(keys[-1], None)
        _put(parent, keys[-1], value)

    def push(self, keys: Keys, value: Any) -> None:
        parent, owned = self._parent(keys)
        found = member(parent, keys[-1])
        if type(found) is not list and not absent(found):
            raise Fault(f"only a list can be added to, and this is {kind(found)}")
        _own(parent, owned, keys[-1], list).append(None if value is MISSING else value)

    def merge(self, keys: Keys, value: Any) -> None:
        if value is not MISSING:
            size_of(value)
            _merge(*self._parent(keys), keys[-1], value)

    def delete(self, keys: Keys, value: Any = None) -> None:
        holder = self.find(keys[:-1])
        if member(holder, keys[-1]) is MISSING or isinstance(holder, str):
            return
        parent, owned = self._parent(keys)
        if type(parent) is list:
            del parent[_position(keys[-1])]
            owned.clear()
        else:
            self.replace(keys, MISSING)

    def _parent(self, keys: Keys) -> tuple[Any, Owned]:
        parent, owned = self.values, self.owned
        for at in range(len(keys) - 1):
            parent = _own(parent, owned, keys[at], list if type(keys[at + 1]) is Position else dict)
            owned = owned[keys[at]]
        return parent, owned


WRITES = {"delete": Variables.delete, "replace": Variables.replace, "merge": Variables.merge, "push": Variables.push}


def _own(parent: Any, owned: Owned, key: str, make: type) -> Any:
    child = member(parent, key)
    if key not in owned:
        child = child.copy() if type(child) in CONTAINERS else make()
        _put(parent, key, child)
        owned[key] = {}
    return child


def _put(parent: Any, key: str, value: Any) -> None:
    if type(parent) is list:
        position = _position(key)
        check_size(position * ITEM_SIZE)
        parent += [None] * (position + 1 - len(parent))
        parent[position] = None if value is MISSING else value
    elif value is MISSING:
        parent.pop(key, None)
    else:
        parent[str(key)] = value


def _position(key: str) -> int:
    if (position := index(key)) is None:
        raise Fault("the key of a list must be a whole number, from 0")
    return position


def _merge(parent: Any, owned: Owned, key: str, value: Any) -> None:
    found = member(parent, key)
    if type(found) is dict and type(value) is dict:
        found = _own(parent, owned, key, dict)
        for inner, item in value.items():
            _merge(found, owned[key], inner, item)
    elif type(found) is list and type(value) is list:
        check_size((len(found) + len(value)) * ITEM_SIZE)
        _own(parent, owned, key, list).extend(value)
    else:
        owned.pop(key, None)
        _put(parent, key, value)
