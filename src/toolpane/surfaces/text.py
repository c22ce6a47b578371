"""A surface as Markdown, for clients that cannot draw it."""

import re
from collections.abc import Container, Iterable
from typing import Any

from toolpane.surfaces.bindings import resolve
from toolpane.surfaces.inputs import Input, inputs
from toolpane.surfaces.layouts import tree_of
from toolpane.surfaces.passwords import masked, password_paths
from toolpane.surfaces.tree import Node, Tree
from toolpane.surfaces.values import clip, flag, items, line, words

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
_WORD = r"[^\s\\`*\[\]|~<&_]++"
_is_plain = re.compile(rf"{_WORD}(?: {_WORD})*+").fullmatch
_TITLED = {"Card", "Modal", "DataTable", "Chart", "Alert"}
_CAPTIONS = {"Text": "content", "Alert": "message", "Loader": "message"}


def as_text(surface: Any) -> str:
    return Writer(tree_of(surface)).write()


def title(surface: Any) -> str:
    """One short line of plain text."""
    writer = Writer(tree_of(surface))
    nodes, model = writer.tree.nodes, writer.model
    candidates = (
        *(
            node.get("content" if node.kind == "Text" else "title", model)
            for node in nodes
            if node.kind in _TITLED or (node.kind == "Text" and node.get("variant", model) == "heading")
        ),
        *(node.get(_CAPTIONS[node.kind], model) for node in nodes if node.kind in _CAPTIONS),
        writer.tree.surface.get("text"),
        *(node.get("label", model) for node in nodes if node.kind),
    )
    return next((text for each in candidates if not isinstance(each, dict | list) and (text := line(each))), "")


