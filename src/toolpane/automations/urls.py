"""Keeps a value that is put into a URL from changing the URL's structure.

A URL is often put together some steps before its `fetch`. So a run notes how each of its texts was joined, and
`fetch` encodes the pieces that the workspace did not write. Texts are known by identity, so a caller gains nothing
by sending the same words as the workspace's.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal
from urllib.parse import quote

from toolpane.automations.errors import Fault

# The HTTP client's own limit.
MAX_CHARACTERS = 65_536

# Where a text is from or, for one that was joined, the length and the makeup of each part.
Source = Literal["template", "workspace", "outside"]
Makeup = Source | list[tuple[int, "Makeup"]]

_CHARACTER = r"(?:[\w.~!*'()+,-]|%[0-9A-Fa-f]{2})"
_ENCODED = re.compile(rf"(?=.*%){_CHARACTER}++", re.ASCII)
_PARAMETERS = re.compile(rf"{_CHARACTER}++={_CHARACTER}*+(?:&{_CHARACTER}++={_CHARACTER}*+)*+", re.ASCII)
_IN_HOST = re.compile(r"\s*https?://[^/?#]*", re.IGNORECASE)
# What follows a user's name or password.
_TO_HOST = re.compile(r"[^/?#]*@")
_HOST = re.compile(r"[\w.:\[\]-]+")


class Texts:
    def __init__(self, written: frozenset[int]) -> None:
        """`written` has the id of each text in the workspace's files."""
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
        """`resolve` fills in the references to secrets."""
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
