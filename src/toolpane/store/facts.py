"""What the server knows of itself."""

import hmac

from sqlalchemy import Connection, select

from toolpane.errors import Refused
from toolpane.store.database import Database, insert_new, upsert
from toolpane.store.tables import facts

PUBLIC_URL = "public url"
KEY_CHECK = "key check"


def get_fact(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(facts.c.value).where(facts.c.name == name))
    return value


def set_fact(connection: Connection, name: str, value: str) -> None:
    upsert(connection, facts, name=name, value=value)


def key_check(key: str) -> str:
    return hmac.digest(key.encode(), b"check", "sha256")[:16].hex()


async def check_key(database: Database, key: str) -> None:
    """With the wrong key, a server would start, and then fail on each secret and encrypt new ones astray."""
    if not await database.read(get_fact, KEY_CHECK):
        await database.write(insert_new, facts, name=KEY_CHECK, value=key_check(key))
    if await database.read(get_fact, KEY_CHECK) != key_check(key):
        raise Refused(
            "This data was encrypted with another key. Set TOOLPANE_SECRET_KEY to that key, "
            "or put its `secret.key` back into the data folder."
        )
