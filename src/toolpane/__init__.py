"""Agent tools that can show a form, a table or an approval, and wait for a person."""

from toolpane.approval import Approval
from toolpane.apps.context import Context
from toolpane.apps.python.app import App
from toolpane.errors import ToolError

__version__ = "0.1.0"
__all__ = ["App", "Approval", "Context", "ToolError"]
