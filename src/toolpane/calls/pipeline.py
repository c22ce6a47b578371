"""The pipeline that every call takes, whichever door it came through and whatever serves it."""

import asyncio
import logging
import secrets
import time
from collections import Counter, deque
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane import jsontext, surfaces
from toolpane.access import Access, Caller, Installation, refusal
from toolpane.apps.arguments import Values
from toolpane.apps.context import Approved
from toolpane.apps.model import Handler, Tool, UpstreamHandler
from toolpane.apps.python.modules import raised_at
from toolpane.calls.call import BuiltinCall, Call, Continuation, Errand, FollowUp, OnAction, Poll, RulePreview
from toolpane.calls.journal import Journal
from toolpane.calls.limits import (
    ERRAND_SECONDS,
    MAX_ERRAND_DEPTH,
    MAX_ERRANDS,
    Deadlines,
    Flooding,
    RateLimit,
    TimedOut,
)
from toolpane.calls.opening import AskOpener
from toolpane.calls.relayed import check_relayed
from toolpane.calls.results import Result, Terms, check_result, failure, for_visitor
from toolpane.calls.returned import BadResult, check_output
from toolpane.calls.stages import Screening
from toolpane.errors import NotFound, PlacedError, Refused, ToolError
from toolpane.installs.standing import Standing
from toolpane.installs.versions import Versions
from toolpane.jobs.scheduler import Scheduler
from toolpane.people import Visitor
from toolpane.problems import did_you_mean, sentence
from toolpane.runners.automation import HttpReply
from toolpane.runners.dispatch import Runners
from toolpane.runners.invocation import Invocation, Services
from toolpane.settings import Settings
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.store import ask_secrets, asks
from toolpane.store.asks import Briefing
from toolpane.store.audit import Audit, Record
from toolpane.store.database.outages import Outage
from toolpane.store.jobs import LeaseLost
from toolpane.upstream.connection import ServerError
from toolpane.upstream.gateway import Gateway
from toolpane.upstream.installations import Upstreams
from toolpane.upstream.model import NeedsConnection, Relayed

log = logging.getLogger("toolpane")


class UnknownTool(NotFound):
    pass


