"""The types of props, and the base class that turns a constructor's signature into a catalog entry."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from inspect import Parameter, signature
from typing import Annotated, Any, ClassVar, Literal, NotRequired, TypedDict, get_args, get_origin

from msgspec import Struct

from toolpane.surfaces.bindings import Binding
from toolpane.surfaces.values import NUMERAL, name, number


class Kind(Struct, frozen=True):
    """What a prop holds, said three ways: to a reader, to an editor and to `flaws`."""

    description: str
    schema: dict[str, Any]
    fits: Callable[[Any], bool]
    # For a list, `schema` and `fits` are those of one item.
    is_list: bool = False
    bindable: bool = True
    choices: tuple[str, ...] = ()


class Alias(Struct, frozen=True):
    """A second name that a prop may be written under."""

    name: str


class Prop(Struct, frozen=True):
    """One prop of a component, as its constructor declares it."""

    name: str
    kind: Kind
    default: Any
    needed: bool
    alias: str | None
    note: str


def action_name(action: Any) -> str | None:
    return name(action.get("name") if isinstance(action, dict) else action)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_input(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("component"), str)


def _entries(description: str, key: str, *, plain: bool) -> Kind:
    """A list of mappings that have `key`. Where `plain`, an item may be just its text."""
    entry = {"type": "object", "required": [key]}
    return Kind(
        description,
        {"anyOf": [_SCALAR, entry]} if plain else entry,
        lambda item: key in item if isinstance(item, dict) else plain and _is_scalar(item),
        is_list=True,
    )


_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_NAME = {"type": ["string", "number"], "minLength": 1}

TEXT = Kind("text", _SCALAR, _is_scalar)
NUMBER = Kind(
    "a number",
    {"type": ["number", "string"], "pattern": f"^$|{NUMERAL}"},
    lambda value: value == "" or number(value) is not None,
)
FLAG = Kind(
    "`true` or `false`",
    {"enum": [True, False, "true", "false", ""]},
    lambda value: isinstance(value, bool) or value in ("true", "false", ""),
)
ACTION = Kind(
    "a name, or `{name}`",
    {"anyOf": [_NAME, {"type": "object", "required": ["name"], "properties": {"name": _NAME}}]},
    lambda value: action_name(value) is not None,
    bindable=False,
)
ID = Kind("a name", _NAME, lambda value: name(value) is not None, bindable=False)
IDS = Kind("a list of ids", _NAME, ID.fits, is_list=True)
RECORDS = Kind("a list of records", {"type": "object"}, lambda row: isinstance(row, dict), is_list=True)
OPTIONS = _entries("a list of texts or of `{value, label}`", "value", plain=True)
COLUMNS = _entries("a list of keys or of `{key, header, format, currency}`", "key", plain=True)
ITEMS = _entries("a list of texts or of `{id, label}`", "label", plain=True)
SERIES = _entries("a list of keys or of `{key, label}`", "key", plain=True)
TABS = _entries("a list of `{id, label, children}`", "children", plain=False)
INPUT = Kind("an input", {"type": "object", "required": ["component"]}, _is_input, bindable=False)
INPUT_LIST = Kind("a list of inputs", INPUT.schema, _is_input, is_list=True, bindable=False)
SCHEMA = Kind("a JSON Schema", {"type": "object"}, lambda value: isinstance(value, dict), bindable=False)
ANYTHING = Kind("any value", {}, lambda _: True)

ColumnFormat = Literal["number", "currency", "percent", "date", "datetime"]


class Option(TypedDict):
    """One choice of a Select, a MultiSelect or a OneOf."""

    value: str | float | bool
    label: NotRequired[str]


class Heading(TypedDict):
    """One column of a DataTable."""

    key: str
    header: NotRequired[str]
    format: NotRequired[ColumnFormat]
    currency: NotRequired[str]


class Line(TypedDict):
    """One series of a Chart."""

    key: str
    label: NotRequired[str]


Words = Annotated[str | float | Decimal | date | time | Binding | None, TEXT]
Number = Annotated[float | Decimal | Binding | None, NUMBER]
Flag = Annotated[bool | Binding | None, FLAG]
Action = Annotated[str | None, ACTION]
Id = Annotated[str | None, ID]
Records = Annotated[Sequence[Any] | Binding, RECORDS]
Options = Annotated[Sequence[str | float | Option] | Binding, OPTIONS]
Columns = Annotated[Sequence[str | Heading] | Binding, COLUMNS]
Items = Annotated[Sequence[str | Mapping[str, Any]] | Binding, ITEMS]
Series = Annotated[Sequence[str | Line] | Binding, SERIES]
Anything = Annotated[Any, ANYTHING]

CATALOG: dict[str, type["Component"]] = {}


class Component:
    """The base class of the builders, each of which is also its component's entry in the catalog.

    A subclass's `__init__` is the one definition of its props: names, types, defaults and aliases.
    In `Annotated`, a string is the prop's note in the reference.
    """

    __slots__ = ("children", "json")

    props: ClassVar[dict[str, Prop]]
    is_container: ClassVar[bool]
    _kind: ClassVar[str]
    _defaults: ClassVar[tuple[tuple[str, Any], ...]]

    def __init_subclass__(cls) -> None:
        # An app's own subclass is a shorthand for its parent, not a new component.
        if Component not in cls.__bases__:
            return
        _, *parameters = signature(cls.__init__).parameters.values()
        named = [each for each in parameters if each.kind is not Parameter.VAR_POSITIONAL]
        cls.props = {each.name: _prop(each) for each in parameters if each.name != "children"}
        cls.is_container = len(named) < len(parameters)
        cls._kind = cls.__name__
        cls._defaults = tuple((each.name, each.default) for each in named)
        CATALOG[cls.__name__] = cls

    def _keep(self, given: dict[str, Any]) -> None:
        self.children: tuple[Any, ...] = given.get("children") or given.get("tabs") or ()
        self.json: dict[str, Any] = {"id": None, "component": self._kind}
        json = self.json
        for key, default in self._defaults:
            if given[key] is not default:
                json[key] = given[key]


def inner_json(given: Any) -> Any:
    """Returns the JSON of an input that goes inside another, whether it is built or written as JSON."""
    if not isinstance(given, Component):
        return given
    return {key: value for key, value in given.json.items() if value is not None}


def _prop(parameter: Parameter) -> Prop:
    hint = parameter.annotation
    hint, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    by_type = {type(note): note for note in notes}
    default = None if parameter.default is Parameter.empty else parameter.default
    alias = by_type[Alias].name if Alias in by_type else None
    needed = parameter.default is Parameter.empty and parameter.kind is not Parameter.VAR_POSITIONAL
    kind = by_type.get(Kind) or _choice(hint)
    return Prop(parameter.name, kind, default, needed, alias, by_type.get(str, ""))


def _choice(hint: Any) -> Kind:
    choices = next(get_args(each) for each in get_args(hint) if get_origin(each) is Literal)
    description = "one of " + ", ".join(f"`{choice}`" for choice in choices)
    return Kind(description, {"enum": list(choices)}, choices.__contains__, choices=choices)
