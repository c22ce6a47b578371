"""Runs a turn: the model and its tool calls by turns, until it is done or must wait for a person.

All that a turn knows is in its entries, so any worker can pick one up at any point.
"""

from __future__ import annotations

import logging
import secrets
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from toolpane import jsontext
from toolpane.access import is_trusted
from toolpane.agents.definitions import AgentTool
from toolpane.agents.directory import caller_in, find_agent
from toolpane.agents.models import Models
from toolpane.agents.outcomes import shortened, text_of, told_of
from toolpane.agents.toolbox import Toolbox, open_toolbox
from toolpane.agents.transcript import Entry, EntryRow, EntryStatus
from toolpane.agents.turn_log import TurnLog, open_log
from toolpane.asks.outcomes import result_of
from toolpane.calls.call import ChatCall
from toolpane.calls.pipeline import UnknownTool
from toolpane.calls.results import Result
from toolpane.core import Core
from toolpane.errors import Refused
from toolpane.problems import did_you_mean
from toolpane.store import asks
from toolpane.store.database.outages import Outage
from toolpane.store.jobs import Lease, LeaseLost
from toolpane.upstream.installations import CONNECT

if TYPE_CHECKING:
    from toolpane.agents.provider import RequestedCall

# Both count from the person's last message or answer.
MAX_STEPS = 25
MAX_TOKENS = 1_000_000
# In one reply.
MAX_CALLS = 32

_INTERRUPTED = "The server stopped while this ran, so it may or may not have taken effect."
_ASK_ENDINGS: dict[str, EntryStatus] = {"answered": "done", "failed": "failed", "interrupted": "interrupted"}

log = logging.getLogger("toolpane")


def start(core: Core) -> None:
    """Make this worker run agents' turns, until its core closes."""
    core.jobs.forever((models := Models(core.settings)).stay_open())
    core.jobs.handle("turn", partial(_run, core, models))


def call_entry(tool: AgentTool, arguments: dict[str, Any], call_id: str = "") -> Entry:
    about: dict[str, Any] = {name: getattr(tool, name) for name in ("name", "title", "source", "app", "tool")}
    return Entry(kind="call", status="queued", arguments=arguments, call_id=call_id, **about)


async def _run(core: Core, models: Models, lease: Lease) -> None:
    async with open_log(core.database, lease) as turn_log:
        try:
            await _Runner(core, models, turn_log).run()
        except (LeaseLost, Outage):
            raise  # whoever next holds the lease goes on from what was saved
        except Exception:
            log.exception("[%s] The turn of conversation %s failed", reference := secrets.token_hex(6), turn_log.id)
            await turn_log.reload()
            turn_log.turn.uses_model = False
            turn_log.add(_notice(f"Something went wrong. The server's log has more under {reference}."))
            await _Runner(core, models, turn_log, is_ending=True).run()


