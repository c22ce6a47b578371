"""Nested components, as the result that a handler returns."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from toolpane.surfaces.bindings import Binding, pointer
from toolpane.surfaces.catalog import CATALOG_ID, Tab
from toolpane.surfaces.props import Component
from toolpane.surfaces.tree import INPUTS

Result = dict[str, Any]


class Shown(TypedDict, total=False):
    """The options of `show` that every one-liner takes."""

    text: str | None
    surface_id: str


class Asked(Shown, total=False):
    """The options of `show` that the one-liners which wait take."""

    on_action: str | Callable[..., Any] | None
    state: Any
    answered_by: str | None


def bind(path: str, default: Any = ...) -> Binding:
    """A binding to a JSON Pointer, such as `/user/name`, or to a top-level key, such as `name`."""
    path = path if path.startswith("/") else pointer([path])
    return {"path": path} if default is ... else {"path": path, "default": default}


def show(
    *components: Component | None,
    text: str | None = None,
    data: Any = None,
    wait: bool | None = None,
    send_data: bool | None = None,
    on_action: str | Callable[..., Any] | None = None,
    state: Any = None,
    answered_by: str | None = None,
    surface_id: str = "surface",
) -> Result:
    """A result that shows the components, with `data` as the data model and `text` for the model to read.

    It waits if a Button or a Loader has an action, and sends the data model if there is an input.
    """
    flat = _flatten(components)
    surface: dict[str, Any] = {"surface_id": surface_id, "catalog_id": CATALOG_ID, "components": flat}
    acts = asks = False
    for json in flat:
        acts = acts or "action" in json
        asks = asks or json["component"] in INPUTS
    surface["wait_for_action"] = acts if wait is None else wait
    surface["send_data_model"] = asks if send_data is None else send_data
    if data is not None:
        surface["data_model"] = data
    if on_action is not None:
        surface["on_action"] = on_action if isinstance(on_action, str) else _name(on_action)
    if state is not None:
        surface["state"] = state
    if answered_by is not None:
        surface["answered_by"] = answered_by
    if text is None:
        return {"__surface": surface}
    surface["text"] = text
    return {"content": [{"type": "text", "text": text}], "__surface": surface}


def _name(function: Callable[..., Any]) -> str:
    """Returns a function's name as `module.name`, or for one from outside the app, a name that is never in it."""
    name, home = getattr(function, "__name__", ""), getattr(function, "__module__", "")
    names = vars(sys.modules[home]) if home in sys.modules else {}
    is_own = "__app_module__" in names
    if not name.isidentifier() or (is_own and names.get(name) is not function):
        raise TypeError(
            "`on_action` runs later, by name: pass a top-level function of the app, not a lambda, a partial, "
            "a method or an inner function. Put what it needs in `state`"
        )
    return f"{names['__app_module__']}.{name}" if is_own else f"{home}:{name}"


def _flatten(roots: Iterable[Component | None]) -> list[dict[str, Any]]:
    """Returns nested components as a flat list of copies, so that one can be shown in many places and calls."""
    flat: list[dict[str, Any]] = []
    pending: list[tuple[dict[str, Any], Iterable[Any]]] = [({}, roots)]
    for parent, children in pending:
        ids = []
        for child in children:
            if isinstance(child, Component):
                json = child.json.copy()
                ids.append(json["id"] or f"_{len(flat)}")
                json["id"] = ids[-1]
                flat.append(json)
            elif isinstance(child, Tab) and parent.get("component") == "Tabs":
                json = {"id": child.id, "label": child.label, "children": []}
                parent.setdefault("tabs", []).append(json)
            elif child is None:
                continue
            else:
                raise TypeError(
                    f"a {type(child).__name__} cannot be shown here: wrap text in `ui.Text`, spread a list "
                    "with `*`, put a `ui.Tab` in `ui.Tabs`, and return a one-liner's result as it is"
                )
            if child.children:
                pending.append((json, child.children))
        if ids:
            parent["children"] = ids
    return flat
