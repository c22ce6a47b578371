"""The scopes, such as `user`, `global` and `config`: what may be done with each, and how they are stored."""

import asyncio
import time
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any

from msgspec import Struct, field

from toolpane.automations.errors import FAULTS, Fatal, Fault
from toolpane.automations.host import Host
from toolpane.automations.language.syntax import Path
from toolpane.automations.language.values import MISSING, NUMBERS, member, size_of
from toolpane.automations.runtime.secrets import SETTING, Secrets, filled, names_in
from toolpane.automations.runtime.variables import WRITES, Keys, Variables

STORED = ("user", "session", "global")
# Those that all the automations of a run share, and that live in `Run.scope`.
SHARED = frozenset({"run", "secret", *STORED})
SCOPES = SHARED | {"config", "socket", "$workspace"}

_ABSENT_GLOBALS = ("studioUrl", "pagesUrl", "pagesHost", "workspacesRegistry")
# The keys that Toolpane fills in.
BUILT_IN_KEYS: dict[str | None, tuple[str, ...]] = {
    "run": (
        "date",
        "correlationId",
        "automationSlug",
        "depth",
        "trigger",
        "authenticatedWorkspaceId",
        "callId",
        "approvals",
    ),
    "user": ("id", "email", "role", "groups", "authData"),
    "session": ("id",),
    "global": ("workspaceId", "workspaceName", "apiUrl", "endpoints"),
}

SESSION_SECONDS = 30 * 86_400

# A record has `value`, and `expiry` if any part of that has a lifespan. An expiry has `at`, and `in` for
# the expiries of its value's keys.
Record = dict[str, Any]


def needs_loading(path: Path, secret_settings: Collection[str]) -> bool:
    root, key, *_ = *path.names, None
    if root == "config":
        return bool(secret_settings) and (key is None or key in secret_settings)
    return root in SHARED and root != "run" and not (root == "user" and key in BUILT_IN_KEYS["user"])


def read_refusal(path: Path) -> str | None:
    root, key, *_ = *path.names, None
    if root == "global" and key in _ABSENT_GLOBALS:
        return f"`global.{key}` is not supported"
    if path.names == ["secret"]:
        return "reading all of `secret` at once is not supported"
    return f"the scope `{root}` is not supported" if root in ("socket", "$workspace") else None


def write_refusal(names: Sequence[str | None], mode: str) -> str | None:
    root, key, *_ = *names, None
    if root == "user" and key in BUILT_IN_KEYS["user"]:
        return f"`user.{key}` says who the user is, and cannot be changed"
    if key in BUILT_IN_KEYS.get(root, ()):
        return f"`{root}.{key}` cannot be changed"
    if root not in BUILT_IN_KEYS:
        return f"changing the scope `{root}` is not supported" if root in SCOPES else None
    if len(names) == 1 and (mode != "merge" or root == "run"):
        return f"`{root}` cannot be changed as a whole; name one of its keys"
    return None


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


