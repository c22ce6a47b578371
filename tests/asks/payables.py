"""The payables app on a site of its own, for the inbox and the evidence."""

import secrets
from contextlib import contextmanager

from tests.calls.office import Office
from tests.servers import APPS, Server
from tests.sites.setup import Setup
from toolpane.accounts import people, sessions
from toolpane.sites.authority import OPERATOR
from toolpane.sites.directory import add_site

PEOPLE = {
    "caller": ("member", []),
    "finance": ("member", ["finance"]),
    "colleague": ("member", ["finance"]),
    "admin": ("admin", []),
    "auditor": ("auditor", ["finance"]),
}


@contextmanager
def serving(data):
    with Server(data, "serve", calls_per_minute=10**6) as server:
        yield server
        assert "Traceback" not in server.log, server.log


class Payables(Office):
    """Its people are in no other site, so their inboxes start empty."""

    def __init__(self, server):
        super().__init__(Setup(server.data), server)
        self.site = f"s{secrets.token_hex(4)}"
        self.ids, self._sessions = {}, {}
        self.setup.write(self._add_people)
        self.setup.install(APPS / "payables", self.site, expose=True)
        self.caller, self.admin_url = self.connect("caller"), f"/admin/sites/{self.site}"

    def email(self, name):
        return f"{name}@{self.site}.example.com"

    def connect(self, name):
        return self.server.client("payables", self.setup.token(self.email(name), self.site, "payables", "Desk client"))

    def pay(self, invoice, **more):
        return self.caller.ask("pay", invoice=invoice, **more)

    def ran(self, invoice):
        ledger = self.server.data / "ledger"
        return ledger.read_text().splitlines().count(invoice) if ledger.exists() else 0

    def visit(self, page, name, path="/asks"):
        cookie = {"name": "toolpane-session", "value": self.cookie(name)["cookie"].partition("=")[2]}
        page.context.add_cookies([cookie | {"url": self.server.url}])
        page.goto(self.server.url + path)

    def _sign_in(self, name):
        return {"cookie": f"toolpane-session={self._sessions[name]}"}

    def _add_people(self, connection):
        site = add_site(connection, OPERATOR, self.site)
        for name, standing in PEOPLE.items():
            self.ids[name] = people.add_person(connection, OPERATOR, site.id, self.email(name), *standing, None)
            self._sessions[name] = sessions.start(connection, self.ids[name], "test")
