"""Reads a tool's schema from a function's type hints and docstring."""

import inspect
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_type_hints

import docstring_parser
from msgspec import Struct
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError
from typing_extensions import TypedDict

from toolpane.apps.context import Context
from toolpane.apps.model import PythonHandler
from toolpane.apps.python.functions import is_async, signature_of
from toolpane.apps.python.modules import PREFIX
from toolpane.apps.schemas import InputSchema, compile_schema
from toolpane.errors import ToolError
from toolpane.problems import Place, Report


class Signature(Struct, frozen=True):
    description: str
    input: InputSchema
    handler: PythonHandler


class _Untitled(GenerateJsonSchema):
    """A title made from a field's name tells a model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def datetime_schema(self, schema: Any) -> dict[str, Any]:
        # A `date-time` has an offset, which a `NaiveDatetime` refuses.
        return {
            "type": "string",
            "format": "date-time-local" if schema.get("tz_constraint") == "naive" else "date-time",
        }


def read_signature(function: Callable[..., Any], place: Place, report: Report) -> Signature | None:
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    described = {each.arg_name: each.description for each in docstring.params}
    try:
        fields, context_names = _parameters(function, described)
        # Some clients pass a dummy argument to a tool that has none, so only a tool with some is strict.
        config = ConfigDict(extra="forbid" if fields else "ignore")
        adapter: TypeAdapter[Any] = TypeAdapter(with_config(config)(TypedDict("Arguments", fields)))  # type: ignore[operator]
        schema = adapter.json_schema(schema_generator=_Untitled)
    except Exception as error:  # a hint is the author's own code, which may raise anything
        report.error(place, f"no schema can be made for this tool: {_explain(error)}")
        return None
    del schema["title"]
    convert = adapter.validator.validate_python

    def converted(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            values: dict[str, Any] = convert(arguments)
        except ValidationError as error:
            faults = (f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}." for each in error.errors()[:10])
            raise ToolError("Invalid arguments. " + " ".join(faults)) from None
        return values

    def call(arguments: dict[str, Any], context: Context) -> Any:
        values = converted(arguments)
        for name in context_names:
            values[name] = context
        return function(**values)

    returns = docstring.returns and docstring.returns.description
    description = (docstring.description or "").strip() + (f"\n\nReturns: {returns}" if returns else "")
    handler = PythonHandler(call, is_async(function), converted)
    return Signature(description, compile_schema(schema, place, report), handler)


def _explain(error: Exception) -> str:
    if isinstance(error, SchemaError):  # its last line is the cause, under one for each level of the type
        return str(error).splitlines()[-1].strip()
    cause = re.sub(rf"{PREFIX}\d+\.", "", str(error).split(". ")[0].partition("\n")[0])
    if isinstance(error, NameError):
        return f"{cause}; import it at the top of the file, outside `if TYPE_CHECKING`"
    is_type = isinstance(error, PydanticUserError)
    return f"{cause}; use JSON's types, a dataclass or a pydantic model" if is_type else cause


def _parameters(function: Callable[..., Any], described: dict[str, str | None]) -> tuple[dict[str, Any], list[str]]:
    """The annotated type of each argument, and the names of the parameters that take the context."""
    parameters = signature_of(function).parameters
    # Only the parameters' hints are resolved: the return type may be imported for type checkers alone.
    written = {name: each.annotation for name, each in parameters.items() if each.annotation is not each.empty}
    names = getattr(inspect.unwrap(function), "__globals__", {})
    hints = get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)
    fields: dict[str, Any] = {}
    context_names = []
    for name, parameter in parameters.items():
        hint = hints.get(name, Context if name == "context" else Any)
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{parameter}` cannot be passed by name; give the tool named parameters")
        if hint is Context or Context in get_args(hint):
            context_names.append(name)
            continue
        if described.get(name):
            hint = Annotated[hint, Field(description=described[name])]
        if (default := parameter.default) is not parameter.empty:
            hint = Annotated[hint, default if isinstance(default, FieldInfo) else Field(default=default)]
        fields[name] = hint
    return fields, context_names
