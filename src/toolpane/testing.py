"""Call an app's tools and answer their asks in a plain test, with no server.

Calls take the real call path, under the rules of `serve`: roles count, and so does who answers.
"""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar, cast

from anyio.from_thread import start_blocking_portal
from sqlalchemy import Connection, func, select, update

from toolpane import jsontext, surfaces
from toolpane.access import Caller, Installation, is_answerer, local
from toolpane.approval import CALLER, Declared, rules_of, seconds_in
from toolpane.apps.load import load_app
from toolpane.apps.model import AppModel
from toolpane.apps.rules import rule_faults
from toolpane.apps.snapshots import take_snapshot
from toolpane.asks.outcomes import outcome, result_of
from toolpane.asks.reminders import remind
from toolpane.asks.views import View, view_of
from toolpane.calls.call import Call
from toolpane.calls.results import Result
from toolpane.core import Core, open_core
from toolpane.errors import Refused
from toolpane.installs import standing
from toolpane.installs.versions import Versions
from toolpane.people import Role, Site, User
from toolpane.problems import Report, did_you_mean, sentence
from toolpane.settings import Settings
from toolpane.sites.authority import OPERATOR
from toolpane.store import asks, jobs, tables
from toolpane.store.asks import Ask
from toolpane.store.database import Database, insert_new
from toolpane.store.storage import Storage
from toolpane.surfaces.bindings import Draft, pointer
from toolpane.surfaces.inputs import inputs
from toolpane.surfaces.tree import Tree

__all__ = ["Client", "Refused", "Reply", "person"]

T = TypeVar("T")

_CLOCKS: tuple[jobs.Kind, ...] = ("remind", "escalate")
_TIMES = {tables.asks: ("expires_at", "closed_at"), tables.standing_approvals: ("expires_at",)}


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

    def require(self, tool: str, approval: Declared) -> None:
        """Set the site's own rules for a tool, as its admin would. With None, it has none."""
        rules, approvals = rules_of(approval), self._site.installations[self._app.name].approvals
        for rule in rules:
            for _, fault in rule_faults(rule, self._app.tools[tool].input.listed, self._app.previews):
                raise Refused(sentence(fault))
        approvals.pop(tool, None)
        approvals.update({tool: rules} if rules else {})

    def advance(self, duration: str) -> None:
        """Let a time such as `4h` pass at once for reminders, escalation, expiry and standing approvals."""
        if (seconds := seconds_in(duration)) is None:
            raise ValueError(f"`{duration}` is not a duration such as `30m`, `4h` or `3d`, of at most a year.")
        self._portal.call(self._advance, seconds)

    def revoke_standing(self) -> None:
        """Revoke every standing approval."""
        self._portal.call(self._core.database.write, standing.end_for_app, OPERATOR, local.SITE.id, self._app.name)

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

    async def _advance(self, seconds: float) -> None:
        """Go from each reminder or escalation to the next, so that all happens in its order."""
        core = self._core
        while seconds > 0:
            due = await core.database.read(jobs.upcoming, _CLOCKS)
            seconds -= (step := max(0, min([seconds, *due.values()])))
            for lease in await core.database.write(_age, step):
                await remind(core.database, core.outbox, lease)
        while await core.database.read(asks.overdue):
            await core.asks.expire_overdue()

    async def _answer(self, ask: Ask, by: User | str | None, button: str, data_model: Any) -> "Reply":
        ask, user = await self._find_as(await self._current(ask), by)
        after = await self._core.asks.answer(ask, user, button, data_model, verified=True)
        if after.status != "pending":
            return await self._wait(after, self._core.settings.call_seconds + 1)
        if len(after.decisions) == len(ask.decisions):
            raise Refused(f"It waits for {after.answerer_in_words} who has not approved it yet, and not {user.email}.")
        return await self._look(after)

    async def _run_again(self, ask: Ask, by: User | str | None) -> "Reply":
        ask = await self._current(ask)
        ask = await self._core.asks.follow_ups.run_again(*await self._find_as(ask, by or ask.answerer_id))
        return await self._wait(ask, self._core.settings.call_seconds + 1)

    async def _current(self, ask: Ask) -> Ask:
        return asks.required(await self._core.database.read(asks.get, ask.id))

    async def _find_as(self, ask: Ask, by: User | str | None) -> tuple[Ask, User]:
        user = self._site.admit(self._answerer(ask, by))
        if any(stage.standing for stage in ask.stages):  # a standing approval is between two stored members
            await self._core.database.write(_store_members, ask.caller_id, user.id)
        return await self._core.asks.find(ask.id, user.id)

    def _answerer(self, ask: Ask, by: User | str | None) -> User:
        """Choose who answers. Someone who is new to the test and named by address gets the role that the ask needs."""
        if isinstance(by, User):
            return by
        kind, group = (approver := ask.answered_by or CALLER).kind, approver.group
        taken = {each.email for each in ask.approvals}
        unused = (
            email
            for number in count(1)
            if (email := f"approver{number if number > 1 else ''}@example.com") not in taken
        )
        email = by or (ask.caller_id if kind == "caller" else next(unused))
        if (by or kind == "caller") and email in self._site.members:
            return self._site.members[email]
        return person(email, "admin" if kind == "admin" else "member", [group] if group else [])

    async def _look(self, ask: Ask) -> "Reply":
        if (ask := await self._current(ask)).status != "pending":
            return await self._wait(ask, self._core.settings.call_seconds + 1)
        told = await outcome(self._core.asks, ask, ask.caller_id)
        return Reply(self, Result(ask.content, surface=ask.surface, ask=ask), told.structured)

    async def _view(self, ask: Ask) -> View:
        """Get what the next approver would see, without making them a member."""
        return await view_of(self._core.asks, ask := await self._current(ask), self._answerer(ask, None))

    async def _wait(self, ask: Ask, seconds: float) -> "Reply":
        ask = await self._core.asks.watch(ask, ask.caller_id, seconds, lambda current: not current.is_open)
        if ask.is_open:
            raise TimeoutError(f"The ask is still {ask.status} after {seconds:g} seconds.")
        told = await outcome(self._core.asks, ask, ask.caller_id)
        result = result_of(ask, ask.caller_id) or told
        result.ask, result.surface = told.ask, told.surface
        return Reply(self, result, told.structured, ask)


