"""Approval rules, through the client for an app's own tests."""

import textwrap
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers import APPS, write_files
from toolpane import Approval
from toolpane.access import Caller, local
from toolpane.approval import ADMIN, Approver, Stage, with_site_stages
from toolpane.calls.call import Call
from toolpane.server.folders import open_folders
from toolpane.settings import Settings
from toolpane.testing import Client, Refused, person

ANN, BOB, CY = (person(f"{name}@example.com", groups=["finance"]) for name in ("ann", "bob", "cy"))
BOSS = person("boss@example.com", "admin")
DATETIME = "from datetime import datetime"
HEAD = """
import itertools
from decimal import Decimal
from typing import Annotated
from pydantic import BaseModel, Field, SecretStr
from toolpane import App, Approval, Context, ToolError
app = App("shop")
"""


@pytest.fixture
def refunds():
    with Client(APPS / "refunds") as client:
        yield client


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield lambda files: stack.enter_context(Client(write_files(tmp_path, files)))


@pytest.fixture
def shop(serve):
    """Serves one tool, `pay`, under some rules."""

    def make(rules, parameters="amount: Decimal", body="return str(amount)", above=""):
        tool = f'@app.tool(approval={rules})\ndef pay({parameters}):\n    """Pay."""\n    {body}\n'
        return serve({"app.py": f"{HEAD}{textwrap.dedent(above)}\n{tool}"})

    return make


# What an approver sees.


def test_values_that_differ_do_not_read_alike(shop):
    above = "from datetime import timedelta\nfrom enum import IntEnum\nLevel = IntEnum('Level', 'LOW HIGH')"
    parameters = "flag: bool | str, ids: list[int | str], code: str, amount: Decimal, level: Level, wait: timedelta"
    client = shop('Approval("admin", edit="level", count=2)', parameters, above=above)
    same = {"ids": [1, "1"], "code": "007", "amount": "12.50", "level": 2, "wait": "P1DT3S"}
    held = client.call("pay", flag="Yes", **same)
    assert {'"Yes"', "- 1", '- "1"', "007", "12.50", "2 (HIGH)", "1 day, 3 seconds (P1DT3S)"} <= set(
        held.shown.splitlines()
    )
    assert "Yes" in client.call("pay", flag=True, **same).shown.splitlines()
    edited = held.fill(level=1).press("Approve").shown
    assert "1 (LOW)" in edited and "HIGH" not in edited


def test_what_a_validator_makes_of_an_edit_must_be_seen_before_it_runs(shop):
    cents = "amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]"
    rule = 'Approval("group:finance", edit="amount", standing="1h")'
    client = shop(rule, cents, above="from pydantic import AfterValidator")
    edited = client.call("pay", amount=5).fill(amount=400, standing="1 hour").press("Approve", by=ANN)
    assert edited.waits and "from 500 to 40000" in edited.alerts[0] and "did not count" in edited.alerts[0]
    assert client.call("pay", amount=6).waits
    assert edited.press("Approve", by=ANN).text == "40000"


def test_an_edit_that_is_only_spelt_anew_counts(shop):
    client = shop('Approval("admin", edit=["amount", "at"])', "amount: Decimal, at: datetime", above=DATETIME)
    held = client.call("pay", amount=5, at="2030-01-01T10:00:00Z")
    assert held.fill(amount=4.5, at="2030-01-02T10:00:00+00:00").press("Approve").text == "4.5"


def test_an_escalation_gives_no_say_under_the_groups_other_rules(shop):
    small = 'when="args.amount <= 5000", edit="amount", escalate={"after": "1h", "to": "admin"}'
    client = shop(f'[Approval("group:finance", {small}), Approval("group:finance", when="args.amount > 5000")]')
    first, second = client.call("pay", amount=100), client.call("pay", amount=200)
    client.advance("2h")
    assert first.refresh().fill(amount=90).press("Approve", by=BOSS).text == "90"
    raised = second.refresh().fill(amount=90_000).press("Approve", by=BOSS)
    assert raised.waits
    assert raised.press("Approve", by=ANN).text == "90000"


