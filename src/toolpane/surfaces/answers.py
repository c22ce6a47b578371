"""The check of a person's answer against the surface that they were shown."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from toolpane.errors import Refused
from toolpane.surfaces.bindings import Draft, Steps, bound_to, member, pointer, read
from toolpane.surfaces.inputs import Input, Mistake, Reading, inputs
from toolpane.surfaces.passwords import MASK, masked, password_paths
from toolpane.surfaces.tree import Tree
from toolpane.surfaces.values import flag, identity, line, number

MAX_MISTAKES = 100


class InvalidAnswer(Refused):
    """An answer has values that do not fit their inputs. It names all of them, up to a hundred."""

    def __init__(self, mistakes: list[Mistake]) -> None:
        mistakes = mistakes[:MAX_MISTAKES]
        super().__init__(" ".join(map(str, mistakes)))
        self.details = {"errors": {pointer(each.path): each.advice for each in mistakes}}


class Answer(Struct, frozen=True):
    """An answer that has passed the check: the action, its button, and the whole data model."""

    name: str
    component_id: str
    # Its defaults and options are the surface's own objects. Copy it for code that may change it.
    data_model: dict[str, Any]
    # Where the data model holds a password, and the button's label without any.
    passwords: list[Steps]
    label: str


def check_answer(surface: Any, component_id: str, data_model: Any) -> Answer:
    """Returns the answer that pressing a button gives, or raises `Refused`.

    What `data_model` leaves out is unchanged, so None changes nothing.
    """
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
    mistakes: dict[Steps, list[Mistake]] = {}
    for path, field in reversed(first.items()):
        if path in changes and path in editors:
            value, mistakes[path] = _take(changes[path], editors[path], draft.model)
            # A half-typed field must not block Cancel.
            draft.write(path, field.value(tree.model) if mistakes[path] else value)
        elif (value := field.value(draft.model)) is not None:
            # A starting value answers in its input's type too.
            value, found = field.keep(value, draft.model)
            mistakes[path] = [] if field.node.is_disabled(draft.model) else found
            draft.write(path, value)
    if validates and (found := list(_in_order(fields, mistakes, draft.model))):
        raise InvalidAnswer(found)
    if button.is_disabled(draft.model):
        raise Refused(f"The button `{line(button.id)}` is disabled.")
    passwords = [path for path in password_paths(fields, draft.model) if read(draft.model, path) not in (None, "")]
    label = line(button.get("label", masked(draft.model, passwords, MASK)))
    return Answer(button.action, component_id, draft.model, passwords, label)


def _in_order(fields: list[Input], mistakes: dict[Steps, list[Mistake]], model: dict[str, Any]) -> Iterator[Mistake]:
    """The mistakes, and the required inputs that are empty, from the top of the surface down."""
    for field in fields:
        if found := mistakes.pop(field.path, None):
            yield from found
        elif field.lacks(field.value(model), model) and not field.node.is_disabled(model):
            yield field.mistake("is required", model)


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
            if not _same(field.settle(field.value(stored), stored), field.settle(new, stored), identity):
                changes[path] = new
        elif not _same(old, new, _rounded):
            raise Refused(f"`{line(pointer(path))}` cannot be changed: no input is bound to it.")
    return changes


def _members(container: dict[str, Any] | list[Any]) -> Iterator[tuple[str, Any]]:
    pairs = container.items() if isinstance(container, dict) else enumerate(container)
    return ((str(key), value) for key, value in pairs)


def _rounded(value: Any) -> Any:
    """A value as any JavaScript client sends it back. Where no input is bound, the stored one is kept anyway."""
    return identity(float(value) if type(value) is int and number(value) is not None else value)


def is_same(old: Any, new: Any) -> bool:
    """Whether two answers hold the same value."""
    return _same(old, new, identity)


def _same(old: Any, new: Any, key: Callable[[Any], Any]) -> bool:
    """Whether two JSON values are equal, with scalars compared by `key`."""
    pending = [(old, new)]
    while pending:
        old, new = pending.pop()
        if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            pending += [(old[step], value) for step, value in new.items()]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pending += zip(old, new, strict=True)
        elif key(old) != key(new):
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
            raise Refused(str(field.mistake("is disabled, and cannot be changed", stored)))


def _take(value: Any, editors: list[Input], model: dict[str, Any]) -> Reading:
    """Reads a value by the first input on its path that it fits, as where a Slider and a number field share one."""
    readings = (field.take(value, model) for field in editors)
    first = next(readings)
    return next((each for each in readings if not each[1]), first) if first[1] else first
