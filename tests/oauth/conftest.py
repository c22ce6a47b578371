import pytest

from tests.people import MEMBER, organisation


@pytest.fixture(scope="session")
def org(tmp_path_factory):
    with organisation(tmp_path_factory.mktemp("oauth"), "--workers", 2) as running:
        yield running


@pytest.fixture(scope="session")
def member(org):
    return org.browser(MEMBER)


@pytest.fixture
def client(org):
    return org.register()