def test_a_page_whose_inputs_a_sites_rule_took_away_is_told_so(shop):
    client = shop('Approval("admin", edit="amount")')
    held = client.call("pay", amount=5)
    client.require("pay", Approval("admin"))
    with pytest.raises(Refused, match="rules for this call have changed"):
        held.fill(amount=4).press("Approve")
    assert held.refresh().press("Approve").text == "5"


def test_the_caller_is_not_promised_another_run_once_it_is_too_late(shop):
    client = shop('Approval("admin", expires="1h")', body="raise ToolError('Down.')")
    held = client.call("pay", amount=5)
    assert "can run it again" in held.press("Approve").answer["message"]
    client.advance("2h")
    assert "message" not in held.refresh().answer


# Conditions and counts.


def test_a_condition_that_returns_nothing_holds_the_call(shop):
    held = shop('Approval("admin", when=large)', above="def large(amount):\n    amount >= 100").call("pay", amount=500)
    assert held.waits and "could not be checked" in held.alerts[0]


def test_the_amount_decides_how_many_people_it_takes(refunds):
    for amount, people in [("99.99", 0), (100, 1), ("500", 1), (5000, 1), ("5000.01", 2), ("5000.0000000000000001", 2)]:
        reply, presses = refunds.call("refund", order="A", amount=amount), 0
        while reply.waits:
            reply, presses = reply.press("Approve"), presses + 1
        assert (presses, len(set(reply.value["by"])), reply.value["amount"]) == (people, people, str(amount))


def test_nobody_approves_twice_and_one_rejection_ends_it(shop):
    half = shop('Approval("group:finance", count=2)').call("pay", amount=1).press("Approve", by=ANN)
    assert "1 of its 2 approvals" in half.answer["message"]
    with pytest.raises(Refused, match="has not approved it yet"):
        half.press("Approve", by=ANN)
    assert "rejected by bob@example.com" in half.press("Reject", by=BOB).answer["message"]


def test_an_apps_own_tests_approve_without_a_passkey(shop):
    assert shop('Approval("admin", passkey=True)').call("pay", amount=1).press("Approve").text == "1"


def test_a_condition_sees_the_default_that_then_runs(shop):
    made = "amount: Annotated[int, Field(default_factory=itertools.count(99).__next__)]"
    client = shop('Approval("admin", when="args.amount >= 100")', made)
    assert client.call("pay").text == "99"
    assert client.call("pay").press("Approve").text == "100"


def test_a_condition_reads_inside_models_and_knows_the_caller(shop):
    line = "class Line(BaseModel):\n    cost: Decimal = Field(alias='unitCost')"
    rule = """Approval("admin", when="args.lines.exists(l, l.unitCost > 10) && !('buyers' in user.groups)")"""
    client = shop(rule, "lines: list[Line]", "return 'ok'", line)
    assert not client.call("pay", lines=[{"unitCost": "10"}]).waits
    held = client.call("pay", lines=[{"unitCost": "1"}, {"unitCost": "10.01"}])
    assert (held.waits, held.alerts) == (True, [])
    client.user = person("buyer@example.com", groups=["buyers"])
    assert not client.call("pay", lines=[{"unitCost": "11"}]).waits


@pytest.mark.parametrize(
    ("when", "amount"),
    [
        ('"args.amount < 0"', None),
        ("lambda amount: amount < 0", None),
        ('"args.amount < 0"', 2**64),
        ('"args.amount"', 0),
    ],
)
def test_a_condition_that_fails_holds_the_call_and_the_approver_is_told(shop, when, amount):
    [alert] = shop(f'Approval("admin", when={when})', "amount: int | None").call("pay", amount=amount).alerts
    assert "could not be checked" in alert


