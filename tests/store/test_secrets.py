import asyncio
import re
from pathlib import Path

import pytest
from cryptography.exceptions import InvalidTag
from sqlalchemy import select, update

import toolpane
from toolpane.errors import Refused, Unavailable
from toolpane.store.encryption.keys import Keys, key_id
from toolpane.store.encryption.vault import Vault
from toolpane.store.events import Events
from toolpane.store.rotation import rotate
from toolpane.store.tables import secrets

pytestmark = pytest.mark.anyio


@pytest.fixture
def vault_of(data, connect, database):
    async def vault_of(*keys):
        await (vault := Vault(connect(), Keys(data, *keys))).check_key()
        return vault

    return vault_of


async def test_a_secret_is_encrypted_and_opens_only_where_it_was_put(database, vault_of):
    vault = await vault_of("key")
    await vault.of("local", "app").set("token", "hunter2")
    assert await vault.of("local", "app").get("token") == "hunter2"
    assert await vault.of("local", "other").get("token") is None
    assert b"hunter2" not in await database.read(lambda c: c.scalar(select(secrets.c.sealed)))
    await database.write(lambda c: c.execute(update(secrets).values(holder="other")).close())
    with pytest.raises(InvalidTag):
        await vault.of("local", "other").get("token")


async def test_another_key_is_refused(vault_of):
    await vault_of("first")
    with pytest.raises(Refused, match="TOOLPANE_SECRET_KEY"):
        await vault_of("second")


async def test_after_a_rotation_the_new_key_alone_opens_everything(vault_of):
    vault = await vault_of("old", "new")
    await vault.of("local", "app").set("token", "hunter2")
    await Events(vault, "local", "app").publish({"pin": 1})
    await vault.database.write(vault.add_metadata, "signing key", "private")
    assert await vault.database.write(rotate, vault, key_id("new")) == 3

    vault = await vault_of("new")
    assert await vault.of("local", "app").get("token") == "hunter2"
    assert await Events(vault, "local", "app").after(0, 0) == {1: {"pin": 1}}
    assert await vault.database.read(vault.get_metadata, "signing key") == "private"


def test_only_the_modules_that_rotation_knows_of_encrypt():
    sources = Path(toolpane.__file__).parent.rglob("*.py")
    assert {path.name for path in sources if re.search(r"vault\.seal\(|AESGCM", path.read_text())} == {
        "vault.py",
        "events.py",
        "ask_secrets.py",
        "mail.py",
        "transcript.py",
    }


async def test_what_a_node_writes_during_a_rotation_ends_up_under_the_new_key(vault_of):
    node, operator = await vault_of("old", "new"), await vault_of("old", "new")

    async def write(start):
        for number in range(start, 200, 4):
            await node.of("local", "app").set(str(number), "value")
            if number == 100:
                tasks.create_task(operator.database.write(rotate, operator, key_id("new")))

    async with asyncio.TaskGroup() as tasks:
        for start in range(4):
            tasks.create_task(write(start))
    vault = await vault_of("new")
    assert [await vault.of("local", "app").get(str(number)) for number in range(200)] == ["value"] * 200


async def test_a_node_without_the_new_key_stops_using_the_old_one(vault_of, caplog):
    node, operator = await vault_of("old"), await vault_of("old", "new")
    following = asyncio.create_task(node.follow_key())
    await operator.database.write(rotate, operator, key_id("new"))
    for _ in range(2):
        with pytest.raises(Unavailable, match="which this node lacks"):
            await node.of("local", "app").set("token", "hunter2")
    while not caplog.messages:
        await asyncio.sleep(0.01)
    following.cancel()
    [logged] = caplog.messages
    assert key_id("new") in logged and "TOOLPANE_SECRET_KEY" in logged
