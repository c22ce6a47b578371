"""Passkeys, made and used by Chromium's virtual authenticator."""

import itertools
import time

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from tests.agents.model import call
from tests.people import new_address
from tests.provider import CLIENT_ID, CLIENT_SECRET, running_provider
from tests.servers import Server, eventually, write_files
from tests.sites.setup import PASSWORD, Setup
from tests.web.chatting import Chat, own_model
from toolpane import agents
from toolpane.access import Caller
from toolpane.accounts import links, passkeys, people, sessions
from toolpane.calls.call import Call
from toolpane.errors import Refused
from toolpane.sites.authority import OPERATOR
from toolpane.store import asks, tables

APP = """
    from toolpane import App, Approval, ToolError

    app = App("billing")

    @app.tool(verb="UPDATE", approval=Approval("group:finance", passkey=True, edit=["amount"]))
    async def refund(amount: int):
        "Refund."
        if amount < 0:
            raise ToolError("Too little.")
        return f"Refunded {amount}."

    @app.tool(verb="UPDATE", approval="group:finance")
    async def note(amount: int):
        "Note."
        return "Noted."

    @app.tool(verb="UPDATE", approval=Approval("caller", passkey=True))
    async def close():
        "Close the books."
        return "Closed."
"""
POST = """async ([path, body, assertion]) => {
  const headers = { accept: "application/json", ...(assertion && { "toolpane-passkey": assertion }) };
  return (await fetch(path, { method: "POST", body: JSON.stringify(body), headers })).json();
}"""
SIGN = "async (options) => (await import('/static/pages/passkey.js')).signWithPasskey(options)"
AMOUNTS = itertools.count(100)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    setup = Setup(data := tmp_path_factory.mktemp("passkeys"))
    site_id, caller_id = setup.site("acme").id, setup.user("caller@example.com", "acme")
    setup.install(write_files(data / "billing", {"app.py": APP}), "acme", expose=True)

    def hold(tool="refund", amount=None):
        async def perform(core):
            caller = Caller(*await core.access.member(site_id, caller_id), "test")
            return (await core.calls.perform(Call(caller, "billing", tool, {"amount": amount or next(AMOUNTS)}))).ask.id

        return setup.run(perform)

    with running_provider() as provider, own_model() as model:
        sso = {"oidc_issuer": provider.url, "oidc_client_id": CLIENT_ID, "oidc_client_secret": CLIENT_SECRET}
        server = Server(data, "serve", allow_hosts="127.0.0.1", model=model.environment["TOOLPANE_MODEL"], **sso)
        server.url = server.settings["public_url"] = f"http://localhost:{server.port}"
        server.setup, server.hold, server.provider, server.model = setup, hold, provider, model
        server.site_id = site_id
        with server:
            yield server


class Approver:
    def __init__(self, server, page):
        self.server, self.page, self.email = server, page, new_address()
        self.id = server.setup.user(self.email, "acme", "admin", ["finance"], password=PASSWORD)
        cookie = server.setup.write(sessions.start, self.id, "test")
        page.context.add_cookies([{"name": "toolpane-session", "value": cookie, "url": server.url}])
        self.devtools = page.context.new_cdp_session(page)
        self.devtools.send("WebAuthn.enable")
        device = {"protocol": "ctap2", "transport": "internal", "hasUserVerification": True, "isUserVerified": True}
        self.device = self.devtools.send("WebAuthn.addVirtualAuthenticator", {"options": device})

    def add_passkey(self):
        self.page.goto(f"{self.server.url}/account")
        self.page.get_by_label("Device").fill("<b>Laptop</b>")
        self.page.get_by_role("button", name="Add passkey").click()
        expect(self.page.get_by_role("button", name="Remove <b>Laptop</b>")).to_be_visible(timeout=15_000)

    def held(self):
        return self.server.setup.write(passkeys.held_by, self.id)

    def post(self, ask_id, assertion=None, deed="answer", button="approve", **entered):
        body = {"componentId": button, "dataModel": entered}
        return self.page.evaluate(POST, [f"/asks/{ask_id}/{deed}", body, assertion])

    def sign(self, reply, **changes):
        return self.page.evaluate(SIGN, reply["passkey"] | changes)

    def ended(self, ask_id):
        return eventually(lambda: not (ask := self.server.setup.write(asks.get, ask_id)).is_open and ask)


@pytest.fixture
def approver(server, page):
    return Approver(server, page)


def test_someone_is_told_to_add_a_passkey_adds_it_and_approves_an_edit(server, page, approver, axe):
    page.goto(url := f"{server.url}/asks/{(ask_id := server.hold())}")
    expect(page.get_by_text(f"you have none. Add one at {server.url}/account")).to_be_visible()
    assert "you have none" in approver.post(ask_id)["error"]
    assert approver.post(server.hold(), button="reject")["label"] == "Rejected"

    approver.add_passkey()
    assert axe(page) == []
    page.goto(url)
    page.get_by_label("amount").fill("7")
    approver.devtools.send("WebAuthn.setUserVerified", approver.device | {"isUserVerified": False})
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("The passkey was not confirmed")).to_be_visible()
    approver.devtools.send("WebAuthn.setUserVerified", approver.device | {"isUserVerified": True})
    page.get_by_role("button", name="Approve").click()
    ask = approver.ended(ask_id)
    assert "Refunded 7." in str(ask.result) and [each.passkey for each in ask.decisions] == [True]
    assert any("with a passkey" in (each.detail or "") for each in server.setup.audit())


