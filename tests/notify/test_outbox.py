"""Who is told of an ask, by mail and by webhook. Mail goes to a real SMTP server on loopback."""

import json
import re
import ssl
import subprocess
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from sqlalchemy import func, select

from tests.loopback import service
from tests.servers import Server, eventually, free_port, toolpane, write_files
from tests.sites.setup import Setup
from toolpane.access import Caller
from toolpane.accounts import links
from toolpane.asks.reminders import remind
from toolpane.calls.call import Call
from toolpane.errors import Refused
from toolpane.notify import mail, smtp, webhooks
from toolpane.notify.events import EVENTS
from toolpane.settings import Settings, from_environment
from toolpane.sites import members
from toolpane.sites.authority import OPERATOR
from toolpane.sites.webhooks import add_webhook, set_webhook
from toolpane.store import jobs, tables

APP = """
    from toolpane import App, Approval

    app = App("billing")

    rules = [Approval("group:finance", remind="1d"), Approval("admin", when="args.amount > 99")]

    @app.tool(verb="UPDATE", approval=rules)
    async def refund(amount: int, memo: str = "a private memo"):
        "Refund."
        return "Done."
"""
PEOPLE = {"caller": ("member", ["finance"]), "one": ("member", ["finance"]), "two": ("member", ["finance"])}
PEOPLE |= {"admin": ("admin", []), "other": ("member", ["finance team"])}


class Mailbox:
    def __init__(self, **options):
        self.messages, self.refusal, port = [], None, free_port()
        self.controller = Controller(self, "127.0.0.1", port, ready_timeout=30, **options)
        self.settings = {"smtp_url": f"smtp://127.0.0.1:{port}", "mail_from": "Toolpane <asks@example.com>"}

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    def take(self):
        """The new messages, by the name in their one recipient's address."""
        taken, self.messages = self.messages, []
        found = {to.partition("@")[0]: message for [to], message in taken}
        assert len(found) == len(taken)
        return found


@pytest.fixture
def mailbox():
    (box := Mailbox()).controller.start()
    yield box
    box.controller.stop()


class Site:
    """Drives one worker by hand, so that no job waits for its time."""

    def __init__(self, core, site_id, ids):
        self.core, self.id, self.ids, self.write = core, site_id, ids, core.database.write

    async def call(self, amount):
        caller = Caller(*await self.core.access.member(self.id, self.ids["caller"]), "test")
        return (await self.core.calls.perform(Call(caller, "billing", "refund", {"amount": amount}))).ask

    async def press(self, ask, name, button="approve"):
        ask = await self.core.asks.answer(*await self.core.asks.find(ask.id, self.ids[name]), button, {}, verified=True)
        await self.core.asks.watch(ask, name, 20, lambda now: now.status != "running")

    async def due(self, *kinds):
        return await self.core.database.read(jobs.upcoming, kinds)

    async def work(self, *kinds):
        core = self.core
        send = mail.Mailer(core.settings, core.vault).send
        handlers = {"ending": core.outbox.tell_of_end, "mail": send, "link mail": send}
        handlers["remind"] = lambda lease: remind(core.database, core.outbox, lease)
        handlers["delivery"] = lambda lease: webhooks.deliver(core.vault, core.egress, lease)
        for kind in [*kinds, "ending", "delivery", "mail", "link mail"]:
            for job in await self.due(kind):
                await handlers[kind](await self.write(jobs.take, job, 30))

    async def count(self, table):
        return await self.write(lambda connection: connection.scalar(select(func.count()).select_from(table)))


def in_site(data, story, **settings):
    setup = Setup(data, allow_hosts="127.0.0.1", **settings)
    site_id = setup.site("acme").id
    ids = {name: setup.user(f"{name}@example.com", "acme", *rights) for name, rights in PEOPLE.items()}
    setup.install(write_files(data / "billing", {"app.py": APP}), "acme", expose=True)
    setup.run(lambda core: story(Site(core, site_id, ids)))
    return setup


