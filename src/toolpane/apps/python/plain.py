"""A Python handler's arguments as a CEL condition reads them: as JSON, but with each Decimal still a number."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec
from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import MISSING

_AS_THEY_ARE = frozenset({str, int, float, bool, Decimal, type(None)})


def plain_fields(fields: Mapping[Any, Any]) -> dict[str, Any]:
    """Convert the values of a mapping, less those that only say that they were left out."""
    return {
        key if type(key) is str else str(_plain(key)): _plain(value)
        for key, value in fields.items()
        if type(value) is not object and value is not MISSING and value is not msgspec.UNSET
    }


def _plain(value: Any) -> Any:
    if type(value) in _AS_THEY_ARE:
        return value
    match value:
        case Enum():
            return _plain(value.value)
        case Secret() | SecretStr() | SecretBytes():
            return _plain(value.get_secret_value())
        case RootModel():
            return _plain(value.root)
        case BaseModel():
            aliases = {name: each.validation_alias for name, each in type(value).model_fields.items()}
            return plain_fields({alias if type(alias := aliases.get(name)) is str else name: v for name, v in value})
        case msgspec.Struct():
            return plain_fields({each.encode_name: getattr(value, each.name) for each in msgspec.structs.fields(value)})
        case Mapping():
            return plain_fields(value)
        case list() | tuple() | set() | frozenset() | deque():
            return [_plain(item) for item in value]
        case date() | time() | timedelta():
            return msgspec.to_builtins(value)
        case bytes():
            return value.decode()
        case int():
            return int(value)
        case float() | Decimal():
            return Decimal(str(value))
    if dataclasses.is_dataclass(value):
        return plain_fields({each.name: getattr(value, each.name) for each in dataclasses.fields(value)})
    return str(value)