class Reply:
    """What a call returned, or what followed from an answer. Where it waits, `fill` and `press` answer it."""

    def __init__(
        self, client: Client, result: Result, answer: dict[str, Any] | None = None, ended: Ask | None = None
    ) -> None:
        self.text = result.text
        self.value = result.value
        self.is_error = result.is_error
        self.surface = result.surface
        # The surface as Markdown, and its mistakes.
        self.shown = surfaces.as_text(result.surface) if result.surface else ""
        self.warnings = [flaw.message for flaw in surfaces.flaws(result.surface)] if result.surface else []
        self.waits = result.ask is not None
        self.answered_by = str(result.ask.answered_by) if result.ask and result.ask.answered_by else None
        # Why its rules hold the call, and what their previews returned, as Markdown.
        self.why = [stage.why for stage in result.ask.stages] if result.ask else []
        briefings = (result.ask and result.ask.briefings) or ()
        self.preview = "\n\n".join(surfaces.as_text(each.surface) if each.surface else each.text for each in briefings)
        # What `wait_for_answer` says of the ask that led here.
        self.answer = answer
        self._client = client
        self._opened, self._ended = result.ask, ended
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

        An approval that needs more people returns its next step. By default, someone who may answer presses it.
        Raises `Refused` for an answer that the server refuses.
        """
        ask, model = self._ask(), self._draft.model
        buttons = [node for node in self._tree.nodes if node.kind == "Button" and node.action]
        names = {str(node.id): (str(node.id), str(node.action), str(node.get("label", model))) for node in buttons}
        reply: Reply = self._client._portal.call(self._client._answer, ask, by, _only("button", button, names), model)
        return reply

    def refresh(self) -> "Reply":
        """Return the ask as it stands now, such as after `Client.advance`."""
        return self._client._portal.call(self._client._look, self._ask())

    def run_again(self, *, by: User | str | None = None) -> "Reply":
        """Run an approved call that has failed once more, by default as whoever approved it last."""
        if self._ended is None:
            raise LookupError(f"This did not follow from an approval: {self!r}")
        return self._client._portal.call(self._client._run_again, self._ended, by)

    @property
    def alerts(self) -> list[str]:
        """What its approver is told now: of edits, a condition that failed, and equal calls."""
        return self._client._portal.call(self._client._view, self._ask()).alerts

    @property
    def reminders(self) -> int:
        """How many reminders its ask has had so far."""
        sent = select(func.count()).select_from(tables.audit).filter_by(ask_id=self._ask().id, event="remind")
        read = self._client._core.database.read
        return int(self._client._portal.call(read, lambda connection: connection.scalar(sent)))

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

    async def installation_at(self, site_id: str, app: str, version: str) -> Installation | None:
        return self.installations[app]

    async def member(self, site_id: str, user_id: str) -> tuple[User, Site] | None:
        return self.members[user_id], local.SITE

    def may_answer(self, ask: Ask, user: User) -> bool:
        """Apply the rule of `serve`. Under `dev` anyone may answer anything, which would hide an app's mistakes."""
        return is_answerer(ask, user)


def _age(connection: Connection, seconds: float) -> list[jobs.Lease]:
    """Move what is stored into the past. The jobs that this makes due are leased before the scheduler sees them."""
    for table, names in _TIMES.items():
        connection.execute(update(table).values({name: table.c[name] - seconds for name in names}))
    waiting = tables.jobs.c.kind.in_(_CLOCKS)
    connection.execute(update(tables.jobs).where(waiting).values(due_at=tables.jobs.c.due_at - seconds))
    # SQLite's clock counts milliseconds.
    return [jobs.take(connection, job, 60) for job, left in jobs.upcoming(connection, _CLOCKS).items() if left < 0.01]


def _store_members(connection: Connection, *user_ids: str) -> None:
    for user_id in user_ids:
        insert_new(connection, tables.users, id=user_id, email=user_id, created_at=0)
        insert_new(connection, tables.members, site_id=local.SITE.id, user_id=user_id, role="member", groups=[])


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
