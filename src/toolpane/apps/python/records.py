"""Writes a Python handler's arguments as JSON, and builds the same objects from it without validating them again.

Pydantic's own round trip would not do: a serializer may hide or change a value, and a validator would run twice. So
each object's state is read as it is, and its `Shape` says which types the JSON stands for.
"""

import base64
import dataclasses
import inspect
import math
import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from functools import reduce
from typing import Any, Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Struct
from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, TypeAdapter
from pydantic_core import MISSING, TzInfo

from toolpane import jsontext
from toolpane.apps.arguments import InexactCall
from toolpane.apps.parameters import signature_of
from toolpane.apps.python.hints import InputSchemas
from toolpane.apps.python.modules import PREFIX
from toolpane.apps.subschemas import Schema, Subschemas, members
from toolpane.store.records import CallRecord, ValuePath
from toolpane.surfaces.rules import is_secret

_CLASS, _KEY = "x-toolpane-class", "x-toolpane-key"
_SECRET: Schema = {"writeOnly": True}
_APP = "<app>"
_PACKAGE = re.compile(rf"{PREFIX}\d+")
_SECRETS = (Secret, SecretStr, SecretBytes)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_MAPPINGS = (dict, OrderedDict, Counter, defaultdict)
# What a field holds to say that it was left out.
_SENTINELS: dict[str, Any] = {"msgspec.UNSET": msgspec.UNSET, "pydantic.MISSING": MISSING}
_SENTINEL_NAMES = {id(each): name for name, each in _SENTINELS.items()}
# Stands for what the caller sent where that is not known, or where all of it is a default.
_UNKNOWN: Any = object()

Role = Literal["field", "unset", "extra", "private", "attribute", "tag", "entry", "encoded entry"]


class Shape(Struct, omit_defaults=True):
    """The Python type that some JSON stands for. JSON's own types have no shape."""

    type: str
    # What the type needs beside the JSON, such as a time's zone.
    detail: Any = None
    # One for each item, or one for all of them.
    items: "list[Shape | None]" = []
    members: "list[Member]" = []


class Member(Struct, array_like=True):
    """A field of an object, or an entry of a mapping."""

    role: Role
    # Its attribute's name, and its key in the JSON.
    name: str
    key: str
    shape: Shape | None
    # Of a mapping's key that is not text.
    key_shape: Shape | None = None


class _Place(Struct, frozen=True):
    """Where a value is: its path, the schemas that describe it, and what the caller sent there."""

    path: ValuePath
    schemas: list[Any]
    sent: Any = _UNKNOWN
    in_default: bool = False
    in_secret: bool = False


class _Unrecordable(Exception):
    """Its arguments are a value's path and its type."""


class _Guide(InputSchemas):
    """Generates a schema by fields' own names, that also has each field's listed key and each object's class."""

    def __init__(self) -> None:
        super().__init__(by_alias=False)
        self.classes: dict[type, None] = {}

    def generate_inner(self, schema: Any) -> Schema:
        generated = super().generate_inner(schema)
        if isinstance(cls := schema.get("cls"), type):
            self.classes[cls] = None
        alias = schema.get("validation_alias")
        choices = [[alias]] if isinstance(alias, str) else alias or ()
        if key := next((each[0] for each in choices if isinstance(each, list) and len(each) == 1), None):
            return generated | {_KEY: key}
        return generated

    def of_class(self, generated: Schema, cls: type | None) -> Schema:
        return super().of_class(generated, cls) | {_CLASS: id(cls)}


