"""The path that every call takes, whichever door it came through.

Resolve the installation, authorize, validate the arguments, hold for approval, run, check the result,
open an ask, audit.
"""

import asyncio
import logging
import secrets
import time
from functools import partial
from typing import Any

from toolpane import surfaces
from toolpane.access import Installation, refusal
from toolpane.access.local import all_exposed
from toolpane.access.stored import check_visitor
from toolpane.apps.context import Context
from toolpane.apps.model import AppModel, Handler, Tool
from toolpane.calls import approvals, asks
from toolpane.calls.call import Call, Errand
from toolpane.calls.core import Core
from toolpane.calls.deadlines import TimedOut
from toolpane.calls.limits import MAX_ERRAND_DEPTH, MAX_ERRANDS, Flooding
from toolpane.calls.results import Result, Terms, check_result, failure
from toolpane.calls.returned import BadResult, check_output
from toolpane.errors import Forbidden, NotFound, PlacedError, Refused, ToolError
from toolpane.installs.versions import ROLLED_BACK, is_later
from toolpane.people import VISITOR
from toolpane.problems import did_you_mean, sentence
from toolpane.runners.automation import HttpReply
from toolpane.store.audit import OPENED, Record

log = logging.getLogger("toolpane")


class UnknownTool(NotFound):
    pass


async def perform(core: Core, call: Call) -> Result:
    """Every failure comes back as a result, except `UnknownTool`."""
    caller, pinned, started = call.caller, call.version, time.time()
    who = caller.site.id, caller.user.email, caller.door
    record = Record(started, *who, "call", call.app, None, call.name[:200], "refused")
    may_have_written = is_flood = False
    try:
        installation = await _resolve(core, call, pinned)
        record.version = version = pinned or installation.version
        app = installation.app if version == installation.version else await _earlier(core, version, installation)
        tool = _authorize(core, call, installation, app, started)
        if call.errand:
            record.event, record.target = "errand", call.errand.name
            handler, payload = call.errand.handler, call.arguments
        elif call.follows and call.follows.on_action:
            record.event, record.target = "on_action", call.follows.on_action
            handler, payload = app.functions[call.follows.on_action], call.arguments
        else:
            record.outcome = "invalid"
            handler, payload = tool.handler, tool.input.accept(call.arguments)
            if approver := approvals.next_approver(call, installation, tool):
                result = await approvals.hold(core, call, installation, tool, payload, approver)
                record.outcome, record.ask_id = "held", result.ask.id if result.ask else None
                return result
        record.outcome = "error"
        may_have_written = tool.verb != "GET" or pinned is not None
        result, terms = await _run(core, call, app, version, handler, payload, installation.approvals)
        if tool.output_schema and not (call.errand or call.follows or tool.surface or result.is_error):
            check_output(tool.output_schema, result.structured)
        result.image_hosts = installation.image_hosts
        if terms and not call.errand:
            result.ask = await asks.open_ask(core, call, installation, result, terms)
            record.ask_id = result.ask.id
        record.outcome = "error" if result.is_error else "ok"
        return result
    except UnknownTool:
        record.detail = "no such tool"
        raise
    except Refused as error:
        record.outcome, record.detail, is_flood = "refused", str(error), isinstance(error, Flooding)
        return failure(str(error), error.status)
    except ToolError as error:
        return failure(str(error), 400)
    except asyncio.CancelledError as error:
        if not (task := asyncio.current_task()) or not task.cancelling():
            return _crashed(core, call, record, error)
        record.outcome = "cancelled"
        raise
    except (Exception, SystemExit) as error:
        return _crashed(core, call, record, error)
    finally:
        record.milliseconds = (time.time() - started) * 1000
        if call.follows:
            if record.ask_id:
                record.detail = OPENED + record.ask_id
            record.ask_id = call.follows.id
        core.finished.append(record)
        if may_have_written:
            await core.audit.commit(record)
        elif not is_flood:
            core.audit.note(record)


