"""A surface's flat list of components, as the tree that the renderer draws."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from toolpane.surfaces import catalog
from toolpane.surfaces.bindings import Draft, Steps, bound_to, read, resolve
from toolpane.surfaces.props import CATALOG, action_name
from toolpane.surfaces.values import flag, items, name, number

MAX_COMPONENTS = 20_000

_TEXT = frozenset([str])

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


class Node(Struct, eq=False, gc=False):
    # Its place in the surface's `components`.
    index: int
    id: str | None
    # Empty for a component that the catalog lacks.
    kind: str
    json: dict[str, Any]
    children: list["Node"] = []
    # Whether its parent is a Tabs, and the entry of that one's `tabs` that lists it.
    is_tabbed: bool = False
    tab: dict[str, Any] | None = None
    _open_tab: dict[str, Any] | None = None
    # Where an input writes. Empty where its value goes nowhere.
    path: Steps = ()
    # Its place in `Tree.nodes`. If it lists children, its descendants follow it, up to `end`.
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
        if (known := CATALOG[self.kind].props.get(prop)) is None:
            return None
        if (value := self.json.get(prop)) is None and known.alias:
            value = self.json.get(known.alias)
        if type(value) is dict:
            value = resolve(value, model)
        return known.default if value is None else value

    def number(self, prop: str, model: Any) -> float | None:
        """A numeric prop. What is not a number, such as the `''` of an empty template, is the default."""
        if (value := number(self.get(prop, model))) is None and (known := CATALOG[self.kind].props.get(prop)):
            value = known.default
        return value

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
    """The components of one surface, linked and in drawing order.

    Every result with a surface builds one, so the common case, a plain list of ids, takes few calls.
    """

    __slots__ = ("_unread", "by_id", "input_nodes", "model", "nodes", "surface")

    def __init__(self, surface: Any) -> None:
        self.surface: dict[str, Any] = surface if isinstance(surface, dict) else {}
        self.model: dict[str, Any] = model if isinstance(model := self.surface.get("data_model"), dict) else {}
        self.by_id: dict[str, Node] = {}
        self.nodes: list[Node] = []
        self.input_nodes: list[Node] = []
        self._unread: dict[int, Iterator[Any]] = {}
        found, by_id = [], self.by_id
        listed: set[str | None] = set()
        for index, json in enumerate(items(self.surface.get("components"))[:MAX_COMPONENTS]):
            if not isinstance(json, dict):
                continue
            if type(id := json.get("id")) is not str or not id:
                id = name(id)
            if id in by_id:
                continue
            kind = json.get("component")
            found.append(node := Node(index, id, kind if type(kind) is str and kind in CATALOG else "", json))
            if id is not None:
                by_id[id] = node
            if kind == "Tabs" or "children" in json:
                listed.update(self._listed(node))
        self._unread.clear()
        for node in found:
            if node.id is None or node.id not in listed:
                self._draw(node)
        for node in found if len(self.nodes) < len(found) else ():
            if node.start < 0:  # what the true roots leave undrawn is in a cycle
                self._draw(node)
        if self.input_nodes:
            self._bind_inputs()

    def _listed(self, node: Node) -> Iterator[str | None]:
        """The ids that a node names as children."""
        if node.kind == "Tabs":
            return self._tabbed(node)
        if type(children := node.json["children"]) is not list:
            return map(name, self._once(children))
        return iter(children) if _TEXT.issuperset(map(type, children)) else map(name, children)

    def _tabbed(self, node: Node) -> Iterator[str | None]:
        """While it gives the ids of an entry of `tabs`, that entry is the node's `_open_tab`."""
        for tab in self._once(node.json.get("tabs")):
            if isinstance(tab, dict):
                node._open_tab = tab
                yield from map(name, self._once(tab.get("children")))
        node._open_tab = None
        yield from map(name, self._once(node.json.get("children")))

    def _once(self, written: Any) -> Iterator[Any]:
        """Many components may be bound to one long list. Each item counts once, so it is read once."""
        value = resolve(written, self.model)
        return self._unread.setdefault(id(value), iter(value)) if isinstance(value, list) else iter(())

    def _draw(self, node: Node | None) -> None:
        """Add a root and its descendants to `nodes`, depth first."""
        nodes, by_id = self.nodes, self.by_id
        stack: list[tuple[Node, Iterator[str | None]]] = []
        while node:
            node.start = len(nodes)
            nodes.append(node)
            if node.kind in INPUTS:
                self.input_nodes.append(node)
            if "children" in node.json or node.kind == "Tabs":
                stack.append((node, self._listed(node)))
            node = None
            while stack and not node:
                parent, listed = stack[-1]
                for id in listed:
                    if (child := by_id.get(id or "")) and child.start < 0:
                        child.is_tabbed, child.tab = parent.kind == "Tabs", parent._open_tab
                        parent.children.append(node := child)
                        break
                else:
                    parent.end = len(nodes)
                    stack.pop()

    def _bind_inputs(self) -> None:
        """An input's default is in the data model from the start, where other bindings see it."""
        draft = None
        for node in self.input_nodes:
            binding = node.written(node.value_prop)
            node.path = bound_to(binding) or ()
            if node.path and "default" in binding and read(self.model, node.path) is None:
                draft = draft or Draft(self.model)
                draft.write(node.path, binding["default"])
                self.model = draft.model
