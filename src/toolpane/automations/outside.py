"""What the instructions that reach outside the run have in common."""

from typing import Any

from toolpane.automations.assignments import compile_assign
from toolpane.automations.blocks import Action
from toolpane.automations.errors import FAULTS, Fatal, as_fault
from toolpane.automations.events import emit
from toolpane.automations.expressions import compile_value
from toolpane.automations.frames import Frame
from toolpane.automations.syntax import Outside
from toolpane.automations.values import size_of


def compile_outside(instruction: Outside) -> Action:
    settings_in = compile_value(instruction.settings)
    assign = instruction.output and compile_assign(instruction.output)

    async def act(frame: Frame) -> None:
        size_of(settings := settings_in(frame))
        async with frame.run.outside():
            value = await _attempt(instruction, frame, settings)
        if assign:
            assign(frame, value)

    return act


async def _attempt(instruction: Outside, frame: Frame, settings: dict[str, Any]) -> Any:
    try:
        return await instruction.act(frame, settings)
    except FAULTS as cause:
        if isinstance(fault := as_fault(cause), Fatal) or instruction.on_error not in ("continue", "emit"):
            raise
        error = {"error": fault.name, "message": frame.run.secrets.masking()(str(fault))}
    if instruction.on_error == "emit":
        await emit(frame, {"event": "error", "payload": error})
    return error
