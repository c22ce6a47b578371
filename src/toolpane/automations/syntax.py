"""Automations as they were written: the trees that are checked, analysed and compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from toolpane.problems import Place


class Constant(Struct):
    value: Any


class Path(Struct):
    """`a.b[0][{{c}}]`. Each key is one step, whatever an interpolated value holds."""

    keys: list[Node]
    source: str
    # Why it cannot be read.
    refusal: str | None = None

    @property
    def names(self) -> list[str | None]:
        """The keys, with `None` for each that is only known at run time."""
        return [str(key.value) if isinstance(key, Constant) else None for key in self.keys]


class Text(Struct):
    parts: list[Node]


class Items(Struct):
    items: list[Node]


class Pairs(Struct):
    pairs: list[tuple[Node, Node]]


class Apply(Struct):
    """An operator or a function, with its operands."""

    name: str
    function: Callable[..., Any]
    operands: list[Node]


class Logic(Struct):
    """`||` stops at a left side that is true, and `&&` at one that is false."""

    stops_at: bool
    left: Node
    right: Node


Node = Constant | Path | Text | Items | Pairs | Apply | Logic


class Instruction(Struct):
    place: Place
    keyword: str


class Set(Instruction):
    target: Path
    value: Node
    mode: Literal["replace", "merge", "push"] = "replace"


class Delete(Instruction):
    target: Path


class Branch(Struct):
    place: Place
    condition: Node
    body: list[Instruction]


class Conditions(Instruction):
    branches: list[Branch]


class Repeat(Instruction):
    on: Node | None
    until: Node | None
    batch: Node | None
    body: list[Instruction]


class Break(Instruction):
    scope: str
    payload: Node | None


class All(Instruction):
    body: list[Instruction]


class Try(Instruction):
    body: list[Instruction]
    catch: list[Instruction]


class Call(Instruction):
    slug: Node
    parameters: Node
    # Where the output goes. Its `value` is not used.
    output: Set | None


class Unsupported(Instruction):
    reason: str
    # Whether it would change or reach anything outside the run.
    effect: bool


class Automation(Struct, kw_only=True):
    slug: str
    place: Place
    body: list[Instruction]
    output: Node
    output_place: Place
    endpoint: str | None = None
    disabled: bool = False
    # Raises a `Fault` for variables that the automation's schemas reject.
    validate: Callable[[dict[str, Any]], None] | None = None


def children(node: Node) -> list[Node]:
    match node:
        case Path(nodes) | Text(nodes) | Items(nodes) | Apply(operands=nodes):
            return nodes
        case Pairs(pairs):
            return [each for pair in pairs for each in pair]
        case Logic(_, left, right):
            return [left, right]
    return []


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += children(node)


def nested(body: list[Instruction]) -> Iterator[Instruction]:
    """The instructions, and all those inside them."""
    for instruction in body:
        yield instruction
        match instruction:
            case Conditions(branches=branches):
                yield from nested([each for branch in branches for each in branch.body])
            case Repeat(body=inner) | All(body=inner):
                yield from nested(inner)
            case Try(body=inner, catch=catch):
                yield from nested(inner + catch)
