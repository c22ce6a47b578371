"""`set` and `delete`, compiled to closures."""

from collections.abc import Callable
from typing import Any

from toolpane.automations.errors import Fault
from toolpane.automations.expressions import compile_text, compile_value
from toolpane.automations.frames import Frame
from toolpane.automations.scopes import SCOPES
from toolpane.automations.syntax import Constant, Delete, Node, Path, Set
from toolpane.automations.values import MISSING, size_of
from toolpane.automations.variables import Keys, Position, Variables

Assign = Callable[[Frame, Any], None]

_WRITES = {"replace": Variables.replace, "merge": Variables.merge, "push": Variables.push}


def compile_set(instruction: Set) -> Callable[[Frame], None]:
    get, assign = compile_value(instruction.value), compile_assign(instruction)
    return lambda frame: assign(frame, get(frame))


def compile_delete(instruction: Delete) -> Callable[[Frame], None]:
    keys_in, shared = _keys(instruction.target), instruction.target.names[0] == "run"
    return lambda frame: (frame.run.scope if shared else frame).delete(keys_in(frame))


def compile_assign(instruction: Set) -> Assign:
    """The write alone, for any instruction that has a value to keep."""
    target, write = instruction.target, _WRITES[instruction.mode]
    keys_in, root = _keys(target), target.names[0]
    suffix = "[]" if instruction.mode == "push" else ""

    def assign(frame: Frame, value: Any) -> None:
        keys = keys_in(frame)
        write(frame.run.scope if root == "run" else frame, keys, value)
        if frame.step:
            size_of(value)
            frame.step.set[".".join(keys) + suffix] = None if value is MISSING else value

    if root is None or len(target.keys) > 1 or instruction.mode != "replace":
        return assign

    def assign_variable(frame: Frame, value: Any) -> None:
        if value is MISSING or root in frame.owned or frame.step:
            assign(frame, value)
        else:
            frame.values[root] = value

    return assign_variable


def _keys(target: Path) -> Callable[[Frame], Keys]:
    if None not in target.names:
        fixed = [
            (Position if _is_index(key) else str)(name) for key, name in zip(target.keys, target.names, strict=True)
        ]
        return lambda frame: fixed
    getters = [(Position if _is_index(key) else str, compile_text(key)) for key in target.keys]
    named_later = target.names[0] is None

    def keys_in(frame: Frame) -> Keys:
        keys = [kind(get(frame)) for kind, get in getters]
        if "" in keys:
            raise Fault(f"a part of the name `{target.source}` is empty")
        if named_later and (keys[0] in SCOPES or not set(keys[0]).isdisjoint("$.[")):
            raise Fault(f"`{target.source}` must give the plain name of a variable, not a path or a scope")
        return keys

    return keys_in


def _is_index(key: Node) -> bool:
    if isinstance(key, Constant):
        return type(key.value) is int
    return isinstance(key, Path) and key.source == "$index"
