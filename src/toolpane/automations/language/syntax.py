"""The syntax trees of expressions, instructions and automations."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Literal

from msgspec import Struct, structs

from toolpane.problems import Place


class Constant(Struct):
    value: Any


class Path(Struct):
    """A variable's path, like `a.b[0][{{c}}]`. Each key is one step, whatever an interpolated value holds."""

    keys: list[Node]
    source: str
    # Why it cannot be read.
    refusal: str | None = None
    # Whether it reads a stored scope or a secret.
    stored: bool = False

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
    """An `||`, which stops at a left side that is true, or an `&&`, which stops at one that is false."""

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
    lifespan: Node | None = None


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
    waits: bool = True


class HostCall(Instruction):
    """An instruction that goes through the host: `fetch`, `emit`, `wait`, a module or custom code."""

    # Takes the frame and the settings' value, and gives the output.
    act: Callable[[Any, dict[str, Any]], Awaitable[Any]]
    settings: Node
    # Whether it may change anything.
    effect: bool
    output: Set | None = None
    on_error: str = "break"
    # The source of the code that it may run.
    code: str = ""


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
    events: tuple[str, ...] = ()
    # The paths of the variables that its schemas mark as secret.
    secret_inputs: tuple[tuple[str, ...], ...] = ()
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


def own_nodes(part: Instruction | Branch) -> Iterator[Node]:
    """Yield the nodes of an instruction, without those of the instructions inside it."""
    for field in structs.astuple(part):
        if isinstance(field, Node):
            yield field
        elif isinstance(field, Set):
            yield from own_nodes(field)
    for branch in part.branches if isinstance(part, Conditions) else ():
        yield from own_nodes(branch)


def nested(body: list[Instruction]) -> Iterator[Instruction]:
    """Yield the instructions, and all those inside them."""
    for instruction in body:
        yield instruction
        match instruction:
            case Conditions(branches=branches):
                yield from nested([each for branch in branches for each in branch.body])
            case Repeat(body=inner) | All(body=inner):
                yield from nested(inner)
            case Try(body=inner, catch=catch):
                yield from nested(inner + catch)