class Recorder:
    """Records and restores the arguments of one function."""

    def __init__(self, function: Callable[..., Any], adapter: TypeAdapter[Any]) -> None:
        guide = _Guide()
        self.parts = Subschemas(guide.generate(adapter.core_schema))
        # The listed name of each parameter.
        self.keys: dict[str, str] = {name: each.get(_KEY, name) for name, each in self.parts.root["properties"].items()}
        self._package = str(inspect.unwrap(function).__module__).partition(".")[0]
        # A class made by a function or by subscripting has no name to be found by, and may share the one that it has.
        self._names: dict[type, str] = {}
        uses: Counter[str] = Counter()
        for cls in guide.classes:
            uses[name := _qualified(cls)] += 1
            self._names[cls] = name if uses[name] == 1 else f"{name}#{uses[name]}"
        self._described: dict[tuple[int, ...], tuple[list[Schema], bool]] = {}
        self._classes = {name: cls for cls, name in self._names.items()}
        # `_UNSET = object()` as a default says only that the argument was left out.
        parameters = signature_of(function).parameters
        self._sentinels = {
            name: default
            for name in self.keys
            if type(default := parameters[name].default) is object or _sentinel_name(default)
        }

    def record(self, values: dict[str, Any], sent: dict[str, Any]) -> CallRecord:
        """The record of what pydantic made of the arguments. It is restored once here, to prove that it can be."""
        try:
            record = self._written(values, sent)
            self._rebuilt(record)
        except _Unrecordable as error:
            where, what = error.args
            raise InexactCall(
                f"The call cannot be held for approval: `{_dotted(where)}` is {what}, which could not be restored "
                "exactly. The tool's author can use JSON's types, a dataclass or a model there."
            ) from None
        return record

    def restore(self, record: CallRecord) -> dict[str, Any]:
        """The function's arguments. Raises `InexactCall` unless they are those of the record."""
        try:
            return self._rebuilt(record)
        except _Unrecordable as error:
            raise InexactCall(
                f"`{_dotted(error.args[0])}` can no longer be given the value that was "
                "recorded, because its type or the tool's parameters have changed."
            ) from None

    def name_of(self, cls: type) -> str:
        if cls not in self._names:
            self._names[cls] = _qualified(cls)
        return self._names[cls]

    def described(self, schemas: list[Any]) -> tuple[list[Schema], bool]:
        """All that these parts of the guide bring in, and whether any of it marks a secret."""
        if (key := tuple(map(id, schemas))) not in self._described:
            applying = self.parts.applying(schemas)
            self._described[key] = applying, any(map(is_secret, applying))
        return self._described[key]

    def _written(self, values: dict[str, Any], sent: Any) -> CallRecord:
        writer = _Writer(self)
        json, types = {}, {}
        for name, key in self.keys.items():
            if name not in values or values[name] is self._sentinels.get(name, _UNKNOWN):
                continue
            place = writer.inside(_Place((), [], sent), key, [self.parts.root["properties"][name]])
            try:
                json[key], shape = writer.write(values[name], place)
            except RecursionError:
                raise _Unrecordable((key,), "a value that contains itself") from None
            if shape:
                types[key] = shape
        shapes = msgspec.json.decode(jsontext.encode(types))
        return CallRecord(json, writer.defaulted, writer.secrets, shapes, writer.enum_names)

    def _rebuilt(self, record: CallRecord) -> dict[str, Any]:
        """The arguments of a record, once writing them again has given that record."""
        names = {key: name for name, key in self.keys.items()}
        optional = {self.keys[name] for name in self._sentinels}
        if differing := (names.keys() ^ record.values.keys()) - optional:
            raise _Unrecordable((min(differing),), "missing")
        values = dict(self._sentinels)
        for key, json in record.values.items():
            shape = msgspec.convert((record.types or {}).get(key), Shape | None)
            try:
                values[names[key]] = self._read(json, shape)
            except Exception as error:  # a class is the author's own code, which may raise anything
                raise _Unrecordable((key,), _described(shape)) from error
        again = self._written(values, _UNKNOWN)
        for key, json in record.values.items():
            if again.values.get(key) != json or (again.types or {}).get(key) != (record.types or {}).get(key):
                raise _Unrecordable((key,), _described(msgspec.convert((record.types or {}).get(key), Shape | None)))
        return values

    def _class(self, name: str) -> Any:
        if name in self._classes:
            return self._classes[name]
        module, _, qualname = name.partition(":")
        return reduce(getattr, qualname.split("."), sys.modules[module.replace(_APP, self._package)])

    def _read(self, json: Any, shape: Shape | None) -> Any:
        if shape is None:
            return msgspec.to_builtins(json)
        if shape.type in _SENTINELS:
            return _SENTINELS[shape.type]
        cls = self._class(shape.type)
        if issubclass(cls, (Enum, *_SECRETS)):
            return cls(self._read(json, shape.items[0]))
        if issubclass(cls, RootModel):
            return _with_state(
                cls, {"__dict__": {"root": self._read(json, shape.items[0])}}, __pydantic_fields_set__=set(shape.detail)
            )
        if issubclass(cls, _COLLECTIONS):
            shapes = shape.items * len(json) if len(shape.items) == 1 else shape.items
            items = [self._read(*pair) for pair in zip(json, shapes, strict=True)]
            if cls is deque:
                return deque(items, shape.detail)
            return cls(items) if cls in _COLLECTIONS else tuple.__new__(cls, items)
        if cls in _MAPPINGS:
            mapping = defaultdict(shape.detail and self._class(shape.detail)) if cls is defaultdict else cls()
            for each in shape.members:
                key = jsontext.decode(each.name) if each.role == "encoded entry" else each.name
                mapping[self._read(key, each.key_shape)] = self._member(json, each)
            return mapping
        if _is_object(cls):
            return self._read_object(cls, json, shape)
        return _read_scalar(cls, json, shape.detail)

    def _member(self, json: Any, member: Member) -> Any:
        is_left_out = member.shape is not None and member.shape.type in _SENTINELS
        return self._read(None if is_left_out else json[member.key], member.shape)

    def _read_object(self, cls: Any, json: Any, shape: Shape) -> Any:
        def having(*roles: Role) -> dict[str, Any]:
            return {each.name: self._member(json, each) for each in shape.members if each.role in roles}

        if issubclass(cls, BaseModel):
            return _with_state(
                cls,
                {"__dict__": having("field", "unset", "attribute")},
                __pydantic_fields_set__={each.name for each in shape.members if each.role in ("field", "extra")},
                __pydantic_extra__=having("extra") if shape.detail else None,
                __pydantic_private__=having("private") if cls.__private_attributes__ else None,
            )
        if not issubclass(cls, Struct):
            return _with_state(cls, having("field", "attribute"))
        # A Struct cannot be made without its `__post_init__`, so whatever that does to its fields is undone.
        struct = cls(**having("field"))
        for name, value in having("field").items():
            msgspec.structs.force_setattr(struct, name, value)
        _attributes(struct).update(having("attribute"))
        return struct


