"""An approval shows the values that will run, and its secrets stay secret."""

import json
import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import event, select

from tests.calls.office import Office, arrange_office
from tests.servers import APPS, Server, text_of, toolpane
from toolpane.asks.inbox import InboxFilter, owner_of, read_inbox
from toolpane.calls import opening
from toolpane.store import tables
from toolpane.testing import Client

PIN, PASSWORD = "pin-90210-secret", "gate-hunter2-secret"


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    setup = arrange_office(tmp_path_factory.mktemp("data"))
    setup.install(APPS / "exact-approval", "acme", expose=True)
    with Server(setup.data, "serve") as server:
        yield Office(setup, server)


@pytest.fixture(scope="module")
def client(office):
    return office.server.client("exact", office.setup.token("caller@example.com", "acme", "exact"))


def transfer(ledger, **more):
    return {
        "ledger": str(ledger),
        "source": "savings",
        "target": "current",
        "pin": PIN,
        "lines": [{"item": "Anvil", "price": "1234567890.123456789"}, {"item": "No", "price": 2, "quantity": 3}],
        "delivery": {"city": "Köln ", "floors": [1, 2], "gate": {"user": "porter", "password": PASSWORD}},
        "memo": "First line\nSecond line",
    } | more


def stored_bytes(office):
    return b"".join(path.read_bytes() for path in (office.setup.data / "server").glob("toolpane.db*"))


def test_what_is_shown_is_what_runs(office, client, ledger, page, axe):
    held = client.call("transfer", **transfer(ledger))
    ask = held["structuredContent"]["ask"]
    assert client.call("transfer", **transfer(ledger)) == held

    office.open(page, "finance", ask["url"])
    shown = page.locator("toolpane-surface")
    for text in ("Source", "Target", "Amount (default)", "5000", "Express (default)", "“Köln ”", "1 (default)", '"No"'):
        expect(shown.get_by_text(text, exact=True)).to_be_visible()
    expect(shown.get_by_role("cell", name="1234567890.123456789")).to_be_visible()
    expect(shown.get_by_text("••••••••")).to_have_count(2)
    expect(shown.get_by_text("First line\nSecond line!", exact=True)).to_be_visible()
    reference = shown.get_by_text(re.compile("^[0-9a-f]{32}$")).inner_text()
    assert axe(page) == []
    everywhere = json.dumps(held) + page.content() + office.get("finance", "/asks").text + office.server.log
    assert not any(each in everywhere or each.encode() in stored_bytes(office) for each in (PIN, PASSWORD))

    page.get_by_role("button", name="Approve").click()
    assert client.wait(ask)["result"] == "Moved."
    got = {"secrets": [PIN, PASSWORD], "memo": "First line\nSecond line!", "reference": reference, "amount": 5000}
    assert json.loads(ledger.read_text()) == got | {"price": "1234567890.123456789"}
    assert office.setup.write(lambda c: c.execute(select(tables.ask_secrets).filter_by(ask_id=ask["id"])).all()) == []


def test_calls_that_differ_only_in_a_secret_are_two_asks_that_outlive_a_new_key(office, client, ledger):
    first, second = (client.ask("transfer", **transfer(ledger, pin=pin)) for pin in ("one", "two"))
    assert first != second
    assert toolpane(office.setup.data, "key", "rotate").returncode == 0
    office.press("finance", second, "approve")
    assert (client.wait(second)["status"], json.loads(ledger.read_text())["secrets"][0]) == ("answered", "two")


def test_an_unknown_key_is_refused_at_any_depth(client, ledger):
    refused = client.call("transfer", **transfer(ledger, delivery={"city": "Bonn", "dry_run": True}))
    assert refused["isError"] and "dry_run" in text_of(refused)


@pytest.mark.parametrize("act", [False, True])
def test_a_password_in_an_answer_is_encrypted_at_rest(office, client, act):
    ask, password = client.ask("ask_password", act=act), f"typed-{act}-secret"
    view = office.press("caller", ask, "_1", password=password)
    state = client.wait(ask)
    assert (state["dataModel"]["password"], state.get("result")) == (
        ("••••••••", len(password)) if act else (password, None)
    )
    assert password not in view.text and password.encode() not in stored_bytes(office)


def test_a_list_reads_no_body(office, client):
    waiting, rejected = (client.ask("archive", text=f"{n} " + "x" * 100_000) for n in range(2))
    office.press("finance", rejected, "reject", comment="Too long")
    statements = []

    async def read(core):
        user_id = await core.database.read(
            lambda c: c.scalar(select(tables.users.c.id).filter_by(email="finance@example.com"))
        )
        engine = await core.database.read(lambda connection: connection.engine)
        event.listen(engine, "before_cursor_execute", lambda *given: statements.append(given[2]))
        owner = await owner_of(core.database, core.access, user_id)
        return await core.database.scan(read_inbox, owner, InboxFilter(search="xxx"))

    first = {name: each.entries[0] for name, each in office.setup.run(read).lists.items() if each.entries}
    assert first["you"].id == waiting["id"] and first["you"].preview == [("text", "0 " + "x" * 37 + "…")]
    assert (first["decided"].label, first["decided"].comment) == ("Rejected", "Too long")
    assert statements and not any("ask_bodies" in each for each in statements)


def test_an_ask_wakes_only_the_inboxes_that_show_it(office, client):
    async def woken(core):
        people = await core.database.read(lambda c: c.execute(select(tables.users.c["id", "email"])).all())
        heard = set()
        for user_id, email in people:
            for topic in (await owner_of(core.database, core.access, user_id)).topics:
                core.database.signals.listen(topic, lambda email=email: heard.add(email))
        client.ask("archive", text="Who hears of this?")
        await core.database.hear_others()
        return set(heard)

    assert office.setup.run(woken) == {"caller@example.com", "finance@example.com"}


def test_one_persons_pending_bytes_are_bounded(monkeypatch):
    monkeypatch.setattr(opening, "MAX_PENDING_BYTES", 100_000)
    with Client(APPS / "exact-approval") as app:
        first, second = (app.call("archive", text=letter * 30_000) for letter in "ab")
        assert first.waits and "limit of 100,000 bytes" in second.text
        first.press("Reject")
        assert app.call("archive", text="b" * 30_000).waits
