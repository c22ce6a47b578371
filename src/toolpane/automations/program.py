"""A workspace's automations, ready to run."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping
from time import monotonic
from typing import Any

from msgspec import Struct

from toolpane.automations.blocks import Leave
from toolpane.automations.errors import FAULTS, AutomationError, Fault
from toolpane.automations.frames import TURN_SECONDS, Run, Step
from toolpane.automations.instructions import Routine
from toolpane.automations.syntax import Automation
from toolpane.automations.values import MISSING, absent, member, size_of, to_number, to_text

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


class Program:
    def __init__(self, automations: Iterable[Automation], config: dict[str, Any]) -> None:
        self._config = config
        self._barred: Mapping[str, str] = {}
        self._routines: dict[str, Routine] = {}
        for automation in automations:
            self._routines[automation.slug] = Routine(automation, self._routines)

    def barring(self, reasons: Mapping[str, str]) -> Program:
        """The same program, in which the automations with these slugs fail with the reason given."""
        program = copy.copy(self)
        program._barred = reasons
        return program

    async def run(
        self, slug: str, variables: dict[str, Any], *, user: dict[str, Any], trace: list[Step] | None = None
    ) -> Outcome:
        """Raises `AutomationError`. Neither `variables` nor `user` is changed."""
        routine, now = self._routines[slug], monotonic()
        run = Run(self._config, user, self._barred, trace, now, now + TURN_SECONDS)
        place, doing, payload = routine.automation.place, slug, MISSING
        try:
            frame = routine.enter(run, variables, None)
            try:
                if (pending := routine.body(frame)) is not None:
                    await pending
            except Leave as leave:
                payload = leave.payload
            place, doing = routine.automation.output_place, "output"
            output = routine.output(frame, payload)
            if run.steps > _FEW_STEPS or run.shares > _FEW_SHARES:
                size_of(output)
            output = None if output is MISSING else output
            if (http := frame.values.get("$http")) is None:
                return Outcome(output, None, {})
            return Outcome(output, _status(member(http, "status")), _headers(member(http, "headers")))
        except FAULTS as fault:
            raise AutomationError(place, doing, fault) from None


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
