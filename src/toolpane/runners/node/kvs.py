"""The API that `@forge/kvs` calls, on the store that Python handlers know as `context.storage`."""

import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from sqlalchemy import Connection

from toolpane.errors import ToolError
from toolpane.runners.invocation import Invocation
from toolpane.store.encryption.vault import Secrets

MAX_BATCH = 100

_SECONDS = {"SECONDS": 1, "MINUTES": 60, "HOURS": 3600, "DAYS": 86400}
_NO_ENTITIES = "Toolpane does not serve the custom entities of `@forge/kvs`."
# Stands for a missing value, since null can be stored.
_ABSENT = secrets.token_hex(16)


class _Failure(Exception):
    """The status, code and message of an error that the package turns into its own."""


class Ttl(Struct):
    value: Annotated[float, Meta(gt=0)]
    unit: Literal["SECONDS", "MINUTES", "HOURS", "DAYS"]


class Options(Struct, rename="camel"):
    ttl: Ttl | None = None
    key_policy: Literal["OVERRIDE", "FAIL_IF_EXISTS"] = "OVERRIDE"
    return_value: Literal["PREVIOUS", "LATEST"] | None = None
    metadata_fields: list[str] = []
    return_metadata_fields: list[str] = []

    def __post_init__(self) -> None:
        if self.metadata_fields or self.return_metadata_fields:
            raise ToolError("Toolpane does not serve the `metadataFields` of `@forge/kvs`.")


class Item(Struct, rename="camel"):
    key: str
    value: Any = None
    options: Options = msgspec.field(default_factory=Options)
    entity_name: str | None = None

    def __post_init__(self) -> None:
        if self.entity_name:
            raise ToolError(_NO_ENTITIES)

    @property
    def seconds(self) -> float | None:
        return ttl.value * _SECONDS[ttl.unit] if (ttl := self.options.ttl) else None

    def replacing(self, old: Any) -> Any:
        if old != _ABSENT and self.options.key_policy == "FAIL_IF_EXISTS":
            raise _Failure(409, "KEY_ALREADY_EXISTS", "The key already has a value.")
        return self.value

    def receipt(self, old: Any) -> dict[str, Any] | None:
        value = {"PREVIOUS": old, "LATEST": self.value, None: _ABSENT}[self.options.return_value]
        return None if value == _ABSENT else {"key": self.key, "value": value}


class Condition(Struct):
    property: Literal["key"]
    condition: Literal["BEGINS_WITH"]
    values: tuple[str | int]


class Query(Struct):
    limit: Annotated[int, Meta(ge=1, le=100)] = 10
    after: str | None = None
    where: Annotated[list[Condition], Meta(max_length=1)] = []
    options: Options | None = None


Batch = Annotated[list[Item], Meta(max_length=MAX_BATCH)]


class Transaction(Struct):
    set: Batch = []
    delete: Batch = []
    check: Batch = []


async def serve_kvs(invocation: Invocation, path: str, body: bytes) -> tuple[int, Any]:
    """Serve one request of `@forge/kvs`, and return the reply's status and JSON."""
    name = path.removeprefix("/api/v1/")
    if name not in _OPERATIONS:
        raise ToolError(_NO_ENTITIES if "entity" in name else f"Toolpane does not serve `{path}` of `@forge/kvs`.")
    kind, operation = _OPERATIONS[name]
    try:
        reply = await operation(invocation, msgspec.json.decode(body, type=kind))
    except msgspec.DecodeError as error:
        return 400, {"code": "BAD_REQUEST", "message": str(error)}
    except _Failure as failure:
        status, code, message = failure.args
        return status, {"code": code, "message": message}
    return 204 if reply is None else 200, reply


def _found(item: Item, value: Any) -> dict[str, Any]:
    if value == _ABSENT:
        raise _Failure(404, "KEY_NOT_FOUND", "The key has no value.")
    return {"key": item.key, "value": value}


async def _get(invocation: Invocation, item: Item) -> dict[str, Any]:
    return _found(item, await invocation.storage.get(item.key, _ABSENT))


async def _set(invocation: Invocation, item: Item) -> dict[str, Any] | None:
    if item.options.key_policy == "OVERRIDE" and not item.options.return_value:
        await invocation.storage.set(item.key, item.value, ttl=item.seconds)
        return None
    seen = []

    def change(old: Any) -> Any:
        seen.append(old)
        return item.replacing(old)

    await invocation.storage.update(item.key, change, _ABSENT, ttl=lambda _: item.seconds)
    return item.receipt(seen[-1])


async def _delete(invocation: Invocation, item: Item) -> None:
    await invocation.storage.delete(item.key)


async def _query(invocation: Invocation, query: Query) -> dict[str, Any]:
    prefix = str(query.where[0].values[0]) if query.where else ""
    found = await invocation.storage.query(prefix, after=query.after or "", limit=query.limit + 1)
    page = [{"key": key, "value": value} for key, value in found.items()][: query.limit]
    return {"data": page} | ({"cursor": page[-1]["key"]} if len(found) > query.limit else {})


def _each(
    operation: Callable[[Invocation, Item], Awaitable[Any]],
) -> Callable[[Invocation, list[Item]], Awaitable[Any]]:
    async def batch(invocation: Invocation, items: list[Item]) -> dict[str, Any]:
        successful, failed = [], []
        for item in items:
            try:
                successful.append(await operation(invocation, item) or {"key": item.key})
            except (_Failure, ToolError) as error:
                code = error.args[1] if isinstance(error, _Failure) else "BAD_REQUEST"
                failed.append({"key": item.key, "error": {"code": code, "message": error.args[-1]}})
        return {"successfulKeys": successful, "failedKeys": failed}

    return batch


async def _transact(invocation: Invocation, transaction: Transaction) -> None:
    entries = [(item.key, item.value, item.seconds) for item in transaction.set]
    await invocation.storage.transact(entries, [item.key for item in transaction.delete])


def _secrets(invocation: Invocation) -> Secrets:
    """Return the app's `kvs` secrets, which are apart from those that an admin sets for `process.env`."""
    return invocation.services.vault.of(invocation.site.id, f"{invocation.app.name}:kvs")


async def _get_secret(invocation: Invocation, item: Item) -> dict[str, Any]:
    return _found(
        item, await invocation.services.vault.database.read(_secrets(invocation).read_json, item.key, _ABSENT)
    )


async def _set_secret(invocation: Invocation, item: Item) -> dict[str, Any] | None:
    kept = _secrets(invocation)

    def swap(connection: Connection) -> Any:
        old = kept.read_json(connection, item.key, _ABSENT)
        kept.write_json(connection, item.key, item.replacing(old), item.seconds)
        return old

    return item.receipt(await invocation.services.vault.database.write(swap))


async def _delete_secret(invocation: Invocation, item: Item) -> None:
    await _secrets(invocation).delete(item.key)


_OPERATIONS: dict[str, tuple[Any, Callable[[Invocation, Any], Awaitable[Any]]]] = {
    "get": (Item, _get),
    "set": (Item, _set),
    "delete": (Item, _delete),
    "query": (Query, _query),
    "batch/get": (Batch, _each(_get)),
    "batch/set": (Batch, _each(_set)),
    "batch/delete": (Batch, _each(_delete)),
    "transaction": (Transaction, _transact),
    "secret/get": (Item, _get_secret),
    "secret/set": (Item, _set_secret),
    "secret/delete": (Item, _delete_secret),
}
