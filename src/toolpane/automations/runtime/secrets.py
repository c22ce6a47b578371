"""Tracks the secrets that a run has met, so that its trace and its errors can leave them out."""

import re
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, quote_plus

from toolpane.automations.language.values import MISSING, descendants, to_json, to_text

MASK = "[secret]"
# How `config` refers to one.
SETTING = re.compile(r"\{\{\s*secrets?\.([^{}\s]+)\s*\}\}")
# A message may cut a value short, so this much of its start is enough to know it by.
_START = 16
_REFERENCE = re.compile(r"\$secret:[0-9a-f]{32}")


class Secrets:
    def __init__(self) -> None:
        self.known: set[str] = set()
        # What functions such as `base64` have made of them.
        self._derived: set[str] = set()
        self._references: dict[str, Any] = {}

    def hide(self, value: Any) -> None:
        self.known.update(filter(None, texts_in(value)))

    def within(self, value: Any) -> list[str]:
        texts = texts_in(value) if self.known else []
        return [each for each in self.known | self._derived if any(each in text for text in texts)]

    def follow(self, operands: list[Any], result: Any) -> None:
        if not self.known or type(result) is not str or len(result) < 4 or self._is_in(result):
            return
        if any(type(each) is str and (each in self._derived or self._is_in(each)) for each in operands):
            self._derived.add(result)

    def masking(self) -> Callable[[Any], Any]:
        """Return a function that masks every secret in a value."""
        if not self.known:
            return lambda value: value
        forms = {form for each in self.known for form in _spellings(each)} | self._derived
        whole = [re.escape(form) for form in sorted(forms, key=len, reverse=True)]
        cut = [re.escape(each[:_START]) + r"[^\s`'\"]*" for each in self.known if len(each) > _START]
        pattern = re.compile("|".join([*whole, *cut]))
        return lambda value: _mapped(value, lambda text: pattern.sub(MASK, text), keys=True)

    def refer(self, value: Any) -> str:
        """Return a reference to a secret. It is random and known only here, so no argument can name a secret."""
        self.hide(value)
        self._references[reference := f"$secret:{uuid.uuid4().hex}"] = value
        return reference

    def resolve(self, value: Any) -> Any:
        if not self._references:
            return value
        return filled(value, _REFERENCE, lambda found: self._references.get(found[0], found[0]))

    def _is_in(self, text: str) -> bool:
        return any(each in text for each in self.known)


def secret_settings(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key != "mcpTools" and names_in(value)}


def names_in(setting: Any) -> set[str]:
    return {name for text in texts_in(setting) for name in SETTING.findall(text)}


def filled(value: Any, hole: re.Pattern[str], find: Callable[[re.Match[str]], Any]) -> Any:
    """Fill the holes in every text of a value. Text that is one hole keeps the type of what fills it."""

    def fill(text: str) -> Any:
        whole = hole.fullmatch(text)
        return find(whole) if whole else hole.sub(lambda found: to_text(find(found)), text)

    return _mapped(value, fill, keys=False)


def _spellings(text: str) -> list[str]:
    plain = text.encode(errors="replace").decode()
    return [text, to_json(plain)[1:-1], repr(text)[1:-1], quote(plain, safe=""), quote_plus(plain)]


def _mapped(value: Any, change: Callable[[str], Any], *, keys: bool) -> Any:
    if type(value) is dict:
        items = {change(key) if keys else key: _mapped(item, change, keys=keys) for key, item in value.items()}
        return {key: item for key, item in items.items() if item is not MISSING}
    if type(value) is list:
        return [None if (each := _mapped(item, change, keys=keys)) is MISSING else each for item in value]
    return change(value) if type(value) is str else value


def texts_in(value: Any) -> list[str]:
    return [each for each in descendants(value) if type(each) is str]
