"""Compiles values and expressions to closures."""

from collections.abc import Callable
from typing import Any

from toolpane.automations.errors import Fatal
from toolpane.automations.language.functions import FUNCTIONS
from toolpane.automations.language.syntax import Apply, Constant, Items, Logic, Node, Pairs, Path, Text, walk
from toolpane.automations.language.values import (
    CONTAINERS,
    MAX_SIZE,
    MISSING,
    check_size,
    member,
    storable,
    to_text,
    truthy,
)
from toolpane.automations.runtime.provenance import PROTECTED_KEYS, Source
from toolpane.automations.runtime.runs import Frame
from toolpane.automations.runtime.scopes import SHARED

Getter = Callable[[Frame], Any]

# The texts that these give are already parts of a URL.
_URL_FUNCTIONS = FUNCTIONS["URL"], FUNCTIONS["URLSearchParams"]
_SCOPES: dict[str | None, Getter] = {
    "config": lambda frame: (frame.run.used_stored or frame.run.workspace).config,
    "user": lambda frame: frame.run.user,
    "run": Frame.run_scope,
}


def compile_value(node: Node) -> Getter:
    """Compile a node whose result will be kept: it is JSON or missing, and no later write changes it."""
    if isinstance(node, Path):
        return _path(node, kept=True)
    if isinstance(node, Items | Pairs):
        return _container(node, compile_value)
    get = compile_expression(node)
    if isinstance(node, Text) or _literal(node) is not MISSING:
        return get
    # The result may hold any part of any variable that the expression reads.
    roots = [each.names[0] for each in walk(node) if isinstance(each, Path)]

    def calculated(frame: Frame) -> Any:
        value = get(frame)
        if type(value) not in CONTAINERS:
            return storable(value)
        frame.run.shares += len(roots)
        for root in list(frame.owned) + roots if None in roots else roots:
            if root is not None:
                (frame.run.scope if root in SHARED else frame).share([root])
        return value

    return calculated


def compile_expression(node: Node) -> Getter:
    """Compile a node whose result is looked at, and then dropped."""
    match node:
        case Constant(value):
            return lambda frame: value
        case Path():
            return _path(node, kept=False)
        case Text():
            return _text(node)
        case Logic(stops_at):
            left, right = compile_expression(node.left), compile_expression(node.right)
            return lambda frame: side if truthy(side := left(frame)) is stops_at else right(frame)
        case Apply():
            return _apply(node)
    return _container(node, _stored)


def compile_text(node: Node) -> Callable[[Frame], str]:
    get = compile_expression(node)
    return lambda frame: to_text(get(frame))


def _stored(node: Node) -> Getter:
    get = compile_expression(node)
    return lambda frame: storable(get(frame))


def _path(path: Path, *, kept: bool) -> Getter:
    names = [name for name in path.names if name is not None]
    if path.refusal or path.stored or len(names) < len(path.keys) or names[0] in _SCOPES:
        return _any_path(path, kept=kept)
    root, *keys = names

    def read(frame: Frame) -> Any:
        value = frame.values.get(root, MISSING)
        for key in keys:
            value = value.get(key, MISSING) if type(value) is dict else member(value, key)
        if kept and type(value) in CONTAINERS:
            frame.run.shares += 1
            if root in frame.owned:
                frame.share(names)
        return value

    return read


def _any_path(path: Path, *, kept: bool) -> Getter:
    root = path.names[0]
    scope = (lambda frame: frame.run.scope.values[root]) if path.stored and root in SHARED else _SCOPES.get(root)
    is_shared = root == "run" or (path.stored and root in SHARED)
    getters = [compile_text(key) for key in path.keys]

    def read(frame: Frame) -> Any:
        if path.refusal:
            raise Fatal(path.refusal)
        keys = [get(frame) for get in getters]
        value = scope(frame) if scope else frame.values.get(keys[0], MISSING)
        for key in keys[1:]:
            value = member(value, key)
        if kept and type(value) in CONTAINERS:
            frame.run.shares += 1
            (frame.run.scope if is_shared else frame).share(keys)
        if root == "config" and type(value) in CONTAINERS:
            frame.run.written.append((None, None, value))
        return value

    return read


def _text(node: Text) -> Getter:
    fixed = [_literal(part) for part in node.parts]
    holes = [(at, compile_expression(part)) for at, part in enumerate(node.parts) if type(fixed[at]) is not str]
    sources = list(map(_source, node.parts))

    def text(frame: Frame) -> str:
        parts = fixed.copy()
        for at, get in holes:
            value = get(frame)
            parts[at] = value if type(value) is str else to_text(value)
        joined = "".join(parts)
        if len(joined) > MAX_SIZE:
            check_size(len(joined))
        if texts := frame.run.texts:
            texts.join(joined, parts, sources)
        return joined

    return text