def test_an_assertion_is_for_one_ask_and_its_values_and_needs_verification(server, approver):
    approver.add_passkey()
    ask_id, other = server.hold(), server.hold()
    assertion = approver.sign(challenge := approver.post(ask_id, edit={"amount": 5}))
    assert "something else" in approver.post(other, assertion, edit={"amount": 5})["error"]
    assert "something else" in approver.post(ask_id, assertion, edit={"amount": 5000})["error"]
    assert "something else" in approver.post(ask_id, assertion)["error"]
    for garbage in ("x", "[]", '{"id": 1}', assertion.replace('"signature":"', '"signature":"AAAA')):
        assert "not accepted" in approver.post(ask_id, garbage, edit={"amount": 5})["error"]
    approver.devtools.send("WebAuthn.setResponseOverrideBits", approver.device | {"isBadUV": True})
    assert "not verified" in approver.post(ask_id, approver.sign(challenge), edit={"amount": 5})["error"]
    assert approver.post(ask_id, assertion, edit={"amount": 5})["status"] != "pending"


def test_the_chat_asks_for_it_too(server, page, approver):
    async def add_agent(core):
        caller = await agents.caller_in(core.access, server.site_id, approver.id)
        return await agents.save_agent(core, caller, {"name": "Clerk", "capabilities": [{"app": "billing"}]})

    approver.add_passkey()
    page.goto(f"{server.url}/?agent={server.setup.run(add_agent).id}")
    server.model.script(call("close"), "It is done.")
    (chat := Chat(page)).say("Close the books")
    chat.button("Approve").click()
    chat.ends_with("It is done.")
    assert "Closed." in server.model.results[0] and approver.held()[0].used_at


def test_deciding_several_in_the_inbox_takes_it_for_each(server, page, approver):
    approver.add_passkey()
    ids = [server.hold(), server.hold()]
    page.goto(f"{server.url}/asks")
    for ask_id in ids:
        page.locator(f"li[data-id='{ask_id}']").get_by_role("checkbox").check()
    page.locator("#review").click()
    expect(button := page.get_by_role("button", name="Approve 2")).to_be_visible()
    expect(page.locator("#request[aria-busy]")).to_have_count(0)
    button.click()
    assert [approver.ended(ask_id).decisions[0].passkey for ask_id in ids] == [True, True]


def test_running_again_needs_a_new_assertion_each_time(server, approver):
    approver.add_passkey()
    approver.post(ask_id := server.hold(amount=-1), approver.sign(approver.post(ask_id)))
    assert approver.ended(ask_id).status == "failed"
    approver.post(ask_id, assertion := approver.sign(approver.post(ask_id, deed="run-again")), "run-again")
    assert approver.ended(ask_id).runs == 2
    assert "something else" in approver.post(ask_id, assertion, "run-again")["error"]


def test_a_site_requires_it_of_approvals_that_already_wait(server, page, approver):
    approver.add_passkey()
    ask_id = server.hold("note")
    page.goto(f"{server.url}/admin/sites/acme/settings")
    switch = page.get_by_role("switch", name="Require a passkey")
    switch.check()
    eventually(lambda: server.setup.audit()[-1].event == "require passkeys")
    assert "passkey" in approver.post(ask_id)
    switch.uncheck()
    eventually(lambda: server.setup.audit()[-1].event == "stop requiring passkeys")
    approver.post(ask_id)
    assert [each.passkey for each in approver.ended(ask_id).decisions] == [False]

    party = passkeys.RelyingParty("http://127.0.0.1:8000", "key")
    with pytest.raises(Refused, match="host name"):
        server.setup.write(passkeys.set_required, OPERATOR, server.site_id, party, True)


def test_adding_needs_a_fresh_sign_in_and_a_reset_or_an_admin_clears(server, page, approver):
    page.goto(f"{server.url}/account")
    server.setup.write(lambda connection: connection.execute(update(tables.sessions).values(signed_in_at=1)).close())
    page.get_by_label("Device").fill("Phone")
    page.get_by_role("button", name="Add passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("needs a fresh sign-in")
    page.reload()
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_label("Email").fill(approver.email)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/account#passkeys")

    approver.add_passkey()
    page.get_by_role("button", name="Remove <b>Laptop</b>").click()
    expect(page.get_by_role("button", name="Remove <b>Laptop</b>")).to_have_count(0)
    assert not approver.held()
    approver.add_passkey()
    server.setup.write(people.set_org_admin, OPERATOR, approver.email, True)
    page.goto(f"{server.url}/admin/people")
    page.get_by_role("button", name=f"Clear passkeys: {approver.email}").click()
    page.get_by_role("dialog").get_by_role("button", name="Clear passkeys").click()
    expect(page.get_by_role("button", name=f"Clear passkeys: {approver.email}")).to_have_count(0)
    assert not approver.held()
    approver.add_passkey()
    server.setup.write(links.reset, OPERATOR, approver.email)
    assert approver.held() == []


def test_a_single_sign_on_is_fresh_only_if_the_provider_says_so(server, page, approver):
    for claims, fields in [({}, 0), ({"auth_time": 1}, 0), ({"auth_time": time.time()}, 1)]:
        server.provider.claims = {"sub": approver.id, "email": approver.email, "email_verified": True} | claims
        page.goto(f"{server.url}/login/sso?fresh=1&next=/account")
        expect(page.get_by_role("heading", name="Passkeys")).to_be_visible()
        assert page.get_by_label("Device").count() == fields
