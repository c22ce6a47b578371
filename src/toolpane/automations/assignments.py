"""`set` and `delete`, compiled to closures."""

from collections.abc import Callable
from typing import Any

from toolpane.automations.errors import Fault
from toolpane.automations.expressions import compile_expression, compile_text, compile_value
from toolpane.automations.frames import Frame
from toolpane.automations.memory import Count
from toolpane.automations.scopes import SCOPES, SHARED, STORED
from toolpane.automations.syntax import Apply, Constant, Delete, Logic, Node, Path, Set
from toolpane.automations.terms import TERMS
from toolpane.automations.values import MISSING, NUMBERS, absent, size_of, to_seconds
from toolpane.automations.variables import WRITES, Keys, Position

Assign = Callable[[Frame, Any], None]


def compile_set(instruction: Set) -> Callable[[Frame], None]:
    get, assign = compile_value(instruction.value), compile_assign(instruction)
    return lambda frame: assign(frame, get(frame))


def compile_delete(instruction: Delete) -> Callable[[Frame], None]:
    keys_in, root = _keys(instruction.target), instruction.target.names[0]
    if root in STORED:
        return lambda frame: frame.run.memory.write(frame.run.scope, keys_in(frame), "delete", None)
    return lambda frame: (frame.run.scope if root == "run" else frame).delete(keys_in(frame))


def compile_assign(instruction: Set) -> Assign:
    """The write alone, for any instruction that has a value to keep."""
    target, mode, write = instruction.target, instruction.mode, WRITES[instruction.mode]
    keys_in, root = _keys(target), target.names[0]
    suffix = "[]" if mode == "push" else ""
    lifespan = instruction.lifespan and compile_value(instruction.lifespan)
    terms = [(name, at + 1) for at, name in enumerate(target.names) if at and name in TERMS]
    start_in = (start := _counted_from(instruction)) and compile_expression(start)

    def assign(frame: Frame, value: Any) -> None:
        keys, holder = keys_in(frame), frame.run.scope if root in SHARED else frame
        if lifespan or root in STORED:
            seconds = lifespan(frame) if lifespan else None
            seconds = None if absent(seconds) else to_seconds(seconds, "lifespan")
            count = _count(holder.find(keys), start_in(frame), value) if start_in else None
            frame.run.memory.write(holder, keys, mode, value, seconds, count)
        else:
            write(holder, keys, value)
        for name, end in terms:
            frame.run.terms.append((name, holder.find(keys[:end]), None))
        if frame.step:
            size_of(value)
            frame.step.set[".".join(keys) + suffix] = None if value is MISSING else value

    if root is None or len(target.keys) > 1 or mode != "replace" or lifespan:
        return assign

    def assign_variable(frame: Frame, value: Any) -> None:
        if value is MISSING or root in frame.owned or frame.step:
            assign(frame, value)
        else:
            frame.values[root] = value

    return assign_variable


def _counted_from(instruction: Set) -> Node | None:
    """Of `n = {{n}} + 1` or `n = ({{n}} || 0) - 1` in a stored scope, the operand that reads `n`."""
    target, value = instruction.target, instruction.value
    if instruction.mode != "replace" or target.names[0] not in STORED:
        return None
    pending = [value]
    for node in pending:
        read = node.left if isinstance(node, Logic) and node.stops_at else node
        if isinstance(read, Path) and read.keys == target.keys and node is not value:
            return node
        if isinstance(node, Apply) and node.name in ("+", "-"):
            pending += node.operands if node.name == "+" else node.operands[:1]
    return None


def _count(seen: Any, start: Any, value: Any) -> Count | None:
    return Count(seen, value - start) if type(start) in NUMBERS and type(value) in NUMBERS else None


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
