"""The common surfaces, each in one call."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Unpack

from toolpane.problems import did_you_mean
from toolpane.surfaces.catalog import (
    Badge,
    BadgeVariant,
    Button,
    Card,
    Chart,
    ChartType,
    DataTable,
    List,
    Loader,
    LoaderStyle,
    Progress,
    Row,
    Slider,
    Text,
    TextArea,
)
from toolpane.surfaces.props import ColumnFormat, Component, Line
from toolpane.surfaces.values import number, words
from toolpane.ui.records import headings, keys_of, plain, rows
from toolpane.ui.results import Asked, Result, Shown, bind, show

# One key, several, or each key with its label.
Labelled = str | Sequence[str] | Mapping[str, str]


def card(
    title: str,
    description: str | None = None,
    *,
    status: str | None = None,
    variant: BadgeVariant = "default",
    progress: float | Decimal | None = None,
    facts: Mapping[str, Any] | None = None,
    **options: Unpack[Shown],
) -> Result:
    """A summary, with a status badge in the given `variant`, a progress bar from 0 to 100, and facts."""
    options.setdefault("surface_id", "card")
    body = Card(
        Badge(status, variant=variant) if status else None,
        Text(description) if description else None,
        _facts(facts),
        None if progress is None else Progress(progress),
        title=title,
    )
    return show(body, **options)


def table(
    records: Iterable[Any],
    columns: Labelled | None = None,
    *,
    title: str | None = None,
    page_size: int = 10,
    formats: Mapping[str, ColumnFormat] | None = None,
    currency: str | None = None,
    **options: Unpack[Shown],
) -> Result:
    """A table of mappings, dataclasses or models. Without `columns`, every key is one.

    `formats` says by key how raw values are shown, and `currency` is the ISO 4217 code for the format `currency`.
    """
    options.setdefault("surface_id", "table")
    columns = columns and _several(columns)
    data = rows(records, list(columns) if columns else None)
    if not data:
        return show(Card(Text("No rows."), title=title), **options)
    shown = headings(columns or keys_of(data))
    by_key = {each["key"]: each for each in shown}
    for key, format in (formats or {}).items():
        if key not in by_key:
            raise ValueError(f"`formats` names `{key}`, which is no column{did_you_mean(key, by_key)}")
        by_key[key]["format"] = format
        if format == "currency":
            if not currency:
                raise ValueError(f'`{key}` has the format `currency`, so pass its code, as in `currency="EUR"`')
            by_key[key]["currency"] = currency
    return show(DataTable(data, columns=shown, title=title, pageSize=page_size), **options)


def chart(
    records: Iterable[Any],
    x: str,
    series: Labelled | None = None,
    *,
    type: ChartType = "bar",
    title: str | None = None,
    **options: Unpack[Shown],
) -> Result:
    """A chart of records, labelled by the key `x`. Without `series`, every other numeric key is one."""
    options.setdefault("surface_id", "chart")
    data = rows(records)
    if not data:
        return show(Card(Text("No data."), title=title), **options)
    series = _several(series) if series else [key for key in keys_of(data) if key != x and _is_numeric(data, key)]
    if not series:
        raise ValueError("the records have no key that holds numbers; name the keys to draw in `series`")
    lines: list[Line] = [{"key": each["key"], "label": each["header"]} for each in headings(series)]
    return show(Chart(rows(data, [x, *series]), x=x, series=lines, type=type, title=title), **options)


def action_card(
    title: str,
    description: str | None = None,
    actions: Labelled = ("approve", "reject"),
    *,
    facts: Mapping[str, Any] | None = None,
    **options: Unpack[Asked],
) -> Result:
    """A card with a button for each action name. The first is the primary one."""
    options.setdefault("surface_id", "action-card")
    buttons = [
        Button(each["header"], action=each["key"], id=each["key"], variant="outline" if index else "primary")
        for index, each in enumerate(headings(_several(actions)))
    ]
    body = Card(Text(description) if description else None, _facts(facts), Row(*buttons), title=title)
    return _decision(body, options)


def confirmation(
    question: str,
    description: str | None = None,
    *,
    confirm: str = "Yes",
    cancel: str = "No",
    destructive: bool = False,
    **options: Unpack[Asked],
) -> Result:
    """A question whose answer is the action `confirm` or `cancel`."""
    options.setdefault("surface_id", "confirmation")
    buttons = Row(
        Button(confirm, action="confirm", id="confirm", variant="destructive" if destructive else "primary"),
        Button(cancel, action="cancel", id="cancel"),
    )
    return _decision(Card(Text(description) if description else None, buttons, title=question), options)


def loader(
    message: str | None = None,
    *,
    timeout: float | None = None,
    poll: str | None = None,
    interval: float = 30,
    style: LoaderStyle = "spinner",
    action: str = "done",
    **options: Unpack[Asked],
) -> Result:
    """A wait that ends by itself: after `timeout` seconds, or when `poll` says that it is done."""
    if timeout is None and not poll:
        raise ValueError("a loader needs `timeout` or `poll`, or it would never end")
    options.setdefault("surface_id", "loader")
    body = Loader(message, action=action, timeout=timeout, poll=poll, interval=interval, style=style, id="loader")
    return show(body, **options)


def feedback(
    question: str = "How did it go?", *, scale: int = 5, submit: str = "Send", **options: Unpack[Asked]
) -> Result:
    """Asks for a `rating` from 1 to `scale`, and an optional `comment`. The action is `submit`."""
    options.setdefault("surface_id", "feedback")
    body = Card(
        Slider("Rating", value=bind("rating"), min=1, max=scale, required=True),
        TextArea("Comment", value=bind("comment")),
        Row(Button(submit, action="submit", id="submit", variant="primary")),
        title=question,
    )
    return show(body, data={"rating": None, "comment": ""}, **options)


def _several(keys: Labelled) -> Sequence[str] | Mapping[str, str]:
    return [keys] if isinstance(keys, str) else keys


def _decision(body: Component, options: Asked) -> Result:
    # What runs on a decision must not run on a model's word.
    if options.get("on_action") and not options.get("answered_by"):
        options["answered_by"] = "caller"
    return show(body, **options)


def _facts(facts: Mapping[str, Any] | None) -> Component | None:
    if not facts:
        return None
    return List([f"{name}: {_metadata(value)}" for name, value in facts.items()], variant="none")


def _metadata(value: Any) -> str:
    return ("Yes" if value else "No") if isinstance(value, bool) else words(plain(value))


def _is_numeric(data: list[dict[str, Any]], key: str) -> bool:
    """Whether a key holds only numbers. A Decimal in a dataclass or a model is a string by now."""
    values = [row[key] for row in data if row.get(key) is not None]
    return bool(values) and all(isinstance(value, Decimal) or number(value) is not None for value in values)
