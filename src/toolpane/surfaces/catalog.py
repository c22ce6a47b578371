"""The catalog of components, in which each class defines one and builds it.

Validation, the JSON Schema and the component reference are all read from these signatures.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from toolpane.surfaces.bindings import Binding
from toolpane.surfaces.props import (
    INPUT,
    INPUT_LIST,
    OPTIONS,
    SCHEMA,
    TABS,
    Action,
    Alias,
    Anything,
    Columns,
    Component,
    Flag,
    Id,
    Items,
    Number,
    Option,
    Options,
    Records,
    Series,
    Words,
    inner_json,
)

CATALOG_ID = "prisme://blocks/v1"

Gap = Annotated[Number, "A Tailwind spacing step: 1 is 4 px."]
Align = Literal["start", "center", "end", "stretch"] | Binding
Justify = Literal["start", "center", "end", "between", "around"] | Binding
Source = Annotated[Words, "An `http(s)` URL or a relative one."]
Typed = Annotated[Words, Alias("text"), "Bind it, or what is typed goes nowhere."]
Checked = Annotated[Flag, Alias("value"), "Bind it, or the choice goes nowhere."]
Required = Annotated[Flag, "It must be filled in."]
MustBeOn = Annotated[Flag, "It must be on."]
Nullable = Annotated[Flag, "Left empty, it answers `null`."]
Description = Annotated[Words, "Shown below the input."]
Entered = Annotated[Anything, "Bind it, or what is entered goes nowhere."]
NotEmpty = Annotated[Flag, "It needs at least one entry."]
Unsettable = Annotated[Flag, "A person can unset it, and it then answers `null` in place of an empty list."]
Example = Annotated[Words, "Text that fits `pattern`, shown to a person whose text does not."]
Regex = Annotated[Words, "A regular expression that must be found in the text."]
Length = Annotated[Number, "In characters."]
ButtonVariant = Literal["primary", "default", "secondary", "outline", "ghost", "destructive"]
BadgeVariant = Literal["default", "secondary", "outline", "destructive", "warning", "success", "info"]
AlertVariant = Literal["default", "destructive", "success", "warning", "info", "error"]
FieldType = Literal[
    "text",
    "number",
    "email",
    "url",
    "tel",
    "search",
    "password",
    "date",
    "time",
    "datetime-local",
    "datetime",
]
ChartType = Literal["bar", "line", "pie"]
LoaderStyle = Literal["spinner", "progress", "image"]


class Tab:
    """One tab of `Tabs`. Its id is its label unless given."""

    __slots__ = ("children", "id", "label")

    def __init__(self, label: str, *children: Component | None, id: str | None = None) -> None:
        self.label, self.children, self.id = label, children, id or label


class Row(Component):
    """Lays its children out side by side."""

    def __init__(
        self,
        *children: Component | None,
        gap: Gap = 2,
        align: Align = "center",
        justify: Justify = "start",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Column(Component):
    """Stacks its children."""

    def __init__(
        self,
        *children: Component | None,
        gap: Gap = 2,
        align: Align = "stretch",
        justify: Justify = "start",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Card(Component):
    """A box with an optional header."""

    def __init__(
        self,
        *children: Component | None,
        title: Words = None,
        variant: Literal["default", "outline", "ghost", "elevated"] | Binding = "default",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Tabs(Component):
    """Shows one tab at a time. Each plain child is a tab, labelled by its `title`, `label` or id."""

    def __init__(
        self,
        *tabs: Annotated[Tab, TABS],
        defaultValue: Annotated[Words, "The id of the tab that is shown first."] = None,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Modal(Component):
    """A dialog within the surface. A person can close it, and open it again."""

    def __init__(
        self,
        *children: Component | None,
        title: Words = None,
        open: Flag = True,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Text(Component):
    """A run of text, never markup."""

    def __init__(
        self,
        content: Annotated[Words, Alias("text")],
        *,
        variant: Literal["body", "heading", "caption", "code"] | Binding = "body",
        weight: Literal["normal", "medium", "semibold", "bold"] | Binding | None = None,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Badge(Component):
    """A short status."""

    def __init__(
        self,
        label: Annotated[Words, Alias("text")],
        *,
        variant: BadgeVariant | Binding = "default",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Alert(Component):
    """A callout."""

    def __init__(
        self,
        message: Annotated[Words, Alias("content")],
        *,
        title: Words = None,
        variant: AlertVariant | Binding = "default",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Progress(Component):
    """A progress bar."""

    def __init__(self, value: Number = 0, *, max: Number = 100, id: Id = None, className: Words = None) -> None:
        self._keep(locals())


class Divider(Component):
    """A separating line."""

    def __init__(
        self,
        *,
        orientation: Literal["horizontal", "vertical"] | Binding = "horizontal",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Avatar(Component):
    """A small round picture."""

    def __init__(
        self,
        src: Source = None,
        *,
        alt: Words = None,
        fallback: Annotated[Words, "Shown in place of the picture."] = None,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Button(Component):
    """Answers the ask with its action."""

    def __init__(
        self,
        label: Words,
        *,
        action: Action,
        variant: ButtonVariant | Binding = "outline",
        size: Literal["default", "sm", "lg", "icon"] | Binding = "default",
        disabled: Flag = False,
        validate: Annotated[Flag, "`false` waives `required`, and drops what does not fit its input."] = True,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class TextField(Component):
    """One line of input. With `type: number` it answers a number, or `null` when empty; `datetime` has an offset."""

    def __init__(
        self,
        label: Words = None,
        *,
        value: Typed,
        placeholder: Words = None,
        type: FieldType | Binding = "text",
        min: Annotated[Number, "For a number."] = None,
        max: Annotated[Number, "For a number."] = None,
        step: Annotated[Number, "For a number, counted from `min` or 0."] = None,
        exclusiveMin: Annotated[Number, "A number must be more than this."] = None,
        exclusiveMax: Annotated[Number, "A number must be less than this."] = None,
        pattern: Regex = None,
        example: Example = None,
        minLength: Length = None,
        maxLength: Length = None,
        description: Description = None,
        required: Required = False,
        nullable: Nullable = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class TextArea(Component):
    """Several lines of input."""

    def __init__(
        self,
        label: Words = None,
        *,
        value: Typed,
        placeholder: Words = None,
        rows: Number = 3,
        format: Annotated[Literal["text", "json"] | Binding, "With `json` it answers the parsed value."] = "text",
        schema: Annotated[Mapping[str, Any] | None, SCHEMA, "What the parsed value must fit."] = None,
        pattern: Regex = None,
        example: Example = None,
        minLength: Length = None,
        maxLength: Length = None,
        description: Description = None,
        required: Required = False,
        nullable: Nullable = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Select(Component):
    """A choice of one option. It answers the option's value, with its JSON type."""

    def __init__(
        self,
        label: Words = None,
        *,
        options: Options,
        value: Annotated[Words, "Bind it, or the choice goes nowhere."],
        placeholder: Words = None,
        description: Description = None,
        required: Required = False,
        nullable: Nullable = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class CheckBox(Component):
    """A box to tick."""

    def __init__(
        self,
        label: Words = None,
        *,
        checked: Checked,
        description: Description = None,
        required: MustBeOn = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Switch(Component):
    """An on and off switch."""

    def __init__(
        self,
        label: Words = None,
        *,
        checked: Checked,
        description: Description = None,
        required: MustBeOn = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Slider(Component):
    """A number within a range."""

    def __init__(
        self,
        label: Words = None,
        *,
        value: Annotated[Number, "Bind it, or the choice goes nowhere."],
        min: Number = 0,
        max: Number = 100,
        step: Number = 1,
        description: Description = None,
        required: Required = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class MultiSelect(Component):
    """A box to tick for each option. It answers a list of the ticked options' values."""

    def __init__(
        self,
        label: Words = None,
        *,
        value: Entered,
        options: Options,
        minItems: Number = None,
        maxItems: Number = None,
        description: Description = None,
        required: NotEmpty = False,
        nullable: Unsettable = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class FieldList(Component):
    """Rows that a person adds and removes, each one an input. It answers a list."""

    def __init__(
        self,
        label: Words = None,
        *,
        value: Entered,
        item: Annotated[Any, INPUT, "Its `value` is what a new row starts with."],
        minItems: Number = None,
        maxItems: Number = None,
        unique: Annotated[Flag, "No two rows may be equal."] = False,
        description: Description = None,
        required: NotEmpty = False,
        nullable: Unsettable = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        item = inner_json(item)
        self._keep(locals())


class FieldGroup(Component):
    """Inputs that together answer an object."""

    def __init__(
        self,
        label: Words = None,
        *,
        value: Entered,
        fields: Annotated[
            Sequence[Any] | Mapping[str, Any], INPUT_LIST, "Each has a `key`, and may have a starting `value`."
        ],
        description: Description = None,
        required: Annotated[Flag, "Without it, a person can add and remove the whole group."] = False,
        nullable: Annotated[Flag, "Removed, it answers `null`."] = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        if isinstance(fields, Mapping):
            fields = [{"key": key} | inner_json(each) for key, each in fields.items()]
        self._keep(locals())


class OneOf(Component):
    """A choice between fixed options and kinds of input. It answers the option, or what that input holds."""

    def __init__(
        self,
        label: Words = None,
        *,
        value: Entered,
        inputs: Annotated[Sequence[Any], INPUT_LIST, "Each is offered under its `label`."],
        options: Annotated[Sequence[str | float | Option] | Binding | None, OPTIONS] = None,
        placeholder: Words = None,
        description: Description = None,
        required: Required = False,
        nullable: Nullable = False,
        disabled: Flag = False,
        id: Id = None,
        className: Words = None,
    ) -> None:
        inputs = list(map(inner_json, inputs))
        self._keep(locals())


class DataTable(Component):
    """Records that can be sorted, filtered, paged and exported. It needs rows and columns to show."""

    def __init__(
        self,
        data: Records,
        *,
        columns: Columns,
        title: Words = None,
        pageSize: Number = 10,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class List(Component):
    """A simple list."""

    def __init__(
        self,
        items: Items,
        *,
        variant: Annotated[Literal["bullet", "number", "none", "plain"] | Binding, "`plain` is `none`."] = "bullet",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Chart(Component):
    """Records as bars, lines or a pie, with a text alternative."""

    def __init__(
        self,
        data: Records,
        *,
        x: Annotated[Words, "The key that labels each record."],
        series: Series,
        type: ChartType | Binding = "bar",
        title: Words = None,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Image(Component):
    """A picture. Unless its host is listed, it loads on a click."""

    def __init__(
        self,
        src: Source,
        *,
        alt: Words = None,
        width: Words = None,
        height: Words = None,
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())


class Loader(Component):
    """Fires its action without a click: after `timeout`, or when `poll` says that it is done."""

    def __init__(
        self,
        message: Words = None,
        *,
        action: Action = None,
        timeout: Annotated[Number, "Seconds."] = None,
        poll: Annotated[Words, "A path of the same app, with one leading slash. It wins over `timeout`."] = None,
        interval: Annotated[Number, "Seconds between polls, at least 1."] = 30,
        style: Annotated[LoaderStyle | Binding, "`image` is a placeholder shaped by `aspect`."] = "spinner",
        aspect: Literal["square", "landscape", "portrait"] | Binding = "square",
        id: Id = None,
        className: Words = None,
    ) -> None:
        self._keep(locals())
