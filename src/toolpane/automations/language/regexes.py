"""JavaScript's regular expressions, under a time limit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import regex

from toolpane.automations.errors import Fatal, Fault
from toolpane.automations.language.values import check_size

MAX_SECONDS = 0.25
MAX_LENGTH = 2_000
MAX_REPEATS = 100_000

_TOKEN = re.compile(r"\\k<|\\[pP]\{[\w=]+\}|\\u\{\w+\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|.", re.DOTALL)
_CLASS_TOKEN = re.compile(r"\\u\{\w+\}|\\.|\[", re.DOTALL)
_REFERENCE = re.compile(r"\$(\$|&|[1-9][0-9]?|<\w+>)")
# Where Python would read the same characters differently.
_IN_CLASS = {r"\d": "0-9", r"\w": "A-Za-z0-9_", r"\D": r"\x00-/:-\U0010ffff", "[": r"\["}
_IN_CLASS[r"\W"] = r"\x00-/:-@\[-\^`{-\U0010ffff"
_OUTSIDE = {escape: f"[{members}]" for escape, members in _IN_CLASS.items() if escape != "["}
_OUTSIDE |= {r"\b": r"(?a:\b)", r"\B": r"(?a:\B)", r"\k<": r"\g<", "[^]": "(?s:.)", "[]": "(?!)", "{": r"\{"}


class Pattern:
    def __init__(self, source: str, flags: str = "") -> None:
        if unknown := set(flags) - set("gimsu"):
            raise Fault(f"`{min(unknown)}` is not a flag of regular expressions; use g, i, m, s or u")
        self._count = 0 if "g" in flags else 1
        modes = sum(regex.RegexFlag[flag.upper()] for flag in set(flags) & set("ims"))
        try:
            self._compiled = regex.compile(_translated(source, flags), modes, cache_pattern=False)
        except (regex.error, ValueError) as error:
            raise Fault(f"the regular expression is not valid: {getattr(error, 'msg', error)}") from None

    def found_in(self, text: str) -> bool:
        with _time_limit():
            return self._compiled.search(text, timeout=MAX_SECONDS) is not None

    def split(self, text: str) -> list[Any]:
        parts: list[Any] = []
        start = 0
        with _time_limit():
            for match in self._compiled.finditer(text, timeout=MAX_SECONDS):
                if match.end() > start and match.start() < len(text):
                    parts += [text[start : match.start()], *match.groups()]
                    start = match.end()
        return [*parts, text[start:]]

    def replace(self, text: str, replacement: str) -> str:
        pieces = _REFERENCE.split(replacement)
        size = 0

        def expand(match: Any) -> str:
            nonlocal size
            parts = []
            for at, piece in enumerate(pieces):
                parts.append(_group(match, piece) if at % 2 else piece)
                check_size(size := size + len(parts[-1]))
            return "".join(parts)

        with _time_limit():
            return self._compiled.sub(expand, text, self._count, timeout=MAX_SECONDS)


pattern = lru_cache(maxsize=256)(Pattern)


@contextmanager
def _time_limit() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise Fatal(f"a regular expression ran over the time limit of {MAX_SECONDS} seconds") from None


def _group(match: Any, reference: str) -> str:
    if reference == "$":
        return "$"
    try:
        name = 0 if reference == "&" else int(reference) if reference.isdigit() else reference[1:-1]
        return match[name] or ""
    except IndexError:
        return "$" + reference


def _translated(source: str, flags: str) -> str:
    if len(source) > MAX_LENGTH:
        raise Fault(f"the regular expression is over the limit of {MAX_LENGTH:,} characters")
    tokens = _TOKEN.findall(source)
    if _unrolled(tokens) > MAX_REPEATS:
        raise Fault(f"the regular expression repeats more than the limit of {MAX_REPEATS:,} times")
    table = _OUTSIDE | ({} if "m" in flags else {"$": r"\Z"})
    table |= {} if "s" in flags else {".": r"[^\n\r\u2028\u2029]"}
    return "".join(table.get(token) or _respelled(token) for token in tokens)


def _respelled(token: str) -> str:
    if token.startswith("\\u{"):
        return f"\\U{token[3:-1]:0>8}"
    if token.startswith("[") and len(token) > 1:
        return "[" + _CLASS_TOKEN.sub(lambda each: _IN_CLASS.get(each[0]) or _respelled(each[0]), token[1:])
    return token


def _unrolled(tokens: list[str]) -> int:
    """Count a pattern's tokens with each counted repeat written out, as compiling does with no time limit."""
    groups = [[0]]
    for token in tokens:
        if token == "(":
            groups.append([0])
        elif token == ")" and len(groups) > 1:
            inner = sum(groups.pop())
            groups[-1].append(inner)
        elif token.startswith("{") and len(token) > 1:
            groups[-1][-1] *= int(token[1:-1].partition(",")[0]) + 1
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))
