import pytest
from sqlalchemy import update

from tests.sites.ledger import ledger
from tests.sites.setup import Setup
from toolpane.accounts import connections, links, people
from toolpane.errors import Refused
from toolpane.installs import library
from toolpane.sites import directory, members
from toolpane.sites.authority import OPERATOR
from toolpane.store import tables
from toolpane.store.pagination import Page


@pytest.fixture(scope="module")
def setup(new_data, tmp_path_factory):
    setup, folder = Setup(new_data()), tmp_path_factory.mktemp("apps")
    acme = setup.site("acme").id
    for name, group in {"a_b": "Équipe", "axb": "on-call", "c": "a.b"}.items():
        setup.site(f"of-{name}")
        setup.user(f"{name}@example.com", f"of-{name}")
        setup.user(f"{name}@example.com", "acme", groups=[group])
        setup.write(links.invitation, OPERATOR, f"new-{name}@example.com", acme, "member", [])
        setup.token(f"{name}@example.com", "acme", setup.install(ledger(folder, name=name), "acme"))
    setup.write(lambda connection: connection.execute(update(tables.connections).values(created_at=0.1)).close())
    return setup


def test_pages_add_up_to_the_whole_list(setup):
    acme = setup.site_id("acme")
    for key, *query in [
        (["slug"], directory.list_sites, OPERATOR),
        (["email"], people.list_people, OPERATOR),
        (["email"], members.list_members, acme),
        (["email"], members.list_invitations, acme),
        (["name"], library.list_apps),
        (connections.KEY, connections.list_connections),
    ]:
        first = setup.write(*query, page=Page(size=2))
        rest = setup.write(*query, page=Page(after=tuple(str(getattr(first[-1], each)) for each in key)))
        assert len(first) == 2 and rest and first + rest == setup.write(*query)


@pytest.mark.parametrize(
    ("search", "found"),
    [("A_B", ["a_b"]), ("éQUIPE", ["a_b"]), ("a.b", ["c"]), ("on-call", ["axb"]), ("%", []), ("(\\ '", [])],
)
def test_a_search_is_plain_text_in_any_case(setup, search, found):
    listed = setup.write(members.list_members, setup.site_id("acme"), Page(search))
    assert [each.email.partition("@")[0] for each in listed] == found


def test_someone_found_by_one_site_is_shown_with_all(setup):
    assert [each.sites for each in setup.write(people.list_people, OPERATOR, Page("of-c"))] == [["acme", "of-c"]]


@pytest.mark.parametrize("after", [("soon", "1"), ("1",)])
def test_a_key_of_another_list_is_refused(setup, after):
    with pytest.raises(Refused, match="no such page"):
        setup.write(connections.list_connections, page=Page(after=after))
