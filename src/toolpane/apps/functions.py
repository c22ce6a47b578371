"""What can be learned about a Python handler without calling it."""

import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from toolpane.apps.model import PythonHandler
from toolpane.apps.modules import PREFIX


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def plain_handler(function: Callable[..., Any]) -> PythonHandler | None:
    """The handler for a function of `(payload, context)`. As in JavaScript, it may take fewer."""
    signature = inspect.signature(function)
    for count in (2, 1, 0):
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return PythonHandler(lambda *given: function(*given[:count]), is_async(function))  # noqa: B023
    return None


def may_show_surface(function: Callable[..., Any]) -> bool:
    """Whether the function, or anything of the app's that it names, mentions a surface."""
    seen: set[int] = set()
    waiting: list[tuple[Any, tuple[str, ...]]] = [(inspect.unwrap(function), ())]
    while waiting:
        value, names = waiting.pop()
        home = value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        if home.startswith("toolpane.ui") or (isinstance(value, str | tuple | dict) and _mentions(value)):
            return True
        if isinstance(value, ModuleType):
            waiting += [(vars(value)[name], ()) for name in names if name in vars(value)]
        elif home.startswith(PREFIX) and id(value) not in seen:
            seen.add(id(value))
            waiting += _named_by(value)
    return False


def _mentions(value: str | tuple[Any, ...] | dict[Any, Any]) -> bool:
    texts = [value] if isinstance(value, str) else value
    return any(isinstance(text, str) and text in ("__surface", "toolpane.ui") for text in texts)


def _named_by(value: Any) -> Iterator[tuple[Any, tuple[str, ...]]]:
    if not isinstance(value, FunctionType):
        members = vars(value if isinstance(value, type) else type(value)).values()
        yield from ((member, ()) for member in [*members, getattr(value, "__wrapped__", None)])
        return
    codes = [value.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        names = code.co_names
        yield from ((item, ()) for item in (*code.co_consts, *names))
        yield from ((value.__globals__.get(name), names) for name in names)
        if "toolpane" in names and "ui" in names:  # imported inside the function
            yield "toolpane.ui", ()
    yield from ((item, value.__code__.co_names) for item in inspect.getclosurevars(value).nonlocals.values())
