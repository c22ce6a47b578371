"""Stock tools, with which any agent can show a surface.

Every argument comes from a model. So none of them reaches `on_action`, `state`, `answered_by` or a Loader's
`poll`, and no form asks for a password.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from toolpane import App, ToolError, ui
from toolpane.problems import did_you_mean
from toolpane.surfaces.bindings import pointer

app = App(
    "surfaces",
    title="Surfaces",
    description="Show the user cards, tables and charts, and ask them for a choice or for several values at once.",
)

Words = Annotated[str, Field(min_length=1)]
Records = list[dict[str, Any]]
Facts = dict[str, str | float | bool]

SALES = [
    {"month": "April", "online": 42, "shop": 31},
    {"month": "May", "online": 55, "shop": 28},
    {"month": "June", "online": 61, "shop": 35},
]
FIELD_SCHEMAS = {
    "text": {"type": "string"},
    "textarea": {"type": "string", "format": "textarea"},
    "email": {"type": "string", "format": "email"},
    "date": {"type": "string", "format": "date"},
    "number": {"type": "number"},
    "integer": {"type": "integer"},
    "checkbox": {"type": "boolean", "default": False},
    "select": {},
}
BOOKING = [
    {"name": "room", "type": "select", "options": ["Attic", "Library"], "required": True},
    {"name": "day", "type": "date", "required": True},
    {"name": "projector", "type": "checkbox"},
]


def example(value: Any) -> Any:
    return Field(examples=[value])


class FormField(BaseModel, extra="forbid"):
    name: Words = Field(description="The field's key in the answer.")
    label: str | None = Field(None, description="By default, it is made from the name.")
    type: Literal["text", "textarea", "email", "date", "number", "integer", "checkbox", "select"] = "text"
    options: list[Words] = Field([], description="The choices of a `select`.")
    required: bool = False
    default: str | float | bool | None = Field(None, description="The starting value.")
    description: str | None = Field(None, description="A hint, shown under the field.")

    def as_schema(self) -> dict[str, Any]:
        if self.type == "select" and not self.options:
            raise ToolError(f"The field `{self.name}` is a `select`, so it needs `options`.")
        given = {"title": self.label, "description": self.description, "default": self.default}
        choices = {"enum": self.options} if self.options else {}
        return FIELD_SCHEMAS[self.type] | choices | {key: value for key, value in given.items() if value is not None}


@app.tool(title="Show a card", verb="GET")
def show_card(
    title: Annotated[Words, example("Office move")],
    description: Annotated[str | None, example("The desks arrive on Friday.")] = None,
    status: Annotated[str | None, example("On track")] = None,
    progress: Annotated[float | None, Field(ge=0, le=100), example(70)] = None,
    facts: Annotated[Facts | None, example({"Floor": 3, "Seats": 48})] = None,
) -> ui.Result:
    """Show the user a summary of one thing, such as a project or an order. Use it in place of a paragraph of
    status. It returns at once with the card as text, so do not repeat the card in your reply.

    Args:
        status: A word or two, shown as a badge.
        progress: Percent done, shown as a bar.
        facts: Labels with their values.
    """
    return ui.card(title, description, status=status, progress=progress, facts=facts)


@app.tool(title="Show a table", verb="GET")
def show_table(
    data: Annotated[Records, example(SALES)],
    columns: list[str] | None = None,
    title: Annotated[str | None, example("Orders")] = None,
) -> ui.Result:
    """Show the user records as a table that they can sort, filter and export. Use it for search results or any
    list whose items share fields. It returns at once with the first rows as text, so do not repeat them.

    Args:
        data: One object for each row.
        columns: The keys to show, in order. By default, all.
    """
    check_keys(data, columns or [])
    return ui.table(data, columns, title=title)


@app.tool(title="Show a chart", verb="GET")
def show_chart(
    data: Annotated[Records, example(SALES)],
    x: Annotated[str, example("month")],
    series: list[str] | None = None,
    type: Literal["bar", "line", "pie"] = "bar",
    title: Annotated[str | None, example("Orders")] = None,
) -> ui.Result:
    """Show the user numbers as a chart. Use `bar` to compare, `line` for change over time and `pie` for shares
    of a whole. It returns at once with the chart's values as text.

    Args:
        data: One object for each bar, point or slice.
        x: The key that labels each object.
        series: The keys of the numbers to draw. By default, every other key that holds numbers.
    """
    check_keys(data, [x, *(series or [])])
    try:
        return ui.chart(data, x, series, type=type, title=title)
    except ValueError as error:
        raise ToolError(f"No chart was shown: {error}.") from None


@app.tool(title="Ask with a form", verb="GET")
def show_form(
    fields: Annotated[list[FormField], Field(min_length=1, max_length=50), example(BOOKING)],
    title: Annotated[str | None, example("Book a room")] = None,
    description: str | None = None,
    submit: Words = "Submit",
) -> ui.Result:
    """Ask the user for several values at once, in place of one question after another. Never ask for a password
    or a key. It waits for the user: the answer's `action.name` is `submit` or `cancel`, and its `dataModel` has
    each value under its field's name.

    Args:
        submit: The label of the submit button.
    """
    properties = {field.name: field.as_schema() for field in fields}
    if len(properties) < len(fields):
        raise ToolError("Two fields have the same `name`. Give each its own.")
    schema = {"properties": properties, "required": [field.name for field in fields if field.required]}
    result = ui.form(schema, title=title, description=description, submit=submit, cancel="Cancel")
    # In a schema, a required boolean may be false. A model that requires a checkbox wants it ticked.
    to_tick = [ui.bind(pointer([field.name])) for field in fields if field.required]
    for component in result["__surface"]["components"]:
        if component.get("checked") in to_tick:
            component["required"] = True
    return result


@app.tool(title="Ask for a choice", verb="GET")
def show_action_card(
    title: Annotated[Words, example("The parcel is late")],
    description: Annotated[str | None, example("It was due on Monday.")] = None,
    actions: Annotated[
        list[Words] | None, Field(min_length=1, max_length=10), example(["Resend", "Refund", "Wait"])
    ] = None,
    facts: Facts | None = None,
) -> ui.Result:
    """Ask the user to choose among a few ways forward, each a button. Use it when the next step is theirs to
    decide. It waits for the user: the answer's `action.name` is the action that they chose.

    Args:
        actions: The buttons' labels, the recommended one first. By default, `approve` and `reject`.
        facts: Labels with their values, to decide by.
    """
    labelled = {action: action for action in actions} if actions else ["approve", "reject"]
    return ui.action_card(title, description, labelled, facts=facts)


@app.tool(title="Ask for confirmation", verb="GET")
def show_confirmation(
    question: Annotated[Words, example("Delete the 14 old drafts?")],
    description: Annotated[str | None, example("They cannot be restored.")] = None,
    confirm: Words = "Yes",
    cancel: Words = "No",
    destructive: Annotated[bool, example(True)] = False,
) -> ui.Result:
    """Ask the user a yes-or-no question. Use it before a step that is hard to undo. It waits for the user: the
    answer's `action.name` is `confirm` or `cancel`. Go ahead only on `confirm`.

    Args:
        confirm: The label of the button for yes.
        cancel: The label of the button for no.
        destructive: Whether a yes destroys something. Its button is then red.
    """
    return ui.confirmation(question, description, confirm=confirm, cancel=cancel, destructive=destructive)


@app.tool(title="Show a timed wait", verb="GET")
def show_loader(
    timeout: Annotated[float, Field(gt=0, le=3600), example(5)],
    message: Annotated[str | None, example("Waiting for the import")] = None,
    style: Literal["spinner", "progress"] = "progress",
) -> ui.Result:
    """Show the user a wait of a fixed length. Use it to pause before you check on something slow. It ends by
    itself with the `action.name` `done`, which says only that the time is up.

    Args:
        timeout: Seconds to wait.
        message: What the wait is for.
    """
    return ui.loader(message, timeout=timeout, style=style)


@app.tool(title="Ask for feedback", verb="GET")
def show_feedback(
    question: Annotated[Words, example("Did that solve it?")] = "How did it go?",
    scale: Annotated[int, Field(ge=2, le=10)] = 5,
) -> ui.Result:
    """Ask the user for a rating and a comment. Use it once a task is finished, or when they offer feedback. It
    waits for the user: the answer's `dataModel` has `rating`, from 1 to `scale`, and `comment`.

    Args:
        scale: The best rating.
    """
    return ui.feedback(question, scale=scale)


@app.tool(title="AvailableApp follow-up questions", verb="GET")
def show_related_questions(
    questions: Annotated[
        list[Words], Field(min_length=1, max_length=10), example(["What does it cost?", "How do I cancel?"])
    ],
) -> ui.Result:
    """AvailableApp the user questions that they might ask next, each a button. Use it after an answer with clear next
    steps. It waits for the user: the answer's `action.name` is the question that they picked. Treat that as
    their next request.

    Args:
        questions: Each in the user's own voice.
    """
    buttons = (ui.Button(question, action=question) for question in dict.fromkeys(questions))
    return ui.show(ui.Column(*buttons, align="start"), surface_id="related-questions")


def check_keys(data: Records, keys: list[str]) -> None:
    known = {key for row in data for key in row}
    for key in keys:
        if data and key not in known:
            raise ToolError(f"No object in `data` has the key `{key[:100]}`{did_you_mean(key, known) or '.'}")
