"""The kinds of call. Each says in which ways it differs from a plain one on its way through the pipeline."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolpane.access import Caller, Installation
from toolpane.approval import CALLER, Stage
from toolpane.apps.arguments import Values, restore_call
from toolpane.apps.context import Progress
from toolpane.apps.model import AppModel, Handler, PythonHandler, Tool
from toolpane.apps.parameters import call_by_name
from toolpane.apps.python.functions import is_async
from toolpane.calls.stages import Screening
from toolpane.errors import Forbidden, NotFound
from toolpane.store.asks import Ask
from toolpane.store.jobs import Lease
from toolpane.store.records import CallRecord
from toolpane.ui.forms import sent_back
from toolpane.upstream.model import Extras

if TYPE_CHECKING:
    from toolpane.automations import Step


class Call(Struct):
    """A call of a tool or an endpoint, as a door describes it."""

    # What the audit calls it.
    event: ClassVar[str] = "call"
    # Whether a surface that waits becomes an ask.
    opens_ask: ClassVar[bool] = True

    caller: Caller
    app: str
    name: str
    arguments: dict[str, Any]
    progress: Progress | None = None
    # Collects the steps of an automation.
    trace: list[Step] | None = None
    extras: Extras | None = None

    @property
    def target(self) -> str:
        """The name of what runs, for the audit and for errors."""
        return self.name

    @property
    def conversation_id(self) -> str | None:
        """The conversation that waits for any ask that this call opens."""
        return None

    @property
    def identity(self) -> Any:
        """What two calls of one tool have in common if one repeats the other."""
        return self.arguments

    def find_tool(self, app: AppModel) -> Tool | None:
        """Find the tool whose rights the call needs."""
        return app.targets.get(self.name) or (None if self.caller.external else app.agent_tools.get(self.name))

    def prepare(self, app: AppModel, tool: Tool) -> tuple[Handler, dict[str, Any]]:
        """Validate the arguments. Returns what to run, and its payload."""
        return tool.handler, tool.input.accept(self.arguments)

    def may_wait(self, installation: Installation, tool: Tool) -> bool:
        """Whether the call may have to wait for an approval, depending on its values."""
        return bool(tool.approval) or tool.name in installation.approvals

    def confirmation(self, tool: Tool) -> tuple[Stage, ...]:
        """Give the stage that the call must pass if no rule holds it."""
        return ()


class BuiltinCall(Call, kw_only=True):
    """A call of a tool that Toolpane adds to every app, such as `wait_for_answer`."""

    tool: Tool

    def find_tool(self, app: AppModel) -> Tool:
        return self.tool


class FeatureCall(Call, kw_only=True):
    """A request for an app's resources, prompts or views. `name` is the feature, and `arguments` its parameters."""

    event: ClassVar[str] = "read"

    method: str

    @property
    def target(self) -> str:
        named = self.arguments.get("ref") if type(self.arguments.get("ref")) is dict else self.arguments
        assert named is not None
        return f"{self.method} {named.get('uri') or named.get('name') or ''}".strip().replace("\0", "")

    def prepare(self, app: AppModel, tool: Tool) -> tuple[Handler, dict[str, Any]]:
        return tool.handler, {"method": self.method, "params": self.arguments}


class ChatCall(Call, kw_only=True):
    """A call that a conversation makes."""

    conversation_id: str
    # Whether a tool that changes data, and has no approval of its own, needs the caller's.
    confirm: bool

    def may_wait(self, installation: Installation, tool: Tool) -> bool:
        return super().may_wait(installation, tool) or bool(self.confirmation(tool))

    def confirmation(self, tool: Tool) -> tuple[Stage, ...]:
        why = "The agent asks before it changes data."
        return (Stage(CALLER, "chat", why),) if self.confirm and tool.verb != "GET" else ()


class Preview(Call):
    """A call that the workbench makes by itself, to show what a tool returns. Nobody is asked anything."""

    opens_ask: ClassVar[bool] = False


