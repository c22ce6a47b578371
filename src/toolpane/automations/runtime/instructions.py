"""Compiles instructions and whole automations to closures.

An instruction that waits is just an `async def`, and a block only becomes a coroutine once one of them does.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any, NoReturn

from toolpane.automations.errors import FAULTS, AutomationError, Fatal, Fault, as_fault
from toolpane.automations.language import syntax
from toolpane.automations.language.syntax import Automation, Instruction, own_nodes
from toolpane.automations.language.values import MISSING, NUMBERS, member, of_type, size_of, to_number, truthy
from toolpane.automations.runtime.assignments import Action, compile_assign, compile_delete, compile_load
from toolpane.automations.runtime.expressions import Getter, compile_expression, compile_text, compile_value
from toolpane.automations.runtime.host_calls import emit
from toolpane.automations.runtime.runs import LOOP_NAMES, MAX_DEPTH, Frame, Run, Step
from toolpane.problems import did_you_mean

MAX_BATCH = 1_000
MAX_BRANCHES = 5_000


class Leave(Exception):
    """Raised by `break`, with the output if it gives one."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


class _LeaveRepeat(Leave):
    """Ends the nearest `repeat`."""


class _LeaveAutomation(Leave):
    """Ends the current automation."""


class _LeaveAll(Leave):
    """Ends the run, unless a `try` catches it."""


_LEAVES = {"repeat": _LeaveRepeat, "automation": _LeaveAutomation, "all": _LeaveAll}


class Routine:
    """A compiled automation. It looks up those that it calls in `routines`, which may fill up later."""

    def __init__(self, automation: Automation, routines: dict[str, Routine]) -> None:
        self.automation = automation
        self.body = _block(automation.body, routines)
        if load := compile_load([automation.output]):
            self.body = _ending_with(self.body, load)
        self._output = compile_value(automation.output)

    def enter(self, run: Run, values: dict[str, Any], caller: Frame | None) -> Frame:
        automation, depth = self.automation, caller.depth + 1 if caller else 0
        if depth > MAX_DEPTH:
            raise Fatal(f"calls are nested deeper than the limit of {MAX_DEPTH}")
        if automation.slug in run.barred:
            raise Fatal(run.barred[automation.slug])
        if automation.disabled:
            raise Fault(f"the automation `{automation.slug}` is disabled", "DisabledAutomation")
        frame = Frame(values.copy(), {}, run, automation, caller, depth)
        for path in automation.secret_inputs:
            size_of(value := frame.find(path))
            run.secrets.hide(value)
        if automation.validate:
            automation.validate(values)
        return frame

    def output(self, frame: Frame, payload: Any = MISSING) -> Any:
        try:
            return self._output(frame) if payload is MISSING else payload
        except FAULTS as fault:
            raise AutomationError(self.automation.output_place, "output", fault) from None


def _ending_with(body: Action, last: Action) -> Action:
    async def run_both(frame: Frame) -> None:
        try:
            await _complete(body, frame)
        except Leave:
            await _complete(last, frame)
            raise
        await _complete(last, frame)

    return run_both


def _action(instruction: Instruction, routines: dict[str, Routine]) -> Action:
    match instruction:
        case syntax.Set():
            get, assign = compile_value(instruction.value), compile_assign(instruction)
            return lambda frame: assign(frame, get(frame))
        case syntax.Delete():
            return compile_delete(instruction)
        case syntax.Conditions():
            return _conditions(instruction, routines)
        case syntax.Repeat():
            load = compile_load([instruction.until] if instruction.until else [], ahead=True)
            return _in_order(load, _repeat(instruction, _in_order(_block(instruction.body, routines), load)))
        case syntax.All():
            branches = [_block([branch], routines) for branch in instruction.body]
            return lambda frame: _together(frame.run, [(branch, frame.fork()) for branch in branches])
        case syntax.Try():
            return _try(_block(instruction.body, routines), _block(instruction.catch, routines))
        case syntax.Break():
            return _break(instruction)
        case syntax.Call():
            return _call(instruction, routines)
        case syntax.HostCall():
            return _host_call(instruction)
        case syntax.Unsupported():
            return lambda frame: _refuse(instruction.reason)
    raise TypeError(instruction)


