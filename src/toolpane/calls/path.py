"""The path that every call takes, whichever door it came through.

Resolve the installation, authorize, validate the arguments, hold for approval, run, check the result,
open an ask, audit.
"""

import asyncio
import logging
import secrets
import time
from typing import Any

from toolpane import surfaces
from toolpane.apps.context import Context
from toolpane.apps.model import AppModel, Handler, PythonHandler, Tool
from toolpane.calls import approvals, asks
from toolpane.calls.call import Call
from toolpane.calls.core import Core
from toolpane.calls.results import BadResult, Result, Terms, check_result, failure
from toolpane.errors import Forbidden, NotFound, Refused, ToolError
from toolpane.problems import did_you_mean
from toolpane.runners.automation import run_automation, tool_output
from toolpane.sites.access import Installation, refusal
from toolpane.sites.local import all_exposed
from toolpane.store.audit import Record

log = logging.getLogger("toolpane")


class UnknownTool(NotFound):
    pass


async def perform(core: Core, call: Call) -> Result:
    """Every failure comes back as a result, except `UnknownTool`."""
    caller, started = call.caller, time.time()
    record = Record(started, caller.site.id, caller.user.email, caller.door, "call", call.app, None, call.name)
    record.outcome = "refused"
    may_have_written = False
    try:
        installation = await _resolve(core, call)
        app = await core.versions.load(call.follows.version) if call.follows else installation.app
        record.version = call.follows.version if call.follows else installation.version
        tool = _authorize(core, call, installation, app, started)
        if call.follows and call.follows.on_action:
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
        may_have_written = tool.verb != "GET" or call.follows is not None
        result, terms = await _run(core, call, app, handler, payload)
        result.image_hosts = installation.image_hosts
        if terms:
            result.ask = await asks.open_ask(core, call, installation, result, terms)
            record.ask_id = result.ask.id
        record.outcome = "error" if result.is_error else "ok"
        return result
    except UnknownTool:
        record.target, record.detail = call.name[:128], "no such tool"
        raise
    except Refused as error:
        record.outcome, record.detail = "refused", str(error)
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
            record.ask_id = call.follows.id
        if may_have_written:
            await core.audit.commit(record)
        else:
            core.audit.note(record)


async def _resolve(core: Core, call: Call) -> Installation:
    if core.local and call.follows:
        # Local processes share their asks, but each serves only the folders that it was given.
        return all_exposed(await core.versions.load(call.follows.version), call.follows.version)
    if installation := await core.access.installation(call.caller.site.id, call.app):
        return installation
    raise NotFound(f"The app `{call.app}` is not installed on the site `{call.caller.site.slug}`.")


def _authorize(core: Core, call: Call, installation: Installation, app: AppModel, now: float) -> Tool:
    caller = call.caller
    if not core.local and not call.follows:
        core.rate.spend(caller.user.id, now)
    if (tool := app.targets.get(call.name)) is None:
        if not call.is_poll and (own := core.own_tools.get(call.name)):
            return own
        known = [name for name, each in app.tools.items() if not refusal(caller, installation, each, "")]
        hint = did_you_mean(call.name, known) or "."
        raise UnknownTool(f"The app `{app.name}` has no tool `{call.name[:128]}`{hint}")
    if refused := refusal(caller, installation, tool, core.public_url):
        raise refused
    if call.is_poll and tool.verb != "GET" and call.name in app.tools:
        raise Forbidden(f"A Loader may poll only a tool that reads, and `{tool.name}` may change data.")
    return tool


async def _run(
    core: Core, call: Call, app: AppModel, handler: Handler, payload: dict[str, Any]
) -> tuple[Result, Terms | None]:
    context = Context(call.caller.user, call.caller.site, app.name, core.services, call.progress)
    outcome = None
    try:
        async with asyncio.timeout(core.settings.call_seconds) as deadline:
            if not isinstance(handler, PythonHandler):
                outcome = await run_automation(handler, call.name, payload, context, call.trace)
                value = tool_output(handler, outcome)
            elif handler.is_async:
                value = await handler.function(payload, context)
            else:
                value = await core.threads.run(app.name, handler, payload, context)
    except TimeoutError:
        if deadline.expired():
            raise _TimedOut(f"timed out after {core.settings.call_seconds:g} seconds") from None
        raise
    if type(value) is Result:
        return value, None
    result, terms = check_result(value, app)
    if outcome and call.name[0] == "/" and not call.follows:
        # An endpoint's reply is data, whatever it looks like. Only a surface's own keys are kept from it.
        reply = value | {"__surface": result.surface} if result.surface is not None else value
        return Result([], {"result": reply}, True, status=outcome.status, headers=outcome.headers), None
    if core.local and result.surface is not None:
        for flaw in surfaces.flaws(result.surface):
            log.warning("%s: the surface of `%s`: %s", app.name, call.name, flaw.message)
    return result, terms


class _TimedOut(Exception):
    pass


def _crashed(core: Core, call: Call, record: Record, error: BaseException) -> Result:
    reference = secrets.token_hex(6)
    record.outcome, record.detail = "error", f"log reference {reference}"
    ours = isinstance(error, BadResult | _TimedOut)
    cause = str(error) if ours else f"{type(error).__name__}: {error}"
    log.error("[%s] %s/%s: %s", reference, call.app, record.target, cause, exc_info=None if ours else error)
    what = cause if isinstance(error, _TimedOut) else f"failed: {cause}" if core.local else "failed"
    return failure(f"`{record.target}` {what}. The server's log has more under {reference}.", 500)
