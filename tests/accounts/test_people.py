import pytest
from sqlalchemy import update

from tests.sites.setup import PASSWORD, Setup
from toolpane.accounts import people
from toolpane.errors import Refused
from toolpane.sites.authority import OPERATOR, Actor
from toolpane.store.tables import users

ADMIN, MEMBER = "admin@example.com", "member@example.com"


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path)


@pytest.fixture
def site(setup):
    return setup.site("acme").id


def test_only_the_operator_can_remove_the_last_org_admin(setup, site):
    root = Actor(setup.user(ADMIN, "acme", org_admin=True), ADMIN, "page", is_org_admin=True)
    with pytest.raises(Refused, match="no org admin left"):
        setup.write(people.set_org_admin, root, ADMIN, False)
    with pytest.raises(Refused, match="no org admin left"):
        setup.write(people.remove_person, root, ADMIN)
    setup.write(people.remove_person, OPERATOR, ADMIN)
    assert setup.write(people.list_people, OPERATOR) == []


def test_an_account_that_only_a_site_admin_vouched_for_gets_no_wider_access(setup, site):
    setup.site("other")
    setup.user(MEMBER, "acme")
    setup.write(lambda connection: connection.execute(update(users).values(vouched_by=[site])).close())
    with pytest.raises(Refused, match="toolpane user reset"):
        setup.user(MEMBER, "other")
    with pytest.raises(Refused, match="toolpane user reset"):
        setup.write(people.set_org_admin, OPERATOR, MEMBER, True)
    setup.user(MEMBER, "other", password=PASSWORD, org_admin=True)
    assert setup.write(people.list_people, OPERATOR) == [people.Person(MEMBER, True, ["acme", "other"])]
