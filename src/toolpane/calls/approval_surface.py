"""What an approver is shown of a held call: every value that its handler will get, laid out for any reader."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from toolpane import jsontext, surfaces
from toolpane.approval import Stage, duration_in_words
from toolpane.apps.model import Tool
from toolpane.apps.schemas import DIGITS
from toolpane.apps.subschemas import Subschemas, members
from toolpane.store.records import CallRecord, ValuePath
from toolpane.surfaces.bindings import pointer
from toolpane.surfaces.props import inner_json
from toolpane.ui.fields import Field, Source
from toolpane.ui.records import label
from toolpane.ui.shapes import branches

APPROVE = "approve"
MAX_COMMENT = 5000

# Keys of the data model, beside `comment`.
EDITS, STANDING, REVISION = "edit", "standing", "revision"

_STANDING_CHOICES = (900, 3600, 28_800, 86_400, 604_800)

# Past either, the rest of a value is shown as JSON, which is always whole.
MAX_DEPTH = 4
MAX_COMPONENTS = 3000

_WORDS = {"true": "Yes", "false": "No", "null": "Nothing", '""': "Empty", "[]": "Empty list", "{}": "No entries"}
_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_DURATION = re.compile(
    r"-?P((?P<year>\d+)Y)?((?P<month>\d+)M)?((?P<week>\d+)W)?((?P<day>\d+)D)?"
    r"(T((?P<hour>\d+)H)?((?P<minute>\d+)M)?((?P<second>\d+(\.\d+)?)S)?)?"
)


def approval_surface(
    tool: Tool, call: CallRecord, stages: Sequence[Stage] = (), index: int = 0, revision: int = 0
) -> dict[str, Any]:
    """Make the surface of an approval at one of its stages. The record's secrets must be masked already."""
    layout, stage = _Layout(tool, call), stages[index] if stages else None
    summary = tool.description.partition("\n\n")[0]
    children = [layout.add("Text", variant="caption", content=summary)] if summary else []
    children += layout.fields(call.values, [tool.input.listed], ())
    data: dict[str, Any] = {"comment": ""} | ({REVISION: revision} if revision else {})
    # Every stage has these starts, so a page that a colleague's approval has just overtaken still fits.
    fields = _editable(tool, call, [name for each in stages for name in each.edit])
    starts = {name: field.start(call.values.get(name, ...)) for name, field in fields.items()}
    if fields:
        data[EDITS] = {name: fields[name].shown(start) for name, start in starts.items() if start is not ...}
    inputs = [
        inner_json(field.component({"path": pointer([EDITS, name])}, starts[name]))
        for name, field in fields.items()
        if stage and name in stage.edit
    ]
    if inputs:
        hint = "You may change the following before you approve."
        children += [layout.add("Divider"), layout.add("Text", variant="caption", content=hint)]
        children += [layout.add(each.pop("component"), **each) for each in inputs]
    if stage and stage.standing:
        children.append(layout.add("Select", **_standing_choice(stage.standing)))
    comment = {"label": "Comment", "rows": 2, "maxLength": MAX_COMMENT, "value": {"path": "/comment"}}
    buttons = [
        layout.add("Button", id=APPROVE, label="Approve", variant="primary", action=APPROVE),
        layout.add("Button", id="reject", label="Reject", action="reject", **({"validate": False} if inputs else {})),
    ]
    children += [layout.add("TextArea", id="comment", **comment), layout.add("Row", children=buttons)]
    card = {"id": "card", "component": "Card", "title": f"Run {tool.title or tool.name}?", "children": children}
    return {
        "surface_id": "approval",
        "catalog_id": surfaces.CATALOG_ID,
        "wait_for_action": True,
        "send_data_model": True,
        "data_model": data,
        "components": [card, *layout.components],
    }


def _editable(tool: Tool, call: CallRecord, names: list[str]) -> dict[str, Field]:
    """Make a field for each of these arguments, but for one that holds a secret or that the tool no longer has."""
    if not names:
        return {}
    schema, secret = tool.input.listed, {path[0] for path in call.secrets}
    offered = {name: each for name, each in schema["properties"].items() if name in names and name not in secret}
    shape = branches(schema, schema)[0] | {"properties": offered}
    return Source(schema, is_model=False).fields(shape, (shape,))


def _standing_choice(longest: int) -> dict[str, Any]:
    labels = [duration_in_words(each) for each in (*_STANDING_CHOICES, longest) if each <= longest]
    # A unit's letter is its name's first.
    options = [{"value": each.replace(" ", "")[: each.index(" ") + 1], "label": each} for each in dict.fromkeys(labels)]
    return {
        "label": "Do not ask again for",
        "description": "Lets this caller use this tool with any values that need only this rule.",
        "placeholder": "Only this call",
        "options": options,
        "nullable": True,
        "value": {"path": pointer([STANDING])},
    }


