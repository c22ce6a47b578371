"""The treasury app on a site of its own, so that a test may upgrade it, uninstall it or remove its people."""

import secrets

from tests.agents.model import call
from tests.asks.pages import Conversation, succeeded
from tests.calls.office import Office
from tests.servers import APPS, eventually, toolpane, write_files
from tests.sites.setup import PASSWORD, Setup

TREASURY = {"app": "treasury"}
PEOPLE = {
    "caller": ("member", []),
    "finance": ("member", ["finance"]),
    "admin": ("admin", []),
    "both": ("admin", ["finance"]),
}


def arrange_people(data):
    """Their accounts, and a site that keeps them signed in whatever a test does to its own."""
    setup = Setup(data)
    setup.site("home")
    for name in PEOPLE:
        setup.user(f"{name}@example.com", "home", password=PASSWORD)
    return setup


def write_edition(folder, number):
    source = (APPS / "treasury/app.py").read_text()
    return write_files(folder, {"app.py": source.replace("EDITION = 1", f"EDITION = {number}")})


class Treasury(Office):
    def __init__(self, office, folder):
        super().__init__(office.setup, office.server)
        self.cookie, self.folder, self.site = office.cookie, folder, f"site-{secrets.token_hex(4)}"
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.setup.site(self.site)
        self.setup.install(APPS / "treasury", self.site, expose=True)
        for name, standing in PEOPLE.items():
            self.setup.user(f"{name}@example.com", self.site, *standing)
        self.caller = self.connect()

    @property
    def runs(self):
        return self.ledger.read_text().splitlines()

    def connect(self, name="caller"):
        return self.server.client("treasury", self.setup.token(f"{name}@example.com", self.site, "treasury"))

    def ask(self, tool="pay", **more):
        return self.caller.ask(tool, ledger=str(self.ledger), **more)

    def decide(self, name, ask, button="approve", **data_model):
        return succeeded(self.press(name, ask, button, **data_model)).json()

    def command(self, *arguments):
        done = toolpane(self.server.data, *arguments, "--site", self.site)
        assert done.returncode == 0, done.stderr

    def require(self, approver):
        """Set the site's own rule for `pay`, and wait until the server follows it."""
        self.setup.approval("treasury", self.site, "pay", approver)
        self.catch_up()

    def upgrade(self, number):
        self.setup.install(write_edition(self.folder / f"edition-{number}", number), self.site)
        eventually(lambda: self.caller.call("edition")["structuredContent"] == {"result": number})

    def catch_up(self):
        """A server hears of changes in order, so once it has seen a later one, it has seen all before."""
        for exposed in (False, True):
            (self.setup.expose if exposed else self.setup.hide)("treasury", self.site, "edition")
            eventually(lambda exposed=exposed: ("edition" in self.caller.tools()) == exposed)

    def studio(self, path, body):
        return succeeded(self.server.http.post(f"/studio/{self.site}{path}", json=body, headers=self.cookie("admin")))

    def agent(self, *capabilities, id=None):
        definition = {"name": "Clerk", "capabilities": capabilities}
        return self.studio("/save", {"definition": definition, "id": id}).json()["id"]

    def chat(self, agent):
        return Conversation(self.server.http, f"/sites/{self.site}", self.cookie("caller"), agent)

    def outcomes(self, tool):
        """Of the audit's records of a tool's runs, once there is one."""

        def found():
            records = self.setup.audit(site_id=self.setup.site_id(self.site))
            runs = [each for each in records if each.event in ("call", "on_action") and each.target.endswith(tool)]
            return [each.outcome for each in runs if each.outcome != "held"]

        return eventually(found)


def shipping(treasury, model, depot):
    """A conversation that waits for the approval of a remote tool, and that ask."""
    model.script(call("ship", to="Oslo"))
    chat = treasury.chat(treasury.agent({"url": depot.url, "name": "Depot"}))
    return chat, chat.say("Ship it.").ask()