class Writer:
    def __init__(self, tree: Tree, *, markdown: bool = True) -> None:
        self.tree = tree
        self.inputs = inputs(tree) if tree.input_nodes else {}
        self._markdown = markdown
        # Another component may be bound to a password's path, so it leaves the model itself.
        self._secrets = password_paths(self.inputs.values(), tree.model) if self.inputs else set()
        self.model = masked(tree.model, self._secrets, None) if self._secrets else tree.model

    def write(self, without: Container[Node] = ()) -> str:
        blocks: list[str] = []
        left = {True: BUDGET, False: BUDGET}
        omitted = 0
        in_list, tab = False, None
        labels: dict[Node, Any] = {}
        for node in self.tree.nodes:
            if node.kind == "Tabs":
                labels.update((child, self._tab_label(child)) for child in node.children)
            if node in without:
                continue
            is_control = node.kind == "Button" or node in self.inputs
            if left[is_control] <= 0:
                omitted += node.kind not in ("Row", "Column", "Divider")
                continue
            block = self._control(node) if is_control else self._content(node)
            if node in labels and (node.tab is None or node.tab is not tab):
                tab, in_list = node.tab, False
                block = f"Tab: {self._line(labels[node])}\n\n{block}".rstrip()
            if block:
                blocks += ["\n" if is_control and in_list else "\n\n", block]
                left[is_control] -= len(block) + 2
                in_list = is_control
        return "".join(blocks[1:]) + (f"\n\n({omitted:,} more components are not shown.)" if omitted else "")

    def _tab_label(self, child: Node) -> Any:
        named = (resolve((child.tab or child.json).get(key), self.model) for key in ("title", "label", "id"))
        return next((each for each in named if each not in (None, "")), "")

    def _control(self, node: Node) -> str:
        off = ["disabled"] if node.is_disabled(self.model) else []
        if field := self.inputs.get(node):
            notes = [self._expects(field), *(["required"] if field.is_required(self.model) else []), *off]
            label = self._paragraph(field.label(self.model))
            return f"- {label} ({', '.join(notes)}){self._shown(field)}"
        label = self._line(node.get("label", self.model)) or self._line(node.action)
        if node.action and self._line(node.action) != label:
            off.insert(0, f"action {self._line(node.action)}")
        return f"- Button: {label}" + (f" ({', '.join(off)})" if off else "")

    def _expects(self, field: Input) -> str:
        match kind := field.type(self.model):
            case "boolean":
                return "yes or no"
            case "choice":
                choices = field.choices(self.model)
                shown = [self._line(label, 60) for (_, label), _ in zip(choices.values(), range(20), strict=False)]
                return "one of: " + " / ".join(shown) + _more(len(choices) - len(shown), " and {} more")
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
        text = self._line(value, 1_000)
        return text and f": {text}"

    def _content(self, node: Node) -> str:
        get, model = node.get, self.model
        match node.kind:
            case "Card" | "Modal":
                return self._heading(get("title", model))
            case "Text":
                variant, content = get("variant", model), get("content", model)
                if variant == "heading":
                    return self._heading(content)
                return self._code(content) if variant == "code" else self._paragraph(content)
            case "Badge":
                return self._paragraph(get("label", model))
            case "Alert":
                variant = "note" if get("variant", model) == "default" else self._line(get("variant", model))
                parts = (variant.capitalize(), self._line(get("title", model)), self._paragraph(get("message", model)))
                return ": ".join(filter(None, parts))
            case "Progress":
                value, most = node.number("value", model), node.number("max", model)
                return f"Progress: {words(value)}" + ("%" if most == 100 else f" of {words(most)}")
            case "Image" | "Avatar":
                return ": ".join(filter(None, (node.kind, self._line(get("alt", model) or get("fallback", model)))))
            case "Loader":
                return "In progress: " + (self._line(get("message", model)) or "…")
            case "List":
                return self._list(items(get("items", model)), numbered=get("variant", model) == "number")
            case "DataTable":
                return self._table(get("title", model), items(get("data", model)), items(get("columns", model)))
            case "Chart":
                name = f"{line(get('title', model)) or 'Chart'} ({line(get('type', model))} chart)"
                return self._table(
                    name, items(get("data", model)), [get("x", model), *items(get("series", model))[:MAX_ITEMS]]
                )
        return ""

    def _list(self, entries: list[Any], *, numbered: bool) -> str:
        lines = [
            f"{f'{count}.' if numbered else '-'} "
            + self._paragraph(line(entry.get("label", entry.get("id")) if isinstance(entry, dict) else entry, 300))
            for count, entry in enumerate(entries[:MAX_ITEMS], 1)
        ]
        return "\n".join(lines) + _more(len(entries) - MAX_ITEMS, "\n\n({} more items are not shown.)")

    def _table(self, name: Any, rows: list[Any], columns: list[Any]) -> str:
        if not rows or not columns:
            return ""
        shown = [each if isinstance(each, dict) else {"key": each} for each in columns[:MAX_COLUMNS]]
        keys = [words(each.get("key")) for each in shown]
        lines = [
            self._row([each.get("header") or each.get("label") or each.get("key") for each in shown]),
            "|" + " --- |" * len(shown),
        ]
        size = 0
        for row in rows[:MAX_ROWS]:
            lines.append(self._row(map(row.get, keys) if isinstance(row, dict) else [None] * len(keys)))
            if (size := size + len(lines[-1])) > BUDGET:
                break
        parts = (
            self._heading(name),
            "\n".join(lines),
            _more(len(rows) + 2 - len(lines), "({} more rows are not shown.)"),
            _more(len(columns) - MAX_COLUMNS, "({} more columns are not shown.)"),
        )
        return "\n\n".join(filter(None, parts))

    def _row(self, cells: Iterable[Any]) -> str:
        texts = list(map(words, cells))
        is_plain = sum(map(len, texts)) <= MAX_LINE and _is_plain(" ".join(texts))
        return f"| {' | '.join(texts if is_plain else map(self._line, texts))} |"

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


def _more(count: int, sentence: str) -> str:
    return sentence.format(f"{count:,}") if count > 0 else ""