class Poll(Call):
    """A Loader's check on its work. It may neither change data through a tool nor open an ask."""

    def prepare(self, app: AppModel, tool: Tool) -> tuple[Handler, dict[str, Any]]:
        if tool.verb != "GET" and not tool.is_endpoint:
            raise Forbidden(f"A Loader may poll only a tool that reads, and `{tool.name}` may change data.")
        return super().prepare(app, tool)


class Continuation(Call, kw_only=True):
    """Work that an earlier call set off. It runs on that call's version, with its tool's rights, and unmetered."""

    version: str

    def may_wait(self, installation: Installation, tool: Tool) -> bool:
        return False


class Errand(Continuation, kw_only=True):
    """Work that a call leaves running behind it, such as an automation that an event starts."""

    event: ClassVar[str] = "errand"
    opens_ask: ClassVar[bool] = False

    target: str
    handler: Handler
    # How many errands led to this one.
    depth: int

    def prepare(self, app: AppModel, tool: Tool) -> tuple[Handler, dict[str, Any]]:
        return self.handler, self.arguments


class RulePreview(Continuation, kw_only=True):
    """A rule's `preview` of a call that is held."""

    event: ClassVar[str] = "preview"
    opens_ask: ClassVar[bool] = False

    function: str | Callable[..., Any]
    # With its secrets masked, since what a preview returns is stored and shown.
    record: CallRecord

    def prepare(self, app: AppModel, tool: Tool) -> tuple[Handler, dict[str, Any]]:
        if callable(function := self.function):
            run = PythonHandler(
                lambda given, context: call_by_name(function, given, lambda: context), is_async(function)
            )
            return run, restore_call(tool, self.record)
        # An upgrade may have made what a site's rule names into a tool's own code.
        if function not in app.previews and not any(rule.preview == function for rule in tool.approval):
            raise NotFound(f"The app has no function `{function}` to preview this call with.")
        values = msgspec.to_builtins(self.record.values)
        return app.functions[function], {"arguments": values} if app.format == "workspace" else values


class FollowUp(Continuation, kw_only=True):
    """What an answer sets off. Its handler starts only under the lease, once that start is on disk."""

    ask: Ask
    lease: Lease

    @property
    def conversation_id(self) -> str | None:
        return self.ask.conversation_id


class ApprovedCall(FollowUp):
    """The call that an approval held. Its `arguments` are the recorded values, with their secrets in place."""

    def prepare(self, app: AppModel, tool: Tool) -> tuple[Handler, dict[str, Any]]:
        assert self.ask.call
        return tool.handler, restore_call(tool, replace(self.ask.call, values=self.arguments))

    def may_wait(self, installation: Installation, tool: Tool) -> bool:
        """It waits no more, but is refused if the site has come to ask for more than it has."""
        if self.ask.call and tool.name in installation.approvals:
            values = Values.recorded(tool, replace(self.ask.call, values=self.arguments))
            site = Screening(self.caller, installation, values).site_stages()
            if self.ask.under_site_stages(site).first_open_stage() is not None:
                raise Forbidden(f"`{tool.name}` now needs an approval that this call does not have. Call it again.")
        return False


class OnAction(FollowUp):
    """The function that a surface names as its `on_action`."""

    event: ClassVar[str] = "on_action"

    @property
    def target(self) -> str:
        return str(self.ask.on_action)

    @property
    def identity(self) -> Any:
        return [self.target, self.arguments["action"]["name"], self.arguments["dataModel"], self.arguments["state"]]

    def prepare(self, app: AppModel, tool: Tool) -> tuple[Handler, dict[str, Any]]:
        if self.caller.user.role == "auditor":
            raise Forbidden(f"What follows this answer may change data, and {self.caller.user.email} is an auditor.")
        return app.functions[self.target], self.arguments

    def form_again(self, error: ValueError) -> dict[str, Any] | None:
        """Make the ask's form again with its errors, if the function failed because the form's model refused it."""
        ask, answer = self.ask, self.ask.answer
        if not (surface := answer and sent_back(ask.surface, answer.component_id, answer.data_model, error)):
            return None
        answered_by = ask.answered_by and str(ask.answered_by)
        return {"__surface": surface | {"on_action": ask.on_action, "state": ask.state, "answered_by": answered_by}}
