"""Call an app's tools and answer their asks in a plain test, with no server.

Calls take the real call path, under the rules of `serve`: roles count, and so does who answers.
"""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar, cast

from anyio.from_thread import start_blocking_portal

from toolpane import jsontext, surfaces
from toolpane.access import Caller, is_answerer, local
from toolpane.approval import CALLER
from toolpane.apps.load import load_app
from toolpane.apps.model import AppModel
from toolpane.apps.snapshots import take_snapshot
from toolpane.asks.outcomes import outcome, result_of
from toolpane.calls.call import Call
from toolpane.calls.results import Result
from toolpane.core import Core, open_core
from toolpane.errors import Refused
from toolpane.installs.versions import Versions
from toolpane.people import Role, Site, User
from toolpane.problems import Report, did_you_mean
from toolpane.settings import Settings
from toolpane.store.asks import Ask
from toolpane.store.database import Database
from toolpane.store.storage import Storage
from toolpane.surfaces.bindings import Draft, pointer
from toolpane.surfaces.inputs import inputs
from toolpane.surfaces.tree import Tree

__all__ = ["Client", "Refused", "Reply", "person"]

T = TypeVar("T")


def person(email: str, role: Role = "member", groups: Iterable[str] = ()) -> User:
    """Someone to call or answer as. Their id is their email."""
    return User(email, email, role, (groups,) if isinstance(groups, str) else tuple(groups))


class Client:
    """The app in a folder, with empty storage that lasts until the `with` block ends. `user` makes the calls."""

    def __init__(
        self, folder: str | Path, *, user: User | None = None, secrets: Mapping[str, str] | None = None
    ) -> None:
        self._secrets = dict(secrets or {})
        self.user = user or person("member@example.com")
        self._folder = Path(folder)
        self._app = _load(self._folder)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            data = stack.enter_context(TemporaryDirectory(prefix="toolpane-"))
            # The loop has its own thread, so that work goes on between calls and the test may have a loop too.
            self._portal = stack.enter_context(start_blocking_portal())
            self._core = stack.enter_context(self._portal.wrap_async_context_manager(self._open(data)))
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *error: object) -> None:
        self._close()

    def call(self, tool: str, /, **arguments: Any) -> "Reply":
        """Call a tool. The arguments go through JSON, so they may be dates, dataclasses or models."""
        call = Call(Caller(self._site.admit(self.user), local.SITE, "test"), self._app.name, tool, _as_json(arguments))
        return Reply(self, self._portal.call(self._core.perform, call))

    def stored(self, prefix: str = "") -> dict[str, Any]:
        """The entries of `context.storage` whose keys start with `prefix`."""
        return self._portal.call(self._storage.query, prefix)

    def store(self, key: str, value: Any) -> None:
        """Put a value into `context.storage`."""
        self._portal.call(self._storage.set, key, value)

    @property
    def _storage(self) -> Storage:
        return Storage(self._core.database, local.SITE.id, self._app.name)

    @asynccontextmanager
    async def _open(self, data: str) -> AsyncIterator[Core]:
        snapshot = take_snapshot(self._folder, self._app)
        settings = Settings(data=data, calls_per_minute=10**9)
        async with open_core(settings, settings.folder, _Site) as core:
            self._site = cast(_Site, core.access)
            core.take_jobs()
            await local.add_local_user(core.database)
            for name, value in self._secrets.items():
                await core.vault.of(local.SITE.id, self._app.name).set(name, value)
            caller, report = Caller(self._site.admit(self.user), local.SITE, "test"), Report()
            self._app, snapshot = await core.pins.follow(caller, self._app, snapshot, report)
            if report.failed:
                raise Refused("\n".join(["The app does not load.", *map(str, report.problems)]))
            self._site.installations[self._app.name] = local.all_exposed(self._app, snapshot.digest)
            core.versions.adopt(self._app, snapshot)
            yield core

    async def _answer(self, ask: Ask, by: User | str | None, button: str, data_model: Any) -> "Reply":
        ask, user = await self._core.asks.find(ask.id, self._site.admit(self._answerer(ask, by)).id)
        await self._core.asks.answer(ask, user, button, data_model, verified=True)
        return await self._wait(ask, self._core.settings.call_seconds + 1)

    def _answerer(self, ask: Ask, by: User | str | None) -> User:
        """Choose who answers. Someone who is new to the test and named by address gets the role that the ask needs."""
        if isinstance(by, User):
            return by
        kind, group = (approver := ask.answered_by or CALLER).kind, approver.group
        email = by or (ask.caller_id if kind == "caller" else "approver@example.com")
        if (by or kind == "caller") and email in self._site.members:
            return self._site.members[email]
        return person(email, "admin" if kind == "admin" else "member", [group] if group else [])

    async def _wait(self, ask: Ask, seconds: float) -> "Reply":
        ask = await self._core.asks.watch(ask, ask.caller_id, seconds, lambda current: not current.is_open)
        if ask.is_open:
            raise TimeoutError(f"The ask is still {ask.status} after {seconds:g} seconds.")
        told = await outcome(self._core.asks, ask, ask.caller_id)
        result = result_of(ask, ask.caller_id) or told
        result.ask, result.surface = told.ask, told.surface
        return Reply(self, result, told.structured)


