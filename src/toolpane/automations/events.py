"""`emit` and `wait`."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Iterable
from time import monotonic
from typing import TYPE_CHECKING, Any

from toolpane.automations import dates
from toolpane.automations.errors import Fault
from toolpane.automations.filters import fits
from toolpane.automations.syntax import Automation, Constant, Items, Node, Outside, Pairs, nested
from toolpane.automations.values import absent, member, to_seconds, to_text

if TYPE_CHECKING:
    from toolpane.automations.frames import Frame, Run

WAIT_SECONDS = 20


class Awaited(set[str | None]):
    """The names that some `wait` listens for. Other events are never stored. `None` stands for any name."""

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or super().__contains__(None)


class Inbox:
    """The events since a run first turned to the outside. So a reply that beats its `wait` is not missed."""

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
        if not hearers and event["id"] not in self.emitted and event["type"] in self._run.program.awaited:
            self._unheard[number] = event


async def emit(frame: Frame, settings: dict[str, Any]) -> None:
    run, name, payload = frame.run, to_text(settings.get("event")), settings.get("payload")
    if not name:
        raise Fault("`event` must be the name of an event")
    source = {"userId": run.user["id"], "correlationId": run.correlation_id, "automationSlug": frame.automation.slug}
    variables = {"payload": {} if absent(payload) else payload, "source": source}
    event: dict[str, Any] = {"id": uuid.uuid4().hex, "event": name, "type": name, "createdAt": dates.now(), **variables}
    number = None
    if run.inbox and name in run.program.awaited:
        run.inbox.emitted.add(event["id"])
        number = await run.host.publish([event, run.secrets.within(payload)])
    for slug in run.program.listeners.get(name, ()):
        await run.start(slug, {**variables, "event": event}, name, number)


async def wait(frame: Frame, settings: dict[str, Any]) -> Any:
    wanted = settings.get("oneOf") or []
    if type(wanted) is not list or not all(type(member(each, "event")) is str for each in wanted):
        raise Fault("`oneOf` must be a list of mappings, each with an `event`")
    seconds = to_seconds(settings.get("timeout", WAIT_SECONDS), "timeout")
    if not (wanted and frame.run.inbox):
        return await asyncio.sleep(seconds)
    return await frame.run.inbox.next(wanted, seconds)


def awaited_events(automations: Iterable[Automation]) -> Awaited:
    instructions = nested([each for automation in automations for each in automation.body])
    lists = [_field(each.settings, "oneOf") for each in instructions if isinstance(each, Outside) and each.act is wait]
    entries = [entry for each in lists if each for entry in (each.items if isinstance(each, Items) else [each])]
    names = [_field(entry, "event") for entry in entries]
    return Awaited(name.value if isinstance(name, Constant) else None for name in names)


def _field(node: Node, key: str) -> Node | None:
    return next((item for name, item in node.pairs if name == Constant(key)), None) if isinstance(node, Pairs) else None


def _is_wanted(event: dict[str, Any], wanted: list[Any]) -> bool:
    return any(each["event"] == event["type"] and fits(event, each.get("filters") or {}) for each in wanted)
