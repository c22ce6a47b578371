"""Reads a tool's schemas from a function's type hints and docstring, and converts its arguments to those types."""

import inspect
import re
from collections.abc import Callable, Collection
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args, get_type_hints

from msgspec import Struct
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, with_config
from pydantic.fields import FieldInfo
from pydantic_core import SchemaError
from typing_extensions import TypedDict

from toolpane import jsontext
from toolpane.apps.arguments import ConvertingInput
from toolpane.apps.context import Context
from toolpane.apps.model import PythonHandler
from toolpane.apps.parameters import signature_of
from toolpane.apps.python.docstrings import read_docstring
from toolpane.apps.python.functions import is_async
from toolpane.apps.python.hints import InputSchemas, note_in, result_schema, with_structs
from toolpane.apps.python.modules import PREFIX
from toolpane.apps.python.plain import plain_fields
from toolpane.apps.schemas import InputSchema, compile_schema
from toolpane.apps.subschemas import Schema
from toolpane.errors import ToolError
from toolpane.problems import Place, Report
from toolpane.store.records import CallRecord

if TYPE_CHECKING:
    from toolpane.apps.python.records import Recorder

_INJECTED = ("Depends", "Security", "Dependency")


class Signature(Struct, frozen=True):
    """What a function's signature and docstring give its tool."""

    description: str
    input: InputSchema
    handler: PythonHandler


class _Restored(dict[str, Any]):
    """Arguments that come from a record or a condition. They are converted, and no client can send one."""


class _Parameters(Struct, frozen=True):
    """A function's parameters, less those that take the context."""

    function: Callable[..., Any]
    hints: dict[str, Any]

    def compiled(self) -> tuple[TypeAdapter[Any], Schema]:
        # Some clients pass a dummy argument to a tool that has none, so only a tool with some is strict.
        config = ConfigDict(extra="forbid" if self.hints else "ignore")
        adapter: TypeAdapter[Any] = TypeAdapter(with_config(config)(TypedDict("Arguments", self.hints)))  # type: ignore[operator]
        schema = adapter.json_schema(schema_generator=InputSchemas)
        del schema["title"]
        if not self.hints:
            del schema["additionalProperties"]
        return adapter, schema


