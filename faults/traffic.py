"""Clients that keep using the servers through nginx, and remember all that was acknowledged."""

import itertools
import random
import threading
import time
import traceback
from collections import Counter
from contextlib import contextmanager

import httpx2

from tests.people import MEMBER
from tests.servers import text_of

CHAT = "/sites/acme/chat"


class Failed(Exception):
    """The server said that it could not, or said nothing. That is allowed."""


class Traffic:
    def __init__(self, stage):
        self.stage = stage
        self.browser = stage.organisation.browser(MEMBER)
        self.browser.headers["accept"] = "application/json"
        self._client = stage.organisation.register()
        self.tokens = self._client.connect(stage.organisation.browser(MEMBER), resource=f"{stage.url}/mcp/ledger")
        # What was acknowledged: each write's count by its name, and each answer's button by its ask.
        self.writes, self.asks, self.answers, self.messages, self.refreshes = {}, [], {}, [], []
        self.attempted_writes, self.turns = [], []
        self.errors, self.violations = [], []
        self._names, self._stopped = itertools.count(), threading.Event()

    @property
    def counts(self):
        return Counter({kind: len(getattr(self, kind)) for kind in ("writes", "answers", "refreshes", "turns")})

    @contextmanager
    def flowing(self, pause):
        deeds = [self.write, self.write, self.ask, self.ask, self.refresh, self.chat, self.chat]
        threads = [threading.Thread(target=self._repeat, args=(deed, pause), daemon=True) for deed in deeds]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            for thread in threads:
                thread.join(90)

    def write(self, name):
        self.attempted_writes.append(name)
        self.writes[name] = int(text_of(self._call("put", name=name)))
        # The proxy sends this to either node.
        self._expect(text_of(self._call("get", name=name)) == name * 20, f"the write {name} cannot be read back")

    def ask(self, name):
        self.asks.append(ask_id := self._call("pay", name=name)["_meta"]["toolpane/ask"]["id"])
        # A second press, with luck on the other node, must change nothing.
        for button in random.choices(["approve", "reject"], [3, 1], k=2):
            self.answer(ask_id, button)

    def answer(self, ask_id, button):
        chosen = self._json(self.browser.post(f"/asks/{ask_id}/answer", json={"componentId": button}))["chosen"]
        self._expect(chosen and self.answers.setdefault(ask_id, chosen) == chosen, f"the answer to {ask_id} changed")

    def refresh(self, name):
        self.tokens = self._json(self._client.refresh(self.tokens))
        self.refreshes.append(name)
        self._call("get", self.tokens["access_token"], name=name)

    def chat(self, name):
        """After any failure it walks away, so that the servers must finish the turn with nobody reading."""
        conversation_id = self._json(self.browser.post(f"{CHAT}/start", json={"agent": self.stage.agent_id}))["id"]
        path, seen, deadline = f"{CHAT}/conversations/{conversation_id}", -1, time.monotonic() + 60
        self._json(self.browser.post(f"{path}/send", json={"text": name}))
        self.messages.append((conversation_id, name))
        while time.monotonic() < deadline and not self._stopped.is_set():
            news = self._json(self.browser.get(path, params={"seen": seen}))
            if news["conversation"]["status"] == "idle":
                return self.turns.append(name)
            seen = news["conversation"]["revision"]
            for ask in (each["ask"] for each in news["entries"] if each["ask"] and each["ask"]["canAnswer"]):
                self.answer(ask["id"], "approve")
        return None

    def _repeat(self, deed, pause):
        while not self._stopped.wait(random.uniform(0, 2 * pause)):
            try:
                deed(f"{deed.__name__}-{next(self._names)}")
            except (Failed, httpx2.TransportError) as error:
                self.errors.append(str(error))
                self._stopped.wait(0.1)
            except Exception:
                self.violations.append(traceback.format_exc())

    def _call(self, tool, token=None, **arguments):
        reply = self._json(self.stage.client(token).send("tools/call", name=tool, arguments=arguments))
        if "error" in reply or reply["result"].get("isError"):
            raise self._failure(reply["error"]["message"] if "error" in reply else text_of(reply["result"]))
        return reply["result"]

    def _json(self, response):
        if response.status_code == 502:
            raise Failed("nginx lost the node")
        if not response.is_success:
            self._expect(response.status_code in (429, 503), f"{response.url.path} gave {response.status_code}")
            raise self._failure(response.text)
        return response.json()

    def _failure(self, message):
        # Walking away from turns can reach the limit of those at work.
        self._expect("database" in message or "conversations at work" in message, f"an unclear error: {message}")
        return Failed(message)

    def _expect(self, holds, otherwise):
        if not holds:
            self.violations.append(otherwise)
