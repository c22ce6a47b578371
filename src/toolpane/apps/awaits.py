"""Notices a call to the context that a handler never awaits. Python would only warn, and the write would be lost."""

import sys
from collections.abc import Callable
from inspect import CORO_CREATED, getcoroutinestate
from pathlib import Path
from types import CoroutineType
from typing import Any, TypeVar

T = TypeVar("T")

# A coroutine, with the name of what made it and the file and line of that call.
Made = tuple["CoroutineType[Any, Any, Any]", str, str, int]

# `create_task(wait_for(...))` takes two turns of the loop to get to its coroutine.
_TURNS = 4


class Watched:
    """A part of the context, whose coroutines are noted in `made`."""

    def __init__(self, part: object, name: str, made: list[Made]) -> None:
        self._part, self._name, self._made = part, name, made

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._part, name)
        return lambda *given, **named: note(method(*given, **named), f"{self._name}.{name}", self._made)


def note(value: T, name: str, made: list[Made]) -> T:
    if isinstance(value, CoroutineType):
        while made and not _is_waiting(made[-1]):
            made.pop()
        handler = sys._getframe(2)
        made.append((value, name, handler.f_code.co_filename, handler.f_lineno))
    return value


async def forgotten(made: list[Made]) -> str | None:
    """The message for the author, if their handler has ended and left a coroutine that nothing has begun."""
    import asyncio  # `import toolpane` need not wait for it

    for _ in range(_TURNS):
        if not any(map(_is_waiting, made)):
            return None
        await asyncio.sleep(0)
    if not (lost := list(filter(_is_waiting, made))):
        return None
    for each in lost:
        each[0].close()
    name, file, line = lost[0][1:]
    return f"`context.{name}` was called without `await` at {Path(file).name}:{line}, so it did nothing. Add `await`."


def _is_waiting(made: Made) -> bool:
    return getcoroutinestate(made[0]) == CORO_CREATED
