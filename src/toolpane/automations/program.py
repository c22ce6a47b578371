"""A workspace's compiled automations, and the entry point that runs one."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from time import monotonic
from typing import Any, Protocol

from msgspec import Struct

from toolpane.automations.errors import FAULTS, AutomationError, Fault
from toolpane.automations.host import Host
from toolpane.automations.language.syntax import Automation, Constant, HostCall, nested, own_nodes, walk
from toolpane.automations.language.values import MISSING, absent, member, size_of, to_number, to_text, truthy
from toolpane.automations.runtime.host_calls import awaited_events
from toolpane.automations.runtime.instructions import Leave, Routine
from toolpane.automations.runtime.provenance import TextSources, Written, drop_untrusted_keys
from toolpane.automations.runtime.runs import TURN_SECONDS, Frame, Origin, Run, Step, Workspace
from toolpane.automations.runtime.secrets import secret_settings, texts_in

# The automations that a run may not enter, each with the reason. It takes the tool that the run serves, and
# the tools for which an admin requires an approval.
Bars = Callable[[str | None, frozenset[str], frozenset[str]], Mapping[str, str]]

# A run within both of these cannot have made its output vastly larger than its input.
_FEW_STEPS = 64
_FEW_SHARES = 8
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e\xa0-\xff]*")


class Outcome(Struct):
    """The result of a run. Its output shares parts with the program and the input, so it must not be changed."""

    output: Any
    status: int | None
    # With names in lower case.
    headers: dict[str, str]
    written: list[Written]

    def vouched(self, result: Any) -> Any:
        """Return a tool's result, with only those protected keys of its surface that the workspace's files wrote."""
        return drop_untrusted_keys(result, self.written)


class ProgramHost(Host, Protocol):
    """A host that can also run a program's automation in the background."""

    def start(self, program: Program, slug: str, variables: dict[str, Any]) -> None: ...


class Program:
    def __init__(
        self, automations: Collection[Automation], config: dict[str, Any], built_in: dict[str, Any], bars: Bars
    ) -> None:
        """Compile the automations. `built_in` has the keys of `global` that describe the workspace."""
        instructions = list(nested([each for automation in automations for each in automation.body]))
        self.origin: Origin | None = None
        self._workspace = Workspace(config, secret_settings(config), built_in, {}, awaited_events(instructions))
        self._bars = bars
        self._owner: str | None = None
        self._routines: dict[str, Routine] = {}
        for automation in automations:
            self._routines[automation.slug] = Routine(automation, self._routines)
            for event in () if automation.disabled else automation.events:
                self._workspace.listeners.setdefault(event, []).append(automation.slug)
        # The id of each text in the workspace's files, if it ever fetches.
        self._own_texts: frozenset[int] = frozenset()
        if any(each.keyword == "fetch" and isinstance(each, HostCall) for each in instructions):
            roots = [node for each in instructions for node in own_nodes(each)] + [each.output for each in automations]
            values = [node.value for root in roots for node in walk(root) if isinstance(node, Constant)]
            self._own_texts = frozenset(map(id, texts_in([config, *values])))

    def serving(self, owner: str) -> Program:
        """Return the same program, with the right to what stands behind the approval of this tool or endpoint."""
        program = copy.copy(self)
        program._owner = owner
        return program

    def _spawn(self, host: ProgramHost, origin: Origin, slug: str, variables: Any) -> None:
        program = copy.copy(self)
        # An event does not pass an approval on.
        program.origin, program._owner = origin, None if origin.event else self._owner
        host.start(program, slug, variables)

    async def run(
        self,
        slug: str,
        variables: dict[str, Any],
        *,
        user: dict[str, Any],
        host: ProgramHost,
        approvals: Iterable[str] = (),
        denied: Iterable[str] = (),
        trace: list[Step] | None = None,
    ) -> Outcome:
        """Run an automation, or raise `AutomationError`.

        `approvals` names the tools for which an admin needs one, and `denied` those that are not for this user.
        """
        routine, now, origin = self._routines[slug], monotonic(), self.origin
        barred, spawn = self._bars(self._owner, frozenset(approvals), frozenset(denied)), partial(self._spawn, host)
        run = Run(self._workspace, host, spawn, user, barred, trace, now, now + TURN_SECONDS, [], origin)
        if origin:
            run.used_secrets, run.texts = origin.secrets, origin.texts
        elif self._own_texts:
            run.texts = TextSources(self._own_texts)
        place, doing, payload = routine.automation.place, slug, MISSING
        try:
            try:
                frame = routine.enter(run, variables, None)
                if (pending := routine.body(frame)) is not None:
                    await pending
            except Leave as leave:
                payload = leave.payload
            finally:
                if run.used_stored:
                    await run.used_stored.save()
            place, doing = routine.automation.output_place, "output"
            return _outcome(frame, routine.output(frame, payload))
        except (AutomationError, *FAULTS) as cause:
            error = cause if isinstance(cause, AutomationError) else AutomationError(place, doing, cause)
            error.args = (run.secrets.masking()(str(error)),)
            raise error from None
        finally:
            if trace and run.used_secrets:
                mask = run.secrets.masking()
                for step in trace:
                    step.set = mask(step.set)


def _outcome(frame: Frame, output: Any) -> Outcome:
    run = frame.run
    if run.steps > _FEW_STEPS or run.shares > _FEW_SHARES:
        size_of(output)
    output = None if output is MISSING else output
    if run.used_secrets and _is_failure(output):
        output = run.secrets.masking()(output)
    if (http := frame.values.get("$http")) is None:
        return Outcome(output, None, {}, run.written)
    return Outcome(output, _status(member(http, "status")), _headers(member(http, "headers")), run.written)


def _is_failure(output: Any) -> bool:
    """Tell whether an output is an error message of the workspace's own."""
    flags = [member(output, "error"), member(output, "isError"), member(member(output, "result"), "isError")]
    return any(map(truthy, flags))


def _status(status: Any) -> int | None:
    if absent(status):
        return None
    if to_number(status) not in range(200, 600):
        raise Fault("`$http.status` must be a number from 200 to 599")
    return int(to_number(status))


def _headers(headers: Any) -> dict[str, str]:
    if type(headers) is not dict and not absent(headers):
        raise Fault("`$http.headers` must be a mapping")
    texts = {name.lower(): to_text(value).strip(" \t") for name, value in (headers or {}).items()}
    for name, text in texts.items():
        if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(text)):
            raise Fault(f"the header {name[:100]!r} of `$http` holds a character that HTTP does not allow")
    return texts
