"""The functions that expressions can call."""

import base64
import json
import math
import random
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote_plus, urlsplit

from toolpane.automations.errors import Fault
from toolpane.automations.language import values
from toolpane.automations.language.dates import date
from toolpane.automations.language.operators import fits
from toolpane.automations.language.regexes import Pattern, pattern
from toolpane.automations.language.values import ITEM_SIZE, MISSING, NUMBERS, absent, member, to_number, to_text

_MAX_JSON_STARTS = 50
_OPENING = re.compile(r"[\[{]")
_LEADING_INTEGER = re.compile(r"\s*([-+]?[0-9]+)")
_UNSAFE = re.compile("[&<>\"'\U00010000-\U0010ffff]")


def _rounding(to_whole: Callable[[float], int]) -> Callable[..., Any]:
    def rounded(value: Any, digits: Any = 0) -> Any:
        scale = 10.0 ** max(-300, min(300, _whole(digits)))
        scaled = to_number(value) * scale
        return values.tidy(to_whole(scaled) / scale if math.isfinite(scaled) else to_number(value))

    return rounded


def _half_up(number: float) -> int:
    below = math.floor(number)
    return below + (number - below >= 0.5)


def _whole(value: Any) -> int:
    number = to_number(value)
    return 0 if math.isnan(number) else int(max(-1e15, min(1e15, number)))


def _extreme(pick: Callable[..., float], of_nothing: float) -> Callable[..., Any]:
    def extreme(*operands: Any) -> Any:
        numbers = [to_number(item) for each in operands for item in (each if type(each) is list else [each])]
        return math.nan if any(map(math.isnan, numbers)) else values.tidy(pick(numbers, default=of_nothing))

    return extreme


def _rand(low: Any = MISSING, high: Any = MISSING) -> Any:
    if absent(low) and absent(high):
        return random.random()
    return random.randint(*sorted([_whole(low), _whole(high)]))


def _number(value: Any) -> Any:
    found = _LEADING_INTEGER.match(to_text(value))
    return values.tidy(float(found[1])) if found else math.nan


def _slice(value: Any, start: Any = 0, end: Any = MISSING) -> Any:
    first, last = _whole(start), None if end is MISSING else _whole(end)
    if type(value) is str:
        return values.utf16(value)[first * 2 : last and last * 2].decode("utf-16-be", "ignore")
    return values.of_type(value, list, "`slice` takes a list")[first:last]


def _truncate(value: Any, length: Any = MISSING, ending: Any = MISSING) -> str:
    text = to_text(value)
    kept: str = _slice(text, 0, 100 if absent(length) else max(0, _whole(length)))
    return text if kept == text else kept + ("..." if absent(ending) else to_text(ending))


def _split(value: Any, separator: Any = MISSING) -> list[Any]:
    if absent(value):
        return []
    text = to_text(value)
    if isinstance(separator, Pattern):
        return separator.split(text)
    if absent(separator):
        return [text]
    separator = to_text(separator)
    values.check_size(text.count(separator) * ITEM_SIZE)
    return text.split(separator) if separator else list(text)


def _join(items: Any, separator: Any = MISSING) -> str:
    return values.join(
        values.of_type(items, list, "`join` takes a list"), "," if separator is MISSING else to_text(separator)
    )


def _replace(value: Any, old: Any, new: Any) -> str:
    if isinstance(old, Pattern):
        return old.replace(to_text(value), to_text(new))
    return to_text(value) if absent(old) else to_text(value).replace(to_text(old), to_text(new), 1)


def _json(value: Any) -> Any:
    if type(value) is str:
        return values.from_json(value)
    return MISSING if value is MISSING else values.to_json(value)


