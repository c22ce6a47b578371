"""The `pattern` of a text input. A model may have chosen it, so its cost is bounded."""

import re
import time
from collections.abc import Callable
from functools import lru_cache

from toolpane.surfaces.values import line

MAX_LENGTH = 1_000
MAX_COMPILED_BYTES = 300_000
MAX_TEXT = 5_000
MAX_SECONDS = 0.25
MISMATCH = "must match the pattern"

# An escape, a class or a plain character, and the least number of times that it comes.
_ATOM = re.compile(r"(\\.|\[[^\]]+\]|[^\\\[\](){}|*+?^$])(?:\{(\d{1,2})(?:,\d*)?\}|([*+?]))?")


def is_usable(pattern: str) -> bool:
    """Whether it is small and matches in linear time, which rules out lookaround and backreferences."""
    import jsonschema_rs  # `import toolpane` need not wait for it

    if len(pattern) > MAX_LENGTH:
        return False
    # Pydantic has the same engine, but no way to limit a pattern's size.
    options = jsonschema_rs.RegexOptions(size_limit=MAX_COMPILED_BYTES)
    try:
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=64)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Reads a pattern as pydantic does, so that a form and its model agree on what a letter or a digit is."""
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        if is_usable(pattern):
            return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        pass
    return lambda _: True


def example_of(pattern: str) -> str | None:
    """A text that fits a simple pattern, such as `CC-111` for `^CC-\\d{3}$`. A person reads that more easily."""

    def sample(atom: re.Match[str]) -> str:
        what, times = atom[1], int(atom[2] or (3 if atom[3] == "+" else 1))
        if what[0] == "[" or what in (".", r"\d", r"\w", r"\s", r"\S"):
            what = next(filter(_matcher(what), "aA1 -"), "")
        return what.removeprefix("\\") * times

    if len(pattern) > 100 or not is_usable(pattern) or _ATOM.sub("", pattern).strip("^$"):
        return None
    text = "".join(map(sample, _ATOM.finditer(pattern)))
    return text if _matcher(pattern)(text) else None


class Patterns:
    """The pattern checks of one answer, which share a time limit."""

    def __init__(self) -> None:
        self._spent = 0.0

    def fault(self, pattern: str, text: str) -> str | None:
        if len(text) > MAX_TEXT:
            return f"must be at most {MAX_TEXT:,} characters"
        if self._spent > MAX_SECONDS:
            return "cannot be checked, since this surface's patterns take too long"
        # Loaded before the clock starts, and only by a surface that has a pattern.
        import pydantic_core  # noqa: F401

        started = time.thread_time()
        fits = _matcher(pattern)(text)
        self._spent += time.thread_time() - started
        return None if fits else f"{MISMATCH} `{line(pattern)}`"
