"""An author's mistakes in a surface. None of them stops it from being drawn."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from typing import Any, get_args

from msgspec import Struct

from toolpane.problems import did_you_mean
from toolpane.surfaces.bindings import is_binding, member, pointer, resolve, steps
from toolpane.surfaces.catalog import CATALOG_ID
from toolpane.surfaces.inputs import Input, inputs
from toolpane.surfaces.patterns import is_usable
from toolpane.surfaces.props import CATALOG, FLAG, IDS, TEXT, ColumnFormat, Kind
from toolpane.surfaces.schema import ANSWERED_BY, KEYS
from toolpane.surfaces.tree import MAX_COMPONENTS, Node, Tree
from toolpane.surfaces.values import flag, items, line, name

MAX_FLAWS = 100

Path = tuple[str | int, ...]

_FORMATS = get_args(ColumnFormat)
_ABSENT = object()
_ONE_SLASH = re.compile(r"/(?![/\\])")
_UNSAFE_SOURCE = re.compile(r"(?!https?:)[a-z][a-z0-9+.-]*:|[/\\]{2}", re.IGNORECASE)
_SPELLINGS = {
    kind: {key: prop for prop in each.props.values() for key in (prop.name, prop.alias) if key}
    for kind, each in CATALOG.items()
}


class Flaw(Struct, frozen=True):
    """One mistake of an author, and where it is."""

    # From the surface down to the value at fault, or to the mapping that lacks one.
    path: Path
    message: str


def flaws(surface: Any, *, unknown: Callable[[Any], bool] = lambda _: False) -> list[Flaw]:
    """Returns a surface's first hundred flaws.

    `unknown` marks values, such as templates, that only exist at run time.
    """
    if unknown(surface):
        return []
    if not isinstance(surface, dict):
        return [Flaw((), "a surface must be a mapping with `components`")]
    return list(islice(_Review(surface, unknown).flaws(), MAX_FLAWS))


class _Review:
    """The search of one surface for flaws."""

    def __init__(self, surface: dict[str, Any], unknown: Callable[[Any], bool]) -> None:
        self.surface, self.unknown = surface, unknown
        self.tree = Tree(surface)
        self.inputs = inputs(self.tree)
        self.written = {field.path for field in self.inputs.values()}
        self.entries = items(surface.get("components"))[:MAX_COMPONENTS]
        # With a component that is only known at run time, nothing can be said to be missing.
        self.complete = not unknown(surface.get("components")) and not any(
            unknown(each) or (isinstance(each, dict) and any(unknown(each.get(key)) for key in ("id", "component")))
            for each in self.entries
        )
        self.placed: set[Node] = set()
        self.seen_lists: set[tuple[int, str]] = set()

    def flaws(self) -> Iterator[Flaw]:
        yield from self._keys()
        yield from self._waiting()
        yield from self._entries()
        for node in self.tree.nodes:
            at = ("components", node.index)
            yield from self._children(node, at)
            if node.kind:
                yield from self._props(node, at)
                yield from self._purpose(node, at)
                yield from self._classes(node, at)

    def _keys(self) -> Iterator[Flaw]:
        if "components" not in self.surface:
            yield Flaw((), "the surface has no `components`")
        for key, value in self.surface.items():
            if key not in KEYS:
                yield Flaw((key,), f"a surface has no key `{line(key)}`{_hint(key, KEYS)}")
            elif value is not None and not self.unknown(value) and (fault := _key_fault(key, value)):
                yield Flaw((key,), f"`{key}` must be {fault}")

    def _waiting(self) -> Iterator[Flaw]:
        surface, nodes = self.surface, self.tree.nodes
        if self.unknown(surface.get("wait_for_action")):
            return
        actors = [node for node in nodes if node.kind in ("Button", "Loader") and "action" in node.json]
        if not flag(surface.get("wait_for_action")):
            fix = "add `wait_for_action: true` to the surface"
            if idle := next((node for node in nodes if node.kind == "Button"), None) or next(iter(actors), None):
                yield Flaw(("components", idle.index), f"this {idle.kind} will do nothing; {fix}")
            for key in ("on_action", "state", "answered_by"):
                if surface.get(key) is not None:
                    yield Flaw((key,), f"`{key}` has no effect on a surface that does not wait; {fix}")
            return
        if self.complete and not actors:
            yield Flaw(("wait_for_action",), "nothing can answer this surface; add a Button with an `action`")
        if surface.get("state") is not None and not surface.get("on_action"):
            yield Flaw(("state",), "only `on_action` gets `state`; add it, or remove `state`")
        if surface.get("send_data_model") is None and any(field.path for field in self.inputs.values()):
            yield Flaw(("wait_for_action",), "the inputs' values will not be sent; add `send_data_model: true`")

    def _entries(self) -> Iterator[Flaw]:
        for index, json in enumerate(self.entries):
            at = ("components", index)
            if self.unknown(json):
                continue
            if not isinstance(json, dict):
                yield Flaw(at, "a component must be a mapping with `id` and `component`")
                continue
            id, kind = json.get("id"), json.get("component")
            if not self.unknown(id):
                if (text := name(id)) is None:
                    yield Flaw(at, "this component needs an `id`")
                elif self.tree.by_id[text].index != index:
                    yield Flaw((*at, "id"), f"the id `{line(id)}` is taken, so this is not drawn; rename it")
            if kind is None:
                yield Flaw(at, "say what this is with `component`, such as `component: Text`")
            elif not self.unknown(kind) and not (isinstance(kind, str) and kind in CATALOG):
                yield Flaw((*at, "component"), f"there is no component `{line(kind)}`{_hint(kind, CATALOG)}")

    def _children(self, node: Node, at: Path) -> Iterator[Flaw]:
        lists = [((*at, "children"), node.json.get("children"))]
        if node.kind == "Tabs":
            tabs = enumerate(items(node.json.get("tabs")))
            lists[:0] = [((*at, "tabs", index, "children"), member(tab, "children")) for index, tab in tabs]
        if node.children and node.kind and not CATALOG[node.kind].is_container:
            yield Flaw((*at, "children"), f"`{node.kind}` is not a container; put both in a Row or a Column")
        own = set(node.children)
        for where, listed in lists:
            yield from self._value(where, "`children`", listed, IDS)
            for index, id in enumerate(items(listed)):
                if not self.unknown(id) and (text := name(id)) and (fault := self._child(node, own, text)):
                    yield Flaw((*where, index), fault)

    def _child(self, parent: Node, own: set[Node], id: str) -> str | None:
        child = self.tree.by_id.get(id)
        if child is None:
            return f"no component has the id `{line(id)}`{_hint(id, self.tree.by_id)}" if self.complete else None
        if child.start <= parent.start < child.end:
            return f"`{line(id)}` would contain itself; remove it from this list"
        if child not in own or child in self.placed:
            return f"`{line(id)}` is listed twice and drawn once; give each place its own component"
        self.placed.add(child)
        return None

    def _props(self, node: Node, at: Path) -> Iterator[Flaw]:
        known = _SPELLINGS[node.kind]
        for key, value in node.json.items():
            if key in ("id", "component", "children"):
                continue
            if key in known or (node.is_tabbed and key in ("title", "label")):
                yield from self._value((*at, key), f"`{key}`", value, known[key].kind if key in known else TEXT)
            else:
                yield Flaw((*at, key), f"`{node.kind}` has no prop `{line(key)}`{_hint(key, known)}")

    def _value(self, at: Path, what: str, value: Any, kind: Kind) -> Iterator[Flaw]:
        if value is None or self.unknown(value):
            return
        if kind.bindable and isinstance(value, dict) and "path" in value:
            yield from self._binding(at, what, value, kind)
        elif not kind.is_list or not isinstance(value, list):
            if kind.is_list or not kind.fits(value):
                yield Flaw(at, f"{what} must be {kind.description}{_hint(value, kind.choices)}")
        elif (id(value), kind.description) not in self.seen_lists:
            self.seen_lists.add((id(value), kind.description))
            wrong = (index for index, item in enumerate(value) if not (self.unknown(item) or kind.fits(item)))
            if (index := next(wrong, None)) is not None:
                yield Flaw(at, f"{what} must be {kind.description}, and item {index + 1} does not fit")

    def _binding(self, at: Path, what: str, binding: dict[str, Any], kind: Kind) -> Iterator[Flaw]:
        if self.unknown(binding["path"]):
            return
        text = line(binding["path"])
        path = steps(binding["path"]) if is_binding(binding) else None
        if path is None:
            fix = "" if text.startswith("/") else f"; did you mean `/{text.replace('.', '/')}`?"
            yield Flaw((*at, "path"), f"`{text}` is not a JSON Pointer{fix}")
            return
        value = self.surface.get("data_model")
        for depth, step in enumerate(path):
            if self.unknown(value) or path[0].startswith("__loader_"):
                return
            parent, value = value, member(value, step, _ABSENT)
            if value is _ABSENT:
                if "default" not in binding and path not in self.written:
                    hint = _hint(step, parent if isinstance(parent, dict) else ())
                    yield Flaw((*at, "path"), f"`data_model` has no `{line(pointer(path[: depth + 1]))}`{hint}")
                return
        if not (isinstance(value, dict) and "path" in value):
            yield from self._value(at, f"{what}, bound to `{text}`,", value, kind)

    def _purpose(self, node: Node, at: Path) -> Iterator[Flaw]:
        """What a component needs in order to do its job."""
        json, model = node.json, self.tree.model
        field = self.inputs.get(node)
        for prop in CATALOG[node.kind].props.values():
            given = prop.name in json or prop.alias in json
            if prop.needed and not given and not (field and field.node.value_prop == prop.name):
                yield Flaw(at, f"`{node.kind}` needs `{prop.name}`")
        for inner in islice(field.walk(model, with_blank_rows=True), 1, MAX_COMPONENTS) if field else ():
            for key in inner.node.json.keys() - _SPELLINGS[inner.node.kind].keys() - {"component", "key"}:
                yield Flaw(at, f"the `{inner.node.kind}` inside has no prop `{line(key)}`")
        for column in items(json.get("columns")) if node.kind == "DataTable" else ():
            if not self.unknown(given := member(column, "format")) and given not in (None, *_FORMATS):
                yield Flaw((*at, "columns"), f"a column's `format` must be one of {', '.join(_FORMATS)}")
        if field and (fault := self._unbound(field)):
            yield Flaw(at, fault)
        if field and self._text(json.get("pattern"), model) and not is_usable(str(resolve(json["pattern"], model))):
            why = "it must be a short, valid regular expression with no lookaround or backreference"
            yield Flaw((*at, "pattern"), f"this `pattern` is not checked; {why}")
        if node.kind in ("Image", "Avatar") and _UNSAFE_SOURCE.match(self._text(json.get("src"), model)):
            yield Flaw((*at, "src"), "this `src` is blocked; use an http(s) URL or a relative one")
        if node.kind == "Loader":
            if (poll := self._text(json.get("poll"), model)) and not _ONE_SLASH.match(poll):
                yield Flaw((*at, "poll"), "`poll` must be a path with one leading slash, such as `/tools/status`")
            timed = json.get("poll") is not None or json.get("timeout") is not None
            if timed != (json.get("action") is not None):
                yield Flaw(at, "a Loader fires only if it has an `action`, and `timeout` or `poll`")

    def _classes(self, node: Node, at: Path) -> Iterator[Flaw]:
        written = resolve(node.json.get("className"), self.tree.model)
        if isinstance(written, str) and not self.unknown(written):
            lacking = [each for each in dict.fromkeys(written.split()) if each not in _utilities()]
            if lacking:
                why = "it takes only the Tailwind utilities listed in Toolpane's browser/surface/tailwind/list.css"
                yield Flaw((*at, "className"), f"`className` has no `{line(' '.join(lacking))}`; {why}")

    def _unbound(self, field: Input) -> str | None:
        value = field.node.written(field.node.value_prop)
        if self.unknown(value) or (isinstance(value, dict) and value.get("path") not in (None, "")):
            return None
        if self.surface.get("wait_for_action") in (None, False) or field.node.json.get("disabled") is True:
            return None
        example = f"{field.node.value_prop}: {{path: /{line(field.node.id) or 'name'}}}"
        return f"what is entered here goes nowhere; bind it, as in `{example}`"

    def _text(self, written: Any, model: Any) -> str:
        value = resolve(written, model)
        return line(value) if isinstance(value, str) and not self.unknown(value) else ""


@cache
def _utilities() -> frozenset[str]:
    sheet = files("toolpane").joinpath("browser/surface/utilities.css").read_text("utf-8")
    return frozenset(each.replace("\\", "") for each in re.findall(r"\.([a-z](?:[\w-]|\\.)*)[{,>]", sheet))


def _key_fault(key: str, value: Any) -> str | None:
    match key:
        case "components" if not isinstance(value, list) or not 0 < len(value) <= MAX_COMPONENTS:
            return f"a list of 1 to {MAX_COMPONENTS:,} components"
        case "data_model" | "errors" if not isinstance(value, dict):
            return "a mapping"
        case "catalog_id" if value != CATALOG_ID:
            return f"`{CATALOG_ID}`"
        case "wait_for_action" | "send_data_model" if not FLAG.fits(value):
            return FLAG.description
        case "surface_id" | "text" if not TEXT.fits(value):
            return TEXT.description
        case "on_action" if not isinstance(value, str) or not value:
            return "the name of a function or an automation"
        case "answered_by" if not isinstance(value, str) or not re.fullmatch(ANSWERED_BY, value):
            return "`caller`, `admin` or `group:NAME`"
    return None


def _hint(value: Any, known: Collection[str]) -> str:
    # Among thousands of generated names, the closest is slow to find and no help.
    return did_you_mean(value, map(line, known)) if isinstance(value, str) and len(known) <= 500 else ""