class _Layout:
    def __init__(self, tool: Tool, call: CallRecord) -> None:
        self.components: list[dict[str, Any]] = []
        self._schemas, self._defaulted = Subschemas(tool.input.listed), set(call.defaulted)
        self._parts, self._enum_names = tool.input.parts, dict(call.enum_names)

    def add(self, kind: str, **props: Any) -> str:
        self.components.append(component := {"id": f"part-{len(self.components)}", "component": kind, **props})
        return str(component["id"])

    def fields(self, values: dict[str, Any], schemas: list[Any], path: ValuePath) -> list[str]:
        """Lay out an object's values, each under its label."""
        applying = self._schemas.applying(schemas)
        labels = _labels(list(values), applying)
        return [
            self._field(labels[name], each, members(applying, name), (*path, name)) for name, each in values.items()
        ]

    def _field(self, title: str, value: Any, schemas: list[Any], path: ValuePath) -> str:
        heading = self.add("Text", variant="caption", content=title + self._mark(path))
        return self.add("Column", className="gap-1", children=[heading, self._value(value, schemas, path)])

    def _value(self, value: Any, schemas: list[Any], path: ValuePath) -> str:
        if word := _word(value):
            return self.add("Badge", variant="outline", label=word)
        if not isinstance(value, dict | list):
            return self.add("Text", content=self._text(value, path))
        inner = self._schemas.applying(schemas)
        if isinstance(value, list) and all(map(_is_short, value)):
            return self.add("List", items=[self._cell(each, (*path, index)) for index, each in enumerate(value)])
        if isinstance(value, list) and all(_is_row(each) for each in value):
            return self._table(value, members(inner, 0), path)
        if len(path) > MAX_DEPTH or len(self.components) + 3 * len(value) > MAX_COMPONENTS:
            return self.add("Text", variant="code", content=_visible(value))
        if isinstance(value, dict):
            return self.add("Card", variant="outline", children=self.fields(value, schemas, path))
        items = (
            self._field(f"{n + 1} of {len(value)}", each, members(inner, n), (*path, n)) for n, each in enumerate(value)
        )
        return self.add("Card", variant="outline", children=list(items))

    def _table(self, rows: list[dict[str, Any]], schemas: list[Any], path: ValuePath) -> str:
        labels = _labels(list(dict.fromkeys(name for row in rows for name in row)), self._schemas.applying(schemas))
        keys = {name: f"c{number}" for number, name in enumerate(labels)}
        data = [{keys[name]: self._cell(row[name], (*path, n, name)) for name in row} for n, row in enumerate(rows)]
        columns = [{"key": keys[name], "header": title} for name, title in labels.items()]
        return self.add("DataTable", data=data, columns=columns, pageSize=100)

    def _cell(self, value: Any, path: ValuePath) -> str:
        return (_word(value) or self._text(value, path)) + self._mark(path)

    def _text(self, value: Any, path: ValuePath) -> str:
        """Write a text or a number. A text that could be taken for another value is put in quotes."""
        if not isinstance(value, str):
            return _visible(value) + (f" ({self._enum_names[path]})" if path in self._enum_names else "")
        if value in _WORDS.values() or (_NUMERAL.fullmatch(value) and _takes_both(self._declared(path))):
            return jsontext.dumps(value)
        duration = _DURATION.fullmatch(value)
        if duration and any(each.get("format") == "duration" for each in self._declared(path)):
            return _duration_in_words(duration)
        return _visible(value)

    def _declared(self, path: ValuePath) -> list[dict[str, Any]]:
        """Find the schemas of a value as they were written. The listed ones do not tell a Decimal from a union."""
        schemas = self._parts.applying([self._parts.root])
        for step in path:
            schemas = self._parts.applying(members(schemas, step))
        return schemas

    def _mark(self, path: ValuePath) -> str:
        return " (default)" if path in self._defaulted else ""


def _labels(names: list[str], schemas: list[dict[str, Any]]) -> dict[str, str]:
    """Label each name with its title. Where two would read the same, each shows its name too."""
    declared = {name: each for schema in schemas for name, each in schema.get("properties", {}).items()}
    worded = {name: (type(own) is dict and own.get("title")) or label(name) for name, own in declared.items()}
    # A key that the schema does not declare is itself data, and stays as it is.
    titles = {name: str(worded.get(name, name)) for name in names}
    counts = Counter(title.casefold() for title in titles.values())
    return {
        name: _visible(title if counts[title.casefold()] == 1 or title == name else f"{title} ({name})")
        for name, title in titles.items()
    }


def _word(value: Any) -> str | None:
    return _WORDS.get(jsontext.dumps(value)) if value is True or not value else None


def _takes_both(schemas: list[dict[str, Any]]) -> bool:
    """Whether a number and a text of the same digits are two values here. For a Decimal, they are one."""
    kinds = {kind for each in schemas if DIGITS not in each for kind in _kinds(each)}
    return not kinds or ("string" in kinds and bool(kinds & {"integer", "number"}))


def _kinds(schema: dict[str, Any]) -> list[str]:
    """List the types that a schema names, or that its fixed values have."""
    named = schema.get("type", [])
    fixed = schema.get("enum", [schema["const"]] if "const" in schema else [])
    return ([named] if isinstance(named, str) else named) + [
        "string" if type(each) is str else "number" for each in fixed if type(each) in (str, int, float)
    ]


def _duration_in_words(duration: re.Match[str]) -> str:
    parts = [f"{count} {unit}{'s' * (count != '1')}" for unit, count in duration.groupdict().items() if count]
    return f"{'minus ' * duration[0].startswith('-')}{', '.join(parts)} ({duration[0]})" if parts else duration[0]


def _is_short(value: Any) -> bool:
    """Whether a value stays itself on one line, where a run of spaces would be drawn as one."""
    if isinstance(value, str):
        return len(value) <= 200 and value == " ".join(value.split())
    return not (value and isinstance(value, dict | list))


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and 0 < len(value) <= 12 and all(map(_is_short, value.values()))


def _visible(value: Any) -> str:
    """Write out a whole value, with invisible and direction-changing characters spelt out."""
    text: str = value if isinstance(value, str) else msgspec.json.format(jsontext.dumps(value))
    if text != text.strip() or not text:
        text = f"“{text}”"
    hidden = {each for each in set(text) if each not in "\n\t" and unicodedata.category(each) in ("Cc", "Cf")}
    return text.translate({ord(each): f"<U+{ord(each):04X}>" for each in hidden})
