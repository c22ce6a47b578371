"""Makes JSON Schemas from type hints, through pydantic."""

import dataclasses
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin, get_type_hints

import msgspec
from pydantic import BaseModel, RootModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema
from typing_extensions import Doc, is_typeddict

from toolpane.apps.schemas import DIGITS
from toolpane.apps.subschemas import Schema, with_parts

# Stands in a schema where a msgspec Struct belongs, until msgspec has described it.
_STRUCT = "x-toolpane-struct"


class Schemas(GenerateJsonSchema):
    """Generates a schema with each description that the hints hold, and with msgspec's Structs."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.structs: list[type] = []

    def generate(self, schema: Any, mode: Any = "validation") -> Schema:
        generated = super().generate(schema, mode)
        if not self.structs:
            return generated
        references, definitions = msgspec.json.schema_components(self.structs, ref_template="#/$defs/struct.{name}")

        def resolved(part: Any) -> Any:
            if not isinstance(part, dict):
                return part
            part = with_parts(part, resolved)
            return references[part.pop(_STRUCT)] | part if _STRUCT in part else part

        described = {f"struct.{name}": self.of_class(each, None) for name, each in definitions.items()}
        whole: Schema = resolved(generated)
        return whole | {"$defs": whole.get("$defs", {}) | described}

    def of_class(self, generated: Schema, cls: type | None) -> Schema:
        """The finished schema of a class with fields."""
        for name, note in _notes(cls).items() if cls else ():
            if name in generated.get("properties", ()):
                generated["properties"][name].setdefault("description", note)
        return generated

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title made from a field's name tells a model nothing

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        return self.of_class(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> Schema:
        return self.of_class(super().dataclass_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> Schema:
        return self.of_class(super().typed_dict_schema(schema), schema.get("cls"))

    def is_instance_schema(self, schema: core_schema.IsInstanceSchema) -> Schema:
        if not issubclass(schema["cls"], msgspec.Struct):
            return super().is_instance_schema(schema)
        self.structs.append(schema["cls"])
        return {_STRUCT: len(self.structs) - 1}


class InputSchemas(Schemas):
    """Generates the schema of arguments, in which a class takes no unknown key unless it allows extras."""

    def of_class(self, generated: Schema, cls: type | None) -> Schema:
        if "properties" in generated:
            generated.setdefault("additionalProperties", False)
        return super().of_class(generated, cls)

    def field_is_present(self, field: Any) -> bool:
        return field.get("init") is not False and super().field_is_present(field)

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Schema:
        # A `date-time` has an offset, which a `NaiveDatetime` refuses.
        is_naive = schema.get("tz_constraint") == "naive"
        return {"type": "string", "format": "date-time-local" if is_naive else "date-time"}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        generated = super().decimal_schema(schema)
        for branch in generated.get("anyOf", ()):
            if branch["type"] == "string":
                # Some versions of pydantic give it a pattern with a lookahead, which model providers refuse.
                branch.pop("pattern", None)
                branch[DIGITS] = True
        return generated


class _OutputSchemas(Schemas):
    """Generates the schema of a result. It fails where pydantic would write other keys than Toolpane does."""

    def dataclass_args_schema(self, schema: core_schema.DataclassArgsSchema) -> Schema:
        self._require_plain(schema, {each["name"]: each for each in schema["fields"]})
        return super().dataclass_args_schema(schema)

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> Schema:
        self._require_plain(schema, schema["fields"])
        return super().typed_dict_schema(schema)

    def _require_plain(self, schema: Any, fields: dict[str, Any]) -> None:
        for name, field in fields.items():
            is_changed = field.get("serialization_alias", name) != name or "serialization" in field["schema"]
            if is_changed or name.startswith("_") or schema.get("computed_fields"):
                raise TypeError("only a model is written by pydantic")


def result_schema(hint: Any) -> Schema | None:
    """The schema of `structuredContent` for a return type that is a class with fields, a union or a list of them."""
    is_list = get_origin(bare := _bare(hint)) is list
    item = _bare(get_args(bare)[0]) if is_list and get_args(bare) else bare
    if not all(_has_fields(_bare(each)) for each in (get_args(item) if _is_union(item) else [item])):
        return None
    schema = TypeAdapter(with_structs(hint)).json_schema(mode="serialization", schema_generator=_OutputSchemas)
    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    if is_list:
        schema = {"properties": {"result": schema}, "required": ["result"]}
    return {"type": "object"} | schema | definitions


def with_structs(hint: Any) -> Any:
    """The hint, with each msgspec Struct in it marked so that pydantic hands it to msgspec."""
    origin, given = get_origin(hint), get_args(hint)
    if origin is None:
        is_struct = isinstance(hint, type) and issubclass(hint, msgspec.Struct)
        return Annotated[hint, _ByMsgspec()] if is_struct else hint
    marked = tuple(map(with_structs, given))
    if all(new is old for new, old in zip(marked, given, strict=True)):
        return hint
    return (Union if origin is UnionType else origin)[marked]


def note_in(hint: Any) -> str | None:
    """The description in `Annotated[int, "How many"]`, also where that is optional."""
    if get_origin(hint) is Annotated:
        return _note_among(hint.__metadata__) or note_in(hint.__origin__)
    others = [each for each in get_args(hint) if each is not type(None)]
    is_wrapper = _is_union(hint) or get_origin(hint) in (Required, NotRequired)
    return note_in(others[0]) if is_wrapper and len(others) == 1 else None


class _ByMsgspec:
    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: msgspec.convert(value, source),
            core_schema.is_instance_schema(source),
            serialization=core_schema.plain_serializer_function_ser_schema(msgspec.to_builtins),
        )


def _notes(cls: type) -> dict[str, str]:
    notes: dict[str, str | None] = {}
    if issubclass(cls, BaseModel):
        for name, field in cls.model_fields.items():
            notes[field.alias or name] = _note_among(field.metadata) or note_in(field.annotation)
    else:
        with suppress(NameError):  # it names a class that only pydantic can see, in the function that made it
            notes = {name: note_in(hint) for name, hint in get_type_hints(cls, include_extras=True).items()}
    return {name: note for name, note in notes.items() if note}


def _note_among(metadata: Any) -> str | None:
    notes = (each.documentation if isinstance(each, Doc) else each for each in reversed(metadata))
    return next((each for each in notes if isinstance(each, str)), None)


def _bare(hint: Any) -> Any:
    return hint.__origin__ if get_origin(hint) is Annotated else hint


def _is_union(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType)


def _has_fields(hint: Any) -> bool:
    """Whether an instance is written as an object of its own fields, and is no MCP result or block."""
    if not isinstance(hint, type) or any(each.__module__.startswith(("mcp.", "mcp_types")) for each in hint.__mro__):
        return False
    if is_typeddict(hint):
        return not hint.__annotations__.keys() & {"content", "__surface"}
    if issubclass(hint, msgspec.Struct):
        return not hint.__struct_config__.array_like
    return dataclasses.is_dataclass(hint) or (
        issubclass(hint, BaseModel) and hint is not BaseModel and not issubclass(hint, RootModel)
    )
