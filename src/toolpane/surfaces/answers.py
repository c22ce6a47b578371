"""The check of a person's answer against the surface that they were shown."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from toolpane.errors import Refused
from toolpane.surfaces.bindings import Draft, Steps, bound_to, member, pointer
from toolpane.surfaces.inputs import Input, inputs
from toolpane.surfaces.tree import Node, Tree
from toolpane.surfaces.values import flag, identity, line


class Answer(Struct, frozen=True):
    name: str
    component_id: str
    # Its defaults and options are the surface's own objects. Copy it for code that may change it.
    data_model: dict[str, Any]


def check_answer(surface: Any, component_id: str, data_model: Any) -> Answer:
    """Raises `Refused`. What `data_model` leaves out is unchanged, so None changes nothing."""
    tree = Tree(surface)
    button = tree.by_id.get(component_id) if isinstance(component_id, str) else None
    if button is None or button.kind != "Button" or button.action is None:
        raise Refused(f"This surface has no button `{line(component_id)}` with an action.")
    if data_model is not None and not isinstance(data_model, dict):
        raise Refused("The data model must be an object.")
    fields = [field for field in inputs(tree).values() if field.path]
    first = {field.path: field for field in reversed(fields)}
    changes = _changes(tree.model, data_model or {}, first)
    draft, editors = _replay(tree.model, fields, changes)
    _refuse_locked(fields, changes.keys() - editors.keys(), tree.model)
    validates = flag(button.get("validate", draft.model))
    for path, field in reversed(first.items()):
        if path in changes and path in editors:
            try:
                draft.write(path, _accept(changes[path], editors[path], draft.model))
            except Refused:
                if validates:
                    raise
                draft.write(path, field.value(tree.model))  # a half-typed field must not block Cancel
        elif (value := field.value(draft.model)) is not None:
            # A starting value answers in its input's type too. It is judged only where the renderer could not.
            is_judged = validates and not field.node.is_disabled(draft.model)
            if fault := is_judged and field.unseen_fault(value, draft.model):
                raise field.refusal(fault, draft.model)
            draft.write(path, field.settle(value, draft.model))
    _check_button(button, fields, draft.model)
    return Answer(button.action, component_id, draft.model)


def _check_button(button: Node, fields: list[Input], model: dict[str, Any]) -> None:
    if button.is_disabled(model):
        raise Refused(f"The button `{line(button.id)}` is disabled.")
    if flag(button.get("validate", model)):
        for field in fields:
            if field.is_required(model) and not field.node.is_disabled(model) and not field.is_filled(model):
                raise field.refusal("is required", model)


def _changes(stored: dict[str, Any], sent: dict[str, Any], bound: dict[Steps, Input]) -> dict[Steps, Any]:
    """The new value at each bound path. A difference anywhere else is refused."""
    parents = {path[:length] for path in bound for length in range(len(path))}
    changes: dict[Steps, Any] = {}
    # A Loader's progress is the server's to record, whatever the renderer put there.
    pending: list[tuple[Steps, Any, Any]] = [
        ((key,), stored.get(key), value) for key, value in sent.items() if not key.startswith("__loader_")
    ]
    while pending:
        path, old, new = pending.pop()
        if path in parents and isinstance(new, dict | list):
            pending += [((*path, step), member(old, step), value) for step, value in _members(new)]
        elif field := bound.get(path):
            if not _same(field.settle(field.value(stored), stored), field.settle(new, stored)):
                changes[path] = new
        elif not _same(old, new):
            raise Refused(f"`{line(pointer(path))}` cannot be changed: no input is bound to it.")
    return changes


def _members(container: dict[str, Any] | list[Any]) -> Iterator[tuple[str, Any]]:
    pairs = container.items() if isinstance(container, dict) else enumerate(container)
    return ((str(key), value) for key, value in pairs)


def _same(old: Any, new: Any) -> bool:
    """Equal as JSON that has been through a browser."""
    pending = [(old, new)]
    while pending:
        old, new = pending.pop()
        if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            pending += [(old[key], value) for key, value in new.items()]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pending += zip(old, new, strict=True)
        elif identity(old) != identity(new):
            return False
    return True


def _replay(
    stored: dict[str, Any], fields: list[Input], changes: dict[Steps, Any]
) -> tuple[Draft, dict[Steps, list[Input]]]:
    """Apply the changes as a person would have had to: each through an input that is enabled by then.

    Judging by the submitted model alone would let a disabled input enable itself.
    """
    draft = Draft(stored)
    editors: dict[Steps, list[Input]] = defaultdict(list)
    waiting: dict[Steps | None, list[Input]] = defaultdict(list)
    pending = fields[::-1]
    while pending:
        field = pending.pop()
        if field.node.is_disabled(stored) and field.node.is_disabled(draft.model):
            waiting[_switch(field)].append(field)
            continue
        if field.path in changes and field.path not in editors:
            draft.write(field.path, changes[field.path])
            pending += waiting.pop(field.path, ())
        editors[field.path].append(field)
    return draft, editors


def _switch(field: Input) -> Steps | None:
    return bound_to(field.node.written("disabled"))


def _refuse_locked(fields: list[Input], unapplied: set[Steps], stored: dict[str, Any]) -> None:
    """Refuse a change to an input that is disabled for good.

    One that another input enables may have been filled in and then disabled again. As in an HTML form,
    its value is dropped.
    """
    paths = {field.path for field in fields}
    for field in fields:
        if field.path in unapplied and (_switch(field) == field.path or _switch(field) not in paths):
            raise field.refusal("is disabled, and cannot be changed", stored)


def _accept(value: Any, editors: list[Input], model: dict[str, Any]) -> Any:
    """A value need only fit one of the inputs that share its path, such as a Slider and a number field."""
    for field in editors:
        if not field.fault(value, model):
            return field.settle(value, model)
    raise editors[0].refusal(editors[0].fault(value, model) or "", model)
