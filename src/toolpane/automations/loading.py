"""Expressions never wait, so what they read from a stored scope or a secret is loaded before they run."""

from collections.abc import Awaitable, Iterable

from toolpane.automations.blocks import Action, complete
from toolpane.automations.expressions import compile_text
from toolpane.automations.frames import Frame
from toolpane.automations.syntax import Node, Path, walk


def compile_load(nodes: Iterable[Node], *, ahead: bool = False) -> Action | None:
    """`ahead` is for expressions that run later, when a key that is worked out may be another."""
    # Reversed, a path that gives another its key comes before that one.
    paths = [each for node in nodes for each in reversed(list(walk(node))) if isinstance(each, Path) and each.stored]
    keyed = [(path, len(path.keys) > 1 and not (ahead and path.names[1] is None)) for path in paths]
    wanted = [(str(path.names[0]), compile_text(path.keys[1]) if has_key else None) for path, has_key in keyed]

    async def load_all(frame: Frame) -> None:
        for scope, key_in in wanted:
            if frame.run.memory.lacks(scope, key := key_in(frame) if key_in else None):
                await frame.run.memory.load(scope, key)

    def load(frame: Frame) -> Awaitable[None] | None:
        memory = frame.run.memory
        is_lacking = any(memory.lacks(scope, key_in(frame) if key_in else None) for scope, key_in in wanted)
        return load_all(frame) if is_lacking else None

    return load if wanted else None


def in_order(first: Action | None, second: Action | None) -> Action:
    if not (first and second):
        return first or second or (lambda frame: None)

    async def resume(frame: Frame, pending: Awaitable[None]) -> None:
        await pending
        await complete(second, frame)

    return lambda frame: second(frame) if (pending := first(frame)) is None else resume(frame, pending)
