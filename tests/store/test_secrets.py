import pytest
from cryptography.exceptions import InvalidTag
from sqlalchemy import select, update

from toolpane.errors import Refused
from toolpane.store import facts
from toolpane.store.secrets import Vault
from toolpane.store.tables import secrets

pytestmark = pytest.mark.anyio


async def test_a_secret_is_encrypted_and_opens_only_where_it_was_put(database):
    vault = Vault(database, "key")
    await vault.of("local", "app").set("token", "hunter2")
    assert await vault.of("local", "app").get("token") == "hunter2"
    assert await vault.of("local", "other").get("token") is None
    assert b"hunter2" not in await database.read(lambda c: c.scalar(select(secrets.c.sealed)))
    await database.write(lambda c: c.execute(update(secrets).values(holder="other")).close())
    with pytest.raises(InvalidTag):
        await vault.of("local", "other").get("token")


async def test_another_key_is_refused(database):
    await facts.check_key(database, "first")
    with pytest.raises(Refused, match="TOOLPANE_SECRET_KEY"):
        await facts.check_key(database, "second")
