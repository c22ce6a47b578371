"""A surface's flat list of components, as the tree that the renderer draws."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

from msgspec import Struct

from toolpane.surfaces import catalog
from toolpane.surfaces.bindings import Draft, Steps, bound_to, is_binding, read, resolve, steps
from toolpane.surfaces.props import CATALOG, action_name
from toolpane.surfaces.values import flag, items, name, number

MAX_COMPONENTS = 20_000

INPUTS = frozenset(
    each.__name__
    for each in (
        catalog.TextField,
        catalog.TextArea,
        catalog.Select,
        catalog.CheckBox,
        catalog.Switch,
        catalog.Slider,
        catalog.MultiSelect,
        catalog.FieldList,
        catalog.FieldGroup,
        catalog.OneOf,
    )
)


class _Bound(Struct, frozen=True):
    path: Steps
    default: Any


class Node(Struct, eq=False):
    # Its place in the surface's `components`.
    index: int
    id: str | None
    # Empty for a component that the catalog lacks.
    kind: str
    json: dict[str, Any]
    lists_others: bool
    # The props that have been read: a value, or a `_Bound`.
    _props: dict[str, Any] = {}
    children: list["Node"] = []
    # Whether its parent is a Tabs, and the entry of that one's `tabs` that lists it.
    is_tabbed: bool = False
    tab: dict[str, Any] | None = None
    # Where an input writes. Empty where its value goes nowhere.
    path: Steps = ()
    # It and its descendants are `Tree.nodes[start:end]`.
    start: int = -1
    end: int = -1

    def written(self, prop: str) -> Any:
        """A prop as the author wrote it, under its name or its alias. None if this kind has no such prop."""
        if (known := CATALOG[self.kind].props.get(prop)) is None:
            return None
        value = self.json.get(prop)
        return self.json.get(known.alias) if value is None and known.alias else value

    def get(self, prop: str, model: Any) -> Any:
        """A prop's value, after its binding and its default."""
        value = self._props[prop] if prop in self._props else self._read(prop)
        if type(value) is not _Bound:
            return value
        found = read(model, value.path)
        return value.default if found is None else found

    def _read(self, prop: str) -> Any:
        value, path = self.written(prop), None
        if type(value) is dict and is_binding(value):
            path, value = steps(value["path"]), value.get("default")
        if value is None:
            value = self._default(prop)
        self._props[prop] = value = value if path is None else _Bound(path, value)
        return value

    def _default(self, prop: str) -> Any:
        known = CATALOG[self.kind].props.get(prop)
        return known.default if known else None

    def number(self, prop: str, model: Any) -> float | None:
        """A numeric prop. What is not a number, such as the `''` of an empty template, is the default."""
        value = number(self.get(prop, model))
        return self._default(prop) if value is None else value

    @property
    def action(self) -> str | None:
        return action_name(self.json.get("action"))

    @property
    def value_prop(self) -> str:
        """Which of an input's props holds its value."""
        return "checked" if "checked" in CATALOG[self.kind].props else "value"

    def is_disabled(self, model: Any) -> bool:
        return flag(self.get("disabled", model))


class Tree:
    def __init__(self, surface: Any) -> None:
        self._take(surface if isinstance(surface, dict) else {})
        self.by_id: dict[str, Node] = {}
        # In drawing order.
        self.nodes: list[Node] = []
        self.input_nodes: list[Node] = []
        self._defaults: list[tuple[Steps, Any]] = []
        self._unread: dict[int, Iterator[Any]] = {}
        found = self._read()
        listed = {child for node in found if node.lists_others for child, _ in self._listed(node)}
        self._unread.clear()
        for node in found:
            if node.id is None or node.id not in listed:
                self._draw(node)
        for node in found if len(self.nodes) < len(found) else ():
            if node.start < 0:  # what the true roots leave undrawn is in a cycle
                self._draw(node)
        if self._defaults:
            self._write_defaults(self._defaults)

    def filled(self, surface: dict[str, Any]) -> "Tree":
        """The tree of another surface, whose components are the same and bind no children."""
        tree = Tree.__new__(Tree)
        tree.by_id, tree.nodes, tree.input_nodes = self.by_id, self.nodes, self.input_nodes
        tree._take(surface)
        if self._defaults:
            tree._write_defaults(self._defaults)
        return tree

    def _take(self, surface: dict[str, Any]) -> None:
        self.surface = surface
        self.model: dict[str, Any] = model if isinstance(model := surface.get("data_model"), dict) else {}

    def _write_defaults(self, defaults: list[tuple[Steps, Any]]) -> None:
        """An input's default is in the data model from the start, where other bindings see it."""
        draft = Draft(self.model)
        for path, default in defaults:
            if read(draft.model, path) is None:
                draft.write(path, default)
        self.model = draft.model

    def _read(self) -> list[Node]:
        found, by_id = [], self.by_id
        for index, json in enumerate(items(self.surface.get("components"))[:MAX_COMPONENTS]):
            if isinstance(json, dict) and (id := name(json.get("id"))) not in by_id:
                kind = json.get("component")
                kind = kind if type(kind) is str and kind in CATALOG else ""
                found.append(node := Node(index, id, kind, json, kind == "Tabs" or "children" in json))
                if id is not None:
                    by_id[id] = node
        return found

    def _listed(self, node: Node) -> Iterator[tuple[str | None, dict[str, Any] | None]]:
        """The ids that a node names as children, each with its entry of `tabs`."""
        if type(children := node.json.get("children")) is list and node.kind != "Tabs":
            return zip(map(name, children), repeat(None))
        return self._bound_or_tabbed(node)

    def _bound_or_tabbed(self, node: Node) -> Iterator[tuple[str | None, dict[str, Any] | None]]:
        for tab in self._once(node.json.get("tabs")) if node.kind == "Tabs" else ():
            if isinstance(tab, dict):
                for child in self._once(tab.get("children")):
                    yield name(child), tab
        for child in self._once(node.json.get("children")):
            yield name(child), None

    def _once(self, written: Any) -> Iterator[Any]:
        """Many components may be bound to one long list. Each item counts once, so it is read once."""
        value = resolve(written, self.model)
        return self._unread.setdefault(id(value), iter(value)) if isinstance(value, list) else iter(())

    def _draw(self, root: Node) -> None:
        stack = [(root, self._listed(root))] if self._enter(root) else []
        while stack:
            parent, listed = stack[-1]
            for id, tab in listed:
                if (child := self.by_id.get(id or "")) and child.start < 0:
                    child.is_tabbed, child.tab = parent.kind == "Tabs", tab
                    parent.children.append(child)
                    if self._enter(child):
                        stack.append((child, self._listed(child)))
                        break
            else:
                parent.end = len(self.nodes)
                stack.pop()

    def _enter(self, node: Node) -> bool:
        """Returns whether the node may have children to draw."""
        node.start = len(self.nodes)
        node.end = node.start + 1
        self.nodes.append(node)
        if node.kind in INPUTS:
            self.input_nodes.append(node)
            binding = node.written(node.value_prop)
            node.path = bound_to(binding) or ()
            if node.path and "default" in binding:
                self._defaults.append((node.path, binding["default"]))
        return node.lists_others
