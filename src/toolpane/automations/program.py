"""A workspace's automations, ready to run."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from time import monotonic
from typing import Any

from msgspec import Struct

from toolpane.automations.blocks import Leave
from toolpane.automations.errors import FAULTS, AutomationError, Fault
from toolpane.automations.events import awaited_events
from toolpane.automations.fetch import written_texts
from toolpane.automations.frames import TURN_SECONDS, Frame, Origin, Run, Step
from toolpane.automations.host import Host
from toolpane.automations.instructions import Routine
from toolpane.automations.secrets import secret_settings
from toolpane.automations.syntax import Automation
from toolpane.automations.terms import Written, without_foreign_terms
from toolpane.automations.urls import Texts
from toolpane.automations.values import MISSING, absent, member, size_of, to_number, to_text, truthy

# The automations that a run may not enter, each with the reason. It takes the tool that the run serves, and
# the tools for which an admin requires an approval.
Bars = Callable[[str | None, frozenset[str]], Mapping[str, str]]

# A run within both of these cannot have made its output vastly larger than its input.
_FEW_STEPS = 64
_FEW_SHARES = 8
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e\xa0-\xff]*")


class Outcome(Struct):
    """The output shares parts with the program and the input, so it must not be changed."""

    output: Any
    status: int | None
    # With names in lower case.
    headers: dict[str, str]
    terms: list[Written]

    def vouched(self, result: Any) -> Any:
        """The tool's result, whose surface keeps only those of our keys that the workspace's files wrote."""
        return without_foreign_terms(result, self.terms)


class Program:
    def __init__(
        self, automations: Collection[Automation], config: dict[str, Any], facts: dict[str, Any], bars: Bars
    ) -> None:
        """`facts` are the keys of `global` that describe the workspace."""
        self.facts = facts
        self.secret_settings = secret_settings(config)
        self.awaited = awaited_events(automations)
        self.listeners: dict[str, list[str]] = {}
        self.origin: Origin | None = None
        self._config = config
        self._written = written_texts(automations, config)
        self._bars = bars
        self._owner: str | None = None
        self._routines: dict[str, Routine] = {}
        for automation in automations:
            self._routines[automation.slug] = Routine(automation, self._routines)
            for event in () if automation.disabled else automation.events:
                self.listeners.setdefault(event, []).append(automation.slug)

    def serving(self, owner: str) -> Program:
        """The same program, with the right to what stands behind the approval of this tool or endpoint."""
        program = copy.copy(self)
        program._owner = owner
        return program

    def following(self, origin: Origin) -> Program:
        """The same program, for a run in the background. An event does not pass an approval on."""
        program = copy.copy(self)
        program.origin, program._owner = origin, None if origin.event else self._owner
        return program

    async def run(
        self,
        slug: str,
        variables: dict[str, Any],
        *,
        user: dict[str, Any],
        host: Host,
        approvals: Iterable[str] = (),
        trace: list[Step] | None = None,
    ) -> Outcome:
        """Raises `AutomationError`. `approvals` names the tools for which an admin requires one."""
        routine, now, origin = self._routines[slug], monotonic(), self.origin
        barred = self._bars(self._owner, frozenset(approvals))
        run = Run(self, host, self._config, user, barred, trace, now, now + TURN_SECONDS, [], origin)
        if origin:
            run.used_secrets, run.texts = origin.secrets, origin.texts
        elif self._written:
            run.texts = Texts(self._written)
        place, doing, payload = routine.automation.place, slug, MISSING
        try:
            try:
                frame = routine.enter(run, variables, None)
                if (pending := routine.body(frame)) is not None:
                    await pending
            except Leave as leave:
                payload = leave.payload
            finally:
                if run.used_memory:
                    await run.used_memory.save()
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
        return Outcome(output, None, {}, run.terms)
    return Outcome(output, _status(member(http, "status")), _headers(member(http, "headers")), run.terms)


def _is_failure(output: Any) -> bool:
    """Whether the workspace has written an error message of its own."""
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
