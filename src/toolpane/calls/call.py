"""One call, as a door describes it to the call path."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from toolpane.access import Caller
from toolpane.apps.context import Progress
from toolpane.apps.model import Handler
from toolpane.store.asks import Ask

if TYPE_CHECKING:
    from toolpane.automations import Step


class Errand(Struct, frozen=True):
    """Work that a call leaves running behind it, such as an automation that an event starts."""

    name: str
    handler: Handler
    version: str
    # How many errands led to this one.
    depth: int


class Call(Struct):
    caller: Caller
    app: str
    # A tool's name, or an endpoint's.
    name: str
    arguments: dict[str, Any]
    progress: Progress | None = None
    # Collects the steps of an automation.
    trace: list[Step] | None = None
    # The answered ask that this call follows up: it is the approved call, or the ask's `on_action`.
    follows: Ask | None = None
    # A Loader's poll may not change data through a tool, nor open an ask.
    is_poll: bool = False
    # Runs in place of the named tool, which started it and whose rights it has.
    errand: Errand | None = None
    # Whether a tool that changes data, and has no approval of its own, needs the caller's.
    confirm: bool = False
    # The conversation that makes the call. Equal calls in two conversations do not share an approval.
    conversation: str = ""

    @property
    def version(self) -> str | None:
        """The version that it must run on, if not the one that serves the site now."""
        earlier = self.errand or self.follows
        return earlier.version if earlier else None
