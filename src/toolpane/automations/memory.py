"""A run's view of the stored scopes and of secrets.

A key is loaded when an instruction first needs it. Writes are kept as a list, and replayed on the stored
value when the run next turns to the outside. So a loop of writes costs one commit, and no run undoes
another's write to some other path.
"""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from toolpane.automations.errors import FAULTS, Fatal, Fault
from toolpane.automations.scopes import FACTS, STORED, write_refusal
from toolpane.automations.secrets import SETTING, filled, names_in
from toolpane.automations.values import MISSING, NUMBERS, member, size_of
from toolpane.automations.variables import Keys, Variables

if TYPE_CHECKING:
    from toolpane.automations.frames import Run

SESSION_SECONDS = 30 * 86_400

# A record has `value`, and `expiry` if any part of that has a lifespan. An expiry has `at`, and `in` for
# the expiries of its value's keys.
Record = dict[str, Any]


class Count(Struct):
    """A write that adds to its own target: what the run saw there, and how much it added."""

    seen: Any
    added: float


class _Write(Struct):
    keys: Keys
    mode: str
    value: Any
    until: float | None
    count: Count | None = None


class Memory:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._fresh: set[tuple[str, str | None]] = set()
        self._unsaved: defaultdict[tuple[str, str], list[_Write]] = defaultdict(list)
        self._fading: list[tuple[Variables, _Write]] = []
        self._lock = asyncio.Lock()
        facts = {"user": run.user, "session": {"id": run.host.session_id}, "global": run.program.facts}
        run.scope.values.update(facts, secret={})

    def lacks(self, scope: str, key: str | None) -> bool:
        is_fresh = (scope, key) in self._fresh or (scope, None) in self._fresh
        return not (is_fresh or key in FACTS.get(scope, ()) or self._is_passing(scope))

    async def load(self, scope: str, key: str | None) -> None:
        """With `None`, the whole scope."""
        async with self._lock:
            if scope == "config":
                await self._fill_settings(key)
            elif scope == "secret":
                self._run.scope.replace([scope, key or ""], await self._secret(key or ""))
            else:
                await self._recall(scope, key)
            self._fresh.add((scope, key))

    def write(
        self,
        holder: Variables,
        keys: Keys,
        mode: str,
        value: Any,
        seconds: float | None = None,
        count: Count | None = None,
    ) -> None:
        if len(keys) == 1 and keys[0] in STORED:
            if type(value) is not dict:
                raise Fault(f"only a mapping can be merged into `{keys[0]}`")
            for key, item in value.items():
                self.write(holder, [keys[0], key], mode, item, seconds)
            return
        if refusal := write_refusal(keys, mode):
            raise Fatal(refusal)
        until = None if seconds is None else time.time() + seconds
        if until and any(type(holder.find(keys[:end])) is list for end in range(1, len(keys))):
            raise Fault("an item of a list cannot have a `lifespan`")
        holder.write(keys, mode, value)
        if keys[0] in STORED and not self._is_passing(keys[0]):
            self._unsaved[keys[0], keys[1]].append(_Write(["value", *keys[2:]], mode, value, until, count))
        elif until:
            holder.share(keys)
            self._fading.append((holder, _Write(keys, mode, holder.find(keys), until)))

    async def save(self) -> None:
        async with self._lock:
            unsaved, self._unsaved = self._unsaved, defaultdict(list)
            # Shielded, as a call that times out has made its writes all the same.
            saving = asyncio.gather(*[self._save(*at, each) for at, each in unsaved.items()])
            if failure := next(filter(None, await asyncio.shield(saving)), None):
                raise Fatal(failure)

    def age(self) -> None:
        """Time has passed: others may have written, and lifespans may have ended."""
        self._fresh = {each for each in self._fresh if each[0] not in STORED}
        now, fading, self._fading = time.time(), self._fading, []
        for holder, write in fading:
            if write.until and write.until > now:
                self._fading.append((holder, write))
            elif holder.find(write.keys) is write.value:
                holder.delete(write.keys)

    def _is_passing(self, scope: str) -> bool:
        """Anonymous callers cannot be told apart, so what is theirs ends with the run."""
        return scope in ("user", "session") and self._run.host.is_anonymous

    async def _recall(self, scope: str, key: str | None) -> None:
        records, held = await self._run.host.recall(scope, key), self._run.scope
        for name in dict.fromkeys([*records, *held.values[scope]]) if key is None else [key]:
            if name not in FACTS[scope]:
                record = _replayed(self._unsaved.get((scope, name), ()), records.get(name))
                held.replace([scope, name], record.get("value", MISSING))

    async def _save(self, scope: str, key: str, writes: list[_Write]) -> str | None:
        try:
            await self._run.host.remember(scope, key, partial(_replayed, writes), partial(_ttl, scope))
        except FAULTS as fault:
            return f"`{scope}.{key[:100]}` was not saved: {fault}"
        return None

    async def _secret(self, name: str) -> Any:
        if (value := await self._run.host.secret(name)) is None:
            return MISSING
        self._run.secrets.hide(value)
        return value

    async def _fill_settings(self, key: str | None) -> None:
        written = self._run.program.secret_settings
        wanted = {name: value for name, value in written.items() if key in (None, name)}
        values = {name: await self._secret(name) for name in names_in(wanted)}
        others = {name: value for name, value in self._run.config.items() if name not in wanted}
        self._run.config = others | filled(wanted, SETTING, lambda found: values[found[1]])


def _replayed(writes: Iterable[_Write], stored: Record | None) -> Record:
    record = Variables(stored or {}, {})
    expiries = {"value": record.values.pop("expiry")} if "expiry" in record.values else {}
    _prune(record.values, expiries, time.time())
    for write in writes:
        record.write(write.keys, write.mode, _counted(write, record))
        _note_expiry(expiries, write)
    size_of(record.values)
    return record.values | ({"expiry": expiries["value"]} if expiries else {})


def _counted(write: _Write, record: Variables) -> Any:
    """Another run may have counted since this one read."""
    if write.count and type(stored := record.find(write.keys)) in NUMBERS and stored != write.count.seen:
        return stored + write.count.added
    return write.value


def _note_expiry(expiries: dict[str, Any], write: _Write) -> None:
    *parents, last = map(str, write.keys)
    for key in parents:
        if key not in expiries and not write.until:
            return
        expiries = expiries.setdefault(key, {}).setdefault("in", {})
    if write.mode in ("replace", "delete"):
        expiries.pop(last, None)
    if write.until:
        expiries.setdefault(last, {})["at"] = write.until


def _prune(value: Any, expiries: dict[str, Any], now: float) -> None:
    for key, expiry in list(expiries.items()):
        if type(value) is not dict:
            del expiries[key]
        elif expiry.get("at", now) < now:
            del expiries[key]
            value.pop(key, None)
        else:
            _prune(member(value, key), expiry.get("in", {}), now)


def _ttl(scope: str, record: Record) -> float | None:
    if "value" not in record:
        return 0
    if (at := record.get("expiry", {}).get("at")) is not None:
        return float(at - time.time())
    return SESSION_SECONDS if scope == "session" else None
