"""A real `toolpane serve` with two sites, and the people and OAuth clients that visit it."""

import html
import re
import secrets
from contextlib import ExitStack, contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from sqlalchemy import select, update

from tests.servers import APPS, Server
from tests.sites.setup import PASSWORD, Setup
from toolpane.accounts import sessions
from toolpane.accounts.tokens import hashed
from toolpane.store import tables

ROOT, ADMIN, MEMBER, VIEWER, OUTSIDER = (
    f"{name}@example.com" for name in ("org-admin", "admin", "member", "viewer", "other-admin")
)
PANTRY_ID = "0b6f3a1e-52c4-4d0a-9a55-7c1d2e3f4a5b"
CALLBACK = "http://127.0.0.1:5555/callback"
# The example of RFC 7636, appendix B.
VERIFIER, CHALLENGE = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


@contextmanager
def organisation(folder, *arguments, **settings):
    """`acme` has `pantry` and `office-workspace`, both exposed. `other` has only an admin."""
    setup = Setup(folder)
    setup.site("acme")
    setup.site("other")
    setup.user(ROOT, "acme", org_admin=True)
    setup.user(ADMIN, "acme", "admin")
    setup.user(MEMBER, "acme", password=PASSWORD)
    setup.user(VIEWER, "acme", "viewer")
    setup.user(OUTSIDER, "other", "admin")
    setup.install(APPS / "protocol/pantry", "acme", expose=True)
    setup.install(APPS / "office-workspace", "acme", expose=True)
    with Server(folder, "serve", *arguments, **settings) as server, ExitStack() as browsers:
        yield Organisation(setup, server, browsers)


class Organisation:
    def __init__(self, setup, server, browsers):
        self.setup, self.server, self.url, self.http, self._browsers = setup, server, server.url, server.http, browsers

    def browser(self, email=None):
        """An HTTP client that keeps cookies. With an address, it has that person's session."""
        options = {"headers": {"accept": "text/html"}, "trust_env": False, "verify": False, "timeout": 30}
        client = self._browsers.enter_context(httpx2.Client(base_url=self.url, **options))
        if email:
            client.cookies.set("toolpane-session", self.session(email), "127.0.0.1")
        return client

    def session(self, email):
        user_id = select(tables.users.c.id).filter_by(email=email)
        return self.setup.write(lambda connection: sessions.start(connection, connection.scalar(user_id), "test"))

    def newcomer(self, site="acme", role="member", **options):
        email = new_address()
        self.setup.user(email, site, role, **options)
        return email

    def change_row(self, table, credential, **values):
        """Stands in for waiting until a credential is old."""
        statement = update(tables.metadata.tables[table]).filter_by(hash=hashed(credential)).values(**values)
        assert self.setup.write(lambda connection: connection.execute(statement).rowcount) == 1

    def register(self, **metadata):
        reply = self.http.post("/register", json={"redirect_uris": [CALLBACK], "client_name": "Editor"} | metadata)
        assert reply.status_code == 201, reply.text
        return OAuthClient(self, reply.json())

    def accepts(self, token, app="pantry"):
        status = self.server.client(app, token).send("tools/list").status_code
        assert status in (200, 401)
        return status == 200


class OAuthClient:
    def __init__(self, organisation, registered):
        self.organisation, self.registered, self.id = organisation, registered, registered["client_id"]

    def path(self, **changes):
        """Of its authorization request. None leaves a parameter out."""
        query = {
            "client_id": self.id,
            "redirect_uri": self.registered["redirect_uris"][0],
            "response_type": "code",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "state": "a state & more",
            "resource": f"{self.organisation.url}/mcp/pantry",
        }
        return "/authorize?" + urlencode({name: value for name, value in (query | changes).items() if value})

    def allow(self, browser, choose="", **changes):
        """Where the browser is sent after "Allow"."""
        screen = browser.get(self.path(**changes))
        assert screen.status_code == 200, screen.text
        offer = next(each for each in offers_on(screen) if choose in each)
        return browser.post(self.path(**changes), data={"decision": "allow", "offer": offer}).headers["location"]

    def code(self, browser, choose="", **changes):
        return query_of(self.allow(browser, choose, **changes))["code"]

    def post(self, path, **form):
        return self.organisation.http.post(path, data={"client_id": self.id} | form)

    def redeem(self, code, **changes):
        return self.post(
            "/token", **{"grant_type": "authorization_code", "code_verifier": VERIFIER} | changes, code=code
        )

    def refresh(self, tokens, **changes):
        return self.post("/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)

    def connect(self, browser, choose="", **changes):
        reply = self.redeem(self.code(browser, choose, **changes))
        assert reply.status_code == 200, reply.text
        return reply.json()


def new_address():
    return f"person-{secrets.token_hex(4)}@example.com"


def offers_on(screen):
    return [html.unescape(each) for each in re.findall(r'name="offer" value="([^"]+)"', screen.text)]


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def sign_in(browser, email, password=PASSWORD, path="/login"):
    return browser.post(path, data={"email": email, "password": password})


def signed_in_as(browser):
    found = re.search(r"<h1>Account</h1>\s*<p[^>]*>([^ <]+)", browser.get("/account").text)
    return found and found[1]
