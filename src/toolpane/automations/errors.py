"""The exceptions of parsing and running an automation."""

from typing import Any

from toolpane.errors import PlacedError, Refused, ToolError
from toolpane.problems import Place


class Fault(Exception):
    """A failure at run time, without its place. The block around it makes it an `AutomationError`."""

    def __init__(self, message: str, name: str = "ExpressionError", details: Any = None) -> None:
        super().__init__(message)
        self.name = name
        self.details = details


class Fatal(Fault):
    """A fault that `try` does not catch, as that would keep a runaway going or hide a skipped step."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "Fatal")


class AutomationError(PlacedError):
    """Raised when a run fails, with the place and the instruction in its message."""

    def __init__(self, place: Place, instruction: str, cause: Exception) -> None:
        self.fault = as_fault(cause)
        super().__init__(f"{place}: `{instruction}`: {self.fault}")


class Malformed(Exception):
    """Raised when a template or an expression cannot be parsed."""


# The last two are how the host fails.
FAULTS = (Fault, RecursionError, ToolError, Refused)


def as_fault(cause: Exception) -> Fault:
    if isinstance(cause, RecursionError):
        return Fatal("values or calls are nested too deeply")
    return cause if isinstance(cause, Fault) else Fault(str(cause), type(cause).__name__)