class _Writer:
    """Writes one call's values, and notes which of them are defaults and which are secrets."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.defaulted: list[ValuePath] = []
        self.secrets: list[ValuePath] = []
        self.enum_names: list[tuple[ValuePath, str]] = []

    def inside(self, place: _Place, key: str, schemas: list[Any], is_default: bool | None = None) -> _Place:
        """The place of a field. Unless its object knows better, it is a default if the caller sent the rest."""
        sent = place.sent if type(place.sent) is dict else {}
        if is_default is None:
            is_default = type(place.sent) is dict and key not in sent
        if is_default and not place.in_default:
            self.defaulted.append((*place.path, key))
        in_default = place.in_default or is_default
        return _Place((*place.path, key), schemas, sent.get(key, _UNKNOWN), in_default, place.in_secret)

    def write(self, value: Any, place: _Place) -> tuple[Any, Shape | None]:
        cls = type(value)
        if value is None:
            return None, None
        schemas, is_marked = self._recorder.described(place.schemas)
        if not place.in_secret and (is_marked or (cls not in (str, int) and isinstance(value, _SECRETS))):
            self.secrets.append(place.path)
            place = msgspec.structs.replace(place, in_secret=True)
        if cls in (str, int, bool) or (cls is float and math.isfinite(value)):
            return value, None
        name = self._recorder.name_of(cls)
        if isinstance(value, Enum):
            json, inner = self.write(value.value, place)
            if value.name and type(json) is not str and not place.in_secret:
                self.enum_names.append((place.path, value.name))
            return json, Shape(name, None if place.in_secret else value.name, [inner])
        if isinstance(value, _SECRETS):
            json, inner = self.write(value.get_secret_value(), place)
            return json, Shape(name, None, [inner])
        if isinstance(value, RootModel) and not cls.__private_attributes__:
            json, inner = self.write(value.root, place)
            return json, Shape(name, sorted(value.model_fields_set), [inner])
        if cls in _COLLECTIONS or (isinstance(value, tuple) and not hasattr(value, "__dict__")):
            return self._collection(value, schemas, place)
        if cls in _MAPPINGS:
            return self._mapping(value, schemas, place)
        if _is_object(cls) and not isinstance(value, RootModel):
            return self._object(value, schemas, place)
        try:
            json, detail = _write_scalar(value)
        except Exception as error:  # a class is the author's own code, which may raise anything
            raise _Unrecordable(place.path, f"a `{cls.__name__}`") from error
        return json, Shape(name, detail)

    def _collection(self, value: Any, schemas: list[Schema], place: _Place) -> tuple[Any, Shape | None]:
        items, sent = list(value), place.sent if type(place.sent) is list else None
        if isinstance(value, set | frozenset):
            # Each process has its own order for a set.
            items, sent = sorted(items, key=lambda item: self._rank(item, place)), None
        is_named = hasattr(value, "_fields")
        written = []
        for index, item in enumerate(items):
            path, is_default = (*place.path, index), is_named and sent is not None and index >= len(sent)
            if is_default and not place.in_default:
                self.defaulted.append(path)
            given = sent[index] if sent and index < len(sent) and (is_named or len(sent) == len(items)) else _UNKNOWN
            inner = _Place(path, members(schemas, index), given, place.in_default or is_default, place.in_secret)
            written.append(self.write(item, inner))
        json, shapes = [each[0] for each in written], [each[1] for each in written]
        if type(value) is list and not any(shapes):
            return json, None
        if all(each == shapes[0] for each in shapes):
            shapes = shapes[:1]
        return json, Shape(self._recorder.name_of(type(value)), getattr(value, "maxlen", None), shapes)

    def _rank(self, item: Any, place: _Place) -> tuple[Any, ...]:
        json, shape = _Writer(self._recorder).write(item, _Place(place.path, []))
        return (0, json) if type(json) in (int, float) else (1, jsontext.encode([json, shape]))

    def _mapping(self, value: Any, schemas: list[Schema], place: _Place) -> tuple[Any, Shape | None]:
        typed = [each for each in schemas if "properties" in each]
        if len(typed) > 1 and (fitting := [each for each in typed if _could_be(value, each["properties"])]):
            schemas = fitting
        json: dict[str, Any] = {}
        entries = []
        for given, item in value.items():
            keys = _Writer(self._recorder)
            plain, key_shape = keys.write(given, _Place(place.path, []))
            name = plain if type(plain) is str else jsontext.dumps(plain)
            declared = members(schemas, name)
            key = _listed_key(declared, name)
            if key in json or keys.secrets:
                raise _Unrecordable(place.path, "a mapping with a secret for a key, or two keys that read the same")
            is_field = any(name in each.get("properties", ()) for each in schemas)
            json[key], shape = self.write(item, self.inside(place, key, declared, None if is_field else False))
            entries.append(Member("entry" if type(plain) is str else "encoded entry", name, key, shape, key_shape))
        is_plain = all(each == Member("entry", each.key, each.key, None) for each in entries)
        if type(value) is dict and is_plain:
            return json, None
        if factory := getattr(value, "default_factory", None):
            if not isinstance(factory, type):
                raise _Unrecordable(place.path, "a `defaultdict` whose factory is no class")
            factory = self._recorder.name_of(factory)
        return json, Shape(self._recorder.name_of(type(value)), factory, members=entries)

    def _object(self, value: Any, schemas: list[Schema], place: _Place) -> tuple[Any, Shape]:
        cls = type(value)
        # Of a union, only the value's own class says which of its fields are secrets.
        lineage = set(map(id, cls.__mro__))
        schemas = [each for each in schemas if each.get(_CLASS) in lineage] or schemas
        keys = (
            {each.name: each.encode_name for each in msgspec.structs.fields(cls)} if isinstance(value, Struct) else {}
        )
        if keys and (own := [each for each in schemas if each.get("title") == cls.__name__]):
            schemas = own
        json: dict[str, Any] = {}
        fields = []
        for role, name, item in _state(value, place):
            declared = members(schemas, keys.get(name, name)) if role != "attribute" else []
            key = keys.get(name) or _listed_key(declared, name)
            if sentinel := _sentinel_name(item):
                fields.append(Member(role, name, key, Shape(sentinel)))
                continue
            if key in json:
                raise _Unrecordable(place.path, f"a `{cls.__name__}` with two values named `{key}`")
            if role == "private" or (role == "attribute" and name.startswith("_")):
                declared = [_SECRET]  # what a class keeps to itself may be made from a secret
            is_sent = type(place.sent) is dict and key in place.sent
            is_default = (
                None if role == "field" and not isinstance(value, BaseModel) else role == "unset" and not is_sent
            )
            json[key], shape = self.write(item, self.inside(place, key, declared, is_default))
            fields.append(Member(role, name, key, shape))
        has_extras = isinstance(value, BaseModel) and value.model_extra is not None
        return json, Shape(self._recorder.name_of(cls), has_extras or None, members=fields)


def _state(value: Any, place: _Place) -> Iterable[tuple[Role, str, Any]]:
    """All that an object holds, with its declared fields first."""
    cls = type(value)
    if isinstance(value, BaseModel):
        state, declared = vars(value), list(cls.model_fields)
        if not state.keys() >= set(declared):
            raise _Unrecordable(place.path, f"a `{cls.__name__}` that lacks a field")
        yield from (("field" if name in value.model_fields_set else "unset", name, state[name]) for name in declared)
        yield from (("extra", *pair) for pair in (value.model_extra or {}).items())
        yield from (("private", *pair) for pair in (value.__pydantic_private__ or {}).items())
    elif isinstance(value, Struct):
        state, declared = _attributes(value), list(value.__struct_fields__)
        if tag_field := value.__struct_config__.tag_field:
            yield "tag", tag_field, value.__struct_config__.tag
        yield from (("field", name, getattr(value, name)) for name in declared)
    else:
        parts: Any = object.__getstate__(value)  # its `__dict__`, or that and its slots
        state = {
            name: item for part in (parts if type(parts) is tuple else [parts]) for name, item in (part or {}).items()
        }
        declared = [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        for field in dataclasses.fields(value) if declared else ():
            if hasattr(value, field.name):
                yield "field", field.name, getattr(value, field.name)
            elif field.init:
                raise _Unrecordable(place.path, f"a `{cls.__name__}` that lacks a field")
    yield from (("attribute", name, item) for name, item in state.items() if name not in declared)


def _with_state(cls: type, state: dict[str, Any], **more: Any) -> Any:
    """An instance with these attributes, made without its `__init__`, `__post_init__` or validators."""
    instance: Any = object.__new__(cls)
    for name, value in (state | more).items():
        object.__setattr__(instance, name, value)
    return instance


def _is_object(cls: type) -> bool:
    """Whether a class is recorded by its attributes. One of the app's own is if it stands for a value."""
    if issubclass(cls, BaseModel | Struct) or dataclasses.is_dataclass(cls):
        return True
    is_value = _has_equality(cls) or hasattr(cls, "__get_pydantic_core_schema__")
    return is_value and all(each is object or each.__module__.startswith(PREFIX) for each in cls.__mro__)


