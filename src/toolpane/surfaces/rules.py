"""The rules for one value: a text's format, a number's limits, and the schema of a JSON box."""

import re
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction
from typing import Any

from toolpane.surfaces.bindings import read, steps
from toolpane.surfaces.patterns import MAX_COMPILED_BYTES
from toolpane.surfaces.values import exact, line, words

_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_MOMENT = rf"\d{{4}}-\d\d-\d\dT{_CLOCK}"
# What the input of each type accepts, and how to say so.
_FORMATS: dict[str, tuple[str, Any, str]] = {
    "email": (r"[^@\s]+@[^@\s]+", str, "an email address"),
    "url": (r"[A-Za-z][A-Za-z0-9+.-]*:.+", str, "a full URL"),
    "date": (r"\d{4}-\d\d-\d\d", date.fromisoformat, "a date, as YYYY-MM-DD"),
    "time": (_CLOCK, time.fromisoformat, "a time, as HH:MM"),
    "datetime-local": (_MOMENT, datetime.fromisoformat, "a time, as YYYY-MM-DDTHH:MM"),
    "datetime": (
        rf"{_MOMENT}(Z|[-+]\d\d:\d\d)",
        datetime.fromisoformat,
        "a time with its offset, as YYYY-MM-DDTHH:MM:SS+HH:MM",
    ),
}


def format_fault(text: str, field_type: str) -> str | None:
    """Why the text is not what a TextField of this type gives."""
    if field_type not in _FORMATS:
        return None
    pattern, parse, description = _FORMATS[field_type]
    try:
        parse(text)
    except ValueError:
        return f"must be {description}"
    return None if re.fullmatch(pattern, text) else f"must be {description}"


def range_fault(value: Decimal, low: float | None, high: float | None, step: float | None) -> str | None:
    """Which of its minimum, maximum and step a number breaks."""
    least, most, unit = exact(low), exact(high), exact(step)
    if least is not None and value < least:
        return f"must be at least {words(low)}"
    if most is not None and value > most:
        return f"must be at most {words(high)}"
    if unit:
        count = (Fraction(value) - Fraction(least or 0)) / Fraction(unit)
        # A step such as a third is itself rounded.
        if abs(count - round(count)) > (0 if Fraction(unit).denominator == 1 else 1e-7):
            return f"must go in steps of {words(step)}" + (f" from {words(low)}" if low else "")
    return None


def is_secret(schema: dict[str, Any]) -> bool:
    """Whether a JSON Schema marks its value as a secret."""
    return schema.get("format") == "password" or schema.get("writeOnly") is True


def holds_secret(schema: Any) -> bool:
    """Whether a JSON Schema marks any part of its value as a secret. A definition counts only where it is used."""
    waiting, followed = [schema], set()
    for part in waiting:
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            if is_secret(part):
                return True
            waiting += (item for key, item in part.items() if part is not schema or key not in ("$defs", "definitions"))
            if isinstance(ref := part.get("$ref"), str) and ref not in followed:
                followed.add(ref)
                waiting.append(read(schema, steps(ref.removeprefix("#")) or ()))
    return False


def schema_fault(value: Any, schema: Any) -> str | None:
    """Where a value breaks a JSON Schema. A schema that cannot be used blocks nobody."""
    import jsonschema_rs  # `import toolpane` need not wait for it

    patterns = jsonschema_rs.RegexOptions(size_limit=MAX_COMPILED_BYTES)
    try:
        validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=False, pattern_options=patterns)
        error = next(validator.iter_errors(value), None)
    except ValueError:
        return None
    if error is None:
        return None
    where = line(".".join(map(str, error.instance_path)))
    return f"does not fit{where and f' at {where}'}: {line(error.message, 200)}"
