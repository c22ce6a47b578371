import pytest

from tests.agents.remote import remote_server
from tests.asks.treasury import Treasury, arrange_people
from tests.calls.conftest import dev, ledger, office
from tests.calls.office import Office
from tests.servers import Server
from tests.web.chatting import own_model

__all__ = ["dev", "ledger", "office"]


@pytest.fixture(scope="module")
def _model():
    with own_model() as model:
        yield model


@pytest.fixture
def model(_model):
    _model.reset()
    _model.otherwise = "Noted."
    return _model


@pytest.fixture(scope="module")
def _office(new_data, _model):
    setup = arrange_people(new_data())
    with Server(setup.data, "serve", model="openai-chat:scripted", allow_hosts="127.0.0.1", lease_seconds=3) as server:
        yield Office(setup, server)


@pytest.fixture
def treasury(_office, tmp_path):
    return Treasury(_office, tmp_path)


@pytest.fixture
def depot():
    with remote_server() as depot:
        yield depot