def _write_scalar(value: Any) -> tuple[Any, Any]:
    """The JSON of a value that has no parts, and its shape's detail. Raises if they would not give it back."""
    cls = type(value)
    if cls in (datetime, time):
        return value.isoformat(), [value.fold, *_zone(value)]
    if cls in (date, timedelta):
        return msgspec.to_builtins(value), None
    if cls in (bytes, bytearray):
        try:
            return value.decode(), "utf-8"
        except UnicodeDecodeError:
            return base64.b64encode(value).decode(), "base64"
    if cls is re.Pattern and type(value.pattern) is str:
        return value.pattern, value.flags
    if cls in (float, Decimal, ZoneInfo):
        return str(value), None
    if not _has_equality(cls):
        raise TypeError("no copy of it would be equal to it")
    # Most other types are made from their own text, as a UUID, a path and a URL are, or are a kind of number.
    json = (
        int(value) if isinstance(value, int) else str.encode(value).decode() if isinstance(value, str) else str(value)
    )
    copy = cls(json)
    if copy != value or (isinstance(value, str | int | float) and _attributes(copy) != _attributes(value)):
        raise ValueError("its text gives another value")
    return json, None


def _read_scalar(cls: Any, json: Any, detail: Any) -> Any:
    if cls in (datetime, time):
        value, (fold, kind, name) = cls.fromisoformat(json), detail
        zone = value.tzinfo
        if kind == "zoneinfo":
            zone = ZoneInfo(name)
        elif kind == "pydantic":
            zone = TzInfo(value.utcoffset().total_seconds())
        elif name:
            zone = timezone(value.utcoffset(), name)
        return value.replace(fold=fold, tzinfo=zone)
    if cls in (date, timedelta):
        return msgspec.convert(json, cls)
    if cls in (bytes, bytearray):
        return cls(json.encode() if detail == "utf-8" else base64.b64decode(json))
    return re.compile(json, detail) if cls is re.Pattern else cls(json)


