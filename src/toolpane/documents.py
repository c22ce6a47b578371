"""YAML files read as JSON values that remember their lines.

Scalars follow the YAML 1.2 core schema, so `on`, `No`, `12:30` and `2026-04-15` stay strings.
"""

import math
import re
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from toolpane.problems import Place, Report

MAX_BYTES = 2_000_000
MAX_DEPTH = 100
MAX_VALUES = 500_000
MAX_TEXT = 20_000_000

_TAG = "tag:yaml.org,2002:"
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_PREFIXED = re.compile(r"0o[0-7]{1,300}|0x[0-9a-fA-F]{1,200}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_HINTS = {
    "found character '\\t'": "indent with spaces, not tabs",
    "found character '`'": "remove a Markdown fence, or quote the value",
    "mapping values are not allowed": "check the indentation, and quote a value that holds `: `",
    "expected a single document": "remove the second `---`",
}


class Mapping(dict[str, Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, Place] = {}

    def at(self, key: str) -> Place:
        """Where the key is, or where the mapping is if it lacks the key."""
        return self.places.get(key, self.place)


class Sequence(list[Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: list[Place] = []

    def at(self, index: int) -> Place:
        return self.places[index]


def read_mapping(folder: Path, file: str, report: Report) -> Mapping | None:
    """Read a file that holds one mapping, or report why it cannot be read."""
    path = folder / file
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _Unreadable(1, f"the file is over the limit of {MAX_BYTES:,} bytes")
        root = _compose(path.read_bytes())
        _measure(root, 0, {})
        document = _Reader(file, report).value(root, 0)
    except _Unreadable as error:
        report.error(Place(file, error.line), error.message)
    except OSError as error:
        report.error(Place(file), f"cannot be read: {error.strerror}")
    else:
        if isinstance(document, Mapping):
            return document
        report.error(Place(file), "expected `key: value` lines at the top of the file")
    return None


def plain(value: Any) -> Any:
    """A copy made of ordinary dicts and lists."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


class _Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line = line
        self.message = message


def _compose(source: bytes) -> Node:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        with warnings.catch_warnings(action="ignore"):  # YAML 1.2 allows an anchor's name to be reused
            node: Node | None = yaml.compose(source)
    except MaxDepthExceededError as error:
        raise _Unreadable(error.problem_mark.line + 1, f"nested deeper than {MAX_DEPTH} levels") from None
    except MarkedYAMLError as error:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if error.context_mark and error.context_mark.line != error.problem_mark.line:
            cause += f" (it starts on line {error.context_mark.line + 1})"
        hint = next((f"; {fix}" for sign, fix in _HINTS.items() if sign in cause), "")
        if (at := source.find(":\xa0".encode())) >= 0:
            line = source.count(b"\n", 0, at) + 1
            hint = f"; line {line} has a no-break space after its `:`, so retype that space"
        raise _Unreadable(error.problem_mark.line + 1, f"not valid YAML: {cause}{hint}") from None
    except YAMLError as error:
        raise _Unreadable(1, f"not readable text ({str(error).splitlines()[0]}); save it as UTF-8") from None
    except (AssertionError, OverflowError, ValueError):  # how the parser meets `%YAML 1.9` and `"\UFFFFFFFF"`
        raise _Unreadable(
            1, "not valid YAML: it has an unknown `%YAML` version, or an escape that is no character"
        ) from None
    if node is None:
        raise _Unreadable(1, "the file is empty")
    return node


def _measure(node: Node, depth: int, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """The values and characters that a node expands to. Each is measured once, so an alias bomb costs nothing."""
    if isinstance(node, ScalarNode):
        return 1, len(node.value)
    if id(node) not in known:
        _check_depth(node, depth)
        children = chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value
        sizes = [_measure(child, depth + 1, known) for child in children]
        values, text = known[id(node)] = 1 + sum(size[0] for size in sizes), sum(size[1] for size in sizes)
        if values > MAX_VALUES or text > MAX_TEXT:
            limit = f"{MAX_VALUES:,} values or {MAX_TEXT:,} characters"
            raise _Unreadable(_line(node), f"with its aliases expanded, the file is over the limit of {limit}")
    return known[id(node)]


def _check_depth(node: Node, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _Unreadable(_line(node), f"nested deeper than {MAX_DEPTH} levels; does an alias contain itself?")


def _line(node: Node) -> int:
    line: int = node.start_mark.line
    return line + 1


class _Reader:
    """Expands each alias into a copy."""

    def __init__(self, file: str, report: Report) -> None:
        self._file = file
        self._report = report

    def value(self, node: Node, depth: int) -> Any:
        _check_depth(node, depth)
        if not str(node.tag).startswith(_TAG):
            raise _Unreadable(_line(node), "a value that starts with `!` is a YAML tag; put it in quotes")
        if isinstance(node, MappingNode):
            return self._mapping(node, depth + 1)
        if isinstance(node, SequenceNode):
            items = Sequence(self._place(node))
            items.extend(self.value(item, depth + 1) for item in node.value)
            items.places.extend(map(self._place, node.value))
            return items
        return _scalar(node)

    def _mapping(self, node: MappingNode, depth: int) -> Mapping:
        mapping = Mapping(self._place(node))
        written: set[str] = set()
        for key, item in node.value:
            place = self._place(key)
            if not isinstance(key, ScalarNode):
                raise _Unreadable(place.line, "a key must be text; put `{{...}}` in quotes")
            if not key.style and key.value.startswith("\xa0"):
                raise _Unreadable(place.line, "indented with no-break spaces, as text from a web page is; retype them")
            if key.tag == _TAG + "merge":
                _merge(mapping, self.value(item, depth), place)
                continue
            if (name := _text(key)) in written:
                self._report.error(place, f"`{name}` is already on line {mapping.at(name).line}; keep one of them")
            written.add(name)
            mapping[name] = self.value(item, depth)
            mapping.places[name] = place
        return mapping

    def _place(self, node: Node) -> Place:
        return Place(self._file, _line(node))


def _merge(mapping: Mapping, sources: Any, place: Place) -> None:
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, Mapping):
            raise _Unreadable(place.line, "`<<` takes a mapping or a list of mappings")
        for key, value in source.items():
            mapping.setdefault(key, value)
            mapping.places.setdefault(key, source.at(key))


def _scalar(node: Node) -> Any:
    text: str = node.value
    kind = str(node.tag).removeprefix(_TAG)
    if kind == "null":
        return None
    if kind == "bool" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if kind in ("int", "float"):
        if _INTEGER.fullmatch(text):
            return int(text)
        if _PREFIXED.fullmatch(text):
            return int(text, 0)
        if _FLOAT.fullmatch(text) and math.isfinite(number := float(text)):
            return number
    return _text(node)


def _text(node: Node) -> str:
    text: str = node.value
    # JSON's way to escape an emoji is a pair of surrogates, which the parser leaves apart.
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
