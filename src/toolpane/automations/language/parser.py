"""Parses `{{paths}}`, `{% expressions %}` and the texts that hold them."""

import inspect
from functools import cache
from typing import Any

import regex

from toolpane.automations.errors import Fault, Malformed
from toolpane.automations.language.functions import FUNCTIONS
from toolpane.automations.language.operators import OPERATORS
from toolpane.automations.language.regexes import pattern
from toolpane.automations.language.syntax import Apply, Constant, Items, Logic, Node, Pairs, Path, Text, children
from toolpane.automations.language.values import MISSING, index, tidy
from toolpane.problems import did_you_mean

# These need their possessive quantifiers to fail quickly, and `re` gets those wrong before Python 3.11.5.
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# Holes nest, which a regular expression can only follow to a fixed depth.
_VARIABLE = r"\{\{[^{}]*+\}\}"
for _ in range(4):
    _VARIABLE = rf"\{{\{{(?:{_STRING}|[^{{}}]|\{{%.*?%\}}|{_VARIABLE})*+\}}\}}"
_EXPRESSION = rf"\{{%(?:{_STRING}|(?!%\}}|\{{%)[\s\S])*+%\}}"
_EXPRESSION = rf"\{{%(?:{_STRING}|{_EXPRESSION}|(?!%\}}|\{{%)[\s\S])*+%\}}"
_HOLE = regex.compile(f"({_EXPRESSION}|{_VARIABLE})")
_NAME = rf"(?:[\w$@:#/-]|[^\x00-\x7f]|{_HOLE.pattern})++"
_STEP = regex.compile(rf"(?:^|(?<=.)\.)(?P<name>{_NAME})|(?<=.)\[\s*(?:(?P<quoted>{_STRING})|(?P<key>{_NAME}))\s*\]")
_ESCAPE = regex.compile(r"\\(u[0-9a-fA-F]{4}|.)", regex.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}

MAX_LEVELS = 150

_WORDS = {"true": True, "false": False, "null": None, "undefined": MISSING}
_GRAMMAR = r"""
?start: both | start _OR both -> either
?both: negation | both _AND negation -> both
?negation: equality | NOT negation -> unary
?equality: comparison | equality EQUALITY comparison -> binary
?comparison: sum | comparison COMPARISON sum -> binary
?sum: product | sum SIGN product -> binary
?product: signed | product FACTOR signed -> binary
?signed: atom | (SIGN | BANG) signed -> unary
?atom: VARIABLE -> variable
    | STRING -> string
    | NUMBER -> number
    | REGEX -> regex
    | NAME -> word
    | NAME "(" _items? ")" -> call
    | "[" _items? "]" -> items
    | "{" _pairs? "}" -> pairs
    | "(" start ")"
    | "{%" start "%}"
    | atom "." NAME -> attribute
    | atom "[" start "]" -> element
_items: start | _items "," start
_pairs: key ":" start | _pairs "," key ":" start
key: NAME -> name | STRING -> string

_OR: /\|\||or\b/
_AND: /&&|and\b/
NOT.2: /not\b/
BANG: "!"
EQUALITY: /[=!]==?|=/
COMPARISON.3: /[<>]=?|(not\s+)?(in|matches)\b/
SIGN: /[-+]/
FACTOR: /[*\/]|%(?!\})/
NAME: /[A-Za-z_$][\w$]*/
NUMBER: /([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?/
REGEX: /\/(\[(\\.|[^\]\\])*\]|\\.|[^\/\\\[])+\/[a-z]*/
STRING: /STRING_PATTERN/
VARIABLE.2: /VARIABLE_PATTERN/
%ignore /\s+/
"""


def has_holes(text: str) -> bool:
    return "{{" in text or "{%" in text


def parse_template(text: str) -> Node:
    """Parse a text with holes. Text that is one hole keeps the type of the hole's value."""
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