class _Runner:
    def __init__(self, core: Core, models: Models, turn_log: TurnLog, *, is_ending: bool = False) -> None:
        self.core, self.models, self.log, self.turn = core, models, turn_log, turn_log.turn
        self.is_ending = is_ending
        self.toolbox: Toolbox | None = None

    async def run(self) -> None:
        for row in self.log.entries:
            if row.entry.status == "running":
                self._recover(row)
        while True:
            if self.core.jobs.stopping:
                return await self.log.hand_over()
            if call := next((each for each in self.log.entries if each.entry.is_open), None):
                if await self._advance(call):
                    return None
            elif self.turn.uses_model and not (self.log.stopped or self.is_ending):
                await self._step()
            else:
                return await self.log.finish()

    def _recover(self, row: EntryRow) -> None:
        """Close an entry whose worker is gone."""
        if row.entry.kind == "call":
            self._close(row, "interrupted", f"{_INTERRUPTED} Do not repeat it unless the user says to.")
        else:
            self.log.set(row, status="removed")

    async def _advance(self, call: EntryRow) -> bool:
        """Take an open call one stage on. Returns whether the turn has paused on it."""
        entry = call.entry
        is_superseded = entry.number < self.turn.start
        # Whatever ends a turn early ends its calls too.
        given_up = "The user wrote a new message instead." if is_superseded else "The turn was stopped."
        is_wanted = not (is_superseded or self.log.stopped or self.is_ending)
        if entry.status == "waiting":
            return await self._follow(call, None if is_wanted else given_up)
        if not is_wanted:
            self._close(call, "cancelled", f"It did not run. {given_up}")
            return False
        await self._perform(call)
        return call.entry.status == "connect" and await self.log.pause(connect_to=entry.app)

    async def _perform(self, call: EntryRow) -> None:
        entry = call.entry
        try:
            described = await self._describe(entry)
        except Refused as error:
            return self._close(call, "failed", f"It did not run. {error}")
        # The start is on disk before anything runs, so a crash can never pass for work not yet begun.
        self.log.set(call, status="running", ask_id=None)
        await self.log.save()
        if self.log.stopped:
            return self.log.set(call, status="queued")
        try:
            work = self.core.calls.perform(described)
            return self._record(call, await (self.log.unless_stopped(work) if self._only_reads(entry) else work))
        except UnknownTool as error:
            return self._close(call, "failed", str(error))

    async def _describe(self, entry: Entry) -> ChatCall:
        """Make the call, with the person's rights and the agent's settings as they are now."""
        caller = await caller_in(self.core.access, self.log.site_id, self.log.user_id)
        agent = await find_agent(self.core, caller, self.log.agent_id)
        capability = agent.capability(entry.app)
        if not capability or not (capability.tools is None or entry.tool in (*capability.tools, CONNECT)):
            raise Refused("The agent no longer has this tool.")
        # Whoever submits a tool's form has confirmed the call by that.
        confirm = bool(entry.call_id) and (
            capability.confirm or not await is_trusted(self.core.access, caller, agent.author_id)
        )
        caller = replace(caller, agent=agent.definition.name)
        return ChatCall(caller, entry.app, entry.tool, entry.arguments, confirm=confirm, conversation_id=self.log.id)

    def _only_reads(self, entry: Entry) -> bool:
        """Whether a call may be cut off. One that changes data never is: nobody could say what it had done."""
        tools = self.toolbox.tools if self.toolbox else ()
        return any(not tool.writes and (tool.app, tool.tool) == (entry.app, entry.tool) for tool in tools)

    def _record(self, call: EntryRow, result: Result | None) -> None:
        if result is None:
            self._close(call, "cancelled", "The turn was stopped before it finished.")
        elif result.ask:
            self.log.set(call, status="waiting", ask_id=result.ask.id)
        elif result.connect_to:
            self.log.set(call, status="connect")
        else:
            self.log.set(call, surface=result.surface, image_hosts=result.image_hosts)
            self._close(call, "failed" if result.is_error else "done", text_of(result))
            if call.entry.tool == CONNECT:
                self.toolbox = None

    async def _follow(self, call: EntryRow, given_up: str | None) -> bool:
        """Look at how a call's asks stand. Returns whether the turn has paused on one."""
        if not (chain := await self.core.database.read(asks.chain_from, call.entry.ask_id)) or chain[-1].next_id:
            self._close(call, "cancelled", "Its ask has been deleted.")
            return False
        ask = chain[-1]
        if given_up and ask.status == "pending":
            await self.core.database.write(asks.cancel, ask, ask.caller_email, "chat")
            return False
        if ask.is_open:
            return await self.log.pause(ask_id=ask.id)
        if (result := result_of(ask, ask.caller_id)) and result.connect_to and not given_up:
            self.log.set(call, status="connect")
            return await self.log.pause(connect_to=result.connect_to)
        if any(each.answerer_id for each in chain):
            self.turn.steps = self.turn.tokens = 0
        reason = f"\n{given_up}" if given_up and ask.status == "cancelled" else ""
        self._close(call, _ASK_ENDINGS.get(ask.status, "cancelled"), await told_of(self.core.asks, chain) + reason)
        return False

    def _close(self, call: EntryRow, status: EntryStatus, text: str) -> None:
        self.log.set(call, status=status, text=text)
        # A model that went on might make the call again, and only a person may decide that.
        if status == "interrupted" and call.entry.number > self.turn.start:
            self._end(f"`{call.entry.name}` was interrupted. {_INTERRUPTED} Check before you ask for it again.", "done")

    def _end(self, notice: str, status: EntryStatus = "failed") -> None:
        self.log.add(_notice(notice, status))
        self.turn.uses_model, self.is_ending = False, True

    async def _step(self) -> None:
        if self.turn.steps >= MAX_STEPS or self.turn.tokens >= MAX_TOKENS:
            limit = f"{MAX_STEPS} steps" if self.turn.steps >= MAX_STEPS else f"{MAX_TOKENS:,} tokens"
            return self._end(f"This turn has reached its limit of {limit}. Send a message to go on.", "done")
        if self.log.has_unsaved:
            await self.log.save()
        self.turn.steps += 1
        draft = self.log.add(Entry(kind="assistant", status="running"))
        try:
            await self.log.unless_stopped(self._ask_model(draft))
        except Refused as error:
            self._end(str(error))
        if draft.entry.status == "running":
            self.log.set(draft, status="cancelled")
        return None

    async def _ask_model(self, draft: EntryRow) -> None:
        turn = self.turn
        caller = await caller_in(self.core.access, self.log.site_id, self.log.user_id)
        agent = await find_agent(self.core, caller, self.log.agent_id)
        provider = await self.models.provider_for(agent)
        self.toolbox = box = self.toolbox or await open_toolbox(self.core, caller, agent)
        tools = [tool for tool in box.tools if not tool.user_first or tool.id in turn.picked]
        missing = box.missing and f"The tools of these are unavailable for now: {', '.join(sorted(box.missing))}."
        instructions = "\n\n".join(filter(None, [agent.definition.instructions, missing or ""]))
        reply = await provider.reply(instructions, tools, self.log.entries[:-1], turn, partial(self.log.stream, draft))
        if len(reply.calls) > MAX_CALLS:
            raise Refused(f"The model asked for over the limit of {MAX_CALLS} calls at once, so none ran.")
        if not (reply.calls or reply.text.strip() or turn.steps > 1 or draft.entry.number > turn.start + 1):
            raise Refused("The model's reply was empty.")
        turn.tokens += reply.tokens
        draft.response = reply.response if reply.calls or reply.text.strip() else None
        self.log.set(draft, status="done", text=reply.text)
        for wanted in reply.calls:
            self.log.add(_call_for(wanted, {tool.name: tool for tool in tools}))
        turn.uses_model = bool(reply.calls)
        if reply.is_cut_short and not reply.calls:
            self._end("The reply reached its limit of length. Send a message to go on.", "done")


def _call_for(wanted: RequestedCall, tools: dict[str, AgentTool]) -> Entry:
    name = wanted.name
    try:
        arguments = jsontext.decode(wanted.arguments)
    except msgspec.DecodeError:
        arguments = None
    if name not in tools:
        fault = f"There is no tool `{name}`{did_you_mean(name, tools) or '.'}"
    elif not isinstance(arguments, dict):
        fault = f"The arguments must be one JSON object, and were: {shortened(wanted.arguments, 200)}"
    else:
        return call_entry(tools[name], arguments, wanted.id)
    return Entry(kind="call", status="failed", name=name, title=name, call_id=wanted.id, text=fault)


def _notice(text: str, status: EntryStatus = "failed") -> Entry:
    return Entry(kind="notice", status=status, text=text)
