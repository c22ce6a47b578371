"""What the server knows of itself."""

from sqlalchemy import Connection, select

from toolpane.store.database import upsert
from toolpane.store.tables import facts

PUBLIC_URL = "public url"
KEY_ID = "key id"


def get_fact(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(facts.c.value).where(facts.c.name == name))
    return value


def set_fact(connection: Connection, name: str, value: str) -> None:
    upsert(connection, facts, name=name, value=value)
