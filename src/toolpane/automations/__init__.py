"""The automation language of workspaces: read and checked once, then run as closures."""

from toolpane.automations.errors import AutomationError
from toolpane.automations.frames import Step
from toolpane.automations.program import Outcome, Program

__all__ = ["AutomationError", "Outcome", "Program", "Step"]
