"""`repeat` and `all`, compiled to closures."""

import asyncio
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any

from toolpane.automations.blocks import Action, LeaveRepeat, complete
from toolpane.automations.errors import AutomationError, Fatal, Fault
from toolpane.automations.expressions import Getter, compile_expression, compile_value
from toolpane.automations.frames import LOOP_NAMES, Frame, Run
from toolpane.automations.syntax import Repeat
from toolpane.automations.values import MISSING, NUMBERS, absent, kind, member, to_number, truthy

MAX_BATCH = 1_000
MAX_BRANCHES = 5_000


def compile_repeat(instruction: Repeat, body: Action) -> Action:
    on = instruction.on and compile_value(instruction.on)
    until = compile_expression(instruction.until) if instruction.until else None
    batch = instruction.batch and compile_expression(instruction.batch)

    async def repeat(frame: Frame) -> None:
        outer = [frame.values.get(name, MISSING) for name in LOOP_NAMES]
        turns = _turns(frame, _listed(on(frame)) if on else count(), *_bound(frame, until))
        try:
            with suppress(LeaveRepeat):
                await (_in_batches(frame, turns, body, batch(frame)) if batch else _in_turn(frame, turns, body))
        finally:
            for name, value in zip(LOOP_NAMES, outer, strict=True):
                frame.replace([name], value)

    return repeat


def compile_all(branches: list[Action]) -> Action:
    return lambda frame: _together(frame.run, [(branch, frame.fork()) for branch in branches])


def _listed(items: Any) -> list[Any]:
    if type(items) is not list and not absent(items):
        raise Fault(f"`on` must be a list, not {kind(items)}")
    return items or []


def _bound(frame: Frame, until: Getter | None) -> tuple[float, Getter | None]:
    """`until` is a count if it gives a number at the start, and otherwise a condition for each turn."""
    first = until(frame) if until else None
    if type(first) in NUMBERS or (type(first) is str and first.isdecimal()):
        return to_number(first), None
    return math.inf, until


def _turns(frame: Frame, items: Iterable[Any], limit: float, stop: Getter | None) -> Iterator[None]:
    """Sets `item` and `$index` for each turn."""
    for at, item in enumerate(items):
        frame.values["item"], frame.values["$index"] = item, at
        if frame.owned:
            frame.owned.pop("item", None)
            frame.owned.pop("$index", None)
        if not at < limit or (stop and truthy(stop(frame))):
            return
        frame.run.steps += 1
        yield


async def _in_turn(frame: Frame, turns: Iterator[None], body: Action) -> None:
    for _ in turns:
        if frame.run.is_due():
            await frame.pause()
        if (pending := body(frame)) is not None:
            await pending


async def _in_batches(frame: Frame, turns: Iterator[None], body: Action, options: Any) -> None:
    size, interval = to_number(member(options, "size") or 1), to_number(member(options, "interval") or 0)
    if not (1 <= size <= MAX_BATCH and interval >= 0):
        raise Fault(f"`batch` takes a `size` from 1 to {MAX_BATCH:,}, and an `interval` in milliseconds")
    seconds = 0.0
    while batch := [(body, frame.fork()) for _ in islice(turns, int(size))]:
        await frame.pause(seconds)
        await _together(frame.run, batch)
        seconds = interval / 1000


async def _together(run: Run, work: list[tuple[Action, Frame]]) -> None:
    """One failure does not stop the others. When all have ended, the gravest is raised."""
    if run.branches + len(work) > MAX_BRANCHES:
        run.branches = MAX_BRANCHES * 2  # The run is lost, so no branch that ends makes room for more.
        raise Fatal(f"the run is over the limit of {MAX_BRANCHES:,} branches at once")
    run.branches += len(work)
    ends = await asyncio.gather(*[_branch(*each) for each in work], return_exceptions=True)
    run.branches -= len(work)
    if failures := [end for end in ends if end is not None]:
        raise max(failures, key=_gravity)


async def _branch(action: Action, frame: Frame) -> None:
    if frame.run.is_due():
        await frame.pause()
    await complete(action, frame)


def _gravity(failure: BaseException) -> int:
    """A `break` must not hide an error, nor an error that `try` catches hide one that it does not."""
    fault = failure.fault if isinstance(failure, AutomationError) else failure
    return 2 if isinstance(fault, Fatal) else 1 if isinstance(fault, Fault) else 0