def _refuse(reason: str) -> NoReturn:
    raise Fatal(reason)


def _conditions(instruction: syntax.Conditions, routines: dict[str, Routine]) -> Action:
    branches = [
        (compile_expression(branch.condition), _block(branch.body, routines), branch.place)
        for branch in instruction.branches
    ]

    def choose(frame: Frame) -> Awaitable[None] | None:
        for test, body, place in branches:
            try:
                result = test(frame)
            except FAULTS as fault:
                raise AutomationError(place, "conditions", fault) from None
            if result is True or (result is not False and truthy(result)):
                return body(frame)
        return None

    return choose


def _break(instruction: syntax.Break) -> Action:
    leave, payload = _LEAVES[instruction.scope], instruction.payload and compile_value(instruction.payload)

    def run_break(frame: Frame) -> None:
        raise leave(payload(frame) if payload else MISSING)

    return run_break


def _try(body: Action, catch: Action) -> Action:
    async def attempt(frame: Frame) -> None:
        step = frame.step
        try:
            return await _complete(body, frame)
        except AutomationError as error:
            if isinstance(error.fault, Fatal):
                raise
            message = frame.run.secrets.masking()(str(error.fault))
            caught = {"name": error.fault.name, "message": message, "details": error.fault.details}
        except _LeaveAll as leave:
            details = None if leave.payload is MISSING else leave.payload
            caught = {"name": "Break", "message": "stopped by `break`", "details": details}
            caught |= details if type(details) is dict else {}
        frame.replace(["$error"], caught)
        if step:
            step.set["$error"] = caught
        return await _complete(catch, frame)

    return attempt


def _call(instruction: syntax.Call, routines: dict[str, Routine]) -> Action:
    slug_in, parameters_in = compile_text(instruction.slug), compile_value(instruction.parameters)
    assign = compile_assign(instruction.output)

    def call(frame: Frame) -> Awaitable[None] | None:
        slug, parameters = slug_in(frame), parameters_in(frame)
        if (routine := routines.get(slug)) is None:
            raise Fault(f"no automation `{slug[:100]}`{did_you_mean(slug, routines)}", "ObjectNotFoundError")
        parameters = of_type(parameters, dict, "the parameters must be a mapping")
        if not instruction.waits:
            return _start(frame.run, slug, parameters)
        inner, payload = routine.enter(frame.run, parameters, frame), MISSING
        try:
            pending = _pause_and_complete(routine.body, inner) if frame.run.is_due() else routine.body(inner)
            if pending is not None:
                return finish(frame, routine, inner, pending)
        except _LeaveAutomation as leave:
            payload = leave.payload
        assign(frame, routine.output(inner, payload))
        return None

    async def finish(frame: Frame, routine: Routine, inner: Frame, pending: Awaitable[None]) -> None:
        payload = MISSING
        try:
            await pending
        except _LeaveAutomation as leave:
            payload = leave.payload
        assign(frame, routine.output(inner, payload))

    return call


async def _start(run: Run, slug: str, parameters: dict[str, Any]) -> None:
    if slug in run.barred:
        raise Fatal(run.barred[slug])
    size_of(parameters)
    async with run.calling_host():
        await run.start(slug, parameters)


def _host_call(instruction: syntax.HostCall) -> Action:
    settings_in, assign = compile_value(instruction.settings), compile_assign(instruction.output)

    async def act(frame: Frame) -> None:
        size_of(settings := settings_in(frame))
        async with frame.run.calling_host():
            try:
                value = await instruction.act(frame, settings)
            except FAULTS as cause:
                if isinstance(fault := as_fault(cause), Fatal) or instruction.on_error not in ("continue", "emit"):
                    raise
                value = {"error": fault.name, "message": frame.run.secrets.masking()(str(fault))}
                if instruction.on_error == "emit":
                    await emit(frame, {"event": "error", "payload": value})
        assign(frame, value)

    return act


