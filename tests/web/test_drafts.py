"""What a person has typed into an ask, when others use the same tab."""

import pytest
from playwright.sync_api import expect

from tests.calls.office import Office, arrange_office
from tests.servers import Server
from tests.sites.setup import PASSWORD


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    setup = arrange_office(tmp_path_factory.mktemp("drafts"))
    setup.user("auditor@example.com", "acme", "member", ["finance"], password=PASSWORD)
    with Server(setup.data, "serve") as server:
        yield Office(setup, server)


@pytest.fixture
def url(office, page, tmp_path):
    """That of an approval, in which one of its two approvers has typed a comment."""
    result = office.client().call("pay", ledger=str(tmp_path / "ledger"), amount=1)
    office.open(page, "finance", url := result["_meta"]["toolpane/ask"]["url"])
    page.get_by_label("Comment").fill("Looks odd")
    return url


def test_a_draft_is_its_writers_alone_when_a_session_lapses(office, page, url):
    for name, draft in (("auditor", ""), ("finance", "Looks odd")):
        page.context.clear_cookies()
        office.open(page, name, url)
        expect(page.get_by_label("Comment")).to_have_value(draft)


def test_signing_out_leaves_no_draft_in_the_tab(office, page, url):
    page.get_by_role("link", name="Account").click()
    page.wait_for_load_state()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