def test_a_secret_reaches_a_condition_but_no_preview_alert_or_log(shop, caplog):
    rules = """[Approval("admin", when="int(args.key) > 0", preview=lambda key: f"Key {key.get_secret_value()}"),
        Approval("group:security", when="args.key == 'hunter2'")]"""
    held = shop(rules, "key: SecretStr", "return len(key)").call("pay", key="hunter2")
    assert len(held.why) == 2 and held.preview.startswith("Key •")
    assert "hunter2" not in f"{held.preview} {held.alerts} {held.shown} {caplog.text}"
    assert held.press("Approve").press("Approve").value == 7


def test_two_rules_for_the_caller_are_one_press(shop):
    assert (
        shop('["caller", Approval("caller", when="args.amount > 1")]').call("pay", amount=2).press("Approve").text
        == "2"
    )


# Edits.


def test_an_edit_runs_the_new_value_and_the_caller_is_told_both(refunds):
    done = refunds.call("refund", order="A", amount="300.10").fill(amount=250.5).press("Approve", by=ANN)
    assert (done.value["amount"], done.value["by"]) == ("250.5", [ANN.email])
    [edit] = done.answer["edits"]
    assert (edit["by"], edit["before"], edit["after"]) == (ANN.email, {"amount": "300.10"}, {"amount": "250.5"})


def test_an_untouched_field_is_no_edit(refunds):
    done = refunds.call("refund", order="A", amount="300.10").press("Approve")
    assert done.value["amount"] == "300.10" and "edits" not in done.answer


@pytest.mark.parametrize("lowered", [4000, 50])
def test_an_edit_under_a_threshold_needs_only_the_rules_that_still_hold(refunds, lowered):
    done = refunds.call("refund", order="A", amount=9000).fill(amount=lowered).press("Approve", by=ANN)
    assert (done.value["amount"], done.value["by"]) == (str(lowered), [ANN.email])


def test_an_edit_voids_earlier_approvals_and_a_page_with_the_old_values_approves_nothing(refunds):
    stale = refunds.call("refund", order="A", amount=9000).press("Approve", by=ANN)
    edited = stale.refresh().fill(amount=20_000).press("Approve", by=BOB)
    assert edited.waits and "Earlier approvals no longer count" in edited.alerts[0]
    for approver in (ANN, CY):
        with pytest.raises(Refused, match="edited since you saw it"):
            stale.press("Approve", by=approver)
    assert "20000" in refunds.call("refund", order="A", amount=9000).shown  # a retry finds the edited ask
    with pytest.raises(Refused, match="allowed when"):  # `asked` is still the 9,000
        edited.refresh().fill(amount=15_000).press("Approve", by=ANN)
    done = edited.press("Approve", by=ANN)
    assert (done.value["amount"], done.value["by"]) == ("20000", [BOB.email, ANN.email])


def test_an_edit_upwards_brings_in_the_next_rule(shop):
    client = shop('[Approval("caller", edit="amount"), Approval("admin", when="args.amount > 10")]')
    raised = client.call("pay", amount=5).fill(amount=11).press("Approve")
    assert (raised.answered_by, raised.press("Approve").text) == ("admin", "11")


def test_an_editor_whose_rule_no_longer_holds_does_not_pass_anothers_stage(shop):
    client = shop('["group:finance", Approval("admin", when="args.amount > 10", edit="amount")]')
    lowered = client.call("pay", amount=50).press("Approve", by=ANN).fill(amount=5).press("Approve", by=BOSS)
    assert (lowered.answered_by, lowered.press("Approve", by=ANN).text) == ("group:finance", "5")


def test_an_edit_is_validated_as_a_call_is_and_a_refused_one_changes_nothing(shop):
    odd = "from pydantic import AfterValidator\ndef odd(n):\n    assert n % 2, 'must be odd'\n    return n"
    client = shop('Approval("admin", edit="amount")', "amount: Annotated[int, AfterValidator(odd)]", above=odd)
    held = client.call("pay", amount=3)
    with pytest.raises(Refused, match="must be odd"):
        held.refresh().fill(amount=2).press("Approve")
    assert held.press("Approve").text == "3"