def _source(part: Node) -> Source | None:
    if isinstance(part, Constant):
        return "template"
    return "workspace" if isinstance(part, Path) and part.names[0] in ("config", "secret") else None


def _sum(node: Apply, left: Getter, right: Getter) -> Getter:
    add, sources = node.function, list(map(_source, node.operands))

    def plus(frame: Frame) -> Any:
        value = add(first := left(frame), second := right(frame))
        if type(value) is str and (texts := frame.run.texts):
            head = first if type(first) is str else value.removesuffix(to_text(second))
            texts.join(value, [head, second if type(second) is str else value[len(head) :]], sources)
        return value

    return plus


def _apply(node: Apply) -> Getter:
    function, getters = node.function, [compile_expression(operand) for operand in node.operands]
    if node.name in FUNCTIONS:
        return lambda frame: _call(frame, function, [get(frame) for get in getters])
    if len(getters) == 1:
        only = getters[0]
        return lambda frame: function(only(frame))
    left, right = getters
    if node.name == "+":
        return _sum(node, left, right)
    if isinstance(node.operands[1], Constant):
        value = node.operands[1].value
        return lambda frame: function(left(frame), value)
    return lambda frame: function(left(frame), right(frame))


def _call(frame: Frame, function: Callable[..., Any], operands: list[Any]) -> Any:
    if type(value := function(*operands)) is str:
        check_size(len(value))
        if secrets := frame.run.used_secrets:
            secrets.follow(operands, value)
    elif function in _URL_FUNCTIONS and (texts := frame.run.texts):
        for part in value.values():
            if type(part) is str:
                texts.note(part, "workspace")
    return value


def _literal(node: Node) -> Any:
    """Return the JSON that a node stands for if it has no holes, and otherwise `MISSING`."""
    match node:
        case Constant(None | str() | int() | float() as value) if storable(value) is value:
            return value
        case Items(nodes):
            items = list(map(_literal, nodes))
            return MISSING if MISSING in items else items
        case Pairs(pairs) if all(isinstance(key, Constant) and key.value not in PROTECTED_KEYS for key, _ in pairs):
            mapping = {_literal(key): _literal(item) for key, item in pairs}
            return MISSING if MISSING in mapping.values() else mapping
    return MISSING


def _container(node: Items | Pairs, compile_item: Callable[[Node], Getter]) -> Getter:
    """Compile a list or a mapping. What has no holes is built once, and shared by every run."""
    if (whole := _literal(node)) is not MISSING:
        return lambda frame: whole
    if isinstance(node, Items):
        return _list(node.items, compile_item)
    is_fixed = all(isinstance(key, Constant) for key, _ in node.pairs)
    build = (_mapping if is_fixed else _computed_mapping)(node.pairs, compile_item)
    protected = [key.value for key, _ in node.pairs if isinstance(key, Constant) and key.value in PROTECTED_KEYS]
    if not protected:
        return build

    def build_and_note(frame: Frame) -> Any:
        mapping = build(frame)
        frame.run.written += [(key, mapping[key], None) for key in protected if key in mapping]
        return mapping

    return build_and_note


def _list(nodes: list[Node], compile_item: Callable[[Node], Getter]) -> Getter:
    fixed = list(map(_literal, nodes))
    holes = [(at, compile_item(node)) for at, node in enumerate(nodes) if fixed[at] is MISSING]

    def build(frame: Frame) -> list[Any]:
        items = fixed.copy()
        for at, get in holes:
            value = get(frame)
            items[at] = None if value is MISSING else value
        return items

    return build


def _computed_mapping(pairs: list[tuple[Node, Node]], compile_item: Callable[[Node], Getter]) -> Getter:
    getters = [(compile_text(key), compile_item(item)) for key, item in pairs]
    return lambda frame: {key(frame): value for key, get in getters if (value := get(frame)) is not MISSING}


def _mapping(pairs: list[tuple[Node, Node]], compile_item: Callable[[Node], Getter]) -> Getter:
    nodes = {_literal(key): item for key, item in pairs}
    fixed = {key: _literal(node) for key, node in nodes.items()}
    holes = [(key, compile_item(node)) for key, node in nodes.items() if fixed[key] is MISSING]

    def build(frame: Frame) -> dict[str, Any]:
        mapping = fixed.copy()
        for key, get in holes:
            value = get(frame)
            if value is MISSING:
                del mapping[key]
            else:
                mapping[key] = value
        return mapping

    return build