def test_mail_follows_the_stages_and_ends_with_the_caller(new_data, mailbox):
    async def story(site):
        ask = await site.call(500)
        await site.work()
        assert (got := mailbox.take()).keys() == {"one", "two"}
        assert got["one"]["subject"] == "Waiting for you: refund in billing"
        assert ask.url(site.core.public_url) in got["one"].get_content()
        assert "private" not in got["one"].get_content()

        await site.write(mail.set_wants_mail, site.ids["two"], False)
        await site.work("remind")
        assert {name: each["subject"][:5] for name, each in mailbox.take().items()} == {"one": "Still"}

        await site.press(ask, "one")
        await site.work()
        assert mailbox.take().keys() == {"admin"}
        await site.press(ask, "admin")
        await site.work()
        assert (got := mailbox.take()).keys() == {"caller"} and "was approved" in got["caller"].get_content()
        await site.work()
        assert (await site.due("mail"), await site.count(tables.mails), mailbox.take()) == ({}, 0, {})

    in_site(new_data(), story, **mailbox.settings)


def test_a_burst_is_one_message_of_what_is_still_theirs_to_decide(tmp_path, mailbox):
    async def story(site):
        first, second, *_ = [await site.call(amount) for amount in range(25)]
        assert all(seconds > 0 for seconds in (await site.due("mail")).values())
        await site.press(first, "two", "reject")
        await site.core.asks.cancel(*await site.core.asks.find(second.id, site.ids["caller"]), "page")
        await site.write(members.change_member, OPERATOR, site.id, "two@example.com", None, [])
        await site.work()
        got = mailbox.take()
        subjects = {"one": "Requests: 23 waiting for you", "caller": "Ended: refund in billing"}
        assert {name: each["subject"] for name, each in got.items()} == subjects
        assert "And 3 more" in got["one"].get_content() and "rejected" in got["caller"].get_content()

    in_site(tmp_path, story, **mailbox.settings)


@pytest.mark.parametrize(("refusal", "tries"), [("451 Later", 3), ("550 Nobody", 1)])
def test_refused_mail_is_retried_unless_that_is_final(tmp_path, mailbox, monkeypatch, refusal, tries):
    monkeypatch.setattr(mail, "MAX_TRIES", 3)

    async def story(site):
        mailbox.refusal = refusal
        await site.call(1)
        for _ in range(tries):
            assert await site.count(tables.mails) == 2
            await site.work()
        assert (await site.due("mail"), await site.count(tables.mails)) == ({}, 0)

    assert in_site(tmp_path, story, **mailbox.settings).audit()[-1].detail == f"{refusal}. Giving up."


def test_an_ask_with_nobody_to_tell_leaves_no_work(tmp_path):
    async def story(site):
        await site.press(await site.call(1), "one")
        assert await site.due("ending", "delivery", "mail") == {}

    in_site(tmp_path, story)


def test_a_link_waits_encrypted_and_goes_with_its_invitation(new_data, mailbox):
    async def story(site):
        async def invite(name):
            terms = f"{name}@example.com", site.id, "member", [], site.core.outbox
            return await site.write(links.invitation, OPERATOR, *terms)

        *_, path = [await invite(name) for name in ("gone", "new", "new")]
        await site.write(members.withdraw_invitation, OPERATOR, site.id, "gone@example.com")
        reset = await site.write(links.reset, OPERATOR, "one@example.com", site.core.outbox)
        assert path[-20:] not in str(await site.write(lambda each: each.execute(select(tables.mails)).all()))
        await site.work()
        got = {name: each.get_content().split()[-1] for name, each in mailbox.take().items()}
        assert got == {"new": site.core.public_url + path, "one": site.core.public_url + reset}

    in_site(new_data(), story, **mailbox.settings)


def test_mail_that_a_killed_server_had_taken_on_is_sent_by_the_next(tmp_path, mailbox):
    async def story(site):
        await site.call(1)
        for job in await site.due("mail"):
            await site.write(jobs.take, job, 0)  # a lease that nobody renews

    in_site(tmp_path, story, **mailbox.settings)
    with Server(tmp_path, "serve", **mailbox.settings):
        eventually(lambda: len(mailbox.messages) == 2)


@pytest.mark.anyio
async def test_text_stays_text_in_headers_and_bodies(mailbox):
    forged = "é\r\nBcc: else@example.com =?utf-8?q?=0D=0AX:_y?=\u2028."
    await smtp.send(Settings(**mailbox.settings), smtp.Letter("id", "a(b):c@bücher.example", forged, [forged, "."]))
    [([to], message)] = mailbox.messages
    assert to == message["to"] == '"a(b):c"@xn--bcher-kva.example'
    assert (message["bcc"], message["x"], message.get_content_type()) == (None, None, "text/plain")
    assert message["subject"].startswith("é  Bcc: else@example.com = ?utf-8?q?=0D")
    assert message.get_content().splitlines() == [re.sub("[\r\n\u2028]", " ", forged), "."]
    for address in ("=?utf-8?q?else?=@example.com", "a@example.com(b)", "a@b:c", "a@..."):
        with pytest.raises(smtp.NotSent, match="this address"):
            await smtp.send(Settings(**mailbox.settings), smtp.Letter("id", address, "", []))