async def _resolve(core: Core, call: Call, pinned: str | None) -> Installation:
    if call.caller.user.id.startswith(VISITOR):
        await core.database.read(check_visitor, call.caller.user.id, call.app, call.name)
    if ":" in call.app and core.find_remote and not call.caller.external:
        return await core.find_remote(call.caller, call.app)
    if pinned and core.local:
        # Local processes share their asks, but each serves only the folders that it was given.
        return all_exposed(await core.versions.load(pinned), pinned)
    if installation := await core.access.installation(call.caller.site.id, call.app):
        return installation
    raise NotFound(f"The app `{call.app}` is not installed on the site `{call.caller.site.slug}`.")


async def _earlier(core: Core, version: str, installation: Installation) -> AppModel:
    """Work goes on with the version that began it through an upgrade, but not through a roll back."""
    if await core.database.read(is_later, version, installation.version):
        raise Forbidden(ROLLED_BACK)
    return await core.versions.load(version)


def _authorize(core: Core, call: Call, installation: Installation, app: AppModel, now: float) -> Tool:
    caller = call.caller
    if not (core.local or call.follows or call.errand):
        core.rate.spend(caller.user.id, now)
    tool = app.targets.get(call.name) or (None if caller.external else app.agent_tools.get(call.name))
    if tool is None:
        if not call.is_poll and (own := core.own_tools.get(call.name)):
            return own
        known = [name for name, each in app.tools.items() if not refusal(caller, installation, each, "")]
        hint = did_you_mean(call.name, known) or "."
        raise UnknownTool(f"The app `{app.name}` has no tool `{call.name[:128]}`{hint}")
    if refused := refusal(caller, installation, tool, core.public_url):
        raise refused
    if call.is_poll and tool.verb != "GET" and not call.name.startswith("/"):
        raise Forbidden(f"A Loader may poll only a tool that reads, and `{tool.name}` may change data.")
    return tool


async def _run(
    core: Core,
    call: Call,
    app: AppModel,
    version: str,
    handler: Handler,
    payload: dict[str, Any],
    ordered: dict[str, str],
) -> tuple[Result, Terms | None]:
    leave_running = partial(_start_errand, core, call, version)
    user, site = call.caller.user, call.caller.site
    context = Context(user, site, app.name, app, version, core.services, leave_running, call.progress, ordered)
    with (core.errand_deadlines if call.errand else core.deadlines).limit():
        value = await core.runners.run(handler, call.name, payload, context, call.trace)
    if type(value) is Result:
        return value, None
    outcome = None
    if type(value) is HttpReply:
        outcome, value = value, value.body
    result, terms = check_result(value, app)
    if outcome:
        # An endpoint's reply is data, whatever it looks like. Only a surface's own keys are kept from it.
        reply = value | {"__surface": result.surface} if result.surface is not None else value
        return Result([], {"result": reply}, True, status=outcome.status, headers=outcome.headers), None
    if core.local and result.surface is not None:
        for flaw in surfaces.flaws(result.surface):
            log.warning("%s: the surface of `%s`: %s", app.name, call.name, flaw.message)
    return result, terms


def _start_errand(core: Core, call: Call, version: str, name: str, handler: Handler, payload: dict[str, Any]) -> None:
    depth = call.errand.depth + 1 if call.errand else 1
    if depth > MAX_ERRAND_DEPTH:
        raise ToolError(f"`{name}` was not started: it would follow {MAX_ERRAND_DEPTH} others in the background.")
    holder = (call.caller.site.id, call.app)
    if core.errands[holder] >= MAX_ERRANDS:
        raise ToolError(f"`{name}` was not started: the app already has {MAX_ERRANDS} runs in the background.")
    core.errands[holder] += 1
    errand = Call(call.caller, call.app, call.name, payload, errand=Errand(name, handler, version, depth))
    core.detach(perform(core, errand)).add_done_callback(lambda _: core.errands.subtract([holder]))


def _crashed(core: Core, call: Call, record: Record, error: BaseException) -> Result:
    reference = secrets.token_hex(6)
    record.outcome, record.detail = "error", f"log reference {reference}"
    ours = isinstance(error, BadResult | TimedOut | PlacedError)
    cause = str(error) if ours else f"{type(error).__name__}: {error}"
    log.error("[%s] %s/%s: %s", reference, call.app, record.target, cause, exc_info=None if ours else error)
    what = cause if isinstance(error, TimedOut) else f"failed: {cause}" if core.local else "failed"
    return failure(f"`{record.target}` {sentence(what)} The server's log has more under {reference}.", 500)
