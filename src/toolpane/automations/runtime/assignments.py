"""Compiles the writes to variables, and the loading of stored values before an instruction reads them."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from toolpane.automations.errors import Fault
from toolpane.automations.language.syntax import Apply, Constant, Delete, Logic, Node, Path, Set, walk
from toolpane.automations.language.values import MISSING, NUMBERS, absent, size_of, to_seconds
from toolpane.automations.runtime.expressions import compile_expression, compile_text, compile_value
from toolpane.automations.runtime.provenance import PROTECTED_KEYS
from toolpane.automations.runtime.runs import Frame
from toolpane.automations.runtime.scopes import SCOPES, SHARED, STORED, Count
from toolpane.automations.runtime.variables import WRITES, Keys, Position

# An action returns `None` when it is done, or something to await when it is not.
Action = Callable[[Frame], Awaitable[None] | None]


def compile_delete(instruction: Delete) -> Action:
    keys_in, root = _keys(instruction.target), instruction.target.names[0]
    if root in STORED:
        return lambda frame: frame.run.stored.write(frame.run.scope, keys_in(frame), "delete", None)
    return lambda frame: (frame.run.scope if root == "run" else frame).delete(keys_in(frame))


def compile_assign(instruction: Set | None) -> Callable[[Frame, Any], None]:
    """Compile the write of a `set` or of an `output`, without the value that it writes."""
    if instruction is None:
        return lambda frame, value: None
    target, mode, write = instruction.target, instruction.mode, WRITES[instruction.mode]
    keys_in, root = _keys(target), target.names[0]
    suffix = "[]" if mode == "push" else ""
    lifespan = instruction.lifespan and compile_value(instruction.lifespan)
    protected = [(name, at + 1) for at, name in enumerate(target.names) if at and name in PROTECTED_KEYS]
    start_in = (start := _counted_from(instruction)) and compile_expression(start)

    def assign(frame: Frame, value: Any) -> None:
        keys, holder = keys_in(frame), frame.run.scope if root in SHARED else frame
        if lifespan or root in STORED:
            seconds = lifespan(frame) if lifespan else None
            seconds = None if absent(seconds) else to_seconds(seconds, "lifespan")
            base = start_in(frame) if start_in else None
            count = Count(holder.find(keys), value - base) if {type(base), type(value)} <= NUMBERS else None
            frame.run.stored.write(holder, keys, mode, value, seconds, count)
        else:
            write(holder, keys, value)
        for name, end in protected:
            frame.run.written.append((name, holder.find(keys[:end]), None))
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
    """Find the operand that reads `n`, in `n = {{n}} + 1` or `n = ({{n}} || 0) - 1` on a stored scope."""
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


def _keys(target: Path) -> Callable[[Frame], Keys]:
    kinds = [Position if _is_index(key) else str for key in target.keys]
    if None not in target.names:
        fixed = [kind(name) for kind, name in zip(kinds, target.names, strict=True)]
        return lambda frame: fixed
    getters = list(zip(kinds, map(compile_text, target.keys), strict=True))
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


def compile_load(nodes: Iterable[Node], *, ahead: bool = False) -> Action | None:
    """Return an action that loads what the expressions read from stored scopes and secrets, as they never wait.

    `ahead` is for expressions that run later, when a key that is worked out may be another.
    """
    # Reversed, a path that gives another its key comes before that one.
    paths = [each for node in nodes for each in reversed(list(walk(node))) if isinstance(each, Path) and each.stored]
    keyed = [(path, len(path.keys) > 1 and not (ahead and path.names[1] is None)) for path in paths]
    wanted = [(str(path.names[0]), compile_text(path.keys[1]) if has_key else None) for path, has_key in keyed]

    async def load_all(frame: Frame) -> None:
        for scope, key_in in wanted:
            if frame.run.stored.lacks(scope, key := key_in(frame) if key_in else None):
                await frame.run.stored.load(scope, key)

    def load(frame: Frame) -> Awaitable[None] | None:
        stored = frame.run.stored
        is_lacking = any(stored.lacks(scope, key_in(frame) if key_in else None) for scope, key_in in wanted)
        return load_all(frame) if is_lacking else None

    return load if wanted else None