@pytest.mark.anyio
async def test_a_password_goes_only_to_a_server_whose_certificate_is_trusted(tmp_path, monkeypatch):
    def authenticate(server, session, envelope, mechanism, login):
        logins.append(tuple(login))
        return AuthResult(success=True)

    key, certificate, logins = tmp_path / "key", tmp_path / "certificate", []
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (tls := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)).load_cert_chain(certificate, key)
    (box := Mailbox(ssl_context=tls, authenticator=authenticate, auth_require_tls=False)).controller.start()
    url = box.settings["smtp_url"].replace("smtp://", "smtps://me%40home:a%2Fb@")
    sending = Settings(**box.settings | {"smtp_url": url}), smtp.Letter("id", "one@example.com", "Hello", [])
    try:
        with pytest.raises(smtp.NotSent, match="certificate"):
            await smtp.send(*sending)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        await smtp.send(*sending)
    finally:
        box.controller.stop()
    assert (logins, box.take().keys()) == ([(b"me@home", b"a/b")], {"one"})


@pytest.mark.parametrize(
    ("url", "sender"),
    [
        ("smtp://host", ""),
        ("http://host", "a@b.c"),
        ("smtp://me:hid/den@host", "a@b.c"),
        ("smtp://host", "a@b.c\nX: y"),
    ],
)
def test_bad_mail_settings_are_refused_without_their_password(url, sender):
    with pytest.raises(Refused, match=r"TOOLPANE_(SMTP_URL|MAIL_FROM)") as refusal:
        from_environment(smtp_url=url, mail_from=sender)
    assert "hid" not in str(refusal.value)


def test_each_webhook_gets_its_groups_asks_and_its_events(new_data):
    async def story(site):
        vault, wishes = (
            site.core.vault,
            {"all": ("", EVENTS), "finance": ("finance", EVENTS), "legal": ("legal", EVENTS)},
        )
        for name, terms in (wishes | {"ends": ("", ["ask.closed"]), "gone": ("", EVENTS)}).items():
            await site.write(add_webhook, OPERATOR, vault, site.id, f"{hook.url}/{name}", *terms)
        await site.write(set_webhook, OPERATOR, vault, site.id, f"{hook.url}/default")
        ask = await site.call(500)
        await site.work("remind")
        await site.press(ask, "one")
        await site.press(ask, "admin", "reject")
        await site.work()

    with service(lambda request: (410 if request.path == "/gone" else 200, {}, b"")) as hook:
        in_site(new_data(), story)
    got = {}
    for request in hook.requests:
        body = json.loads(request.body)
        got.setdefault(request.path[1:], []).append(body["ask"].get("outcome", body["type"][4:]))
        assert b"private" not in request.body
    assert {name: sorted(events) for name, events in got.items() if name != "gone"} == {
        "all": ["opened", "opened", "rejected", "reminder"],
        "finance": ["opened", "rejected", "reminder"],
        "ends": ["rejected"],
        "default": ["opened", "opened", "reminder"],
    }
    assert len(got["gone"]) == 1


def test_the_commands_add_list_test_and_remove(tmp_path):
    def run(*arguments):
        return toolpane(tmp_path, "webhook", *arguments, "--site", "acme", allow_hosts="127.0.0.1")

    Setup(tmp_path).site("acme")
    with service(lambda request: (500, {}, b"")) as hook:
        adding = ("add", f"{hook.url}/hidden", "--group", "finance", "--event", "ask.closed", "ask.opened", "--json")
        added = json.loads(run(*adding).stdout)["id"]
        assert "already sends" in run(*adding).stderr
        listed = {"id": added, "host": hook.host, "group": "finance", "events": ["ask.opened", "ask.closed"]}
        assert json.loads(run("list", "--json").stdout) == [listed]
        assert "did not arrive. It answered with HTTP status 500" in run("test", added).stderr
    assert json.loads(hook.requests[0].body)["type"] == "webhook.test"
    assert [run("remove", added).returncode for _ in range(2)] == [0, 1]