# Previews, time, and running again.


def test_a_preview_follows_an_edit_and_one_that_fails_still_lets_people_decide(shop):
    client = shop('Approval("admin", count=2, edit="amount", preview=lambda amount: f"Half is {1 / amount}")')
    held = client.call("pay", amount=0)
    assert held.preview.startswith("The preview failed.") and "Half" not in held.shown
    assert held.fill(amount=2).press("Approve").preview == "Half is 0.5"


def test_a_stage_reminds_escalates_and_expires_by_its_own_clock(shop):
    rule = 'Approval("group:finance", count=2, remind="1d", escalate={"after": "36h", "to": "admin"}, expires="4d")'
    client = shop(f'[{rule}, Approval("group:legal", expires="1h")]')
    held, forgotten = client.call("pay", amount=1), client.call("pay", amount=2)
    client.advance("35h")
    assert held.reminders == 1
    with pytest.raises(Refused):
        held.press("Approve", by=BOSS)
    client.advance("1h")
    legal = held.press("Approve", by=BOSS).press("Approve", by=ANN)
    with pytest.raises(Refused):  # the escalation was of the first stage only
        legal.press("Approve", by=person("other@example.com", "admin"))
    client.advance("1h")
    assert legal.refresh().answer["status"] == "expired" and forgotten.refresh().waits
    client.advance("9d")
    assert (held.reminders, forgotten.reminders, forgotten.refresh().answer["status"]) == (1, 3, "expired")


def test_a_failed_call_runs_again_with_its_id_until_its_ask_expires(shop):
    body = "seen.append(context.call_id)\n    if len(seen) != 2: raise ToolError('Down.')\n    return seen"
    client = shop('"group:finance"', "amount: int, context: Context", body, "seen = []")
    failed = client.call("pay", amount=1).press("Approve", by=ANN)
    with pytest.raises(Refused):
        failed.run_again(by=client.user)
    first, second = failed.run_again().value
    assert first == second
    with pytest.raises(Refused):
        failed.run_again()
    late = client.call("pay", amount=2).press("Approve", by=ANN)
    client.advance("8d")
    with pytest.raises(Refused):
        late.run_again()


def test_the_approver_is_told_of_an_equal_call_that_ran_recently(refunds):
    refunds.call("refund", order="A", amount=500).press("Approve")
    assert "already ran" in refunds.call("refund", order="A", amount="500").alerts[0]
    assert refunds.call("refund", order="B", amount=500).alerts == []
    refunds.advance("8d")
    assert refunds.call("refund", order="A", amount=500).alerts == []


# Standing approvals.


def let_stand(held, by):
    return held.fill(standing="1 hour").press("Approve", by=by)


def test_a_standing_approval_is_for_one_caller_and_one_rule_and_ends(shop):
    client = shop('[Approval("group:finance", standing="1d"), Approval("group:finance", when="args.amount > 9")]')
    let_stand(client.call("pay", amount=1), ANN)
    assert client.call("pay", amount=2).text == "2" and len(client.call("pay", amount=10).why) == 2
    caller, client.user = client.user, person("other@example.com")
    assert client.call("pay", amount=2).waits
    client.user = caller
    client.advance("1h")
    let_stand(client.call("pay", amount=3), ANN)
    client.revoke_standing()
    assert client.call("pay", amount=4).waits


def test_a_two_person_rule_stands_only_on_two_people(shop):
    client = shop('Approval("group:finance", count=2, standing="1h")')
    let_stand(client.call("pay", amount=1), ANN).press("Approve", by=BOB)
    let_stand(client.call("pay", amount=2), ANN)
    let_stand(client.call("pay", amount=3), BOB)
    assert client.call("pay", amount=4).text == "4"


# A site's rules.