def _unsafe_json(value: Any) -> Any:
    if type(value) is not str:
        return _json(value)
    with suppress(Fault):
        return values.from_json(value)
    position = 0
    for _ in range(_MAX_JSON_STARTS):
        if not (opening := _OPENING.search(value, position)):
            break
        try:
            return values.from_json(value[opening.start() : json.JSONDecoder().raw_decode(value, opening.start())[1]])
        except (ValueError, Fault, RecursionError) as error:
            # Going on from where it broke keeps a part of a broken object from passing for the whole.
            position = max(opening.end(), getattr(error, "pos", 0))
    return MISSING


def _sanitize(value: Any) -> str:
    return _UNSAFE.sub(lambda found: f"&#{ord(found[0])};" if found[0].isascii() else "", to_text(value))


def _base64(value: Any) -> str:
    is_buffer = member(value, "type") == "Buffer" and type(value.get("data")) is list
    data = bytes(_whole(each) % 256 for each in value["data"]) if is_buffer else to_text(value).encode()
    return base64.b64encode(data).decode()


def _deep_merge(base: Any, extra: Any, options: Any = MISSING) -> Any:
    values.size_of([base, extra])
    return values.merged(base, extra, join_text=values.truthy(member(options, "concatStrings")))


def _json_match(value: Any, query: Any) -> bool:
    values.size_of([value, query])
    return fits(value, query)


def _search_params(value: Any) -> dict[str, Any]:
    if type(value) is dict:
        pairs = [(key, _join(item) if type(item) is list else to_text(item)) for key, item in value.items()]
    else:
        pairs = parse_qsl(to_text(value).removeprefix("?"), keep_blank_values=True)
    query = "&".join("=".join(quote_plus(part, "*").replace("~", "%7E") for part in pair) for pair in pairs)
    return {"asJSON": dict(pairs), "asString": query}


def _url(value: Any) -> dict[str, Any]:
    from pydantic_core import Url  # it follows the same standard as JavaScript's

    try:
        url = Url(to_text(value))
    except ValueError:
        raise Fault("`URL` takes a whole address, like `https://example.com/path`") from None
    # `url.port` fills in a scheme's default, which JavaScript leaves out.
    host = urlsplit(str(url)).netloc.rpartition("@")[2]
    return {
        "href": str(url),
        "origin": f"{url.scheme}://{host}" if url.scheme in ("http", "https", "ws", "wss", "ftp") else "null",
        "protocol": f"{url.scheme}:",
        "username": url.username or "",
        "password": url.password or "",
        "host": host,
        "hostname": url.host or "",
        "port": host.removeprefix(url.host or "").lstrip(":"),
        "pathname": url.path or "",
        "search": f"?{url.query}" if url.query else "",
        "searchParams": _search_params(f"?{url.query or ''}")["asJSON"],
        "hash": f"#{url.fragment}" if url.fragment else "",
    }


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "isArray": lambda value: type(value) is list,
    "isObject": lambda value: type(value) is dict,
    "isString": lambda value: type(value) is str,
    "isNumber": lambda value: type(value) in NUMBERS,
    "regex": lambda value, flags="": (
        value if isinstance(value, Pattern) or absent(value) else pattern(to_text(value), to_text(flags))
    ),
    "jsonmatch": _json_match,
    "deepmerge": _deep_merge,
    "date": date,
    "rand": _rand,
    "number": _number,
    "round": _rounding(_half_up),
    "floor": _rounding(math.floor),
    "ceil": _rounding(math.ceil),
    "min": _extreme(min, math.inf),
    "max": _extreme(max, -math.inf),
    "lower": lambda value: to_text(value).lower(),
    "upper": lambda value: to_text(value).upper(),
    "truncate": _truncate,
    "json": _json,
    "unsafejson": _unsafe_json,
    "split": _split,
    "join": _join,
    "replace": _replace,
    "slice": _slice,
    "sanitize": _sanitize,
    "base64": _base64,
    "uuid": lambda: uuid.uuid4().hex,
    "URLSearchParams": _search_params,
    "URL": _url,
}
# Their results cannot be known before a run.
UNSTEADY = frozenset({"date", "rand", "uuid"})
