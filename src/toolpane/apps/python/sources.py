"""Finds the mistakes that an app's Python files spell out, each at its line."""

import ast
import inspect
import re
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, get_args, is_typeddict

from toolpane.approval import answerer_fault
from toolpane.apps.parameters import signature_of
from toolpane.apps.python.functions import may_show_surface
from toolpane.apps.python.modules import Modules
from toolpane.problems import Report, did_you_mean

_ON_CONTEXT = re.compile(r"context\.(request|(storage|secrets)\.\w+)").fullmatch
_TERMS = ("on_action", "answered_by")
# A dict with one of these is a surface, and not some record with a field of the same name.
_SURFACE_KEYS = {"components", "wait_for_action"}


def check_sources(modules: Modules, follow_ups: Collection[str], report: Report) -> None:
    for module in modules.loaded().values():
        file = vars(module).get("__file__") or ""
        if not file.endswith(".py"):
            continue
        for line, message, is_sure in _mistakes(ast.parse(Path(file).read_bytes()), module, follow_ups):
            if place := modules.place(file, line):
                (report.error if is_sure else report.warning)(place, message)


def _mistakes(tree: ast.AST, module: ModuleType, follow_ups: Collection[str]) -> Iterator[tuple[int, str, bool]]:
    nodes = list(ast.walk(tree))
    variables = {each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    variables |= {each.arg for each in nodes if isinstance(each, ast.arg)}
    variables |= {each.name for each in nodes if isinstance(each, ast.FunctionDef) and each.col_offset}
    names = {name: value for name, value in vars(module).items() if name not in variables}
    if any(isinstance(each, ast.ImportFrom) and each.col_offset and _imports_ui(each) for each in nodes):
        names["ui"] = import_module("toolpane.ui")
    for node in nodes:
        yield from ((line, message, True) for line, message in _misspellings(node, names))
        match node:
            case ast.Expr(ast.Call(callee)) if inspect.iscoroutinefunction(_named(callee, names)):
                name = ast.unparse(callee)
                yield node.lineno, f"`{name}` is async, so this line does nothing; write `await {name}(...)`", True
            case ast.Expr(ast.Call(ast.Attribute() as callee)) if _ON_CONTEXT(name := ast.unparse(callee)):
                yield node.lineno, f"`{name}` does nothing without `await`; write `await {name}(...)`", False
        for key, value, is_sure in _terms(node, names):
            for literal in _literals(value):
                if fault := _fault(key, str(literal.value), follow_ups):
                    yield literal.lineno, fault, is_sure


def _imports_ui(node: ast.ImportFrom) -> bool:
    return node.module == "toolpane" and any(each.name == "ui" and not each.asname for each in node.names)


def _misspellings(node: ast.AST, names: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """Each keyword that a function of Toolpane's does not take, and each key of a surface that is nearly a term."""
    if isinstance(node, ast.Dict):
        keys = {key.value: key for key in node.keys if isinstance(key, ast.Constant) and isinstance(key.value, str)}
        for name, key in keys.items() if keys.keys() & _SURFACE_KEYS else ():
            if name not in _TERMS and get_close_matches(name.lower(), _TERMS, cutoff=0.8):
                yield key.lineno, f"a surface has no key `{name}`{did_you_mean(name, _TERMS)}"
    elif isinstance(node, ast.Call) and node.keywords:
        callee = _named(node.func, names)
        is_ours = (inspect.isfunction(callee) or inspect.isclass(callee)) and callee.__module__.startswith("toolpane.")
        for each in node.keywords if is_ours and (known := _keywords(callee)) else ():
            if each.arg and each.arg not in known:
                fix = did_you_mean(each.arg, known) or f"; it takes {', '.join(known)}"
                yield each.lineno, f"`{ast.unparse(node.func)}` has no argument `{each.arg}`{fix}"


@cache
def _keywords(function: Callable[..., Any]) -> list[str]:
    """The names that a function takes, with those of its `**options: Unpack[...]`. It is empty if any will do."""
    try:
        parameters = signature_of(function).parameters.values()
    except ValueError:  # an exception's class
        return []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    if rest := next((each for each in parameters if each.kind is each.VAR_KEYWORD), None):
        options = next(filter(is_typeddict, get_args(rest.annotation)), None)
        return [*names, *options.__annotations__] if options else []
    return names


def _terms(node: ast.AST, names: dict[str, Any]) -> Iterator[tuple[str, ast.expr, bool]]:
    """Each term that a call or a dict gives a surface. A function of the app's own only may pass one on."""
    if isinstance(node, ast.Dict):
        pairs = {k.value: v for k, v in zip(node.keys, node.values, strict=True) if isinstance(k, ast.Constant)}
        yield from ((key, pairs[key], True) for key in _TERMS if key in pairs and pairs.keys() & _SURFACE_KEYS)
    elif isinstance(node, ast.Call) and (given := [each for each in node.keywords if each.arg in _TERMS]):
        callee = _named(node.func, names)
        # `toolpane.ui` may be imported inside the function.
        home = ast.unparse(node.func) if callee is None else str(getattr(callee, "__module__", ""))
        if (is_ours := home.startswith(("ui.", "toolpane.ui."))) or (callee and may_show_surface(callee)):
            yield from ((str(each.arg), each.value, is_ours) for each in given)


def _named(node: ast.expr, names: dict[str, Any]) -> Any:
    """The value of `name` or `module.name`, if that is known."""
    if isinstance(node, ast.Attribute) and isinstance(holder := _named(node.value, names), ModuleType):
        return vars(holder).get(node.attr)
    return names.get(node.id) if isinstance(node, ast.Name) else None


def _literals(node: ast.expr) -> list[ast.Constant]:
    if isinstance(node, ast.IfExp):
        return _literals(node.body) + _literals(node.orelse)
    return [node] if isinstance(node, ast.Constant) and isinstance(node.value, str) else []


def _fault(key: str, value: str, follow_ups: Collection[str]) -> str | None:
    if key == "answered_by":
        return (fault := answerer_fault(value)) and f"`answered_by` {fault}"
    if value in follow_ups:
        return None
    fix = did_you_mean(value, follow_ups) or "; name a top-level function of `(payload, context)` that is not a tool"
    return f"`on_action` names `{value}`, which is no follow-up of this app{fix}"
