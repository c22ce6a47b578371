"""What admins and auditors can read of approvals, and that an auditor can do nothing else."""

import csv
import io
import json

import pytest

from tests.asks.pages import inbox, succeeded
from tests.asks.payables import Payables, serving
from tests.servers import text_of, toolpane
from toolpane.asks import evidence
from toolpane.server.serve import server_pages
from toolpane.sites import audit_export
from toolpane.sites.authority import OPERATOR, site_named
from toolpane.store.audit.search import Filter

FORMULA = '=HYPERLINK("x"),\n"y"'


@pytest.fixture(scope="module")
def site(once):
    site = Payables(once(serving))
    site.small, site.large = site.pay("EV-1", pin="opensesame"), site.pay("EV-2", amount=9000, vendor="Köln")
    site.own = site.caller.ask("expense", purpose="Therapy")
    site.press("caller", site.own, "approve")
    site.press("finance", site.small, "reject", comment=FORMULA)
    for name in ("finance", "admin"):
        site.press(name, site.large, "approve", comment=f"By {name}")
    site.caller.wait(site.large)
    return site


def rows_of(text):
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


def test_an_export_says_what_was_asked_who_decided_and_what_ran(site):
    reply = succeeded(site.get("auditor", f"{site.admin_url}/approvals.json"))
    large, small = reply.json()
    assert large["arguments"] == {"invoice": "EV-2", "vendor": "Köln", "amount": 9000, "currency": "EUR", "pin": None}
    assert [(each["by"], each["comment"]) for each in large["decisions"]] == [
        (site.email(name), f"By {name}") for name in ("finance", "admin")
    ]
    assert (large["outcome"], large["runs"], large["client"]) == ("approved", 1, "Desk client")
    assert (small["outcome"], small["runs"], small["arguments"]["pin"]) == ("rejected", 0, "••••••••")
    assert not any(each in reply.text for each in ("opensesame", "Receipt", "Therapy"))
    first, second = rows_of(site.get("admin", f"{site.admin_url}/approvals.csv").content.decode())
    assert (json.loads(first["arguments"]), json.loads(second["decisions"])) == (large["arguments"], small["decisions"])


@pytest.mark.parametrize(
    ("query", "count"),
    [("search=koln", 1), ("search=admin@", 1), ("outcome=rejected", 1), ("search=therapy", 0), ("until=2020-01-01", 0)],
)
def test_filters(site, query, count):
    assert len(site.get("auditor", f"{site.admin_url}/approvals.json?{query}").json()) == count
    assert site.get("auditor", f"{site.admin_url}/approvals?{query}").text.count("Run pay?") == count


def test_a_bad_filter_is_refused_before_a_file_starts(site):
    for name in ("approvals", "audit"):
        assert site.get("auditor", f"{site.admin_url}/{name}.csv?since=soon").status_code == 400


def test_each_look_is_audited_and_private_asks_stay_so(site):
    def looks():
        return [(each.event, each.ask_id, each.detail) for each in site.setup.audit(actor=site.email("auditor"))]

    before = len(looks())
    assert "opensesame" not in succeeded(site.get("auditor", f"{site.admin_url}/approvals/{site.small['id']}")).text
    for path in ("approvals?search=EV-1", "approvals.csv?outcome=failed", "audit.json"):
        succeeded(site.get("auditor", f"{site.admin_url}/{path}"))
    assert looks()[before:] == [
        ("view approval", site.small["id"], None),
        ("search approvals", None, "a search"),
        ("export approvals", None, "outcome failed"),
        ("export audit", None, None),
    ]
    assert site.get("admin", f"{site.admin_url}/approvals/{site.own['id']}").status_code == 404
    assert site.get("finance", f"{site.admin_url}/approvals/{site.small['id']}").status_code == 403
    other = Payables(site.server)
    assert other.get("auditor", f"{other.admin_url}/approvals/{site.small['id']}").status_code == 404