def test_a_sites_rule_merges_with_the_stricter_of_each_key(refunds):
    refunds.require("refund", Approval("group:finance", count=2))
    held = refunds.call("refund", order="A", amount=200)
    with pytest.raises(LookupError):
        held.fill(amount=1)
    assert len(held.press("Approve").press("Approve").value["by"]) == 2


def test_a_waiting_call_follows_the_sites_rules_as_they_change(refunds):
    held = refunds.call("refund", order="A", amount=200)
    refunds.require("refund", [Approval("group:finance", count=2), Approval("admin", when="args.amount > 150")])
    with pytest.raises(Refused):  # the page still offers an edit, which the site's rule has taken away
        held.refresh().fill(amount=1).press("Approve", by=ANN)
    half = held.refresh().press("Approve", by=ANN)
    assert len(half.why) == 2
    refunds.require("refund", None)
    assert half.refresh().waits
    assert half.press("Approve", by=BOB).value["by"] == [ANN.email, BOB.email]


@pytest.mark.parametrize("name", ["run", "pay", "index.pay"])
def test_a_sites_preview_cannot_be_the_tools_own_code(serve, name):
    code = "def history(payload): return 'Seen'\ndef pay(payload): return 'Paid'\n"
    client = serve({"manifest.yml": MANIFEST.replace(RULES, ""), "src/index.py": code})
    with pytest.raises(Refused, match="`preview` names"):
        client.require("pay", Approval("admin", preview=name))
    client.require("pay", Approval("admin", preview="history"))
    assert client.call("pay").preview == "Seen"


@pytest.mark.anyio
async def test_the_one_user_of_dev_gives_each_approval_in_turn(tmp_path):
    async with open_folders(Settings(data=str(tmp_path)), [APPS / "refunds"], "") as served:
        core, caller = served.core, Caller(local.USER, local.SITE, "test")
        for tool, arguments in [("refund", {"order": "A", "amount": 9000}), ("wire", {"ledger": "", "memo": "B"})]:
            ask = (await core.perform(Call(caller, "refunds", tool, arguments))).ask
            for status in ("pending", "running"):
                ask = await core.asks.answer(ask, local.USER, "approve", None, verified=True)
                assert ask.status == status


STAGES = st.lists(st.tuples(st.sampled_from([ADMIN, Approver("group", "a")]), st.integers(1, 3)), max_size=4)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(STAGES, STAGES, STAGES)
def test_merging_asks_no_less_than_either_side_and_forgets_earlier_site_rules(own, earlier, site):
    app = [Stage(by, count=count) for by, count in own]
    before, now = ([Stage(by, "site", count=count) for by, count in each] for each in (earlier, site))
    merged = with_site_stages(with_site_stages(app, before), now)
    for side in (app, now):
        for by in {each.by for each in side}:
            assert sum(each.count for each in merged if each.by == by) >= sum(e.count for e in side if e.by == by)
    assert sorted(map(repr, merged)) == sorted(map(repr, with_site_stages(app, now)))


# The other formats.

RULES = """approval:
          - {by: "group:finance", when: args.amount >= 100, edit: [amount], preview: history}
          - {by: "group:finance", when: args.amount / 2.0 > 2500.0}"""
