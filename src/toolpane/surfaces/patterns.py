"""The `pattern` of a text input. A model may have chosen it, so its cost is bounded."""

import time

from toolpane.surfaces.values import line

MAX_LENGTH = 1_000
MAX_COMPILED_BYTES = 300_000
MAX_TEXT = 5_000
MAX_SECONDS = 0.25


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


class Patterns:
    """The checks of one answer, which share a time limit."""

    def __init__(self) -> None:
        self._spent = 0.0

    def fault(self, pattern: str, text: str) -> str | None:
        if len(text) > MAX_TEXT:
            return f"must be at most {MAX_TEXT:,} characters"
        if self._spent > MAX_SECONDS:
            return "cannot be checked, since this surface's patterns take too long"
        # Loaded before the clock starts, and only by a surface that has a pattern.
        from pydantic_core import SchemaError, SchemaValidator, core_schema

        started = time.thread_time()
        try:
            # Read as pydantic reads it, so that a form and its model agree on what a letter or a digit is.
            fits = not is_usable(pattern) or SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python(
                text
            )
        except SchemaError:
            fits = True
        self._spent += time.thread_time() - started
        return None if fits else f"must match the pattern `{line(pattern)}`"
