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
from toolpane.agents.definitions import AgentTool, ModelFault
from toolpane.agents.directory import caller_in, find_agent
from toolpane.agents.masking import masked_arguments, takes_secrets
from toolpane.agents.models import NO_ANSWER, Models, model_of
from toolpane.agents.offers import Offer, offer_of, within_limit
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
from toolpane.people import Visitor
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


def call_row(tool: AgentTool, arguments: dict[str, Any], call_id: str = "") -> EntryRow:
    about: dict[str, Any] = {name: getattr(tool, name) for name in ("name", "title", "source", "app", "tool")}
    row = EntryRow(Entry(kind="call", status="queued", arguments=arguments, call_id=call_id, **about))
    if (shown := masked_arguments(tool.schema, arguments)) != arguments:
        row.mask(arguments=shown)
    return row


async def _run(core: Core, models: Models, lease: Lease) -> None:
    async with open_log(core.vault, lease) as turn_log:
        try:
            await _Runner(core, models, turn_log).run()
        except (LeaseLost, Outage):
            raise  # whoever next holds the lease goes on from what was saved
        except Exception:
            log.exception("[%s] The turn of conversation %s failed", reference := secrets.token_hex(6), turn_log.id)
            await turn_log.reload()
            turn_log.turn.uses_model = False
            hint = "" if await _is_visitor(core, turn_log) else f" The server's log has more under {reference}."
            turn_log.add(_notice(f"Something went wrong.{hint}"))
            await _Runner(core, models, turn_log, is_ending=True).run()


async def _is_visitor(core: Core, turn_log: TurnLog) -> bool:
    member = await core.access.member(turn_log.site_id, turn_log.user_id)
    return member is None or isinstance(member[0], Visitor)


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
        if call.has_lost_secrets:
            return self._close(call, "failed", "It did not run. Its secret arguments were lost in a restore.")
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
            return await self._record(call, await (self.log.unless_stopped(work) if self._only_reads(entry) else work))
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

    async def _record(self, call: EntryRow, result: Result | None) -> None:
        if result is None:
            self._close(call, "cancelled", "The turn was stopped before it finished.")
        elif result.ask:
            self.log.set(call, status="waiting", ask_id=result.ask.id)
            self.log.deferred.pop(result.ask.id, None)  # the same call, made again, finds the same ask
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
        if call.entry.number < self.turn.start and ask.status == "pending" and ask.needs_second_person:
            self.log.deferred[chain[0].id] = call.entry.number
            told = f"It is waiting for {ask.answerer_in_words}. The outcome will follow, so do not repeat the call."
            self._close(call, "deferred", told)
            return False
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
        try:
            told, shown = await told_of(self.core.asks, chain)
        except Outage:
            raise
        except Refused as error:  # the answer's password was lost in a restore
            told = shown = str(error)
        if shown != told:
            call.mask(text=shown + reason)
        self._close(call, _ASK_ENDINGS.get(ask.status, "cancelled"), told + reason)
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
        draft = self.log.add(EntryRow(Entry(kind="assistant", status="running")))
        try:
            await self.log.unless_stopped(self._ask_model(draft))
        except Refused as error:
            is_private = isinstance(error, ModelFault) and await _is_visitor(self.core, self.log)
            if is_private:
                log.warning("A visitor's message went unanswered. %s", error)
            self._end(NO_ANSWER if is_private else str(error))
        if draft.entry.status == "running":
            # Part of a new reply is no reason to give up the earlier one.
            self.log.set(draft, status="cancelled", delay="", text="" if self.turn.replaces else draft.entry.text)
        self.turn.replaces = ()
        return None

    async def _ask_model(self, draft: EntryRow) -> None:
        turn = self.turn
        caller = await caller_in(self.core.access, self.log.site_id, self.log.user_id)
        agent = await find_agent(self.core, caller, self.log.agent_id)
        provider = await self.models.provider_for(agent)
        self.toolbox = box = self.toolbox or await open_toolbox(self.core, caller, agent)
        tools, _ = within_limit(model_of(self.core.settings, agent), box.tools, turn.picked)
        offers = {tool.name: offer_of(tool) for tool in tools}
        missing = box.missing and f"The tools of these are unavailable for now: {', '.join(sorted(box.missing))}."
        instructions = "\n\n".join(filter(None, [agent.definition.instructions, missing or ""]))
        earlier, hear = self.log.entries[:-1], partial(self.log.stream, draft)
        reply = await provider.reply(instructions, list(offers.values()), earlier, turn, hear)
        if len(reply.calls) > MAX_CALLS:
            raise Refused(f"The model asked for over the limit of {MAX_CALLS} calls at once, so none ran.")
        if not (reply.calls or reply.text.strip()):
            # After a call, the model may have nothing to add.
            follows_call = bool(earlier) and earlier[-1].entry.kind == "call"
            return self._end("The model's reply was empty.", "done" if follows_call else "failed")
        turn.tokens += reply.tokens
        for row in (each for each in earlier if each.entry.number in turn.replaces):
            self.log.set(row, status="removed", text="")
        calls = [self.log.add(_call_for(wanted, offers)) for wanted in reply.calls]
        draft.response = reply.response
        if any(each.entry.has_secrets or each.entry.status == "failed" for each in calls):
            draft.mask()  # it quotes the arguments, and nothing says which of a faulty call's are secrets
        self.log.set(draft, status="done", text=reply.text)
        turn.uses_model = bool(reply.calls)
        if reply.is_cut_short and not reply.calls:
            self._end("The reply reached its limit of length. Send a message to go on.", "done")
        return None


def _call_for(wanted: RequestedCall, offers: dict[str, Offer]) -> EntryRow:
    name = wanted.name
    try:
        arguments = jsontext.decode(wanted.arguments, exact=True)
    except msgspec.DecodeError:
        arguments = None
    if (offer := offers.get(name)) is None:
        fault = f"There is no tool `{name}`{did_you_mean(name, offers) or '.'}"
    elif not isinstance(arguments, dict):
        quote = "." if takes_secrets(offer.tool.schema) else f", and were: {shortened(wanted.arguments, 200)}"
        fault = f"The arguments must be one JSON object{quote}"
    else:
        return call_row(offer.tool, offer.arguments(arguments), wanted.id)
    return EntryRow(Entry(kind="call", status="failed", name=name, title=name, call_id=wanted.id, text=fault))


def _notice(text: str, status: EntryStatus = "failed") -> EntryRow:
    return EntryRow(Entry(kind="notice", status=status, text=text))
