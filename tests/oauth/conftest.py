import pytest

from tests.people import MEMBER, organisation


def on_two_workers(data):
    return organisation(data, "--workers", 2)


@pytest.fixture(scope="module")
def org(once):
    return once(on_two_workers)


@pytest.fixture(scope="module")
def member(org):
    return org.browser(MEMBER)


@pytest.fixture
def client(org):
    return org.register()
