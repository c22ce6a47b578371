"""A real server whose agents talk to the scripted model, and a person at its chat."""

import os
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

from tests.agents.model import model_server
from tests.people import ADMIN, MEMBER, VIEWER, Organisation
from tests.servers import APPS, Server
from tests.sites.setup import PASSWORD, Setup
from toolpane import agents, bundled

MANAGER = "manager@example.com"

# A server's first turn imports the model's library, which is slow on a busy machine.
PATIENCE = 60_000

expect.set_options(timeout=15_000)


@contextmanager
def own_model():
    """A server started in here can reach no provider but this one, whatever keys the environment has."""
    with model_server() as model, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_"))]:
            patch.delenv(name)
        for name, value in {**model.environment, "NO_PROXY": "127.0.0.1"}.items():
            patch.setenv(name, value)
        yield model


@contextmanager
def chat_server(folder, *apps):
    """The site `acme` has the stock tools, `office` and the apps given."""
    setup = Setup(folder)
    site_id = setup.site("acme").id
    roles = {ADMIN: "admin", MEMBER: "member", VIEWER: "viewer"}
    ids = {
        email: setup.user(email, "acme", role, password=PASSWORD if email == MEMBER else None)
        for email, role in roles.items()
    }
    setup.user(MANAGER, "acme", groups=["finance"])
    for app in (bundled.SURFACES, APPS / "office", *apps):
        setup.install(app, "acme")
    with own_model() as model, ExitStack() as stack:
        settings = {
            "model": model.environment["TOOLPANE_MODEL"],
            "allow_hosts": "127.0.0.1",
            "metrics_token": "scrape-me",
        }
        site = Site(setup, stack.enter_context(Server(folder, "serve", **settings)), stack)
        site.model, site.id, site.user_ids = model, site_id, ids
        yield site
        assert "Traceback" not in site.server.log, site.server.log


class Site(Organisation):
    def as_admin(self, operation, *arguments):
        async def work(core):
            return await operation(core, await agents.caller_in(core.access, self.id, self.user_ids[ADMIN]), *arguments)

        return self.setup.run(work)

    def agent(self, name, *capabilities, **rest):
        return self.as_admin(agents.save_agent, {"name": name, "capabilities": capabilities, **rest}).id

    def last_answer(self):
        return [record for record in self.setup.audit() if record.event == "answer"][-1]

    def open(self, page, path, email=MEMBER):
        page.context.add_cookies([{"name": "toolpane-session", "value": self.session(email), "url": self.url}])
        page.goto(self.url + path)
        return Chat(page)


class Chat:
    def __init__(self, page):
        self.page, self.input = page, page.get_by_label("Message")
        self.log = page.get_by_role("log")
        page.set_default_timeout(PATIENCE)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def say(self, text):
        self.input.fill(text)
        self.input.press("Enter")

    def shows(self, text):
        expect(self.log.get_by_text(text).locator("visible=true").last).to_be_visible(timeout=PATIENCE)

    def ends_with(self, text):
        self.shows(text)
        expect(self.button("Retry")).to_be_visible()


def token_for(site, visitor):
    headers = {"authorization": f"Bearer {site.key}"}
    return site.http.post("/widget/token", headers=headers, json={"visitor": visitor}).json()["token"]


def flaws(page, axe):
    """What axe finds in light on a wide screen and in dark on a phone, and whether either scrolls sideways."""
    found = []
    for scheme, width in (("dark", 360), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 720})
        found += axe(page) + ["too wide"] * (page.evaluate("document.documentElement.scrollWidth") > width)
    return found
