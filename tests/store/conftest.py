from contextlib import ExitStack, closing

import pytest

from tests.postgres import settings_of
from toolpane.access.local import add_local_user
from toolpane.store.database import Database


@pytest.fixture
def data(new_data):
    return new_data()


@pytest.fixture
async def connect(data):
    """Opens the test's database, as one more worker would."""
    with ExitStack() as opened:
        yield lambda url=None: opened.enter_context(
            closing(Database(data, url or settings_of(data).get("database_url", "")))
        )


@pytest.fixture
async def database(connect):
    database = connect()
    await add_local_user(database)
    return database
