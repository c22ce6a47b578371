"""The conditions of approval rules: CEL expressions, and a Python app's own functions."""

import ast
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

from toolpane.problems import did_you_mean

MAX_LENGTH = 1000

_TEXT = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
# A variable, with the field that is read from it if that is written out. Texts match so that they are passed over.
_READ = re.compile(rf"""{_TEXT}|(?<![\w.])(args|asked|user)\b(?:\.(\w+)\b(?!\s*\()|\[["']([\w .-]+)["']\])?""")
_BOUND = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)")
_TYPES = {"int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"}
_FUNCTIONS = {
    *("size", "contains", "startsWith", "endsWith", "matches", "timestamp", "duration"),
    *("int", "uint", "double", "string", "bytes", "dyn", "type"),
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
}
_COMPARISON = re.compile(rf"(?:args\.)?([\w.]+) *(>=|<=|==|!=|>|<) *(-?[\d._]+|{_TEXT}|true|false|True|False)")
_OPERATORS = {">": "is over", ">=": "is at least", "<": "is under", "<=": "is at most", "==": "is", "!=": "is not"}


class Expression:
    """A compiled CEL condition. Making one raises `ValueError` for text that is not CEL."""

    def __init__(self, source: str) -> None:
        import cel  # it takes longer to import than the rest of a start

        if len(source) > MAX_LENGTH:
            raise ValueError(f"it is over the limit of {MAX_LENGTH:,} characters")
        try:
            self._program = cel.compile(source)
        except ValueError as error:
            cause = re.search(r"<input>:\d+:(\d+): (?:Syntax error: )?(.*?)(?: expecting .*)?$", str(error), re.M)
            raise ValueError(f"{cause[2]}, at character {cause[1]}" if cause else "it cannot be parsed") from None
        self._variables = set(self._program.variables()) - _TYPES - set(_BOUND.findall(source))
        self._reads = {(each[1], each[2] or each[3]) for each in _READ.finditer(source) if each[1]}
        names = {name for variable, name in self._reads if variable != "user"}
        # The arguments that it reads, or None if it may read any. A comment or a raw text could hide one from `_READ`.
        is_plain = None not in names and not re.search(r"""//|\\|'''|\"\"\"""", source)
        self.arguments: frozenset[str] | None = frozenset(names) if is_plain else None
        self.reads_user = "user" in self._variables

    def holds(self, variables: dict[str, Any]) -> bool:
        """Evaluate it, or raise. An error's message may quote a value, and so a secret."""
        if type(value := self._program.execute(variables)) is not bool:
            raise TypeError("a condition must give `true` or `false`")
        return value

    def faults(self, fields: Mapping[str, Collection[str]]) -> Iterator[str]:
        """Say which of its names do not exist, given the fields of each variable."""
        for name in sorted(self._variables - fields.keys()):
            fix = f"; write `args.{name}`" if name in fields["args"] else f"; it has {' and '.join(map(_code, fields))}"
            yield f"has no variable `{name}`{fix}"
        for variable, name in sorted(each for each in self._reads if each[0] in fields and each[1]):
            if name not in fields[variable]:
                what = "a field of `user`" if variable == "user" else "an argument"
                yield f"names `{name}`, which is not {what}{did_you_mean(name, fields[variable])}"
        for name in self._program.functions():
            if name[0].isalpha() and name not in _FUNCTIONS:
                yield f"calls `{name}`, which CEL does not have{did_you_mean(name, _FUNCTIONS)}"


expression = lru_cache(4096)(Expression)


def for_cel(value: Any) -> Any:
    """Give JSON that may hold Decimals in CEL's types. Raises `ValueError` for a number that CEL would round."""
    kind = type(value)
    if kind is Decimal:
        # Numbers that read back from a double are in the same order as their doubles.
        if Decimal(repr(double := float(value))) != value:
            raise ValueError("a number has more digits than CEL can compare")
        return double
    if kind is int and not -(2**63) <= value < 2**63:
        raise ValueError("a number is larger than CEL can compare")
    if kind is dict:
        return {key: for_cel(item) for key, item in value.items()}
    return [for_cel(item) for item in value] if kind is list else value


@lru_cache(4096)
def condition_in_words(condition: str | Callable[..., Any]) -> str:
    """Word a condition so that it can follow "when". What is more than plain comparisons is quoted."""
    source = condition if isinstance(condition, str) else _body_of(condition)
    if source is None:
        summary = (inspect.getdoc(condition) or "").partition("\n")[0].rstrip(".")
        name = getattr(condition, "__name__", "")
        return f"“{summary}”" if summary else f"{_code(name) if name.isidentifier() else 'the app’s check'} holds"
    parts = re.split(r" *(?:&&| and ) *", source := " ".join(source.split()))
    if all(found := [_COMPARISON.fullmatch(part) for part in parts]):
        return " and ".join(f"{each[1]} {_OPERATORS[each[2]]} {each[3]}" for each in found if each)
    return f"`{source}` holds"


def _body_of(function: Callable[..., Any]) -> str | None:
    """Find the source of a lambda's expression, if it is the only lambda on its line."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_name != "<lambda>":
        return None
    try:
        tree = ast.parse(Path(code.co_filename).read_bytes())
    except (OSError, SyntaxError):
        return None
    found = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno]
    return ast.unparse(found[0].body) if len(found) == 1 else None


def _code(name: str) -> str:
    return f"`{name}`"
