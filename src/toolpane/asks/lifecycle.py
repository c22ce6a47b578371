"""Finds asks, waits for them, and ends them. Of an answer, a cancellation and the clock, whichever comes first wins."""

import time
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from toolpane import surfaces
from toolpane.access import Access
from toolpane.asks.decisions import Decisions, Press, has_decided
from toolpane.asks.follow_ups import FollowUps
from toolpane.asks.passkey_check import PasskeyCheck
from toolpane.calls.approval_surface import APPROVE
from toolpane.calls.opening import loaders_of
from toolpane.calls.pipeline import Pipeline
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.jobs.scheduler import Scheduler
from toolpane.jobs.watch import MAX_SECONDS, Watch, Watches
from toolpane.people import User
from toolpane.settings import Settings
from toolpane.store import ask_secrets
from toolpane.store import asks as stored
from toolpane.store.asks import Answer, Ask
from toolpane.store.audit import Record, append
from toolpane.store.encryption.vault import Vault
from toolpane.store.jobs import Job, Lease, schedule
from toolpane.store.records import ValuePath


class Asks:
    def __init__(
        self, settings: Settings, vault: Vault, access: Access, calls: Pipeline, jobs: Scheduler, watches: Watches
    ) -> None:
        self.vault, self.database, self.access, self.public_url = vault, vault.database, access, settings.public_url
        self.passkeys = PasskeyCheck(vault, settings.public_url)
        self.follow_ups = FollowUps(vault, access, calls, jobs)
        # A wait that is part of a call must end before that call's own time is up.
        self.longest_wait = min(MAX_SECONDS, settings.call_seconds * 0.9)
        self._decisions, self._audit, self._watches = Decisions(settings, vault, access, calls), calls.audit, watches

    async def find(self, ask_id: str, user_id: str, *, within: tuple[str, str] | None = None) -> tuple[Ask, User]:
        """Get an ask that a person may see, and that person as its site has them.

        A token reaches only the asks `within` its site and app.
        """
        ask = await self.database.read(stored.get, ask_id) if ask_id.isalnum() else None
        member = ask and within in (None, (ask.site_id, ask.app)) and await self.access.member(ask.site_id, user_id)
        if ask and member and self._concerns(ask, member[0]):
            return ask, member[0]
        raise NotFound("No such ask. Check its id: only its caller and those who must answer it can see an ask.")

    async def answer(
        self,
        ask: Ask,
        user: User,
        component_id: str,
        data_model: Any,
        *,
        verified: bool,
        stage: int | None = None,
        assertion: str | None = None,
    ) -> Ask:
        """Record a person's answer. Returns the ask as it now stands, which may be with an earlier answer.

        Only the page door, which has seen a signed-in browser, may pass `verified`. With the `stage` that the
        person was shown, a press does not count for any other.
        """
        door = "page" if verified else "mcp"
        if fault := self._fault(ask, user, verified):
            self._audit.note(ask.record(user.email, door, "answer", "refused", fault))
            raise Forbidden(fault)
        if ask.status != "pending":
            return ask
        if ask.is_approval:
            return await self._answer_approval(ask, user, component_id, data_model, stage, assertion)
        checked = surfaces.check_answer(ask.surface, component_id, data_model)
        paths: list[ValuePath] = [*checked.passwords]
        masked, passwords = ask_secrets.split(checked.data_model, paths)
        given = Answer(
            name=checked.name,
            component_id=checked.component_id,
            label=checked.label,
            data_model=masked,
            secrets=paths,
            at=time.time(),
            user_id=user.id,
            email=user.email,
            verified=verified,
        )
        return await self.follow_ups.commit(self._close, ask, given, door, passwords)

    async def record_answer(self, ask: Ask, given: Answer, door: str) -> Ask:
        """End a question with an answer that no person gave."""
        return await self.follow_ups.commit(self._close, ask, given, door, [])

    async def cancel(self, ask: Ask, user: User, door: str) -> Ask:
        if user.id != ask.caller_id:
            raise Forbidden("Only its caller can cancel an ask.")
        return await self.database.write(stored.cancel, ask, user.email, door) or await self._read(ask.id)

    async def expire_overdue(self) -> None:
        """Expire the asks that nobody watches."""
        for ask_id in await self.database.read(stored.overdue):
            await self.database.write(_expire_if_overdue, ask_id)

    async def catch_up(self, ask: Ask, watch: Watch | None = None) -> Ask:
        """Expire an ask whose time is up. With a watch, also start its due polls, and set when to look again."""
        if ask.status == "pending" and ask.expires_at <= time.time():
            return stored.required(await self.database.write(_expire_if_overdue, ask.id))
        if watch and ask.status == "pending":
            watch.look_again_at(ask.expires_at)
            for loader in (each.id for each in loaders_of(ask) if each.poll):
                if (due_at := ask.loader(loader).next_poll_at) > time.time():
                    watch.look_again_at(due_at)
                else:
                    await self.database.write(_start_poll, ask.id, loader)
        return ask

    async def watch(self, ask: Ask, user_id: str, seconds: float, is_enough: Callable[[Ask], bool], *also: str) -> Ask:
        """Return the ask once `is_enough` holds or the time is up. A signal of the topics `also` asks it again."""
        with self._watches.open(user_id, stored.ask_topic(ask.id), *also, seconds=seconds) as watch:
            async for _ in watch:
                if is_enough(ask := await self.catch_up(await self._read(ask.id), watch)):
                    break
        return ask

    async def _read(self, ask_id: str) -> Ask:
        return stored.required(await self.database.read(stored.get, ask_id))

    def _concerns(self, ask: Ask, user: User) -> bool:
        if user.id in (ask.caller_id, ask.answerer_id, *ask.deciders) or self.access.may_answer(ask, user):
            return True
        return _had_a_say(ask, user)

    def _fault(self, ask: Ask, user: User, verified: bool) -> str | None:
        # A press that comes twice, or after a colleague's, is no fault. It changes nothing.
        if not (self.access.may_answer(ask, user) or user.id in ask.deciders or _had_a_say(ask, user)):
            return f"This must be answered by {ask.answerer_in_words}, and not by its caller."
        if ask.answered_by and not verified:
            return f"This can be answered only on its page: {ask.url(self.public_url)}"
        return None

    def _awaits(self, ask: Ask, user: User, stage: int | None) -> bool:
        return ask.status == "pending" and stage in (None, ask.stage) and self.access.may_answer(ask, user)

    async def _answer_approval(
        self, ask: Ask, user: User, button: str, data_model: Any, stage: int | None, assertion: str | None
    ) -> Ask:
        screening = None
        if button == APPROVE and self.access.may_answer(ask, user):
            screening = await self._decisions.screen(ask, await self.follow_ups.caller_of(ask, "page"))
            ask = await self._decisions.follow_site(ask, screening) if screening else ask
        if not self._awaits(ask, user, stage):
            # Its decisions are read after its row, so a press of a moment ago may be in one and not in the other.
            return await self._read(ask.id)
        press = await self._decisions.check(ask, user, button, data_model, screening)
        if press.answer.name == APPROVE:
            press = replace(press, passkey=await self.passkeys.require(ask, user, data_model, assertion))
        return await self.follow_ups.commit(self._decide, press, stage)

    def _decide(self, connection: Connection, press: Press, stage: int | None) -> tuple[Ask, Lease | None]:
        """Add a person's decision to an approval, which moves it on or ends it."""
        ask = stored.required(_expire_if_overdue(connection, press.seen.id))
        if not self._awaits(ask, press.user, stage):
            return ask, None
        ask, is_over = self._decisions.record(connection, ask, press)
        if is_over:
            return self._close(connection, ask, press.answer, "page", [])
        append(connection, _record_of(ask, press.answer, "page"))
        return ask, None

    def _close(
        self, connection: Connection, ask: Ask, given: Answer, door: str, passwords: list[Any]
    ) -> tuple[Ask, Lease | None]:
        runs = given.name == APPROVE if ask.is_approval else ask.on_action is not None
        comment = given.data_model.get("comment")
        summary = replace(given, data_model={"comment": comment[:500]} if isinstance(comment, str) else {}, secrets=[])
        changes = {"answer": given, "answer_summary": summary, "answerer_id": given.user_id, "closed_at": given.at}
        status: stored.Status = "running" if runs else "answered"
        record = _record_of(ask, given, door)
        if given.at < ask.expires_at and (closed := stored.close(connection, ask, status, record, **changes)):
            ask_secrets.keep(connection, self.vault, ask.id, passwords)
            return closed, self.follow_ups.lease(connection, ask) if runs else None
        return stored.required(_expire_if_overdue(connection, ask.id)), None