class Pipeline:
    def __init__(
        self, settings: Settings, services: Services, access: Access, versions: Versions, jobs: Scheduler
    ) -> None:
        self._database = services.vault.database
        self.audit = Audit(self._database)
        self.journal = Journal(self._database, jobs, settings.lease_seconds)
        self.rate = RateLimit(settings.calls_per_minute)
        self.gateway = Gateway(settings, access, services.vault, services.egress, jobs)
        self.upstreams = Upstreams(access, services.vault, self.gateway)
        # The records of calls that the metrics have yet to count, each after its app's label.
        self.finished: deque[tuple[str, Record]] = deque(maxlen=0 if access.author else 200_000)
        self._public_url, self._services, self._access, self._jobs = settings.public_url, services, access, jobs
        self._opener = AskOpener(settings, services.vault, access, versions)
        self._runners = Runners(settings)
        self._deadlines, self._errand_deadlines = Deadlines(settings.call_seconds), Deadlines(ERRAND_SECONDS)
        self._errands: Counter[tuple[str, str]] = Counter()
        self._database.signals.listen(ACCESS_CHANGED, self._runners.node.forget_secrets)
        jobs.forever(self.audit.flush_forever())
        jobs.forever(self.rate.share_forever(self._database))
        jobs.every(60, self.rate.forget_idle)

    async def perform(self, call: Call) -> Result:
        """Resolve the installation, authorize, validate, hold for approval, run, check the result, open an ask, audit.

        Every failure comes back as a result, except `UnknownTool` and a follow-up's `LeaseLost`.
        """
        record, attempt, label = _record_of(call), _Attempt(), ""
        try:
            installation = await self.resolve(call.caller, call.app, _version_of(call))
            record.version, label = installation.version, installation.app.metrics_label or call.app
            tool = self._authorize(call, installation, record.at)
            handler, payload = call.prepare(installation.app, tool)
            if call.may_wait(installation, tool):
                screening = Screening(call.caller, installation, Values(tool, payload))
                if stages := screening.stages() or call.confirmation(tool):
                    attempt.standing = await self._opener.standing_for(call, screening, stages)
                    if not attempt.standing:
                        briefings = () if isinstance(call, Poll) else await self.brief(screening)
                        return _noted(record, "held", await self._opener.hold(call, screening, stages, briefings))
                    _name_standing(record, attempt.standing)
                payload = screening.values.settled()
            if (tool.verb != "GET" or type(call) is Errand) and not isinstance(call, FollowUp):
                attempt.number = await self.journal.begin(record)
            value = await self._run(call, installation, tool, handler, payload, attempt)
            result, terms = self._check(call, installation, value)
            if tool.output_schema and not (isinstance(call, Continuation) or tool.surface or result.is_error):
                check_output(tool.output_schema, result.structured)
            if terms:
                result.ask = await self._opener.open(call, installation, result, terms)
            return _noted(record, "error" if result.is_error else "ok", result)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            result = replace(self._failed(call, record, attempt, error), has_run=attempt.has_started)
            return for_visitor(result) if isinstance(call.caller.user, Visitor) else result
        finally:
            record.milliseconds = (time.time() - record.at) * 1000
            if attempt.standing:
                _name_standing(record, attempt.standing)  # the outcome may have taken the detail's place
            self.finished.append((label, record))
            if attempt.number:
                await self.journal.end(attempt.number, record)
            elif attempt.may_have_written:
                await self.audit.commit(record)
            elif not attempt.is_flood:
                self.audit.note(record)

    async def brief(self, screening: Screening) -> tuple[Briefing, ...]:
        """Run the previews of the rules that hold a call."""
        briefings, installation = [], screening.installation
        for function, for_caller in screening.previews.items():
            called = (screening.caller, installation.app.name, screening.values.tool.name)
            record = ask_secrets.masked(screening.values.record())
            result = await self.perform(
                RulePreview(*called, {}, version=installation.version, function=function, record=record)
            )
            text = f"The preview failed. {result.text}" if result.is_error else result.text
            briefings.append(Briefing(text, result.surface, result.is_error, for_caller))
        return tuple(briefings)

    async def resolve(self, caller: Caller, app: str, version: str | None = None) -> Installation:
        """Find what serves the calls of an app, or of an agent's upstream server."""
        site = caller.site
        if version in (None, Upstreams.VERSION):
            found = await self._access.installation(site.id, app) or await self.upstreams.installation(caller, app)
        else:
            found = await self._access.installation_at(site.id, app, version)
        if found is None:
            raise NotFound(f"The app `{app}` is not installed on the site `{site.slug}`.")
        return found

    async def close(self) -> None:
        await self._runners.close()
        await self.gateway.sessions.close()
        await self.journal.close()
        await self.audit.close()

    def _authorize(self, call: Call, installation: Installation, now: float) -> Tool:
        caller, app = call.caller, installation.app
        if not isinstance(call, Continuation):
            self.rate.spend(caller.user.id, now)
        if (tool := call.find_tool(app)) is None:
            known = [name for name, each in app.tools.items() if not refusal(caller, installation, each, "")]
            hint = did_you_mean(call.name, known) or "."
            name = app.title if app.format == "server" else f"The app `{app.name}`"
            raise UnknownTool(f"{name} has no tool `{call.name[:128]}`{hint}")
        if type(call) is not BuiltinCall and (refused := refusal(caller, installation, tool, self._public_url)):
            raise refused
        return tool

    async def _run(
        self,
        call: Call,
        installation: Installation,
        tool: Tool,
        handler: Handler,
        payload: dict[str, Any],
        attempt: "_Attempt",
    ) -> Any:
        if isinstance(handler, UpstreamHandler):
            session = await self.gateway.ready(call.caller, installation, handler, anew=isinstance(call, FollowUp))
        if isinstance(call, FollowUp):
            await self._record_start(call)
        attempt.has_started, attempt.may_have_written = True, tool.verb != "GET" or isinstance(call, Continuation)
        app, version, user, site = installation.app, installation.version, call.caller.user, call.caller.site
        start = partial(self._start_errand, call, version)
        invocation = Invocation(
            user, site, app, version, self._services, start, call.progress, installation.approvals, installation.allowed
        )
        if isinstance(call, FollowUp):
            invocation.id = call.ask.id
            invocation.approved = tuple(Approved.of(e.user_id, e.email, e.at, e.comment) for e in call.ask.approvals)
        elif attempt.standing:
            given = ((each.giver_id, each.giver_email, each.created_at, each.comment) for each in attempt.standing)
            invocation.approved = tuple(Approved.of(*each, standing=True) for each in given)
        with (self._errand_deadlines if type(call) is Errand else self._deadlines).limit():
            if isinstance(handler, UpstreamHandler):
                return await self.gateway.run(session, handler, payload, user.id, call.progress, call.extras)
            try:
                return await self._runners.run(handler, call.name, payload, invocation, call.trace)
            except ValueError as error:
                if isinstance(call, OnAction) and (form := call.form_again(error)):
                    return form
                raise

    async def _record_start(self, call: FollowUp) -> None:
        """Put the start on disk before anything runs, so that a crash can never pass for work not yet begun."""

        def start(connection: Connection) -> bool:
            ask = asks.lock(connection, call.ask.id)
            if ask and call.lease.is_held(connection):
                return bool(asks.change(connection, ask, started_at=time.time(), runs=ask.runs + 1))
            return False

        try:
            if await self._database.write(start):
                return
        except Outage as outage:
            outage.report()  # the lease will lapse, and the next holder go by what is on disk
        raise LeaseLost

    def _check(self, call: Call, installation: Installation, value: Any) -> tuple[Result, Terms | None]:
        if type(value) is Result:
            return value, None
        reply = value if type(value) is HttpReply else None
        if type(value) is Relayed:
            result, terms = check_relayed(value, installation.app, is_stored=isinstance(call, FollowUp))
        else:
            result, terms = check_result(reply.body if reply else value, installation.app)
        if reply:
            # An endpoint's reply is data, whatever it looks like. Only a surface's own keys are kept from it.
            body = reply.body | {"__surface": result.surface} if result.surface is not None else reply.body
            return Result([], {"result": body}, True, status=reply.status, headers=reply.headers), None
        result.image_hosts = installation.image_hosts
        if self._access.author and result.surface is not None:
            for flaw in surfaces.flaws(result.surface):
                log.warning("%s: the surface of `%s`: %s", call.app, call.name, flaw.message)
        return result, terms if call.opens_ask else None

    def _start_errand(self, call: Call, version: str, name: str, handler: Handler, payload: dict[str, Any]) -> None:
        depth = call.depth + 1 if isinstance(call, Errand) else 1
        if depth > MAX_ERRAND_DEPTH:
            raise ToolError(f"`{name}` was not started: it would follow {MAX_ERRAND_DEPTH} others in the background.")
        holder = (call.caller.site.id, call.app)
        if self._errands[holder] >= MAX_ERRANDS:
            raise ToolError(f"`{name}` was not started: the app already has {MAX_ERRANDS} runs in the background.")
        self._errands[holder] += 1
        errand = Errand(
            call.caller, call.app, call.name, payload, version=version, target=name, handler=handler, depth=depth
        )
        self._jobs.spawn(self.perform(errand)).add_done_callback(lambda _: self._errands.subtract([holder]))

    def _failed(self, call: Call, record: Record, attempt: "_Attempt", error: BaseException) -> Result:
        """Turn an exception into the caller's result and the audit's outcome, or raise it again."""
        if isinstance(error, UnknownTool | LeaseLost):
            record.detail = "no such tool" if isinstance(error, UnknownTool) else "left to another worker"
            raise error
        if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
            record.outcome = "cancelled"
            raise error
        if isinstance(error, ToolError):
            record.outcome = "error" if attempt.has_started else "invalid"
            return failure(str(error), 400)
        if not isinstance(error, Refused):
            return self._crashed(call, record, error)
        record.detail, attempt.is_flood = str(error), isinstance(error, Flooding)
        if isinstance(error, NeedsConnection):
            return Result(failure(str(error)).content, is_error=True, connect_to=call.app)
        if attempt.has_started:
            record.outcome = "error"
        elif isinstance(error, Outage) and not isinstance(call, FollowUp):  # whose ask says so itself
            return failure(f"It did not run. {error}", error.status)
        warning = f" `{record.target}` had started, so check what it has done before you repeat it."
        result = failure(str(error) + warning * attempt.may_have_written, error.status)
        if isinstance(error, ServerError) and attempt.has_started:
            # The audit keeps no arguments, and a server's message may quote them.
            record.detail, result.error = f"error {error.code} from the server", jsontext.rounded(error.as_json())
        return result

    def _crashed(self, call: Call, record: Record, error: BaseException) -> Result:
        reference = secrets.token_hex(6)
        record.outcome, record.detail = "error", f"log reference {reference}"
        ours = isinstance(error, BadResult | TimedOut | PlacedError)
        cause = str(error) if ours else f"{type(error).__name__}: {error}"
        log.error("[%s] %s/%s: %s", reference, call.app, record.target, cause, exc_info=None if ours else error)
        if self._access.author and not ours and (place := raised_at(error)):
            cause += f" (at {place})"
        what = cause if isinstance(error, TimedOut) else f"failed: {cause}" if self._access.author else "failed"
        return failure(f"`{record.target}` {sentence(what)} The server's log has more under {reference}.", 500)


