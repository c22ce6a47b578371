import pytest

from tests.sites.setup import Setup
from toolpane.errors import Refused
from toolpane.store.audit import Record, append
from toolpane.store.audit.search import Filter, search

DAY = 86_400


@pytest.fixture(scope="module")
def setup(new_data):
    setup = Setup(new_data())
    setup.write(
        append,
        Record(0, "a", "operator", "cli", "install", "ledger"),
        Record(DAY, "a", "member@example.com", "mcp", "call", "ledger", target="read"),
        Record(
            2 * DAY - 1,
            "a",
            "admin@example.com",
            "page",
            "answer",
            "ledger",
            outcome="verified",
            ask_id="x",
            chain_id="x",
        ),
        Record(
            2 * DAY - 2, "a", "member@example.com", "mcp", "call", "ledger", outcome="held", ask_id="x", chain_id="x"
        ),
        Record(2 * DAY, "b", "member@example.com", "mcp", "call", "beacon", outcome="refused"),
    )
    return setup


@pytest.mark.parametrize(
    ("wanted", "ids"),
    [
        ({}, [5, 3, 4, 2, 1]),
        ({"site_id": "a", "actor": "member@example.com"}, [4, 2]),
        ({"app": "beacon"}, [5]),
        ({"app": "%"}, []),
        ({"target": "read"}, [2]),
        ({"outcome": "refused"}, [5]),
        ({"ask_id": "x"}, [3, 4]),
        ({"kind": "calls"}, [5, 4, 2]),
        ({"kind": "asks"}, [3, 4]),
        ({"kind": "changes"}, [1]),
        ({"since": "1970-01-02", "until": "1970-01-02"}, [3, 4, 2]),
        ({"since": "1970-01-03T01:00+01:00"}, [5]),
        ({"until": "1970-01-02T00:00"}, [2, 1]),
        ({"before": 10**30, "app": "beacon"}, [5]),
    ],
)
def test_filters(setup, wanted, ids):
    assert [each.id for each in setup.write(search, Filter(**wanted), 10).entries] == ids


@pytest.mark.parametrize("size", [1, 2, 5])
def test_pages_hold_each_record_once(setup, size):
    pages = [setup.write(search, Filter(), size)]
    while pages[-1].older:
        pages.append(setup.write(search, Filter(before=pages[-1].older), size))
    assert sorted(each.id for page in pages for each in page.entries) == [1, 2, 3, 4, 5]
    assert pages[-1].entries


@pytest.mark.parametrize("wanted", [{"since": "yesterday"}, {"actor": "a\0"}])
def test_a_bad_filter_is_refused(setup, wanted):
    with pytest.raises(Refused):
        setup.write(search, Filter(**wanted), 10)
