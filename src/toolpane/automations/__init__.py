"""The automation language of workspaces: read and checked once, then run as closures."""

from toolpane.automations.errors import AutomationError
from toolpane.automations.program import Outcome, Program
from toolpane.automations.runtime.runs import Step

__all__ = ["AutomationError", "Outcome", "Program", "Step"]