class _PythonInput(ConvertingInput):
    """The input of a function whose parameters pydantic fills."""

    def __init__(self, parameters: _Parameters, adapter: TypeAdapter[Any], schema: Schema) -> None:
        super().__init__(schema)
        self._parameters, self._adapter = parameters, adapter
        classes = [each for each in (schema, *schema.get("$defs", {}).values()) if "properties" in each]
        # The schema has refused unknown keys, but a union could still pick a class that would drop a known one.
        self._extra = "forbid" if all(each.get("additionalProperties") is False for each in classes) else None
        self._validate: Callable[..., dict[str, Any]] = adapter.validator.validate_python

    def converted(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Accepted arguments as the function's own types. Raises `ToolError` for those that a validator refuses."""
        try:
            # The schema has checked JSON's types, and a strict field would refuse a date for arriving as text.
            return self._validate(arguments, strict=False, extra=self._extra)
        except ValidationError as error:
            errors = error.errors()
        if any(each["input"] == "" for each in errors) and (fewer := self.without_blanks(arguments)) != arguments:
            return self.converted(fewer)
        faults = (f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}." for each in errors[:10])
        raise ToolError("Invalid arguments. " + " ".join(faults))

    def settle(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # A validator may change what it is given.
        return _Restored(self.converted(jsontext.rounded(arguments)))

    def plain(self, settled: dict[str, Any], names: Collection[str] | None) -> dict[str, Any]:
        keys = self._recorder.keys
        return plain_fields(
            {keys[name]: each for name, each in settled.items() if names is None or keys[name] in names}
        )

    def record(self, arguments: dict[str, Any], settled: dict[str, Any] | None = None) -> CallRecord:
        return self._recorder.record(self.settle(arguments) if settled is None else settled, arguments)

    def restore(self, record: CallRecord) -> dict[str, Any]:
        return _Restored(self._recorder.restore(record))

    def record_changes(self, record: CallRecord, changes: dict[str, Any]) -> CallRecord:
        function, hints = self._parameters.function, self._parameters.hints
        parameters = _Parameters(
            function, {name: hints[name] for name in hints if self._recorder.keys[name] in changes}
        )
        narrowed = _PythonInput(parameters, *parameters.compiled())
        return narrowed.record(narrowed.accept(changes))

    @cached_property
    def _recorder(self) -> "Recorder":
        from toolpane.apps.python.records import Recorder  # only a tool with a rule needs it

        return Recorder(self._parameters.function, self._adapter)


def read_signature(function: Callable[..., Any], place: Place, report: Report) -> Signature | None:
    """The function as a tool, unless no schema can be made for it, which is reported."""
    description, described = read_docstring(inspect.getdoc(function) or "")
    try:
        parameters, context_names = _parameters(function, described)
        adapter, schema = parameters.compiled()
    except Exception as error:  # a hint is the author's own code, which may raise anything
        report.error(place, f"no schema can be made for this tool: {_explain(error)}")
        return None
    checked = cast(_PythonInput, compile_schema(schema, place, report, partial(_PythonInput, parameters, adapter)))

    def call(arguments: dict[str, Any], context: Context) -> Any:
        values = arguments if type(arguments) is _Restored else checked.converted(arguments)
        for name in context_names:
            values[name] = context
        return function(**values)

    return Signature(description, checked, PythonHandler(call, is_async(function)))


def output_schema(function: Callable[..., Any]) -> Schema | None:
    """The `outputSchema` that the function's return type gives, if it gives one."""
    try:
        written = signature_of(function).return_annotation
        return None if written is inspect.Signature.empty else result_schema(_resolved(function, {"": written})[""])
    except Exception:  # the type may be imported for type checkers alone, or be one that has no schema
        return None


def _explain(error: Exception) -> str:
    if isinstance(error, SchemaError):  # its last line is the cause, under one for each level of the type
        return str(error).splitlines()[-1].strip()
    cause = re.sub(rf"{PREFIX}\d+\.", "", str(error).split(". ")[0].partition("\n")[0])
    if isinstance(error, NameError):
        return f"{cause}; import it at the top of the file, outside `if TYPE_CHECKING`"
    is_type = isinstance(error, PydanticUserError) and "typing_extensions" not in cause
    return f"{cause}; use JSON's types, a dataclass or a pydantic model" if is_type else cause


def _resolved(function: Callable[..., Any], written: dict[str, Any]) -> dict[str, Any]:
    names = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(SimpleNamespace(__annotations__=written), names, include_extras=True)


def _parameters(function: Callable[..., Any], described: dict[str, str]) -> tuple[_Parameters, list[str]]:
    """The parameters that take arguments, and the names of those that take the context."""
    parameters = signature_of(function).parameters
    hints = _resolved(
        function, {name: each.annotation for name, each in parameters.items() if each.annotation is not each.empty}
    )
    fields: dict[str, Any] = {}
    context_names = []
    for name, parameter in parameters.items():
        hint, default = hints.get(name, Context if name == "context" else Any), parameter.default
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{parameter}` cannot be passed by name; give the tool named parameters")
        if hint is Context or Context in get_args(hint):
            context_names.append(name)
            continue
        _refuse_injection(name, hint, default)
        metadata = getattr(hint, "__metadata__", ())
        has_own = any(isinstance(each, FieldInfo) and each.description for each in metadata)
        description = described.get(name) or (None if has_own else note_in(hint))
        hint = with_structs(hint)
        if description:
            hint = Annotated[hint, Field(description=description)]
        if default is not parameter.empty:
            hint = Annotated[hint, default if isinstance(default, FieldInfo) else Field(default=default)]
        fields[name] = hint
    return _Parameters(function, fields), context_names


def _refuse_injection(name: str, hint: Any, default: Any) -> None:
    """Refuse a parameter that another framework would fill. Here the caller would, with a user of their choosing."""
    for marker in (default, *getattr(hint, "__metadata__", ())):
        if any(each.__name__.lstrip("_") in _INJECTED for each in type(marker).__mro__):
            kind = type(marker).__name__
            raise TypeError(f"`{name}` has a `{kind}`, which Toolpane does not call; get its value inside the function")
    for each in (hint, *get_args(hint)):
        if getattr(each, "__name__", "") == "Context" and each.__module__.startswith(("mcp.", "fastmcp.")):
            raise TypeError(f"`{name}` is another framework's `Context`; use `from toolpane import Context`")
