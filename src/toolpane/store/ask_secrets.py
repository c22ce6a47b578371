"""Keeps an ask's secret values out of its body, encrypted."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, select

from toolpane import jsontext
from toolpane.errors import Refused
from toolpane.store.database import upsert
from toolpane.store.encryption.vault import Vault
from toolpane.store.records import CallRecord, ValuePath
from toolpane.store.tables import ask_secrets
from toolpane.surfaces.passwords import MASK


def split(values: dict[str, Any], paths: Sequence[ValuePath]) -> tuple[dict[str, Any], list[Any]]:
    """Return the values with a mask at each path, and what the masks stand for."""
    return _swap(values, paths, [MASK] * len(paths))


def masked(record: CallRecord) -> CallRecord:
    return replace(record, values=split(record.values, record.secrets)[0])


def keep(connection: Connection, vault: Vault, ask_id: str, secrets: list[Any]) -> None:
    if secrets:
        upsert(connection, ask_secrets, ask_id=ask_id, sealed=vault.seal(connection, jsontext.dumps(secrets), ask_id))


def unmasked(
    connection: Connection, vault: Vault, ask_id: str, values: dict[str, Any], paths: Sequence[ValuePath]
) -> dict[str, Any]:
    """Return the values with each mask replaced by its secret."""
    if not paths:
        return values
    if not (sealed := connection.scalar(select(ask_secrets.c.sealed).filter_by(ask_id=ask_id))):
        raise Refused("Its secret values were deleted, since their key was lost.")
    return _swap(values, paths, msgspec.json.decode(vault.open(sealed, ask_id)))[0]


def _swap(values: dict[str, Any], paths: Sequence[ValuePath], new: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    copy, old = msgspec.to_builtins(values) if paths else values, []
    for path, value in zip(paths, new, strict=True):
        parent: Any = [copy]
        key: Any = 0
        for step in path:
            parent, key = parent[key], int(step) if isinstance(parent[key], list) else step
        old.append(parent[key])
        parent[key] = value
    return copy, old
