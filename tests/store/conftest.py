import pytest

from toolpane.sites.local import add_local_user
from toolpane.store.database import Database


@pytest.fixture
async def connect(tmp_path):
    """Opens the test's database, as one more worker would."""
    opened = []

    def connect():
        opened.append(Database(tmp_path))
        return opened[-1]

    yield connect
    for database in opened:
        database.close()


@pytest.fixture
async def database(connect):
    database = connect()
    await add_local_user(database)
    return database
