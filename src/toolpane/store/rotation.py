"""Moves all that is encrypted to another key, in one transaction."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, select, true, update

from toolpane.store import events
from toolpane.store.database.signals import announce
from toolpane.store.encryption.vault import KEY_CHANGED, SEALED_METADATA, Vault
from toolpane.store.server_metadata import KEY_ID, set_metadata
from toolpane.store.tables import ask_secrets, entries, mails, secrets, server_metadata, storage

# Gives the changes that seal a row under the key in use.
_Reseal = Callable[[Connection, Vault, Any], dict[str, Any]]


def _secret(connection: Connection, vault: Vault, row: Any) -> dict[str, Any]:
    return {"sealed": vault.reseal(connection, row.sealed, row.site_id, row.holder, row.name)}


def _ask_secrets(connection: Connection, vault: Vault, row: Any) -> dict[str, Any]:
    return {"sealed": vault.reseal(connection, row.sealed, row.ask_id)}


def _mail(connection: Connection, vault: Vault, row: Any) -> dict[str, Any]:
    return {"sealed": vault.reseal(connection, row.sealed, row.id)}


def _event(connection: Connection, vault: Vault, row: Any) -> dict[str, Any]:
    return {"value": events.resealed(connection, vault, row.site_id, row.app, row.value)}


def _metadata(connection: Connection, vault: Vault, row: Any) -> dict[str, Any]:
    return {"value": vault.reseal(connection, bytes.fromhex(row.value), row.name).hex()}


def _entry(connection: Connection, vault: Vault, row: Any) -> dict[str, Any]:
    return {"sealed": vault.reseal(connection, row.sealed, "entry", row.conversation_id)}


_PLACES: list[tuple[Table, ColumnElement[bool], _Reseal]] = [
    (secrets, true(), _secret),
    (ask_secrets, true(), _ask_secrets),
    (mails, mails.c.sealed.is_not(None), _mail),
    (storage, events.IS_EVENT, _event),
    (server_metadata, server_metadata.c.name.startswith(SEALED_METADATA), _metadata),
    (entries, entries.c.sealed.is_not(None), _entry),
]


def rotate(connection: Connection, vault: Vault, key_id: str) -> int:
    """Returns how many values there were. The vault must hold the key, and those that they were under."""
    # This waits for the changes that are sealing something, and makes later ones use the new key.
    set_metadata(connection, KEY_ID, key_id)
    announce(connection, KEY_CHANGED)
    return sum(_reseal_all(connection, vault, *place) for place in _PLACES)


def forget_sealed(connection: Connection) -> None:
    # An entry keeps its place in its conversation, masked.
    connection.execute(update(entries).where(entries.c.sealed.is_not(None)).values(sealed=None))
    for table, is_sealed, _ in _PLACES:
        connection.execute(delete(table).where(is_sealed))


def _reseal_all(connection: Connection, vault: Vault, table: Table, which: ColumnElement[bool], reseal: _Reseal) -> int:
    """A value may be large, so they are read one at a time."""
    keys = connection.execute(select(*table.primary_key).where(which).with_for_update()).all()
    for key in keys:
        named = [column == value for column, value in zip(table.primary_key, key, strict=True)]
        row = connection.execute(select(table).where(*named)).one()
        connection.execute(update(table).where(*named), reseal(connection, vault, row))
    return len(keys)
