"""The grammar of conditions, and of what stands between `{%` and `%}`."""

import inspect
from functools import cache
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from toolpane.automations.errors import Fault, Malformed
from toolpane.automations.functions import FUNCTIONS
from toolpane.automations.operators import OPERATORS
from toolpane.automations.patterns import pattern
from toolpane.automations.syntax import Apply, Constant, Items, Logic, Node, Pairs, children
from toolpane.automations.templates import STRING, VARIABLE, parse_path, parse_string
from toolpane.automations.values import MISSING, member, tidy, to_text
from toolpane.problems import did_you_mean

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


def parse(source: str) -> Node:
    try:
        node = cast(Node, _parser().parse(source))
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        cause = "ends too soon" if ended else f"cannot be read from `{source[error.pos_in_stream :][:30]}`"
        raise Malformed(f"the expression `{source.strip()[:100]}` {cause}") from None
    level: list[Node] = [node]
    for _ in range(MAX_LEVELS):
        if not (level := [child for each in level for child in children(each)]):
            return node
    raise Malformed(f"the expression is nested deeper than the limit of {MAX_LEVELS} levels")


@cache
def _parser() -> Lark:
    grammar = _GRAMMAR.replace("STRING_PATTERN", STRING).replace("VARIABLE_PATTERN", VARIABLE)
    return Lark(grammar, parser="lalr", transformer=_Nodes())


def _member(value: Any, key: Any) -> Any:
    return member(value, to_text(key))


@v_args(inline=True)
class _Nodes(Transformer[Token, Node]):
    def either(self, left: Node, right: Node) -> Node:
        return Logic(True, left, right)

    def both(self, left: Node, right: Node) -> Node:
        return Logic(False, left, right)

    def binary(self, left: Node, sign: str, right: Node) -> Node:
        name = " ".join(sign.split())
        return Apply(name, OPERATORS[name], [left, right])

    def unary(self, sign: str, operand: Node) -> Node:
        name = {"-": "negative", "+": "positive"}.get(sign, "!")
        return Apply(name, OPERATORS[name], [operand])

    def variable(self, token: str) -> Node:
        return parse_path(token[2:-2])

    def string(self, token: str) -> Node:
        return parse_string(token)

    def name(self, token: str) -> Node:
        return Constant(str(token))

    def number(self, token: str) -> Node:
        return Constant(tidy(float(token)))

    def regex(self, token: str) -> Node:
        source, _, flags = token[1:].rpartition("/")
        return self.call("regex", Constant(source), Constant(flags))

    def word(self, token: str) -> Node:
        if token not in _WORDS:
            raise Malformed(f'`{token}` means nothing here; write `"{token}"` or `{{{{{token}}}}}`')
        return Constant(_WORDS[token])

    def call(self, name: str, *operands: Node) -> Node:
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
        return Apply(str(name), FUNCTIONS[name], list(operands))

    def items(self, *items: Node) -> Node:
        return Items(list(items))

    def pairs(self, *nodes: Node) -> Node:
        return Pairs(list(zip(nodes[::2], nodes[1::2], strict=True)))

    def attribute(self, value: Node, name: str) -> Node:
        return self.element(value, self.name(name))

    def element(self, value: Node, key: Node) -> Node:
        return Apply(".", _member, [value, key])