def has_counted(ask: Ask, user: User, component_id: str, data_model: Any, stage: int | None = None) -> bool:
    """Whether this very answer of this person is on record, from this press or from an earlier one like it."""
    if ask.is_approval:
        return has_decided(ask, user, component_id, data_model if isinstance(data_model, dict) else {}, stage)
    try:
        given = surfaces.check_answer(ask.surface, component_id, data_model)
    except Refused:
        return False
    if not ask.answer or (ask.answer.user_id, ask.answer.component_id) != (user.id, component_id):
        return False
    # Passwords are left out: they may have been deleted, and the reply must not confirm a guess at one.
    return ask.answer.data_model == ask_secrets.split(given.data_model, [*given.passwords])[0]


def _had_a_say(ask: Ask, user: User) -> bool:
    """Whether a stage that an approval has reached was this person's to decide."""
    reached = [stage.by for stage in ask.stages[: ask.stage + 1]]
    return ask.is_approval and any(each.includes(user, ask.caller_id) for each in (*reached, *ask.answerers))


def _record_of(ask: Ask, given: Answer, door: str) -> Record:
    trust = "verified" if given.verified else "relayed" if given.email else "automatic"
    how = ", with a passkey" if ask.decisions and ask.decisions[-1].passkey else ""
    detail = f"{given.name[:200]} (asked by {ask.caller_email}){how}"
    return ask.record(given.email or "Loader", door, "answer", trust, detail)


def _expire_if_overdue(connection: Connection, ask_id: str) -> Ask | None:
    """Lock an ask, and return it as it then stands."""
    ask = stored.lock(connection, ask_id)
    return (ask and ask.expires_at <= time.time() and stored.expire(connection, ask)) or ask


def _start_poll(connection: Connection, ask_id: str, loader_id: str) -> None:
    """Schedule a poll that is due. However many watch, there is one job."""
    if (ask := stored.lock(connection, ask_id)) and ask.loader(loader_id).next_poll_at <= time.time():
        schedule(connection, Job("poll", ask_id, loader_id))