def parse_expression(source: str) -> Node:
    """Parse a condition, or what stands between `{%` and `%}`."""
    from lark import UnexpectedInput, UnexpectedToken  # Slow to import, and paths do not need it.

    try:
        node: Node = _parser().parse(source)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        cause = "ends too soon" if ended else f"cannot be read from `{source[error.pos_in_stream :][:30]}`"
        raise Malformed(f"the expression `{source.strip()[:100]}` {cause}") from None
    level = [node]
    for _ in range(MAX_LEVELS):
        if not (level := [child for each in level for child in children(each)]):
            return node
    raise Malformed(f"the expression is nested deeper than the limit of {MAX_LEVELS} levels")


def _parse_string(quoted: str) -> Node:
    """Parse a quoted string of an expression. Its holes are filled as text."""
    text = _ESCAPE.sub(_unescape, quoted[1:-1])
    node = parse_template(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return Text([node]) if has_holes(text) else node


def _hole(source: str) -> Node:
    return parse_path(source[2:-2]) if source.startswith("{{") else parse_expression(source[2:-2])


def _key(step: regex.Match[str]) -> Node:
    if step["quoted"]:
        return _parse_string(step["quoted"])
    if (position := index(step["key"] or "")) is not None:
        return Constant(position)
    return parse_template(step["name"] or step["key"])


def _unescape(escape: regex.Match[str]) -> str:
    # An unknown escape stays whole, so that `regex("\d")` means what it looks like.
    return chr(int(escape[1][1:], 16)) if len(escape[1]) == 5 else _ESCAPED.get(escape[1], escape[0])


@cache
def _parser() -> Any:
    from lark import Lark, Transformer, Tree

    class Nodes(Transformer[Any, Any]):
        def __default__(self, rule: str, parts: list[Any], meta: Any) -> Any:
            # Lark splices the children of a rule whose name starts with `_` into its parent.
            return Tree(rule, parts) if rule.startswith("_") else _node(rule, parts)

    grammar = _GRAMMAR.replace("STRING_PATTERN", _STRING).replace("VARIABLE_PATTERN", _VARIABLE)
    return Lark(grammar, parser="lalr", transformer=Nodes(), regex=True)


def _node(rule: str, parts: list[Any]) -> Node:
    """Build the node for a rule of the grammar, from the tokens and nodes that it matched."""
    matched: list[Any] = [rule, *parts]
    match matched:
        case "either" | "both", left, right:
            return Logic(rule == "either", left, right)
        case "binary", left, sign, right:
            name = " ".join(sign.split())
            return Apply(name, OPERATORS[name], [left, right])
        case "unary", sign, operand:
            name = {"-": "negative", "+": "positive"}.get(sign, "!")
            return Apply(name, OPERATORS[name], [operand])
        case "variable", token:
            return _hole(token)
        case "string", token:
            return _parse_string(token)
        case "name", token:
            return Constant(str(token))
        case "number", token:
            return Constant(tidy(float(token)))
        case "regex", token:
            source, _, flags = token[1:].rpartition("/")
            return _call("regex", Constant(source), Constant(flags))
        case "word", token:
            if token not in _WORDS:
                raise Malformed(f'`{token}` means nothing here; write `"{token}"` or `{{{{{token}}}}}`')
            return Constant(_WORDS[token])
        case "call", name, *operands:
            return _call(str(name), *operands)
        case "attribute" | "element", value, key:
            return Apply(".", OPERATORS["."], [value, Constant(str(key)) if rule == "attribute" else key])
        case "pairs", *nodes:
            return Pairs(list(zip(nodes[::2], nodes[1::2], strict=True)))
    return Items(parts)


def _call(name: str, *operands: Node) -> Node:
    if name not in FUNCTIONS:
        raise Malformed(f"no function `{name}`{did_you_mean(name, FUNCTIONS)}")
    signature = inspect.signature(FUNCTIONS[name])
    try:
        signature.bind(*operands)
    except TypeError:
        raise Malformed(f"`{name}` takes ({', '.join(signature.parameters)})") from None
    texts = [each.value for each in operands if isinstance(each, Constant) and type(each.value) is str]
    if name == "regex" and len(texts) == len(operands):
        try:
            return Constant(pattern(*texts))
        except (Fault, RecursionError) as fault:
            raise Malformed(str(fault)) from None
    return Apply(name, FUNCTIONS[name], list(operands))
