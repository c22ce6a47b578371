"""Text with `{{paths}}` and `{% expressions %}` in it, parsed."""

import re

from toolpane.automations.errors import Malformed
from toolpane.automations.syntax import Constant, Node, Path, Text
from toolpane.automations.values import index

STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# Holes nest, which a regular expression can only follow to a fixed depth.
VARIABLE = r"\{\{[^{}]*+\}\}"
for _ in range(4):
    VARIABLE = rf"\{{\{{(?:{STRING}|[^{{}}]|\{{%.*?%\}}|{VARIABLE})*+\}}\}}"
_EXPRESSION = rf"\{{%(?:{STRING}|(?!%\}}|\{{%)[\s\S])*+%\}}"
_EXPRESSION = rf"\{{%(?:{STRING}|{_EXPRESSION}|(?!%\}}|\{{%)[\s\S])*+%\}}"
_HOLE = re.compile(f"({_EXPRESSION}|{VARIABLE})")
_NAME = rf"(?:[\w$@:#/-]|[^\x00-\x7f]|{_HOLE.pattern})++"
_STEP = re.compile(rf"(?:^|(?<=.)\.)(?P<name>{_NAME})|(?<=.)\[\s*(?:(?P<quoted>{STRING})|(?P<key>{_NAME}))\s*\]")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}


def has_holes(text: str) -> bool:
    return "{{" in text or "{%" in text


def parse_template(text: str) -> Node:
    """Text that is one hole keeps the type of the hole's value."""
    if not has_holes(text):
        return Constant(text)
    pieces = _HOLE.split(text)
    # A block scalar ends in a line break that its author did not mean as part of the value.
    if len(pieces) == 3 and pieces[1].startswith("{%") and not (pieces[0] + pieces[2]).strip():
        return _hole(pieces[1])
    parts = [_hole(piece) if at % 2 else Constant(piece) for at, piece in enumerate(pieces) if piece]
    return parts[0] if len(parts) == 1 else Text(parts)


def is_unclosed(text: str) -> bool:
    return has_holes(text) and any(map(has_holes, _HOLE.split(text)[::2]))


def parse_path(source: str) -> Path:
    source = source.strip()
    keys: list[Node] = []
    position = 0
    while position < len(source) or not keys:
        if not (step := _STEP.match(source, position)):
            raise Malformed(f'`{source[:100]}` is not a path like `a.b[0]["c d"]`; to calculate, use `{{% … %}}`')
        keys.append(_key(step))
        position = step.end()
    return Path(keys, source)


def parse_string(quoted: str) -> Node:
    """A quoted string of an expression. Its holes are filled as text."""
    text = _ESCAPE.sub(_unescape, quoted[1:-1])
    node = parse_template(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return Text([node]) if has_holes(text) else node


def parse_expression(source: str) -> Node:
    from toolpane.automations.grammar import parse  # Lark is slow to import, and paths do not need it.

    return parse(source)


def _hole(source: str) -> Node:
    return parse_path(source[2:-2]) if source.startswith("{{") else parse_expression(source[2:-2])


def _key(step: re.Match[str]) -> Node:
    if step["quoted"]:
        return parse_string(step["quoted"])
    if (position := index(step["key"] or "")) is not None:
        return Constant(position)
    return parse_template(step["name"] or step["key"])


def _unescape(escape: re.Match[str]) -> str:
    # An unknown escape stays whole, so that `regex("\d")` means what it looks like.
    return chr(int(escape[1][1:], 16)) if len(escape[1]) == 5 else _ESCAPED.get(escape[1], escape[0])
