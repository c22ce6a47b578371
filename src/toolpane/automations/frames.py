"""The state of a run, and of each automation in it."""

from __future__ import annotations

import asyncio
import uuid
from collections import ChainMap
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from toolpane.automations import dates
from toolpane.automations.errors import Fatal
from toolpane.automations.events import Inbox
from toolpane.automations.host import Host
from toolpane.automations.memory import Memory
from toolpane.automations.secrets import Secrets
from toolpane.automations.syntax import Automation
from toolpane.automations.terms import Written
from toolpane.automations.urls import Texts
from toolpane.automations.values import MAX_SIZE, size_of
from toolpane.automations.variables import Variables
from toolpane.problems import Place

if TYPE_CHECKING:
    from toolpane.automations.program import Program

MAX_STEPS = 1_000_000
MAX_SECONDS = 30.0
MAX_BACKGROUND_SECONDS = 900.0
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


class Origin(Struct):
    """What a run in the background takes over from the run that started it."""

    correlation_id: str
    secrets: Secrets
    texts: Texts | None
    # The name of the event that started it.
    event: str | None
    # It hears the events after this one.
    last_event: int | None


class Run(Struct):
    program: Program
    host: Host
    config: dict[str, Any]
    user: dict[str, Any]
    # Automations that this run may not enter, each with the reason.
    barred: Mapping[str, str]
    trace: list[Step] | None
    started: float
    pause_at: float
    terms: list[Written]
    origin: Origin | None
    # Only a workspace that fetches pays for these.
    texts: Texts | None = None
    weigh_at: float = 0.0
    steps: int = 0
    branches: int = 0
    # How often a list or a mapping was put somewhere else, which is how a value outgrows its steps.
    shares: int = 0
    inbox: Inbox | None = None
    # These two are made when they are first needed.
    used_memory: Memory | None = None
    used_secrets: Secrets | None = None
    _scope: Variables | None = None

    @property
    def scope(self) -> Variables:
        """Holds the scopes that all the automations of a run share."""
        if self._scope is None:
            correlation_id = self.origin.correlation_id if self.origin else str(uuid.uuid4())
            self._scope = Variables({"run": {"correlationId": correlation_id}}, {})
        return self._scope

    @property
    def correlation_id(self) -> str:
        return str(self.scope.values["run"]["correlationId"])

    @property
    def memory(self) -> Memory:
        self.used_memory = self.used_memory or Memory(self)
        return self.used_memory

    @property
    def secrets(self) -> Secrets:
        self.used_secrets = self.used_secrets or Secrets()
        return self.used_secrets

    @asynccontextmanager
    async def outside(self) -> AsyncIterator[None]:
        """Others can see the run's writes from here on, and afterwards it sees theirs."""
        started, since = self.started, monotonic()
        await self._show_writes()
        if self.program.awaited and not self.inbox:
            number = self.origin.last_event if self.origin else None
            inbox = Inbox(self, await self.host.last_event() if number is None else number)
            self.inbox = self.inbox or inbox
        try:
            yield
        finally:
            # Time spent waiting is not the run's own. The call's limit bounds it.
            self.started = max(self.started, started + monotonic() - since)
            if self.used_memory:
                self.used_memory.age()

    async def start(self, slug: str, variables: Any, event: str | None = None, number: int | None = None) -> None:
        """Leave an automation running in the background."""
        if number is None and self.inbox:
            number = await self.host.last_event()
        program = self.program.following(Origin(self.correlation_id, self.secrets, self.texts, event, number))
        self.host.start(program, slug, variables)

    async def sleep(self, seconds: float) -> None:
        if seconds:
            await self._show_writes()
        await asyncio.sleep(seconds)
        if seconds and self.used_memory:
            self.used_memory.age()

    async def _show_writes(self) -> None:
        if self.used_memory:
            await self.used_memory.save()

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
        slug, origin = self.automation.slug, self.run.origin
        kind, cause = ("event", origin.event) if origin else ("endpoint", self.automation.endpoint)
        trigger = {"type": kind, "value": cause} if cause and not self.caller else {"type": "automation", "value": slug}
        facts = {"date": dates.now(), "automationSlug": slug, "depth": self.depth, "trigger": trigger}
        return {**self.run.scope.values["run"], **facts}

    async def pause(self, seconds: float = 0) -> None:
        """Hold the run to its limits, and let other calls go on."""
        run, now = self.run, monotonic()
        if run.steps > MAX_STEPS:
            raise Fatal(f"the run is over the limit of {MAX_STEPS:,} steps")
        if now + seconds > run.started + (limit := MAX_BACKGROUND_SECONDS if run.origin else MAX_SECONDS):
            raise Fatal(f"the run is over the time limit of {limit:g} seconds")
        if now > run.weigh_at:
            self._weigh()
            # Weighing takes as long as the values are large, so it gets a fixed share of the time.
            run.weigh_at = now + 20 * (monotonic() - now)
        await run.sleep(seconds)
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
