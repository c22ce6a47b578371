import pytest

from tests.people import organisation


@pytest.fixture(scope="module")
def org(tmp_path_factory):
    with organisation(tmp_path_factory.mktemp("accounts")) as started:
        yield started
