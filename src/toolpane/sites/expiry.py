"""Deletes credentials that have expired. Nothing relies on it: each is checked when it is used."""

import time

from sqlalchemy import Connection, delete, select

from toolpane.sites import attempts
from toolpane.store.tables import connections, links, sessions, sign_in_attempts, tokens


def forget_expired(connection: Connection) -> None:
    now = time.time()
    for table in (sessions, links, tokens):
        connection.execute(delete(table).where(table.c.expires_at < now))
    connection.execute(delete(sign_in_attempts).where(sign_in_attempts.c.at < now - attempts.SECONDS))
    has_token = select(tokens).where(tokens.c.connection_id == connections.c.id).exists()
    connection.execute(delete(connections).where(~has_token))
