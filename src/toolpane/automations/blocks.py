"""Lists of instructions, run in order.

An action returns `None` when it is done, or something to await when it is not. So an instruction that
waits is just an `async def`, and a block only becomes a coroutine once one of its instructions does.
"""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from toolpane.automations.errors import FAULTS, AutomationError
from toolpane.automations.frames import Frame, Step
from toolpane.automations.syntax import Instruction

Action = Callable[[Frame], Awaitable[None] | None]


class Leave(Exception):
    """A `break` on its way out. It may carry the output."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


class LeaveRepeat(Leave):
    pass


class LeaveAutomation(Leave):
    pass


class LeaveAll(Leave):
    pass


def block(actions: list[tuple[Instruction, Action]]) -> Action:
    count = len(actions)

    def run_block(frame: Frame) -> Awaitable[None] | None:
        run, rest = frame.run, iter(actions)
        run.steps += count
        if run.trace is not None:
            return _finish(frame, rest)
        try:
            for instruction, action in rest:
                if (pending := action(frame)) is not None:
                    return _resume(frame, instruction, pending, rest)
        except FAULTS as fault:
            raise AutomationError(instruction.place, instruction.keyword, fault) from None
        return None

    return run_block


async def complete(action: Action, frame: Frame) -> None:
    if (pending := action(frame)) is not None:
        await pending


async def _resume(
    frame: Frame,
    instruction: Instruction,
    pending: Awaitable[None],
    rest: Iterator[tuple[Instruction, Action]],
) -> None:
    try:
        await pending
    except FAULTS as fault:
        raise AutomationError(instruction.place, instruction.keyword, fault) from None
    await _finish(frame, rest)


async def _finish(frame: Frame, rest: Iterator[tuple[Instruction, Action]]) -> None:
    trace = frame.run.trace
    for instruction, action in rest:
        if trace is not None:
            frame.step = Step(instruction.place, frame.automation.slug, instruction.keyword, {})
            trace.append(frame.step)
        try:
            if (pending := action(frame)) is not None:
                await pending
        except FAULTS as fault:
            raise AutomationError(instruction.place, instruction.keyword, fault) from None
