"""Finds what an automation could call and change, without running it.

An MCP entry serves every tool, so it is walked with what is known of the call, and a branch is left
out only if its condition is certainly false. Whatever is not certain is taken to happen.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, field

from toolpane.automations.errors import FAULTS
from toolpane.automations.language import syntax
from toolpane.automations.language.functions import UNSTEADY
from toolpane.automations.language.syntax import Apply, Constant, Items, Logic, Node, Pairs, Path, Text, walk
from toolpane.automations.language.values import MISSING, member, storable, to_text, truthy
from toolpane.automations.runtime.scopes import SCOPES, STORED
from toolpane.problems import Place

_UNKNOWN: Any = object()
_MAX_VISITS = 8
_MAX_TEXT = 10_000


class Known(dict[str, Any]):
    """What is known of a mapping, or of an automation's variables. It may have other keys too."""


class Reachable(Struct):
    """What a run could get to."""

    writes: bool = False
    # The automations that are called by a known name, each with those that call it.
    calls: dict[str, set[str]] = field(default_factory=dict)
    # Names that a call works out, and that no automation has.
    missing: dict[str, Place] = field(default_factory=dict)
    # Every key and text of the values on the way.
    words: set[str] = field(default_factory=set)
    # The `id` of each instruction on the way.
    trail: set[int] = field(default_factory=set)
    # Whether some call's name is only known at run time.
    guessed: bool = False
    # The known texts in conditions whose outcome is only known at run time.
    weighed: set[str] = field(default_factory=set)


def find_reachable(
    automations: Mapping[str, syntax.Automation], config: dict[str, Any], slug: str, known: Known
) -> Reachable:
    """Return what a run of an automation could get to, given what is known of its variables."""
    walker = _Walk(automations, config)
    if slug in automations:
        walker.explore([slug], known)
    if walker.found.guessed:
        walker.guessing = True
        walker.explore(automations, Known())
    return walker.found


