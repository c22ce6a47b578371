"""Tells what a workspace's own files wrote from what a caller sent, in URLs and in surfaces."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal
from urllib.parse import quote

from toolpane.automations.errors import Fault
from toolpane.automations.language.values import descendants
from toolpane.errors import ToolError

# The keys of a surface that count only where the workspace's own files write them.
PROTECTED_KEYS = ("on_action", "state", "answered_by")

# A key and a value written under it. Or, with a third part, JSON of the workspace's own in which to look
# for that key or, with `None`, for all three.
Written = tuple[str | None, Any, Any]

# The HTTP client's own limit.
MAX_CHARACTERS = 65_536

# Where a text is from or, for one that was joined, the length and the makeup of each part.
Source = Literal["template", "workspace", "outside"]
Makeup = Source | list[tuple[int, "Makeup"]]

_CHARACTER = r"(?:[\w.~!*'()+,-]|%[0-9A-Fa-f]{2})"
_ENCODED = re.compile(rf"(?=.*%){_CHARACTER}+", re.ASCII)
_PARAMETERS = re.compile(rf"{_CHARACTER}+={_CHARACTER}*(?:&{_CHARACTER}+={_CHARACTER}*)*", re.ASCII)
_IN_HOST = re.compile(r"\s*https?://[^/?#]*", re.IGNORECASE)
# What follows a user's name or password.
_TO_HOST = re.compile(r"[^/?#]*@")
_HOST = re.compile(r"[\w.:\[\]-]+")


class TextSources:
    """Notes how each text of a run was joined, so that a value put into a URL cannot change its structure.

    A URL is often put together some steps before its `fetch`, which encodes the pieces that the workspace did not
    write. Texts are known by identity, so a caller gains nothing by sending the same words as the workspace's.
    """

    def __init__(self, written: frozenset[int]) -> None:
        """Start from the id of each text in the workspace's files."""
        self._written = written
        # No text is kept alive, so its hash tells it from a later one at the same address.
        self._noted: dict[int, tuple[int, Makeup]] = {}

    def note(self, text: str, makeup: Makeup) -> None:
        if len(text) > 1:  # Python has one object for each single character, whoever wrote it.
            self._noted[id(text)] = hash(text), makeup

    def join(self, text: str, parts: Sequence[str], known: Iterable[Source | None]) -> None:
        makeup = [(len(part), source or self._makeup(part)) for part, source in zip(parts, known, strict=True) if part]
        self.note(text, makeup[0][1] if len(makeup) == 1 else makeup)

    def encoded(self, url: str, resolve: Callable[[str], str]) -> str:
        """Return the URL with a caller's pieces encoded. `resolve` fills in the references to secrets."""
        if len(url) > MAX_CHARACTERS:
            raise Fault(f"`url` is over the limit of {MAX_CHARACTERS:,} characters")
        makeup, done = self._makeup(url), ""
        base = makeup[0][0] if isinstance(makeup, list) and makeup[0][1] != "template" else None
        for start, end, source in _pieces(len(url), makeup):
            piece = resolve(url[start:end])
            done += _placed(piece, done, url[end:], start == base) if source == "outside" and done.strip() else piece
        return done

    def _makeup(self, text: str) -> Makeup:
        if (noted := self._noted.get(id(text))) and noted[0] == hash(text):
            return noted[1]
        return "workspace" if len(text) > 1 and id(text) in self._written else "outside"


def _pieces(length: int, makeup: Makeup) -> Iterator[tuple[int, int, Source]]:
    start, pending = 0, [(length, makeup)]
    while pending:
        length, makeup = pending.pop()
        if isinstance(makeup, list):
            pending += reversed(makeup)
        else:
            yield start, (start := start + length), makeup


def _placed(value: str, before: str, after: str, follows_base: bool) -> str:
    in_host = _IN_HOST.fullmatch(before)
    if value.startswith("/") and (in_host or follows_base) and before[-1].isalnum() and "?" not in before:
        return value
    if in_host and not _TO_HOST.match(after):
        extends = before[-1].isalnum() and ("." in value or after[:1] in ("", "/", "?", "#", ":"))
        if extends or not _HOST.fullmatch(value):
            raise Fault("a value in `url` would change the host; put a `/` before it, or give only a host's name")
        return value
    is_parameter = "?" in before and before[-1] in "?&" and after[:1] in ("", "&")
    if _ENCODED.fullmatch(value) or (is_parameter and _PARAMETERS.fullmatch(value)):
        return value
    return quote(value, safe="", errors="replace")


def drop_untrusted_keys(result: Any, written: list[Written]) -> Any:
    """Drop the protected keys of a result's surface, unless the workspace's files wrote their values.

    Otherwise a tool that shows a surface from its arguments would let a model choose what runs next, and who says so.
    """
    if type(result) is not dict or type(surface := result.get("__surface")) is not dict:
        return result
    keys = [key for key in PROTECTED_KEYS if key in surface]
    if not (foreign := [key for key in keys if surface[key] not in _values(key, written)]):
        return result
    # Dropping only some could leave an `on_action` without the `answered_by` that guards it.
    if foreign != keys:
        raise ToolError(f"The surface's `{foreign[0]}` must be written, whole, by the workspace's own files.")
    return result | {"__surface": {key: value for key, value in surface.items() if key not in PROTECTED_KEYS}}


def _values(key: str, written: list[Written]) -> Iterator[Any]:
    searched = set()
    for name, value, source in written:
        if source is None and name == key:
            yield value
        elif name in (key, None) and id(source) not in searched:
            searched.add(id(source))
            yield from (each[key] for each in descendants(source) if type(each) is dict and key in each)