def _zone(value: datetime | time) -> tuple[str | None, str | None]:
    """The kind and the name of a time's zone. An offset alone would lose its summer time."""
    zone = value.tzinfo
    if zone is None:
        return None, None
    if type(zone) is timezone:
        name = zone.tzname(None)
        return "fixed", None if name == timezone(zone.utcoffset(None)).tzname(None) else name
    if type(zone) is ZoneInfo and zone.key:
        return "zoneinfo", zone.key
    if type(zone) is TzInfo:
        return "pydantic", None
    raise TypeError("its zone has no name to be found by")


def _has_equality(cls: Any) -> bool:
    return cls.__eq__ is not object.__eq__


def _attributes(value: Any) -> dict[str, Any]:
    return getattr(value, "__dict__", {})


def _could_be(value: dict[Any, Any], properties: Schema) -> bool:
    return all(key in properties and properties[key].get("const", item) == item for key, item in value.items())


def _listed_key(declared: list[Any], name: str) -> str:
    for each in declared:
        if type(each) is dict and _KEY in each:
            return str(each[_KEY])
    return name


def _sentinel_name(value: Any) -> str | None:
    return _SENTINEL_NAMES.get(id(value))


def _qualified(cls: type) -> str:
    """A class's name in a form that holds in every process, each of which numbers its apps' packages anew."""
    return _PACKAGE.sub(_APP, f"{cls.__module__}:{cls.__qualname__}")


def _described(shape: Shape | None) -> str:
    return f"a `{shape.type.rpartition(':')[2]}`" if shape else "a value"


def _dotted(path: ValuePath) -> str:
    return ".".join(map(str, path))[:200]