class StoredScopes(Struct):
    """A run's view of the stored scopes and of secrets.

    A key is loaded when an instruction first needs it. Writes are kept as a list, and replayed on the stored
    value when the run next calls its host. So a loop of writes costs one commit, and no run undoes
    another's write to some other path.
    """

    _host: Host
    _scopes: Variables
    _secrets: Secrets
    _secret_settings: dict[str, Any]
    # With the secrets that have been loaded filled in.
    config: dict[str, Any]
    _fresh: set[tuple[str, str | None]] = set()
    _unsaved: dict[tuple[str, str], list[_Write]] = {}
    _fading: list[tuple[Variables, _Write]] = []
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def lacks(self, scope: str, key: str | None) -> bool:
        is_fresh = (scope, key) in self._fresh or (scope, None) in self._fresh
        return not (is_fresh or key in BUILT_IN_KEYS.get(scope, ()) or self._is_passing(scope))

    async def load(self, scope: str, key: str | None) -> None:
        """Load one key of a scope or, with `None`, all its keys."""
        async with self._lock:
            if scope == "config":
                await self._fill_settings(key)
            elif scope == "secret":
                self._scopes.replace([scope, key or ""], await self._secret(key or ""))
            else:
                await self._recall(scope, key)
            self._fresh.add((scope, key))

    def write(
        self, holder: Variables, keys: Keys, mode: str, value: Any, ttl: float | None = None, count: Count | None = None
    ) -> None:
        if len(keys) == 1 and keys[0] in STORED:
            if type(value) is not dict:
                raise Fault(f"only a mapping can be merged into `{keys[0]}`")
            for key, item in value.items():
                self.write(holder, [keys[0], key], mode, item, ttl)
            return
        if refusal := write_refusal(keys, mode):
            raise Fatal(refusal)
        until = None if ttl is None else time.time() + ttl
        if until and any(type(holder.find(keys[:end])) is list for end in range(1, len(keys))):
            raise Fault("an item of a list cannot have a `lifespan`")
        WRITES[mode](holder, keys, value)
        if keys[0] in STORED and not self._is_passing(keys[0]):
            write = _Write(["value", *keys[2:]], mode, value, until, count)
            self._unsaved.setdefault((keys[0], keys[1]), []).append(write)
        elif until:
            holder.share(keys)
            self._fading.append((holder, _Write(keys, mode, holder.find(keys), until)))

    async def save(self) -> None:
        async with self._lock:
            unsaved, self._unsaved = self._unsaved, {}
            # Shielded, as a call that times out has made its writes all the same.
            saving = asyncio.gather(*[self._save(*at, each) for at, each in unsaved.items()])
            if failure := next(filter(None, await asyncio.shield(saving)), None):
                raise Fatal(failure)

    def age(self) -> None:
        """Mark what was loaded as stale, as others may have written, and drop values whose lifespan has ended."""
        self._fresh = {each for each in self._fresh if each[0] not in STORED}
        now, fading, self._fading = time.time(), self._fading, []
        for holder, write in fading:
            if write.until and write.until > now:
                self._fading.append((holder, write))
            elif holder.find(write.keys) is write.value:
                holder.delete(write.keys)

    def _is_passing(self, scope: str) -> bool:
        """Tell whether a scope ends with the run, as an anonymous caller's do: such callers cannot be told apart."""
        return scope in ("user", "session") and self._host.is_anonymous

    async def _recall(self, scope: str, key: str | None) -> None:
        records = await self._host.recall(scope, key)
        for name in dict.fromkeys([*records, *self._scopes.values[scope]]) if key is None else [key]:
            if name not in BUILT_IN_KEYS[scope]:
                record = _replayed(self._unsaved.get((scope, name), ()), records.get(name))
                self._scopes.replace([scope, name], record.get("value", MISSING))

    async def _save(self, scope: str, key: str, writes: list[_Write]) -> str | None:
        try:
            await self._host.remember(scope, key, partial(_replayed, writes), partial(_ttl, scope))
        except FAULTS as fault:
            return f"`{scope}.{key[:100]}` was not saved: {fault}"
        return None

    async def _secret(self, name: str) -> Any:
        if (value := await self._host.secret(name)) is None:
            return MISSING
        self._secrets.hide(value)
        return value

    async def _fill_settings(self, key: str | None) -> None:
        wanted = {name: value for name, value in self._secret_settings.items() if key in (None, name)}
        values = {name: await self._secret(name) for name in names_in(wanted)}
        others = {name: value for name, value in self.config.items() if name not in wanted}
        self.config = others | filled(wanted, SETTING, lambda found: values[found[1]])


def _replayed(writes: Iterable[_Write], stored: Record | None) -> Record:
    record = Variables(stored or {}, {})
    expiries = {"value": record.values.pop("expiry")} if "expiry" in record.values else {}
    _prune(record.values, expiries, time.time())
    for write in writes:
        WRITES[write.mode](record, write.keys, _counted(write, record))
        _note_expiry(expiries, write)
    size_of(record.values)
    return record.values | ({"expiry": expiries["value"]} if expiries else {})


def _counted(write: _Write, record: Variables) -> Any:
    """Return the value to write, with a count redone if another run has counted since this one read."""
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
