"""The state of a run, and of each automation in it."""

from __future__ import annotations

import asyncio
import uuid
from collections import ChainMap
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any, cast

from msgspec import Struct

from toolpane.automations.errors import Fatal
from toolpane.automations.host import Host
from toolpane.automations.language import dates
from toolpane.automations.language.operators import fits
from toolpane.automations.language.syntax import Automation
from toolpane.automations.language.values import MAX_SIZE, size_of
from toolpane.automations.runtime.provenance import TextSources, Written
from toolpane.automations.runtime.scopes import StoredScopes
from toolpane.automations.runtime.secrets import Secrets
from toolpane.automations.runtime.variables import Variables
from toolpane.problems import Place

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
    texts: TextSources | None
    # The name of the event that started it.
    event: str | None
    # It hears the events after this one.
    last_event: int | None


class Workspace(Struct):
    """What all the runs of one workspace share."""

    config: dict[str, Any]
    # The settings that refer to a secret.
    secret_settings: dict[str, Any]
    # The keys of `global` that describe the workspace.
    built_in: dict[str, Any]
    # The slugs of the automations that each event starts.
    listeners: dict[str, list[str]]
    # The names that some `wait` listens for. Other events are never stored. `None` stands for any name.
    awaited: set[str | None]

    def awaits(self, event: str) -> bool:
        return event in self.awaited or None in self.awaited


class Run(Struct):
    """The state of one run: an automation, and all those that it calls."""

    workspace: Workspace
    host: Host
    # Starts an automation in the background, with these variables.
    spawn: Callable[[Origin, str, Any], None]
    user: dict[str, Any]
    # Automations that this run may not enter, each with the reason.
    barred: Mapping[str, str]
    trace: list[Step] | None
    started: float
    pause_at: float
    written: list[Written]
    origin: Origin | None
    # Only a workspace that fetches pays for these.
    texts: TextSources | None = None
    weigh_at: float = 0.0
    steps: int = 0
    branches: int = 0
    # How often a list or a mapping was put somewhere else, which is how a value outgrows its steps.
    shares: int = 0
    inbox: Inbox | None = None
    # These two are made when they are first needed.
    used_stored: StoredScopes | None = None
    used_secrets: Secrets | None = None
    _scope: Variables | None = None

    @property
    def scope(self) -> Variables:
        """The scopes that all the automations of a run share."""
        if self._scope is None:
            correlation_id = self.origin.correlation_id if self.origin else str(uuid.uuid4())
            self._scope = Variables({"run": {"correlationId": correlation_id}}, {})
        return self._scope

    @property
    def correlation_id(self) -> str:
        return str(self.scope.values["run"]["correlationId"])

    @property
    def stored(self) -> StoredScopes:
        if self.used_stored is None:
            shared, session = self.workspace, {"id": self.host.session_id}
            self.scope.values.update({"user": self.user, "session": session, "global": shared.built_in}, secret={})
            self.used_stored = StoredScopes(self.host, self.scope, self.secrets, shared.secret_settings, shared.config)
        return self.used_stored

    @property
    def secrets(self) -> Secrets:
        self.used_secrets = self.used_secrets or Secrets()
        return self.used_secrets

    @asynccontextmanager
    async def calling_host(self) -> AsyncIterator[None]:
        """Save the run's writes before it calls the host, and let it see those of others afterwards."""
        started, since = self.started, monotonic()
        if self.used_stored:
            await self.used_stored.save()
        if self.workspace.awaited and not self.inbox:
            number = self.origin.last_event if self.origin else None
            inbox = Inbox(self, await self.host.last_event() if number is None else number)
            self.inbox = self.inbox or inbox
        try:
            yield
        finally:
            # Time spent waiting is not the run's own. The call's limit bounds it.
            self.started = max(self.started, started + monotonic() - since)
            if self.used_stored:
                self.used_stored.age()

    async def start(self, slug: str, variables: Any, event: str | None = None, number: int | None = None) -> None:
        """Leave an automation running in the background."""
        if number is None and self.inbox:
            number = await self.host.last_event()
        self.spawn(Origin(self.correlation_id, self.secrets, self.texts, event, number), slug, variables)

    def is_due(self) -> bool:
        """Tell whether to `pause`. Loops and calls ask, as nothing else can keep a run going."""
        return self.steps > MAX_STEPS or monotonic() > self.pause_at


class Frame(Variables):
    """The variables and the position of one automation in a run."""

    run: Run
    automation: Automation
    caller: Frame | None
    depth: int
    step: Step | None = None

    def fork(self) -> Frame:
        """Return a frame for a parallel branch, with the same variables but its own `item` and `$index`."""
        values = _Forked({name: self.values[name] for name in LOOP_NAMES if name in self.values}, self.values)
        for name in LOOP_NAMES:
            self.owned.pop(name, None)
        owned = _Forked({}, self.owned)
        return Frame(cast(Any, values), cast(Any, owned), self.run, self.automation, self.caller, self.depth)

    def run_scope(self) -> dict[str, Any]:
        slug, origin = self.automation.slug, self.run.origin
        kind, cause = ("event", origin.event) if origin else ("endpoint", self.automation.endpoint)
        trigger = {"type": kind, "value": cause} if cause and not self.caller else {"type": "automation", "value": slug}
        built_in = {"date": dates.now(), "automationSlug": slug, "depth": self.depth, "trigger": trigger}
        return {**self.run.scope.values["run"], **built_in, **self.run.host.about_call()}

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
        if seconds and run.used_stored:
            await run.used_stored.save()
        await asyncio.sleep(seconds)
        if seconds and run.used_stored:
            run.used_stored.age()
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


class Inbox:
    """Collects the events since a run first called its host, so a reply that beats its `wait` is not missed."""

    def __init__(self, run: Run, number: int) -> None:
        self._run = run
        self._number = number
        self._unheard: dict[int, Any] = {}
        self._waits: list[tuple[list[Any], asyncio.Future[Any]]] = []
        self.emitted: set[str] = set()

    async def next(self, wanted: list[Any], seconds: float) -> Any:
        deadline = monotonic() + seconds
        while await self._collect(0) and monotonic() < deadline:
            pass
        for number, event in self._unheard.items():
            if _is_wanted(event, wanted):
                return self._unheard.pop(number)
        self._waits.append(wait := (wanted, asyncio.get_running_loop().create_future()))
        try:
            while not wait[1].done() and (left := deadline - monotonic()) > 0:
                await self._collect(left)
        finally:
            self._waits.remove(wait)
        return wait[1].result() if wait[1].done() else None

    async def _collect(self, seconds: float) -> bool:
        events = await self._run.host.events_after(self._number, seconds)
        for number, (event, secrets) in events.items():
            if number > self._number:  # Another branch may have collected it meanwhile.
                self._number = number
                self._run.secrets.hide(secrets)
                self._deliver(number, event)
        return bool(events)

    def _deliver(self, number: int, event: dict[str, Any]) -> None:
        hearers = [heard for wanted, heard in self._waits if not heard.done() and _is_wanted(event, wanted)]
        for heard in hearers:
            heard.set_result(event)
        # A run's own event is only for a branch that is already waiting.
        if not hearers and event["id"] not in self.emitted and self._run.workspace.awaits(event["type"]):
            self._unheard[number] = event


def _is_wanted(event: dict[str, Any], wanted: list[Any]) -> bool:
    return any(each["event"] == event["type"] and fits(event, each.get("filters") or {}) for each in wanted)