def _block(body: list[Instruction], routines: dict[str, Routine]) -> Action:
    actions = [(each, _in_order(compile_load(own_nodes(each)), _action(each, routines))) for each in body]
    size = len(actions)

    def run_block(frame: Frame) -> Awaitable[None] | None:
        run, rest = frame.run, iter(actions)
        run.steps += size
        if run.trace is not None and body:
            return _finish(frame, rest, body[0], None)
        try:
            for instruction, action in rest:
                if (pending := action(frame)) is not None:
                    return _finish(frame, rest, instruction, pending)
        except FAULTS as fault:
            raise AutomationError(instruction.place, instruction.keyword, fault) from None
        return None

    return run_block


async def _complete(action: Action, frame: Frame) -> None:
    if (pending := action(frame)) is not None:
        await pending


async def _pause_and_complete(action: Action, frame: Frame) -> None:
    """Run an action to its end, after a pause if one is due."""
    if frame.run.is_due():
        await frame.pause()
    await _complete(action, frame)


async def _finish(
    frame: Frame, rest: Iterator[tuple[Instruction, Action]], instruction: Instruction, pending: Awaitable[None] | None
) -> None:
    """Wait for an instruction that is pending, and run the rest of its block."""
    try:
        if pending is not None:
            await pending
        for instruction, action in rest:
            if (trace := frame.run.trace) is not None:
                frame.step = Step(instruction.place, frame.automation.slug, instruction.keyword, {})
                trace.append(frame.step)
            if (pending := action(frame)) is not None:
                await pending
    except FAULTS as fault:
        raise AutomationError(instruction.place, instruction.keyword, fault) from None


def _in_order(first: Action | None, second: Action | None) -> Action:
    if not (first and second):
        return first or second or (lambda frame: None)

    async def resume(frame: Frame, pending: Awaitable[None]) -> None:
        await pending
        await _complete(second, frame)

    return lambda frame: second(frame) if (pending := first(frame)) is None else resume(frame, pending)


def _repeat(instruction: syntax.Repeat, body: Action) -> Action:
    on = instruction.on and compile_value(instruction.on)
    until = compile_expression(instruction.until) if instruction.until else None
    batch = instruction.batch and compile_expression(instruction.batch)

    async def repeat(frame: Frame) -> None:
        outer = [frame.values.get(name, MISSING) for name in LOOP_NAMES]
        items = of_type(on(frame), list, "`on` must be a list") if on else count()
        turns = _turns(frame, items, *_bound(frame, until))
        try:
            with suppress(_LeaveRepeat):
                await (_in_batches(frame, turns, body, batch(frame)) if batch else _in_turn(frame, turns, body))
        finally:
            for name, value in zip(LOOP_NAMES, outer, strict=True):
                frame.replace([name], value)

    return repeat


def _bound(frame: Frame, until: Getter | None) -> tuple[float, Getter | None]:
    """Read `until` as a count if it gives a number at the start, and otherwise as a condition for each turn."""
    first = until(frame) if until else None
    if type(first) in NUMBERS or (type(first) is str and first.isdecimal()):
        return to_number(first), None
    return math.inf, until


def _turns(frame: Frame, items: Iterable[Any], limit: float, stop: Getter | None) -> Iterator[None]:
    """Set `item` and `$index` for each turn."""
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
    """Run branches side by side. One failure does not stop the others, and the gravest is raised at the end."""
    if run.branches + len(work) > MAX_BRANCHES:
        run.branches = MAX_BRANCHES * 2  # The run is lost, so no branch that ends makes room for more.
        raise Fatal(f"the run is over the limit of {MAX_BRANCHES:,} branches at once")
    run.branches += len(work)
    ends = await asyncio.gather(*[_pause_and_complete(*each) for each in work], return_exceptions=True)
    run.branches -= len(work)
    if failures := [end for end in ends if end is not None]:
        raise max(failures, key=_gravity)


def _gravity(failure: BaseException) -> int:
    """Rank a branch's failure: a fatal error is above one that `try` catches, which is above a `break`."""
    fault = failure.fault if isinstance(failure, AutomationError) else failure
    return 2 if isinstance(fault, Fatal) else 1 if isinstance(fault, Fault) else 0
