import pytest

from tests.people import organisation
from tests.provider import CLIENT_ID, CLIENT_SECRET, running_provider


@pytest.fixture(scope="session")
def running():
    with running_provider() as provider:
        yield provider


@pytest.fixture
def provider(running):
    running.reset()
    return running


@pytest.fixture(scope="session")
def org(tmp_path_factory, running):
    sso = {"oidc_issuer": running.url, "oidc_client_id": CLIENT_ID, "oidc_client_secret": CLIENT_SECRET}
    with organisation(tmp_path_factory.mktemp("sign-in"), **sso) as started:
        yield started