class _Walk:
    def __init__(self, automations: Mapping[str, syntax.Automation], config: dict[str, Any]) -> None:
        self._automations = automations
        self._config = config
        self.found = Reachable()
        self._visits: defaultdict[str, list[Known]] = defaultdict(list)
        self._pending: list[tuple[str, Known]] = []
        self._slug = ""
        # Whether the automations now being walked were only reached by a guess.
        self.guessing = False
        # Inside `all` or a batch, another branch may change a variable at any time.
        self._racing = False

    def explore(self, slugs: Iterable[str], start: Known) -> None:
        for slug in slugs:
            self._visit(slug, start)
        while self._pending:
            self._slug, known = self._pending.pop()
            automation = self._automations[self._slug]
            self._block(automation.body, known)
            self._note(automation.output, Known())

    def _visit(self, slug: str, known: Known) -> None:
        visits = self._visits[slug]
        if Known() not in visits:
            visits.append(known if len(visits) < _MAX_VISITS else Known())
            self._pending.append((slug, visits[-1]))

    def _block(self, body: list[syntax.Instruction], known: Known) -> Known | None:
        """Walk a block and return what is known after it, or `None` if it always ends in a `break`."""
        for instruction in body:
            self.found.trail.add(id(instruction))
            if (after := self._instruction(instruction, known)) is None:
                return None
            known = after
        return known

    def _instruction(self, instruction: syntax.Instruction, known: Known) -> Known | None:
        if (target := _target(instruction)) and target.names[0] in STORED:
            self.found.writes = True
        match instruction:
            case syntax.Set():
                return self._set(instruction, known)
            case syntax.Conditions():
                return self._conditions(instruction, known)
            case syntax.Break(payload=payload):
                self._note(payload or Constant(None), known)
                return None
            case syntax.Call(slug=slug, parameters=parameters):
                self._note(parameters, known)
                self._call(self._value(slug, known), self._value(parameters, known), instruction.place)
            case syntax.Try(body=body, catch=catch):
                self._block(body, known)
                self._block(catch, _without(known, [instruction]))
            case syntax.Repeat(on=on, body=body, batch=batch):
                self._note(on or Constant(None), known)
                self._beside([body], _without(known, [instruction]), racing=batch is not None)
            case syntax.All(body=body):
                self._beside([[each] for each in body], _without(known, [instruction]), racing=True)
            case syntax.HostCall(settings=settings, effect=effect, code=code, on_error=on_error):
                self._note(settings, known)
                self.found.words.add(code)
                self.found.writes |= effect or on_error == "emit"
            case syntax.Unsupported(effect=effect):
                self.found.writes |= effect
        return _without(known, [instruction])

    def _set(self, instruction: syntax.Set, known: Known) -> Known:
        *parents, last = instruction.target.keys
        self._note(Items([*parents, Pairs([(last, instruction.value)])]), known)
        after, name = _without(known, [instruction]), instruction.target.names[0]
        if name and not parents and instruction.mode == "replace" and not self._racing:
            after[name] = self._value(instruction.value, known)
        return after

    def _beside(self, bodies: list[list[syntax.Instruction]], known: Known, *, racing: bool) -> None:
        before, self._racing = self._racing, self._racing or racing
        for body in bodies:
            self._block(body, known)
        self._racing = before

    def _conditions(self, instruction: syntax.Conditions, known: Known) -> Known | None:
        ends: list[Known | None] = []
        for branch in instruction.branches:
            if (truth := self._truth(branch.condition, known)) is not False:
                ends.append(self._block(branch.body, known))
            if truth is None:
                values = (self._value(each, known) for each in walk(branch.condition) if isinstance(each, Path))
                self.found.weighed.update(each for each in values if isinstance(each, str))
            if truth:
                break
        else:
            ends.append(known)
        if not (open_ends := [end for end in ends if end is not None]):
            return None
        first, *others = open_ends
        return Known({k: v for k, v in first.items() if all(end.get(k, _UNKNOWN) is v for end in others)})

    def _call(self, slug: Any, parameters: Any, place: Place | None) -> None:
        if not _is_exact(slug):
            self.found.guessed = True
        elif (slug := to_text(slug)) in self._automations:
            if place and not self.guessing:
                self.found.calls.setdefault(slug, set()).add(self._slug)
            self._visit(slug, Known(parameters) if isinstance(parameters, dict) else Known())
        elif place and not self.guessing:
            self.found.missing[slug] = place
            self.found.writes = True  # It may be meant for an imported app.

    def _note(self, node: Node, known: Known) -> None:
        """Record a value's words, and follow a surface's `on_action` as a call, since it runs as the caller."""
        for each in walk(node):
            if isinstance(each, Constant) and isinstance(each.value, str):
                self.found.words.add(each.value)
            elif isinstance(each, Pairs):
                for key, item in each.pairs:
                    if key == Constant("on_action"):
                        self._call(self._value(item, known), None, None)
            elif isinstance(each, Path) and each.names[0] == "config":
                _, name, *_ = *each.names, None
                self._note_setting(self._config if name is None else {name: self._config.get(name)})

    def _note_setting(self, value: Any) -> None:
        if isinstance(value, dict):
            self.found.words.update(value)
            if isinstance(value.get("on_action"), str):
                self._call(value["on_action"], None, None)
            value = [item for key, item in value.items() if key != "mcpTools"]
        for item in value if isinstance(value, list) else ():
            self._note_setting(item)

    def _truth(self, node: Node, known: Known) -> bool | None:
        if isinstance(node, Logic):
            sides = self._truth(node.left, known), self._truth(node.right, known)
            return node.stops_at if node.stops_at in sides else None if None in sides else not node.stops_at
        if isinstance(node, Apply) and node.name == "!":
            truth = self._truth(node.operands[0], known)
            return None if truth is None else not truth
        value = self._value(node, known)
        return None if value is _UNKNOWN else isinstance(value, Known) or truthy(value)

    def _value(self, node: Node, known: Known) -> Any:
        try:
            value = self._evaluate(node, known)
        except FAULTS:
            return _UNKNOWN
        # A number that JSON cannot hold changes when it is stored.
        changes = type(value) is float and storable(value) is None
        return _UNKNOWN if changes or (type(value) is str and len(value) > _MAX_TEXT) else value

    def _evaluate(self, node: Node, known: Known) -> Any:
        match node:
            case Constant(value):
                return value
            case Path():
                return self._read(node, known)
            case Logic(stops_at, left, right):
                truth = self._truth(left, known)
                return _UNKNOWN if truth is None else self._value(left if truth is stops_at else right, known)
            case Pairs(pairs) if all(isinstance(key, Constant) for key, _ in pairs):
                return Known({self._value(key, known): self._value(item, known) for key, item in pairs})
            case Text(nodes) | Items(nodes) | Apply(operands=nodes):
                values = [self._value(each, known) for each in nodes]
                if not all(map(_is_exact, values)):
                    return _UNKNOWN
                if isinstance(node, Apply):
                    return _UNKNOWN if node.name in UNSTEADY else node.function(*values)
                if isinstance(node, Text):
                    return "".join(map(to_text, values))
                return [None if each is MISSING else each for each in values]
        return _UNKNOWN

    def _read(self, path: Path, known: Known) -> Any:
        root = path.names[0]
        if path.refusal or path.stored or root is None or (root in SCOPES and root != "config"):
            return _UNKNOWN
        value = self._config if root == "config" else known.get(root, _UNKNOWN)
        for node in path.keys[1:]:
            if value is _UNKNOWN or not _is_exact(key := self._value(node, known)):
                return _UNKNOWN
            key = to_text(key)
            value = value.get(key, _UNKNOWN) if isinstance(value, Known) else member(value, key)
        return value


def _is_exact(value: Any) -> bool:
    return value is not _UNKNOWN and not isinstance(value, Known)


def _target(instruction: syntax.Instruction) -> Path | None:
    write = instruction.output if isinstance(instruction, syntax.Call | syntax.HostCall) else instruction
    return write.target if isinstance(write, syntax.Set | syntax.Delete) else None


def _without(known: Known, body: list[syntax.Instruction]) -> Known:
    """Return what is still known after instructions that may or may not have run."""
    changed: set[str | None] = set()
    for instruction in syntax.nested(body):
        if target := _target(instruction):
            changed.add(target.names[0])
        if isinstance(instruction, syntax.Repeat | syntax.Try):
            changed.update(["$error"] if isinstance(instruction, syntax.Try) else ["item", "$index"])
    return Known({} if None in changed else {k: v for k, v in known.items() if k not in changed})
