"""Passes one request on to a server, and turns a question that it asks into a surface that waits.

A 2026 server's question ends its request, so any worker can send the answer, at any time. A 2025 server keeps the
request open. The worker that holds it gets the answer through the app's storage, and returns the outcome the same way.
"""

import asyncio
import secrets
from typing import Any

from msgspec import Struct

from toolpane import jsontext
from toolpane.egress import FetchFailed
from toolpane.errors import Refused, ToolError
from toolpane.jobs.scheduler import Scheduler
from toolpane.store.database import Database
from toolpane.store.database.signals import announce, until
from toolpane.store.storage import Storage
from toolpane.upstream.connection import Exchange, Json, Listener, Question, ServerError, SessionLost
from toolpane.upstream.forms import question_surface, response_to
from toolpane.upstream.model import NeedsConnection, Relayed
from toolpane.upstream.sessions import Session

MAX_ROUNDS = 20
# How long a 2025 server's request is kept open for a person, and how soon its holder must take their answer.
HOLD_SECONDS, TAKE_SECONDS = 900, 5


class Relay(Struct, gc=False):
    """One person's way to a server, for one call."""

    session: Session
    listener: Listener
    database: Database
    jobs: Scheduler
    # The definition of the tool that is called, if one is.
    tool: Json | None

    async def request(self, method: str, params: Json) -> Relayed | Json:
        """Return the server's result, or a surface that asks its question."""
        for _ in range(MAX_ROUNDS):
            exchange, event = await self._send(method, params)
            if isinstance(event, Question):
                return self._hold(exchange, event, method)
            if event.get("resultType") != "input_required":
                self.session.failures = 0
                return Relayed(method, event)
            params = {key: each for key, each in params.items() if key not in ("requestState", "inputResponses")}
            params |= {"requestState": event["requestState"]} if "requestState" in event else {}
            if wanted := event.get("inputRequests"):
                return self._ask_next(method, params | {"inputResponses": {}}, wanted)
        raise FetchFailed(f"{self.session.route.server.label} did not finish in {MAX_ROUNDS} rounds.")

    async def resume(self, answer: Json) -> Relayed | Json:
        """Go on with the request whose question a person has answered. `answer` is what an `on_action` gets."""
        state = answer["state"]
        response = response_to(state["elicitation"], answer["action"]["name"], answer["dataModel"])
        if "hold" in state:
            return await self._answer_held(state["hold"], state["method"], response)
        params, (key, *others) = state["params"], state["wanted"]
        params = params | {"inputResponses": params["inputResponses"] | {key: response}}
        if others:
            return self._ask_next(state["method"], params, {each: state["wanted"][each] for each in others})
        return await self.request(state["method"], params)

    async def _send(self, method: str, params: Json) -> tuple[Exchange, Json | Question]:
        try:
            exchange = (await self.session.connected()).begin(method, params, self.listener, self.tool)
            return exchange, await exchange.next()
        except NeedsConnection as needed:
            self.session.challenge = needed.challenge
            raise
        except SessionLost:
            # It did not act on the request. But it may have restarted with other tools than those that were checked.
            before = self.tool and self.session.tools.get(self.tool["name"])
            await self.session.list_tools(insist=True)
            if self.tool and before != self.session.tools.get(self.tool["name"]):
                raise
        exchange = (await self.session.connected()).begin(method, params, self.listener, self.tool)
        return exchange, await exchange.next()

    def _ask_next(self, method: str, params: Json, wanted: Any) -> Json:
        label = self.session.route.server.label
        requests = wanted.values() if isinstance(wanted, dict) else [None]
        if not all(type(each) is dict and each.get("method") == "elicitation/create" for each in requests):
            raise FetchFailed(f"{label} asked for sampling or roots, which Toolpane does not pass on.")
        key = next(iter(wanted))
        return self._surface(key, wanted[key].get("params"), {"method": method, "params": params, "wanted": wanted})

    def _surface(self, key: str, question: Any, state: Json) -> Json:
        label = self.session.route.server.label
        try:
            return question_surface(label, key, question if isinstance(question, dict) else {}, state)
        except ValueError as error:
            raise FetchFailed(f"{label} asked a question that cannot be shown: {error}.") from None

    def _hold(self, exchange: Exchange, question: Question, method: str) -> Json:
        hold = f"question {secrets.token_hex(12)}"
        try:
            surface = self._surface("question", question.params, {"method": method, "hold": hold})
        except FetchFailed:
            exchange.answer(question, {"action": "cancel"})
            exchange.connection.cancel(exchange)
            raise
        assert exchange.listener
        exchange.listener = Listener(exchange.listener.user_id)  # the caller's own request is about to end
        self.jobs.forever(self._keep(exchange, question, method, hold))
        return surface

    async def _keep(self, exchange: Exchange, question: Question, method: str, hold: str) -> None:
        """Keep a request open until its question is answered, and pass on what follows."""
        try:
            response = await self._take(f"{hold} answer", HOLD_SECONDS)
            exchange.answer(question, response or {"action": "cancel"})
            if not response:
                return exchange.connection.cancel(exchange)
            await self._put(f"{hold} taken", True)
            async with asyncio.timeout(HOLD_SECONDS):
                outcome = await self._outcome(exchange, method)
            return await self._put(f"{hold} outcome", outcome)
        except ToolError as too_large:
            return await self._put(f"{hold} outcome", {"fault": str(too_large)})
        except (TimeoutError, Refused):  # whoever waits for the outcome has a limit of their own
            return exchange.connection.cancel(exchange)

    async def _outcome(self, exchange: Exchange, method: str) -> Json:
        try:
            if isinstance(event := await exchange.next(), Question):
                return {"surface": self._hold(exchange, event, method)}
            return {"result": event}
        except ServerError as error:
            return {"error": error.as_json()}
        except Refused as error:
            return {"fault": str(error)}

    async def _answer_held(self, hold: str, method: str, response: Json) -> Relayed | Json:
        server = self.session.route.server
        await self._put(f"{hold} answer", response)
        if not await self._take(f"{hold} taken", TAKE_SECONDS):
            await self._storage.delete(f"{hold} answer")
            raise FetchFailed(f"{server.label} no longer waits for this answer: its call has ended.")
        match await self._take(f"{hold} outcome", HOLD_SECONDS):
            case {"result": result}:
                return Relayed(method, result)
            case {"surface": dict(surface)}:
                return surface
            case {"error": error}:
                raise ServerError(server, error)
            case {"fault": fault}:
                raise FetchFailed(fault)
        raise FetchFailed(f"{server.label} did not answer in time.")

    @property
    def _storage(self) -> Storage:
        return Storage(self.database, self.session.route.site_id, self.session.route.app)

    async def _put(self, key: str, value: Any) -> None:
        await self._storage.set(key, jsontext.rounded(value), ttl=HOLD_SECONDS)
        await self.database.write(announce, key)

    async def _take(self, key: str, seconds: float) -> Any:
        """Wait for a value to be put, and remove it. Returns None if the time runs out."""
        deadline = (loop := asyncio.get_running_loop()).time() + seconds
        with self.database.signals.watch(key) as changed:
            while (value := await self._storage.get(key)) is None:
                if not await until(changed, deadline - loop.time()):
                    return None
        await self._storage.delete(key)
        return value
