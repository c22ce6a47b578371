"""The state of a run, and of each automation in it."""

from __future__ import annotations

import asyncio
import uuid
from collections import ChainMap
from collections.abc import Mapping
from time import monotonic
from typing import Any, cast

from msgspec import Struct

from toolpane.automations import dates
from toolpane.automations.errors import Fatal
from toolpane.automations.syntax import Automation
from toolpane.automations.values import MAX_SIZE, size_of
from toolpane.automations.variables import Variables
from toolpane.problems import Place

MAX_STEPS = 1_000_000
MAX_SECONDS = 30.0
MAX_DEPTH = 50
MAX_HELD = 8 * MAX_SIZE
# How long a run keeps the event loop before it lets other calls go on.
TURN_SECONDS = 0.002

LOOP_NAMES = ("item", "$index")


class Step(Struct):
    """An instruction that ran, and the values that it set, by their names."""

    place: Place
    automation: str
    instruction: str
    set: dict[str, Any]


class Run(Struct):
    config: dict[str, Any]
    user: dict[str, Any]
    # Automations that this run may not enter, each with the reason.
    barred: Mapping[str, str]
    trace: list[Step] | None
    started: float
    pause_at: float
    weigh_at: float = 0.0
    steps: int = 0
    branches: int = 0
    # How often a list or a mapping was put somewhere else, which is how a value outgrows its steps.
    shares: int = 0
    _scope: Variables | None = None

    @property
    def scope(self) -> Variables:
        """Holds `run`, which all the automations of a run share."""
        if self._scope is None:
            self._scope = Variables({"run": {"correlationId": str(uuid.uuid4())}}, {})
        return self._scope

    def is_due(self) -> bool:
        """Whether to `pause`. Loops and calls ask, as nothing else can keep a run going."""
        return self.steps > MAX_STEPS or monotonic() > self.pause_at


class Frame(Variables):
    run: Run
    automation: Automation
    caller: Frame | None
    depth: int
    step: Step | None = None

    def fork(self) -> Frame:
        """A frame for work that goes on beside other work: the same variables, but its own loop."""
        values = _Forked({name: self.values[name] for name in LOOP_NAMES if name in self.values}, self.values)
        for name in LOOP_NAMES:
            self.owned.pop(name, None)
        owned = _Forked({}, self.owned)
        return Frame(cast(Any, values), cast(Any, owned), self.run, self.automation, self.caller, self.depth)

    def run_scope(self) -> dict[str, Any]:
        slug, endpoint = self.automation.slug, None if self.caller else self.automation.endpoint
        trigger = {"type": "endpoint" if endpoint else "automation", "value": endpoint or slug}
        facts = {"date": dates.now(), "automationSlug": slug, "depth": self.depth, "trigger": trigger}
        return {**self.run.scope.values["run"], **facts}

    async def pause(self, seconds: float = 0) -> None:
        """Hold the run to its limits, and let other calls go on."""
        run, now = self.run, monotonic()
        if run.steps > MAX_STEPS:
            raise Fatal(f"the run is over the limit of {MAX_STEPS:,} steps")
        if now + seconds > run.started + MAX_SECONDS:
            raise Fatal(f"the run is over the time limit of {MAX_SECONDS:g} seconds")
        if now > run.weigh_at:
            self._weigh()
            # Weighing takes as long as the values are large, so it gets a fixed share of the time.
            run.weigh_at = now + 20 * (monotonic() - now)
        await asyncio.sleep(seconds)
        run.pause_at = monotonic() + TURN_SECONDS

    def _weigh(self) -> None:
        held = size_of(self.run.scope.values)
        frame: Frame | None = self
        seen: dict[int, Any] = {}
        while frame:
            seen.update((id(value), value) for value in frame.values.values())
            frame = frame.caller
        if held + sum(map(size_of, seen.values())) > MAX_HELD:
            raise Fatal(f"together, the variables are over the size limit of {MAX_HELD:,} characters")


class _Forked(ChainMap[str, Any]):
    def __setitem__(self, key: str, value: Any) -> None:
        self.maps[key not in LOOP_NAMES][key] = value

    def pop(self, key: str, default: Any = None) -> Any:
        return self.maps[key not in LOOP_NAMES].pop(key, default)
