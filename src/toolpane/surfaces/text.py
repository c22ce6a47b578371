"""A surface as Markdown, for clients that cannot draw it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from itertools import accumulate, islice, repeat
from typing import Any, ClassVar

from toolpane.surfaces.bindings import resolve
from toolpane.surfaces.inputs import Input, inputs
from toolpane.surfaces.passwords import masked, password_paths
from toolpane.surfaces.tree import INPUTS, Node, Tree
from toolpane.surfaces.values import clip, exact, flag, items, line, numerals, words

# Content and controls each get this many characters, so a long table never crowds out a button.
BUDGET = 8_000
MAX_PARAGRAPH = 4_000
MAX_LINE = 200
MAX_ROWS = 20
MAX_COLUMNS = 12
MAX_ITEMS = 50

_INLINE = re.compile(r"[\\`*\[\]|~]|<(?=\S)|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_LINE_START = re.compile(r"^(?:(?=[#>=]|[-+](?![0-9]))|[0-9]{1,9}(?=[.)](?:\s|$)))", re.MULTILINE)
# Most text is a few plain words, which need neither trimming nor escaping.
_WORD = r"[^\s\\`*\[\]|~<&_]+"
_is_plain = re.compile(rf"{_WORD}(?: {_WORD})*").fullmatch
_CONTROLS = INPUTS | {"Button"}
_TITLED = {"Card", "Modal", "DataTable", "Chart", "Alert"}
_CAPTIONS = {"Text": "content", "Alert": "message", "Loader": "message"}


def as_text(surface: Any) -> str:
    """Returns a surface as Markdown, within a budget of characters."""
    return Writer(Tree(surface)).write()


def title(surface: Any) -> str:
    """Returns one short line of plain text that stands for the surface."""
    writer = Writer(Tree(surface))
    texts = (line(each) for each in _titles(writer.tree, writer.model) if not isinstance(each, dict | list))
    return next(filter(None, texts), "")


def _titles(tree: Tree, model: Any) -> Iterator[Any]:
    """What could stand for the surface, the best first."""
    for node in tree.nodes:
        if node.kind in _TITLED or (node.kind == "Text" and node.get("variant", model) == "heading"):
            yield node.get("content" if node.kind == "Text" else "title", model)
    yield from (node.get(_CAPTIONS[node.kind], model) for node in tree.nodes if node.kind in _CAPTIONS)
    yield tree.surface.get("text")
    yield from (node.get("label", model) for node in tree.nodes if node.kind)


class Writer:
    """Writes one tree as Markdown, or as plain text."""

    def __init__(self, tree: Tree, *, markdown: bool = True) -> None:
        self.tree = tree
        self.inputs = inputs(tree) if tree.input_nodes else {}
        self._markdown = markdown
        # Another component may be bound to a password's path, so it leaves the model itself.
        self._secrets = password_paths(self.inputs.values(), tree.model) if self.inputs else set()
        self.model = masked(tree.model, self._secrets, None) if self._secrets else tree.model

    def write(self, without: Container[Node] = ()) -> str:
        text, left, omitted, in_list = "", [BUDGET, BUDGET], 0, False
        tab, writers = None, self._BY_KIND
        for node in self.tree.nodes:
            if node in without:
                continue
            is_control = node.kind in _CONTROLS
            if left[is_control] <= 0:
                omitted += node.kind not in ("Row", "Column", "Divider")
                continue
            block = writer(self, node) if (writer := writers.get(node.kind)) else ""
            if node.is_tabbed and (node.tab is None or node.tab is not tab):
                tab, in_list = node.tab, False
                block = f"Tab: {self._line(self._tab_label(node))}\n\n{block}".rstrip()
            if block:
                text += ("\n" if is_control and in_list else "\n\n") + block if text else block
                left[is_control] -= len(block) + 2
                in_list = is_control
        return f"{text}\n\n({omitted:,} more components are not shown.)" if omitted else text

    def _tab_label(self, child: Node) -> Any:
        named = (resolve((child.tab or child.json).get(key), self.model) for key in ("title", "label", "id"))
        return next((each for each in named if each not in (None, "")), "")

    def _input(self, node: Node) -> str:
        field, model = self.inputs[node], self.model
        states = {"required": field.is_required(model), "disabled": node.is_disabled(model)}
        notes = [clip(self._expects(field), MAX_PARAGRAPH), *(state for state, holds in states.items() if holds)]
        described = self._line(node.get("description", model), 1_000)
        entry = f"- {self._paragraph(field.label(model))} ({', '.join(notes)}){self._shown(field)}"
        return f"{entry} — {described}" if described else entry

    def _button(self, node: Node) -> str:
        action = self._line(node.action)
        label = self._line(node.get("label", self.model)) or action
        notes = [f"action {action}"] if node.action and action != label else []
        if node.is_disabled(self.model):
            notes.append("disabled")
        return f"- Button: {label}" + (f" ({', '.join(notes)})" if notes else "")

    def _expects(self, field: Input) -> str:
        match kind := field.type(self.model):
            case "boolean":
                return "yes or no"
            case "choice" | "choices" | "union":
                choices = field.choices(self.model)
                shown = [self._line(label, 60) for (_, label), _ in zip(choices.values(), range(20), strict=False)]
                kinds = [self._expects(each) for each in islice(field.inner(None, self.model), 10)]
                listed = " / ".join(shown + kinds) + _more(len(choices) - len(shown), " and {} more")
                return f"{'any' if kind == 'choices' else 'one'} of: {listed}"
            case "list":
                return " of ".join(["list", *map(self._expects, field.inner([None], self.model))])
            case "group":
                return "fields " + " / ".join(
                    self._line(each.path[-1]) for each in islice(field.inner({}, self.model), 20)
                )
            case "number":
                low, high, _ = field.limits(self.model)
                limits = (f" {word} {words(end)}" for word, end in (("from", low), ("to", high)) if end is not None)
                return "number" + "".join(limits)
        return self._line(kind)

    def _shown(self, field: Input) -> str:
        kind, value = field.type(self.model), field.value(self.model)
        if kind == "password" or field.path in self._secrets:
            return ""
        if kind == "boolean":
            value = "yes" if flag(value) else "no"
        elif kind == "choice" and (option := field.chosen(value, self.model)):
            value = option[1]
        elif kind == "choices":
            value = ", ".join(option[1] for each in items(value) if (option := field.chosen(each, self.model)))
        text = self._line(value, 1_000)
        return text and f": {text}"

    def _titled(self, node: Node) -> str:
        return "" if (title := node.get("title", self.model)) is None else self._heading(title)

    def _text(self, node: Node) -> str:
        variant, content = node.get("variant", self.model), node.get("content", self.model)
        if variant == "heading":
            return self._heading(content)
        return self._code(content) if variant == "code" else self._paragraph(content)

    def _badge(self, node: Node) -> str:
        return self._paragraph(node.get("label", self.model))

    def _alert(self, node: Node) -> str:
        variant, title, message = (node.get(prop, self.model) for prop in ("variant", "title", "message"))
        kind = "Note" if variant == "default" else self._line(variant).capitalize()
        return ": ".join(filter(None, (kind, self._line(title), self._paragraph(message))))

    def _progress(self, node: Node) -> str:
        value, most = node.number("value", self.model), node.number("max", self.model)
        return f"Progress: {words(value)}" + ("%" if most == 100 else f" of {words(most)}")

    def _image(self, node: Node) -> str:
        described = self._line(node.get("alt", self.model) or node.get("fallback", self.model))
        return f"{node.kind}: {described}" if described else node.kind

    def _loader(self, node: Node) -> str:
        return "In progress: " + (self._line(node.get("message", self.model)) or "…")

    def _list(self, node: Node) -> str:
        entries, numbered = items(node.get("items", self.model)), node.get("variant", self.model) == "number"
        lines = [
            f"{f'{count}.' if numbered else '-'} "
            + self._paragraph(line(entry.get("label", entry.get("id")) if isinstance(entry, dict) else entry, 300))
            for count, entry in enumerate(entries[:MAX_ITEMS], 1)
        ]
        return "\n".join(lines) + _more(len(entries) - MAX_ITEMS, "\n\n({} more items are not shown.)")

    def _data_table(self, node: Node) -> str:
        get, model = node.get, self.model
        return self._table(get("title", model), items(get("data", model)), items(get("columns", model)))

    def _chart(self, node: Node) -> str:
        get, model = node.get, self.model
        name = f"{line(get('title', model)) or 'Chart'} ({line(get('type', model))} chart)"
        return self._table(name, items(get("data", model)), [get("x", model), *items(get("series", model))[:MAX_ITEMS]])

    def _table(self, name: Any, rows: list[Any], columns: list[Any]) -> str:
        if not rows or not columns:
            return ""
        records = [row if type(row) is dict else {} for row in rows[:MAX_ROWS]]
        cells = [self._column(each, records) for each in columns[:MAX_COLUMNS]]
        lines = list(map(" | ".join, zip(*cells, strict=True)))
        # With the bars at its ends, a line is four characters longer.
        count = min(len(records), 1 + bisect_right(list(accumulate(len(each) + 4 for each in lines[2:])), BUDGET))
        parts = (
            self._heading(name),
            "| " + " |\n| ".join(lines[: count + 2]) + " |",
            _more(len(rows) - count, "({} more rows are not shown.)"),
            _more(len(columns) - MAX_COLUMNS, "({} more columns are not shown.)"),
        )
        return "\n\n".join(filter(None, parts))

    def _column(self, column: Any, records: list[dict[str, Any]]) -> list[str]:
        """Returns one column of a Markdown table: its heading, the rule below that, and its cells."""
        column = column if type(column) is dict else {"key": column}
        heading = self._line(column.get("header") or column.get("label") or column.get("key"))
        if column.get("format") == "currency" and column.get("currency"):
            heading += f" ({self._line(column['currency'])})"
        values = list(map(dict.get, records, repeat(words(column.get("key")))))
        if column.get("format") == "percent":
            values = [each if (share := exact(each)) is None else f"{share:%}" for each in values]
        if (cells := numerals(values)) is None:
            cells = list(map(words, values))
            if max(map(len, cells)) > MAX_LINE or not _is_plain(" ".join(cells)):
                cells = list(map(self._line, cells))
        return [heading, "---", *cells]

    def _heading(self, value: Any) -> str:
        text = "" if value is None else self._line(value, MAX_PARAGRAPH)
        return f"**{text}**" if text and self._markdown else text

    def _code(self, value: Any) -> str:
        text = clip(words(value), MAX_PARAGRAPH)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{fence}\n{text}\n{fence}" if text and self._markdown else text

    def _line(self, value: Any, limit: int = MAX_LINE) -> str:
        text = value if type(value) is str else words(value)
        return text if len(text) <= limit and _is_plain(text) else self._escape(line(text, limit))

    def _paragraph(self, value: Any) -> str:
        if type(value) is str and len(value) <= MAX_PARAGRAPH and _is_plain(value) and value[0].isalpha():
            return value
        lines = clip(words(value), MAX_PARAGRAPH).strip().splitlines()
        text = self._escape("\n".join(map(str.strip, lines)))
        return _LINE_START.sub(lambda start: start[0] + "\\", text) if self._markdown else text

    def _escape(self, text: str) -> str:
        return _INLINE.sub(lambda mark: "\\" + mark[0], text) if self._markdown else text

    _BY_KIND: ClassVar[dict[str, Callable[["Writer", Node], str]]] = dict.fromkeys(INPUTS, _input) | {
        "Alert": _alert,
        "Avatar": _image,
        "Badge": _badge,
        "Button": _button,
        "Card": _titled,
        "Chart": _chart,
        "DataTable": _data_table,
        "Image": _image,
        "List": _list,
        "Loader": _loader,
        "Modal": _titled,
        "Progress": _progress,
        "Text": _text,
    }


def _more(count: int, sentence: str) -> str:
    return sentence.format(f"{count:,}") if count > 0 else ""
