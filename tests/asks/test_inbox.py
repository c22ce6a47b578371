"""What the inbox lists, finds and counts, on both databases."""

import html
import re

import pytest
from sqlalchemy import update

from tests.asks.pages import inbox, succeeded
from tests.asks.payables import Payables, serving
from toolpane.approval import ADMIN
from toolpane.asks import inbox as lists
from toolpane.store import ask_search, tables
from toolpane.store import asks as stored

YOU, OTHERS, DECIDED = "Waiting for you", "Waiting for others", "Decided"


@pytest.fixture(scope="module")
def server(once):
    return once(serving)


@pytest.fixture
def site(server):
    return Payables(server)


@pytest.fixture(scope="module")
def busy(server):
    site = Payables(server)
    site.asks = [site.pay(f"INV-{2000 + n}", vendor="Müller & Söhne" if n == 41 else "Acme")["id"] for n in range(60)]
    return site


def found(site, name, query, heading=YOU):
    return list(inbox(site, name, f"/asks?{query}")[heading])


def every_page(site, name, query):
    ids, path = [], f"/asks?{query}"
    while path:
        ids += inbox(site, name, path)[YOU]
        link = re.search(r'rel="next" href="([^"]+)"', site.get(name, path).text)
        path = link and html.unescape(link[1])
    return ids


def test_paging_reaches_every_ask_once_in_each_order(busy):
    assert every_page(busy, "finance", "") == busy.asks
    assert every_page(busy, "finance", "order=newest&search=inv") == busy.asks[::-1]
    soon = update(tables.asks).filter_by(id=busy.asks[50]).values(expires_at=tables.asks.c.expires_at - 3600)
    busy.setup.write(lambda connection: connection.execute(soon).close())
    assert every_page(busy, "finance", "order=expiring") == [busy.asks[50], *busy.asks[:50], *busy.asks[51:]]
    assert [busy.get(name, "/asks/count").json() for name in ("finance", "caller", "auditor")] == ["60", "", ""]


@pytest.mark.parametrize("search", ["INV-2041", "2041", "inv2041", "muller", "MÜLL+söhne", "caller@+pay+desk+2041"])
def test_a_search_finds_one_invoice(busy, search):
    assert found(busy, "finance", f"search={search}") == [busy.asks[41]]
    assert found(busy, "caller", f"search={search}", OTHERS) == [busy.asks[41]]
    assert found(busy, "admin", f"search={search}") == []


@pytest.mark.parametrize("rare", [0, 1000])
def test_the_index_of_words_changes_no_result(busy, monkeypatch, rare):
    monkeypatch.setattr(ask_search, "RARE", rare)

    async def read(core):
        owner = await lists.owner_of(core.database, core.access, busy.ids["finance"])
        return await core.database.scan(lists.read_inbox, owner, lists.InboxFilter(search="acme INV-204"))

    assert [each.id for each in busy.setup.run(read).lists["you"].entries] == [busy.asks[40], *busy.asks[42:50]]


@pytest.mark.parametrize(
    "query", ["order=up", "list=you&after=x", "list=you&after=%00&after=1", "app=%00", "search=" + "x" * 301]
)
def test_a_bad_query_is_refused(busy, query):
    assert busy.get("finance", f"/asks?{query}").status_code == 400


def test_a_row_leads_with_what_tells_it_apart(site):
    first, _ = (site.pay("INV-1", currency=currency) for currency in ("<b>NOK", "SEK"))
    assert inbox(site, "finance")[YOU][first["id"]].startswith("Run pay? currency: <b>NOK, invoice: INV-1")


def test_no_search_finds_a_secret_or_what_its_caller_may_not_read(site):
    site.pay("INV-1", pin="opensesame")
    flagged = site.caller.ask("flag", remark="gnireenigne")["id"]
    assert found(site, "finance", "search=opensesame") == []
    assert found(site, "finance", "search=engineering") == [flagged]
    assert found(site, "caller", "search=engineering", OTHERS) == []
    assert flagged in inbox(site, "caller")[OTHERS]
    for path in ("/asks", f"/asks/{flagged}", f"/asks/{flagged}/details"):
        assert "fraud" not in succeeded(site.get("caller", path)).text


def test_an_approval_moves_through_the_lists_of_all_who_decide_it(site):
    ask = site.caller.ask("write_off", invoice="INV-7")
    site.press("finance", ask, "approve", comment="Fine. " * 500 + "The end.")

    def places():
        return [next(h for h, rows in inbox(site, name).items() if rows) for name in ("finance", "colleague", "caller")]

    assert places() == [OTHERS, YOU, OTHERS]
    details = site.get("colleague", f"/asks/{ask['id']}/details").json()["html"]
    assert all(each in details for each in ("Desk client", "1 of 2", "The end.", "Expires"))
    site.press("colleague", ask, "reject")
    assert places() == [DECIDED] * 3
    for query, expected in [("outcome=rejected", [ask["id"]]), ("outcome=approved", []), ("app=other", [])]:
        assert found(site, "finance", f"search=colleague&{query}", DECIDED) == expected


@pytest.mark.parametrize("status", ["interrupted", "failed"])
def test_what_needs_running_again_waits_until_it_is_dismissed(site, status):
    site.press("finance", ask := site.pay("INV-8"), "approve")
    site.caller.wait(ask)
    site.setup.write(lambda connection: stored.change(connection, stored.lock(connection, ask["id"]), status=status))
    for name, heading in [("caller", YOU), ("finance", DECIDED)]:
        succeeded(site.server.http.post(f"/asks/{ask['id']}/dismiss", headers=site.cookie(name)))
        assert [each for each, rows in inbox(site, "finance").items() if rows] == [heading]


def test_an_escalated_approval_waits_for_both(site):
    ask = site.caller.ask("refund", order="UP-1", amount=1)
    assert not inbox(site, "admin")[YOU]
    site.setup.write(
        lambda connection: stored.change(connection, stored.lock(connection, ask["id"]), escalated_to=ADMIN)
    )
    assert [list(inbox(site, name)[YOU]) for name in ("admin", "finance")] == [[ask["id"]]] * 2
    assert "Escalated to a site admin" in site.get("admin", f"/asks/{ask['id']}").text
