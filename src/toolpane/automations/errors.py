"""The ways in which a run fails."""

from typing import Any

from toolpane.errors import PlacedError, Refused, ToolError
from toolpane.problems import Place


class Fault(Exception):
    """A failure that does not know its place yet. The block around it makes it an `AutomationError`."""

    def __init__(self, message: str, name: str = "ExpressionError", details: Any = None) -> None:
        super().__init__(message)
        self.name = name
        self.details = details


class Fatal(Fault):
    """A fault that `try` does not catch, as that would keep a runaway going or hide a skipped step."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "Fatal")


class AutomationError(PlacedError):
    def __init__(self, place: Place, instruction: str, cause: Exception) -> None:
        self.fault = as_fault(cause)
        self.place = place
        self.instruction = instruction
        super().__init__(f"{place}: `{instruction}`: {self.fault}")


class Malformed(Exception):
    """A template or an expression cannot be parsed."""


# The last two are how the host fails.
FAULTS = (Fault, RecursionError, ToolError, Refused)


def as_fault(cause: Exception) -> Fault:
    if isinstance(cause, RecursionError):
        return Fatal("values or calls are nested too deeply")
    return cause if isinstance(cause, Fault) else Fault(str(cause), type(cause).__name__)
