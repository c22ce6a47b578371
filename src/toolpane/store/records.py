"""The record of a held call. It is apart from `asks` so that loading an app does not import the database layer."""

from typing import Any

from msgspec import Struct

# The keys and indexes that lead to a value.
ValuePath = tuple[str | int, ...]


class CallRecord(Struct, frozen=True):
    """The values that the handler of a held call will get."""

    # After every default, conversion and validator, under the names of the listed schema.
    values: dict[str, Any]
    # What a default filled in. No path lies inside another of its list.
    defaulted: list[ValuePath] = []
    # What is masked while the record is stored. A path may lead to any JSON but null.
    secrets: list[ValuePath] = []
    # By argument, what its JSON stands for: Python types, or a server's long numbers. None for a call held in format
    # 0002, which has the arguments as they were sent.
    types: dict[str, Any] | None = None
    # The name of each member of an enum whose value is not text, and so says little by itself.
    enum_names: list[tuple[ValuePath, str]] = []
