"""Approval rules in `server.yml`, and what reaches the server under them."""

import json
from decimal import Decimal

import pytest

from tests.servers import toolpane
from tests.sites.setup import Setup
from tests.upstream.apps import Odd, server_app
from toolpane import Approval
from toolpane.testing import Client

LONG = "0.12345678901234567890123"
ARGUMENTS = {
    "do": {"type": "string"},
    "n": {"type": "integer"},
    "rates": {"type": "array", "items": {"type": "number"}},
    "note": {"type": ["string", "null"]},
    "force": {"type": "boolean", "default": False},
    "options": {"type": "object", "properties": {"depth": {"default": 3}}},
}
BROKEN = {"a": {"type": "nonsense"}, "key": {"type": "string", "format": "password"}}
# As text, `rates` keeps its digits on the way in.
SENT = {"do": "request", "rates": f"[{LONG}]", "note": None, "options": {}, "id": 10**30}
RECEIVED = SENT | {"rates": [Decimal(LONG)]}


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def received(reply):
    return json.loads(reply.text, parse_float=Decimal)["params"]["arguments"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    listed = [*(tool(name, **ARGUMENTS) for name in ("pay", "wipe", "tag", "free")), tool("broken", **BROKEN)]
    own = {"wipe": {"by": "admin", "count": 2}, "tag": {"by": "admin", "standing": "1h"}, "free": "none"}
    shared = {"by": "group:finance", "when": "args.n > 100 || args.force", "edit": ["n"]}
    tools = {name: {"approval": rule} for name, rule in own.items()}
    with Client(Odd(tmp_path_factory.mktemp("rules"), listed=listed, approval=shared, tools=tools).folder) as client:
        yield client


def test_a_false_condition_sees_a_default_and_sends_none(client):
    assert received(client.call("pay", n=1, **SENT)) == RECEIVED | {"n": 1}


def test_an_edited_call_keeps_its_other_values(client):
    held = client.call("pay", n=500, **SENT)
    assert LONG in held.shown and "Force (default)" in held.shown
    assert received(held.fill(n=200).press("Approve")) == RECEIVED | {"n": 200}


def test_a_tools_own_rule_replaces_the_files(client):
    half = client.call("wipe", n=1, **SENT).press("Approve")
    assert half.waits and received(half.press("Approve")) == RECEIVED | {"n": 1}
    assert received(client.call("tag", **SENT).fill(standing="1 hour").press("Approve")) == RECEIVED
    assert received(client.call("tag", n=900, **SENT)) == RECEIVED | {"n": 900}


def test_a_sites_condition_is_not_passed_by_rounding(client):
    client.require("free", Approval("admin", when="args.rates.exists(rate, rate > 100.0)"))
    assert not client.call("free", rates=[100]).waits
    assert client.call("free", rates="[100.00000000000000000001]").waits


def test_a_schema_that_cannot_be_compiled_still_masks_its_secrets(client):
    held = client.call("broken", do="request", key="hunter2")
    assert held.waits and "hunter2" not in held.shown
    assert received(held.press("Approve")) == {"do": "request", "key": "hunter2"}


def test_a_server_may_ask_after_an_approval(client):
    question = {"message": "Which?", "requestedSchema": {"type": "object", "properties": {"size": {"type": "string"}}}}
    asked = client.call("pay", n=900, do="ask", question=question).press("Approve")
    assert json.loads(asked.fill(size="L").press("Send").text)["content"] == {"size": "L"}


def test_check_reports_names_that_are_no_arguments(tmp_path):
    rules = {
        "approval": {"by": "admin", "edit": ["nn"]},
        "tools": {"pay": {"approval": {"by": "admin", "edit": ["m"]}}},
    }
    done = toolpane(tmp_path / "data", "check", Odd(tmp_path, listed=[tool("pay", n={})], **rules).folder)
    assert done.returncode == 1
    assert "warning: `edit` names `nn`" in done.stdout and "1: in the rule for `pay`, `edit` names `m`" in done.stdout


def test_an_argument_that_a_rule_names_can_be_renamed(tmp_path):
    def rule(name):
        return {"pay": {"approval": {"by": "admin", "when": f"has(args.{name}) && args.{name} > 100"}}}

    def command(*arguments):
        done = toolpane(setup.data, "app", *arguments, "--site", "acme")
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    async def conditions(core):
        installed = await core.access.installation(site_id, "odd")
        return [each.when for each in installed.app.tools["pay"].approval]

    setup, odd = Setup(tmp_path / "data"), Odd(tmp_path, listed=[tool("pay", n={})], tools=rule("n"))
    setup.site("acme")
    site_id = setup.site_id("acme")
    command("install", odd.folder)
    odd.list(tool("pay", amount={}))
    assert "`when` names `n`" in command("refresh", "odd", "--yes")
    assert setup.run(conditions) == [None]
    command("install", server_app(odd.folder, command=odd.command[0], args=odd.command[1:], tools=rule("amount")))
    assert setup.run(conditions) == ["has(args.amount) && args.amount > 100"]