def test_an_export_in_many_batches_has_each_record_once(site, monkeypatch):
    monkeypatch.setattr(evidence, "BATCH", 1)
    monkeypatch.setattr(audit_export, "BATCH", 2)

    async def ids(core):
        found = await core.database.read(site_named, site.site)
        exports = (
            await evidence.export(core.database, OPERATOR, found, evidence.Filter()),
            await audit_export.export_audit(core.database, OPERATOR, Filter(ask_id=site.large["id"])),
        )
        return [[each.id async for batch in batches for each in batch] for batches in exports]

    approvals, records = site.setup.run(ids)
    assert approvals == [site.large["id"], site.small["id"]]
    assert sorted(records) == sorted(each.id for each in site.setup.audit(ask_id=site.large["id"])) and len(records) > 2


def test_the_commands(site):
    def run(*arguments):
        done = toolpane(site.server.data, *arguments, "--site", site.site)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "amount: 9000" in run("approvals", "--outcome", "approved")
    assert [each["id"] for each in json.loads(run("approvals", "--search", "EV-1", "--json"))] == [site.small["id"]]
    assert site.email("admin") in {each["actor"] for each in rows_of(run("audit", "--csv", "--kind", "asks"))}


def test_an_auditor_decides_nothing_and_calls_nothing_that_writes(site):
    other = Payables(site.server)
    assert other.press("auditor", other.pay("AUDIT-1"), "approve").status_code == 404
    client = other.connect("auditor")
    assert "is an auditor" in text_of(client.call("pay", invoice="AUDIT-2"))
    other.press("auditor", offer := client.ask("offer"), "confirm")
    assert (client.wait(offer)["status"], other.ran("booked")) == ("failed", 0)


def test_an_auditor_gets_no_other_page_or_form_of_a_site(site):
    allowed = set()
    for route in server_pages(None).routes:
        if route.path.startswith(("/admin/sites/{site}/", "/studio/{site}/")):
            method = "POST" if "POST" in route.methods else "GET"
            names = {"site": site.site, "app": "payables", "agent": "none", "format": "csv", "id": site.large["id"]}
            body = {"json": {"definition": {"name": "Mine"}}} if "studio" in route.path and method == "POST" else {}
            reply = site.server.http.request(method, route.path.format(**names), headers=site.cookie("auditor"), **body)
            if reply.status_code < 400:
                allowed.add(f"{method} {route.path.removeprefix('/admin/sites/{site}/')}")
    pages = ("approvals", "approvals.{format}", "approvals/{id}", "audit", "audit.{format}")
    assert allowed == {f"GET {each}" for each in pages}


def test_evidence_has_both_values_of_an_edit_and_all_that_went_with_it(site):
    other = Payables(site.server)
    ask = other.caller.ask("refund", order="ED-1", amount=900)
    succeeded(other.press("finance", ask, "approve"))
    succeeded(other.press("colleague", ask, "approve", edit={"amount": 450}))
    assert ask["id"] in inbox(other, "finance")["Waiting for you"] and not inbox(other, "finance")["Waiting for others"]
    succeeded(other.press("finance", ask, "approve", revision=1, standing="1h"))
    other.caller.wait(ask)
    [found] = other.get("auditor", f"{other.admin_url}/approvals.json?search=450").json()
    assert (found["asked"]["amount"], found["arguments"]["amount"], other.ran("ED-1 450")) == (900, 450, 1)
    assert (found["edits"][0]["by"], found["previews"]) == (other.email("colleague"), ["ED-1 was refunded before."])
    marks = [(each["is_void"], bool(each["stands_until"])) for each in found["decisions"]]
    assert marks == [(True, False), (False, False), (False, True)]
    page = other.get("auditor", f"{other.admin_url}/approvals/{ask['id']}").text
    assert all(
        each in page for each in ("<code>900</code>", "no longer counts", "refunded before", "standing approval")
    )