class Reply:
    """What a call returned, or what followed from an answer. Where it waits, `fill` and `press` answer it."""

    def __init__(self, client: Client, result: Result, answer: dict[str, Any] | None = None) -> None:
        self.text = result.text
        self.value = result.value
        self.is_error = result.is_error
        self.surface = result.surface
        # The surface as Markdown, and its mistakes.
        self.shown = surfaces.as_text(result.surface) if result.surface else ""
        self.warnings = [flaw.message for flaw in surfaces.flaws(result.surface)] if result.surface else []
        self.waits = result.ask is not None
        self.answered_by = str(result.ask.answered_by) if result.ask and result.ask.answered_by else None
        # What `wait_for_answer` says of the ask that led here.
        self.answer = answer
        self._client = client
        self._opened = result.ask
        self._tree = Tree(result.ask and result.ask.surface)
        self._draft = Draft(self._tree.model)

    def __repr__(self) -> str:
        return f"<Reply {'error ' * self.is_error}{self.text or self.shown!r}>"

    def fill(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Fill in inputs, each named by its label, its key or its pointer. A Select also takes an option's label."""
        self._ask()
        model = self._draft.model
        bound = [field for field in inputs(self._tree).values() if field.path]
        for name, value in _as_json({**(values or {}), **named}).items():
            names = {each.path: (pointer(each.path), each.path[-1], each.label(model)) for each in bound}
            path = _only("input", name, names)
            field = next(each for each in bound if each.path == path)
            if field.type(model) == "json" and not isinstance(value, str):
                value = jsontext.dumps(value)
            elif field.type(model) == "choice" and not field.chosen(value, model):
                value = next((option for option, label in field.choices(model).values() if label == value), value)
            self._draft.write(path, value)
        return self

    def press(self, button: str, *, by: User | str | None = None) -> "Reply":
        """Press a button, named by its label, action or id, and return what follows once it has run.

        By default, someone who may answer presses it. Raises `Refused` for an answer that the server refuses.
        """
        ask, model = self._ask(), self._draft.model
        buttons = [node for node in self._tree.nodes if node.kind == "Button" and node.action]
        names = {str(node.id): (str(node.id), str(node.action), str(node.get("label", model))) for node in buttons}
        reply: Reply = self._client._portal.call(self._client._answer, ask, by, _only("button", button, names), model)
        return reply

    def wait(self, seconds: float = 30) -> "Reply":
        """Let a Loader poll or time out, in real time, and return what follows."""
        return self._client._portal.call(self._client._wait, self._ask(), seconds)

    def _ask(self) -> Ask:
        if self._opened is None:
            raise LookupError(f"Nothing here waits for an answer: {self!r}")
        return self._opened


class _Site(local.LocalAccess):
    """Whoever a test names is a member, with the role and groups that it last gave them."""

    author = None

    def __init__(self, database: Database, versions: Versions) -> None:
        super().__init__(database, versions)
        self.members: dict[str, User] = {}

    def admit(self, user: User) -> User:
        self.members[user.id] = user
        return user

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        return self.members[user_id], local.SITE

    def may_answer(self, ask: Ask, user: User) -> bool:
        """Apply the rule of `serve`. Under `dev` anyone may answer anything, which would hide an app's mistakes."""
        return is_answerer(ask, user)


def _load(folder: Path) -> AppModel:
    report = Report()
    if app := load_app(folder, report):
        return app
    raise Refused("\n".join(["The app does not load.", *(str(each.under(folder)) for each in report.problems)]))


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    copy: dict[str, Any] = jsontext.decode(jsontext.encode(values))
    return copy


def _only(kind: str, name: str, names: dict[T, tuple[str, str, str]]) -> T:
    """The one thing that has the name. Each has three, from the most exact to its label."""
    for rank in range(3):
        found = [thing for thing, known in names.items() if known[rank] == name]
        if len(found) == 1:
            return found[0]
        if found:
            exact = ", ".join(f"`{names[thing][0]}`" for thing in found)
            raise LookupError(f"`{name}` names {len(found)} {kind}s. Use one of {exact}.")
    labels = [known[-1] for known in names.values()]
    hint = did_you_mean(name, labels) or f". It has: {', '.join(labels) or 'none'}."
    raise LookupError(f"The surface has no {kind} `{name}`{hint}")
