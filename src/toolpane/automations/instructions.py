"""Instructions and whole automations, compiled to closures."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any, NoReturn

from toolpane.automations.assignments import Assign, compile_assign, compile_delete, compile_set
from toolpane.automations.blocks import Action, Leave, LeaveAll, LeaveAutomation, LeaveRepeat, block, complete
from toolpane.automations.errors import FAULTS, AutomationError, Fatal, Fault
from toolpane.automations.expressions import compile_expression, compile_text, compile_value
from toolpane.automations.frames import MAX_DEPTH, Frame, Run
from toolpane.automations.loading import compile_load, in_order
from toolpane.automations.loops import compile_all, compile_repeat
from toolpane.automations.outside import compile_outside
from toolpane.automations.syntax import (
    All,
    Automation,
    Break,
    Call,
    Conditions,
    Delete,
    Instruction,
    Outside,
    Repeat,
    Set,
    Try,
    Unsupported,
    own_nodes,
)
from toolpane.automations.values import MISSING, absent, kind, size_of, truthy
from toolpane.problems import did_you_mean

_LEAVES = {"repeat": LeaveRepeat, "automation": LeaveAutomation, "all": LeaveAll}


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


def _block(body: list[Instruction], routines: dict[str, Routine]) -> Action:
    return block([(each, in_order(compile_load(own_nodes(each)), _action(each, routines))) for each in body])


def _ending_with(body: Action, last: Action) -> Action:
    async def run_both(frame: Frame) -> None:
        try:
            await complete(body, frame)
        except Leave:
            await complete(last, frame)
            raise
        await complete(last, frame)

    return run_both


def _action(instruction: Instruction, routines: dict[str, Routine]) -> Action:
    match instruction:
        case Set():
            return compile_set(instruction)
        case Delete():
            return compile_delete(instruction)
        case Conditions():
            return _conditions(instruction, routines)
        case Repeat():
            load = compile_load([instruction.until] if instruction.until else [], ahead=True)
            return in_order(load, compile_repeat(instruction, in_order(_block(instruction.body, routines), load)))
        case All():
            return compile_all([_block([branch], routines) for branch in instruction.body])
        case Try():
            return _try(_block(instruction.body, routines), _block(instruction.catch, routines))
        case Break():
            return _break(instruction)
        case Call():
            return _call(instruction, routines)
        case Outside():
            return compile_outside(instruction)
        case Unsupported():
            return lambda frame: _refuse(instruction.reason)
    raise TypeError(instruction)


def _refuse(reason: str) -> NoReturn:
    raise Fatal(reason)


def _conditions(instruction: Conditions, routines: dict[str, Routine]) -> Action:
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


def _break(instruction: Break) -> Action:
    leave, payload = _LEAVES[instruction.scope], instruction.payload and compile_value(instruction.payload)

    def run_break(frame: Frame) -> None:
        raise leave(payload(frame) if payload else MISSING)

    return run_break


def _try(body: Action, catch: Action) -> Action:
    async def attempt(frame: Frame) -> None:
        step = frame.step
        try:
            return await complete(body, frame)
        except AutomationError as error:
            if isinstance(error.fault, Fatal):
                raise
            message = frame.run.secrets.masking()(str(error.fault))
            caught = {"name": error.fault.name, "message": message, "details": error.fault.details}
        except LeaveAll as leave:
            details = None if leave.payload is MISSING else leave.payload
            caught = {"name": "Break", "message": "stopped by `break`", "details": details}
            caught |= details if type(details) is dict else {}
        frame.replace(["$error"], caught)
        if step:
            step.set["$error"] = caught
        return await complete(catch, frame)

    return attempt


def _call(instruction: Call, routines: dict[str, Routine]) -> Action:
    slug_in, parameters_in = compile_text(instruction.slug), compile_value(instruction.parameters)
    assign: Assign = compile_assign(instruction.output) if instruction.output else lambda frame, value: None

    def call(frame: Frame) -> Awaitable[None] | None:
        slug, parameters = slug_in(frame), parameters_in(frame)
        if (routine := routines.get(slug)) is None:
            raise Fault(f"no automation `{slug[:100]}`{did_you_mean(slug, routines)}", "ObjectNotFoundError")
        if type(parameters) is not dict and not absent(parameters):
            raise Fault(f"the parameters must be a mapping, not {kind(parameters)}")
        if not instruction.waits:
            return _start(frame.run, slug, parameters or {})
        inner, payload = routine.enter(frame.run, parameters or {}, frame), MISSING
        try:
            pending = _after_pause(routine.body, inner) if frame.run.is_due() else routine.body(inner)
            if pending is not None:
                return finish(frame, routine, inner, pending)
        except LeaveAutomation as leave:
            payload = leave.payload
        assign(frame, routine.output(inner, payload))
        return None

    async def finish(frame: Frame, routine: Routine, inner: Frame, pending: Awaitable[None]) -> None:
        payload = MISSING
        try:
            await pending
        except LeaveAutomation as leave:
            payload = leave.payload
        assign(frame, routine.output(inner, payload))

    return call


async def _start(run: Run, slug: str, parameters: dict[str, Any]) -> None:
    if slug in run.barred:
        raise Fatal(run.barred[slug])
    size_of(parameters)
    async with run.outside():
        await run.start(slug, parameters)


async def _after_pause(body: Action, frame: Frame) -> None:
    await frame.pause()
    await complete(body, frame)
