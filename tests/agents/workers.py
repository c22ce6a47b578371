"""Workers of `serve` in the test's own process, and people who chat with them."""

import asyncio
import time
from contextlib import asynccontextmanager

from sqlalchemy import select

from tests.postgres import settings_of
from toolpane import agents
from toolpane.server.data import open_server_core
from toolpane.settings import Settings
from toolpane.sites.authority import site_named
from toolpane.store.tables import users

APPS = [{"app": "office"}, {"app": "surfaces"}]


@asynccontextmanager
async def worker(data, *, runs_agents=True, **settings):
    settings = {"public_url": "http://127.0.0.1:9", "allow_hosts": "127.0.0.1", "calls_per_minute": 10**6} | settings
    settings.setdefault("model", "openai-chat:scripted")
    async with open_server_core(Settings(data=str(data), **settings_of(data), **settings), takes_jobs=True) as core:
        if runs_agents:
            agents.start(core)
        yield core


async def person(core, name="member", site="acme"):
    user_id = await core.database.read(lambda c: c.scalar(select(users.c.id).filter_by(email=f"{name}@example.com")))
    return await agents.caller_in(core.access, (await core.database.read(site_named, site)).id, user_id)


async def make_agent(core, capabilities=APPS, by="member", **fields):
    definition = {"name": f"Agent {time.monotonic_ns()}", "capabilities": capabilities} | fields
    return await agents.save_agent(core, await person(core, by), definition)


async def new_chat(core, capabilities=APPS, *, agent=None, caller="member", **fields):
    agent = agent or await make_agent(core, capabilities, **fields)
    caller = await person(core, caller) if isinstance(caller, str) else caller
    return Chat(core, caller, await agents.create_conversation(core, caller, agent.id))


async def eventually(probe, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.01)
    return value


class Chat:
    """Keeps its entries as a page would: from the changes alone."""

    def __init__(self, core, caller, conversation):
        self.core, self.caller, self.conversation, self.id = core, caller, conversation, conversation.id
        self._entries = {}

    @property
    def entries(self):
        return [self._entries[number] for number in sorted(self._entries)]

    @property
    def last(self):
        return self.entries[-1]

    @property
    def calls(self):
        return [entry for entry in self.entries if entry.kind == "call"]

    @property
    def status(self):
        return self.conversation.status

    async def do(self, operation, *arguments, **options):
        return await operation(self.core, self.caller, self.id, *arguments, **options)

    async def say(self, text="Hello", picked=()):
        await self.do(agents.send, text, picked)
        return await self.settled()

    async def run(self, tool, /, **arguments):
        await self.do(agents.run_tool, tool, arguments)
        return await self.settled()

    async def answer(self, button, data_model=None, *, by=None):
        """Answer the ask that the turn waits for."""
        seen = self.conversation.revision
        ask, user = await self.core.asks.find((await self.ask()).id, (by or self.caller).user.id)
        await self.core.asks.answer(ask, user, button, data_model, verified=True)
        return await self.until(lambda: self.conversation.revision > seen and self.status != "running")

    async def ask(self):
        """The latest of the chain."""
        ask_id = next(entry.ask_id for entry in reversed(self.entries) if entry.ask_id)
        while (ask := (await self.core.asks.find(ask_id, self.caller.user.id))[0]).next_id:
            ask_id = ask.next_id
        return ask

    async def settled(self):
        return await self.until(lambda: self.status != "running")

    async def until(self, is_enough):
        deadline = time.monotonic() + 30
        await self.refresh()
        while not is_enough():
            assert time.monotonic() < deadline, (self.conversation, self.entries)
            await self.refresh(seconds=1)
        return self

    async def refresh(self, seconds=0):
        changes = await self.do(agents.read, after=self.conversation.revision, seconds=seconds)
        self.conversation = changes.conversation
        self._entries |= {entry.number: entry for entry in changes.entries}
        for number in changes.removed:
            self._entries.pop(number, None)