MANIFEST = f"""\
modules:
  rovo:mcp: [{{key: shop, name: Shop, tools: [pay]}}]
  action:
      - key: pay
        function: run
        actionVerb: UPDATE
        description: Pays.
        inputs: {{amount: {{type: number, default: 700}}}}
        {RULES}
  function: [{{key: run, handler: index.pay}}, {{key: history, handler: index.history}}]
"""
INDEX = f"""\
config:
  value:
    mcpTools:
      - name: pay
        description: Pays.
        inputSchema: {{properties: {{amount: {{type: number, default: 700}}}}}}
        {RULES}
"""
FORMATS = {
    "python": {
        "manifest.yml": MANIFEST,
        "src/index.py": "history = lambda p: f'Seen {p[\"amount\"]}'\n"
        "pay = lambda p, c: {'amount': p['amount'], 'id': c.call_id, 'by': c.approvals}\n",
    },
    "javascript": {
        "manifest.yml": MANIFEST,
        "src/index.js": "export const history = (p) => `Seen ${p.amount}`;\n"
        "export const pay = (p, c) => ({amount: p.amount, id: c.callId, by: c.approvals});\n",
    },
    "workspace": {
        "index.yml": INDEX,
        "automations/history.yml": "slug: history\ndo: []\noutput: Seen {{arguments.amount}}\n",
        "automations/pay.yml": "slug: pay\ndo: []\n"
        "output: {amount: '{{arguments.amount}}', id: '{{run.callId}}', by: '{{run.approvals}}'}\n",
    },
}


@pytest.mark.parametrize("kind", FORMATS)
def test_the_policy_works_in_every_format(serve, request, kind):
    if kind == "javascript":
        request.getfixturevalue("node_on_path")
    client = serve(FORMATS[kind])
    assert client.call("pay", amount=99).value["by"] == []
    assert [len(client.call("pay", amount=amount).why) for amount in ("500", 5000, 5001)] == [1, 1, 2]
    held = client.call("pay")
    assert (held.preview, held.alerts) == ("Seen 700", [])
    done = held.fill(amount=600, comment="Less").press("Approve", by=ANN).value
    assert (done["amount"], len(done["id"])) == (600, 24)
    assert [(each["email"], each["comment"]) for each in done["by"]] == [(ANN.email, "Less")]


@pytest.mark.parametrize("files", [FORMATS["python"], FORMATS["workspace"]], ids=["manifest", "workspace"])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("cuont: 2", "`cuont` is not a key of an approval rule; did you mean `count`?"),
        ("when: args.amount >", "`when` is not valid CEL"),
        ("when: args.amonut > 1", "`amonut`, which is not an argument; did you mean `amount`?"),
        ("when: amount > 1", "write `args.amount`"),
        ("when: asked.amount > 1", "has no variable `asked`"),
        ("when: user.emial == 'a'", "did you mean `email`?"),
        ("when: sizes(args.amount) > 1", "did you mean `size`?"),
        ("when: false", "must be a CEL condition as text"),
        (f"when: {'(' * 200}true{')' * 200}", "not valid CEL"),
        ("count: 0", "must be a whole number"),
        ("edit: [total]", "`total`, which is not an argument"),
        ("edit_when: args.amount > 1", "no effect without `edit`"),
        ("preview: pay", "runs without approval"),
        ("expires: 30", "must be a duration"),
        ("escalate: {after: 1h, to: caller}", "must be `admin` or `group:NAME`"),
    ],
    ids=lambda value: value[:24],
)
def test_check_names_a_rules_fault_with_its_file_and_line(tmp_path, files, rule, message):
    name, text = next(iter(files.items()))
    line = text[: text.index("approval:")].count("\n") + 3
    text = text.replace(RULES, f"approval:\n          by: admin\n          {rule}")
    with pytest.raises(Refused) as refusal:
        Client(write_files(tmp_path, files | {name: text}))
    assert any(f"{name}:{line}: " in each and message in each for each in str(refusal.value).splitlines())


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('Approval("admin", cuont=2)', "cuont"),
        ('Approval("admin", when=lambda amonut: True)', "did you mean `amount`?"),
        ('Approval("admin", edit=["key"])', "holds a secret"),
        ('Approval("caller", count=2)', "the caller is one person"),
        ('Approval("admin", remind="2d", expires="1d")', "shorter than `expires`"),
        ("[]", "must be `caller`, `admin` or `group:NAME`"),
    ],
)
def test_check_finds_a_python_rules_fault(shop, rule, message):
    with pytest.raises(Refused, match=r"app\.py:8: ") as refusal:
        shop(rule, "amount: int, key: SecretStr")
    assert message in str(refusal.value)
