"""The mistakes that an app's Python files spell out, each at its line."""

import ast
import inspect
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from toolpane.approval import answerer_fault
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
    for node in nodes:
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


def _terms(node: ast.AST, names: dict[str, Any]) -> Iterator[tuple[str, ast.expr, bool]]:
    """Each term that a call or a dict gives a surface. A function of the app's own only may pass one on."""
    if isinstance(node, ast.Dict):
        pairs = {k.value: v for k, v in zip(node.keys, node.values, strict=True) if isinstance(k, ast.Constant)}
        yield from ((key, pairs[key], True) for key in _TERMS if key in pairs and pairs.keys() & _SURFACE_KEYS)
    elif isinstance(node, ast.Call) and (given := [each for each in node.keywords if each.arg in _TERMS]):
        callee = _named(node.func, names)
        # `ui` may be imported inside the function.
        home = ast.unparse(node.func) if callee is None else str(getattr(callee, "__module__", ""))
        if (is_ours := home.startswith(("ui.", "toolpane.ui."))) or (callee and may_show_surface(callee)):
            yield from ((str(each.arg), each.value, is_ours) for each in given)


def _named(node: ast.expr, names: dict[str, Any]) -> Any:
    """What `name` or `module.name` stands for, if that is known."""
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