class _Attempt(Struct, gc=False):
    """How far a call has come, which decides what its failure means and how its record is written."""

    has_started: bool = False
    may_have_written: bool = False
    is_flood: bool = False
    # The standing approvals that let it through.
    standing: tuple[Standing, ...] = ()
    # Its number in the journal, if it is there.
    number: int | None = None


def _version_of(call: Call) -> str | None:
    return call.version if isinstance(call, Continuation) else None


def _record_of(call: Call) -> Record:
    caller = call.caller
    record = Record(time.time(), caller.site.id, caller.user.email, caller.door, call.event, call.app)
    record.target, record.outcome = call.target[:200], "refused"
    if isinstance(call, FollowUp):
        record.ask_id, record.chain_id = call.ask.id, call.ask.chain_id
    return record


def _name_standing(record: Record, given: tuple[Standing, ...]) -> None:
    named = "; ".join(f"standing approval {each.id} by {each.giver_email}" for each in given)
    record.detail = named if record.detail in (None, named) else f"{named}; {record.detail}"


def _noted(record: Record, outcome: str, result: Result) -> Result:
    record.outcome = outcome
    if (ask := result.ask) and record.ask_id:
        record.detail = f"opened ask {ask.id}"
    elif ask:
        record.ask_id, record.chain_id = ask.id, ask.chain_id
    return result
