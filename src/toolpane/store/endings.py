"""What has ended since a backup was made. Restoring it over the live data must not bring these back."""

from msgspec import Struct
from sqlalchemy import Column, Connection, delete, select

from toolpane.store import asks as stored
from toolpane.store.tables import asks, connections, sessions, users

_REASON = "This had already ended when an earlier backup was restored, so it may have run. Check before you repeat it."


class Endings(Struct, frozen=True):
    connections: list[str]
    sessions: list[str]
    asks: list[str]


def since(backup: Connection, live: Connection) -> Endings:
    """Of a person whom the live data lacks, nothing is known, so what they had is restored."""
    known = set(live.scalars(select(users.c.id)))

    def revoked(key: Column[str]) -> list[str]:
        alive, then = set(live.scalars(select(key))), backup.execute(select(key, key.table.c.user_id))
        return [each for each, user_id in then if user_id in known and each not in alive]

    pending = set(backup.scalars(select(asks.c.id).filter_by(status="pending")))
    ended = [each for each in live.scalars(select(asks.c.id).where(asks.c.status != "pending")) if each in pending]
    return Endings(revoked(connections.c.id), revoked(sessions.c.hash), ended)


def end_again(connection: Connection, endings: Endings) -> None:
    for key, values in ((connections.c.id, endings.connections), (sessions.c.hash, endings.sessions)):
        for value in values:
            connection.execute(delete(key.table).where(key == value))
    for ask_id in endings.asks:
        ask = stored.lock(connection, ask_id)
        record = stored.record_of(ask, "Toolpane", "restore", "cancel", detail="had already ended")
        stored.cancel(connection, ask, record, _REASON)
