import pytest

from tests.sites.setup import Setup
from toolpane.accounts import links, people
from toolpane.errors import Forbidden, NotFound, Refused
from toolpane.sites import directory, members
from toolpane.sites.authority import Actor

ADMIN, MEMBER = "admin@example.com", "member@example.com"


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path)


@pytest.fixture
def site(setup):
    return setup.site("acme").id


@pytest.fixture
def admin(setup, site):
    return Actor(setup.user(ADMIN, "acme", "admin"), ADMIN, "page")


def standing(setup, site):
    return {each.email: (each.role, each.groups) for each in setup.write(members.list_members, site)}


def test_an_address_is_one_person_however_it_is_written(setup):
    assert setup.write(members.ensure_user, " Admin@Example.COM\n") == setup.write(members.ensure_user, ADMIN)


@pytest.mark.parametrize("email", ["", "operator", "a@b@c", "a b@c", "Name <a@b.c>", "a\0@b", "a@" + "b" * 300])
def test_a_bad_address_is_refused(email):
    with pytest.raises(Refused, match="not an email address"):
        members.checked_email(email)


def test_a_site_keeps_an_admin_unless_an_org_admin_says_otherwise(setup, site, admin):
    with pytest.raises(Refused, match="no admin left"):
        setup.write(members.change_member, admin, site, ADMIN, "member", None)
    with pytest.raises(Refused, match="no admin left"):
        setup.write(members.remove_member, admin, site, ADMIN)
    setup.user(MEMBER, "acme", "admin")
    setup.write(members.change_member, admin, site, ADMIN, "viewer", None)
    setup.remove(MEMBER, "acme")
    assert standing(setup, site) == {ADMIN: ("viewer", ())}


def test_a_site_admin_adds_people_by_invitation_only(setup, site, admin):
    setup.write(members.ensure_user, MEMBER)
    with pytest.raises(Forbidden):
        setup.write(people.add_person, admin, site, MEMBER, "member")
    with pytest.raises(NotFound, match="not a member"):
        setup.write(members.change_member, admin, site, MEMBER, "member", [])
    setup.write(links.invitation, admin, MEMBER, site, "viewer", ["b", " a ", ""])
    [invitation] = setup.write(members.list_invitations, site)
    assert (invitation.email, invitation.role, invitation.groups) == (MEMBER, "viewer", ["a", "b"])
    assert MEMBER not in standing(setup, site)


def test_a_removed_member_cannot_come_back_by_an_old_invitation(setup, site, admin):
    setup.write(links.invitation, admin, MEMBER, site, "admin", [])
    setup.user(MEMBER, "acme")
    setup.remove(MEMBER, "acme")
    assert setup.write(members.list_invitations, site) == []


def test_role_and_groups_change_apart_and_only_a_change_is_recorded(setup, site):
    setup.user(MEMBER, "acme", groups=["finance"])
    setup.user(MEMBER, "acme", "viewer")
    assert standing(setup, site) == {MEMBER: ("viewer", ("finance",))}
    setup.change(MEMBER, "acme", groups=[])
    setup.change(MEMBER, "acme", groups=[])
    assert [each.detail for each in setup.audit(target=MEMBER)] == [
        "member, in finance",
        "viewer, in finance",
        "viewer",
    ]
    for role, groups in [("owner", None), (None, ["a:b"]), (None, map(str, range(101)))]:
        with pytest.raises(Refused):
            setup.change(MEMBER, "acme", role, groups)


def test_an_operation_checks_the_actor_itself(setup, site, admin):
    other = setup.site("other").id
    member = Actor(setup.user(MEMBER, "acme"), MEMBER, "page")
    with pytest.raises(Forbidden, match="you are a member"):
        setup.write(members.change_member, member, site, MEMBER, "admin", None)
    with pytest.raises(NotFound, match="no site `other`"):
        setup.write(directory.add_product, admin, other, "jira")
    assert [each.slug for each in setup.write(directory.list_sites, admin)] == ["acme"]
