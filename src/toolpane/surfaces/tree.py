"""A surface's flat list of components, as the tree that the renderer draws."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from toolpane.surfaces import catalog
from toolpane.surfaces.bindings import Draft, bound_to, read, resolve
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
    )
)


class Node(Struct, eq=False):
    # Its place in the surface's `components`.
    index: int
    id: str | None
    # Empty for a component that the catalog lacks.
    kind: str
    json: dict[str, Any]
    children: list["Node"] = []
    # The entry of its parent's `tabs` that lists it.
    tab: dict[str, Any] | None = None
    # It and its descendants are `Tree.nodes[start:end]`.
    start: int = -1
    end: int = -1

    def written(self, prop: str) -> Any:
        """A prop as the author wrote it, under its name or its alias. None if this kind has no such prop."""
        known = CATALOG[self.kind].props.get(prop)
        value = known and self.json.get(prop)
        return self.json.get(known.alias) if value is None and known and known.alias else value

    def get(self, prop: str, model: Any) -> Any:
        """A prop's value, after its binding and its default."""
        value = self.written(prop)
        if isinstance(value, dict):
            value = resolve(value, model)
        return self._default(prop) if value is None else value

    def number(self, prop: str, model: Any) -> float | None:
        """A numeric prop. What is not a number, such as the `''` of an empty template, is the default."""
        value = number(self.get(prop, model))
        return self._default(prop) if value is None else value

    def _default(self, prop: str) -> Any:
        known = CATALOG[self.kind].props.get(prop)
        return known and known.default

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
        self.surface: dict[str, Any] = surface if isinstance(surface, dict) else {}
        model = self.surface.get("data_model")
        self.model: dict[str, Any] = model if isinstance(model, dict) else {}
        self.by_id: dict[str, Node] = {}
        # In drawing order.
        self.nodes: list[Node] = []
        self._unread: dict[int, Iterator[Any]] = {}
        found = list(self._read())
        listed = {child for node in found for child, _ in self._listed(node)}
        self._unread.clear()
        # What the true roots leave undrawn is in a cycle.
        for node in [node for node in found if node.id is None or node.id not in listed] + found:
            if node.start < 0:
                self._draw(node)
        self._write_defaults()

    def _write_defaults(self) -> None:
        """An input's default is in the data model from the start, where other bindings see it."""
        draft = Draft(self.model)
        for node in self.nodes:
            binding: Any = node.kind in INPUTS and node.written(node.value_prop)
            if (path := bound_to(binding)) and "default" in binding and read(draft.model, path) is None:
                draft.write(path, binding["default"])
        self.model = draft.model

    def _read(self) -> Iterator[Node]:
        for index, json in enumerate(items(self.surface.get("components"))[:MAX_COMPONENTS]):
            if isinstance(json, dict) and (id := name(json.get("id"))) not in self.by_id:
                kind = json.get("component")
                node = Node(index, id, kind if isinstance(kind, str) and kind in CATALOG else "", json)
                if id is not None:
                    self.by_id[id] = node
                yield node

    def _listed(self, node: Node) -> Iterator[tuple[str | None, dict[str, Any] | None]]:
        """The ids that a node names as children, each with its entry of `tabs`."""
        for tab in self._once(node.json.get("tabs")) if node.kind == "Tabs" else ():
            if isinstance(tab, dict):
                yield from ((name(child), tab) for child in self._once(tab.get("children")))
        if "children" in node.json:
            for child in self._once(node.json["children"]):
                yield name(child), None

    def _once(self, written: Any) -> Iterator[Any]:
        """Many components may be bound to one long list. Each item counts once, so it is read once."""
        value = resolve(written, self.model)
        return self._unread.setdefault(id(value), iter(value)) if isinstance(value, list) else iter(())

    def _draw(self, root: Node) -> None:
        stack = [self._enter(root)]
        while stack:
            parent, listed = stack[-1]
            for id, tab in listed:
                if (child := self.by_id.get(id or "")) and child.start < 0:
                    child.tab = tab
                    parent.children.append(child)
                    stack.append(self._enter(child))
                    break
            else:
                parent.end = len(self.nodes)
                stack.pop()

    def _enter(self, node: Node) -> tuple[Node, Iterator[tuple[str | None, dict[str, Any] | None]]]:
        node.start = len(self.nodes)
        self.nodes.append(node)
        return node, self._listed(node)
