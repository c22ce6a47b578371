"""Named values that describe the server itself, such as its public URL."""

from sqlalchemy import Connection, select

from toolpane.store.database import upsert
from toolpane.store.tables import server_metadata

PUBLIC_URL = "public url"
KEY_ID = "key id"


def get_metadata(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(server_metadata.c.value).where(server_metadata.c.name == name))
    return value


def set_metadata(connection: Connection, name: str, value: str) -> None:
    upsert(connection, server_metadata, name=name, value=value)
