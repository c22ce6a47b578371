"""Inspects a Python handler without calling it."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from toolpane.apps.model import Handler, PythonHandler
from toolpane.apps.parameters import signature_of
from toolpane.apps.python.modules import PREFIX, Modules

_Names = tuple[str, ...]


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def generator_fault(function: Callable[..., Any]) -> str | None:
    """What to tell the author of a handler that yields. Calling one runs none of its code."""
    for each in (function, type(function).__call__):
        if inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each):
            return (
                "is a generator, so its code would not run; `return` one result, and use `context.progress` until then"
            )
    return None


def plain_handler(function: Callable[..., Any]) -> PythonHandler | None:
    """The handler for a function of `(payload, context)`. As in JavaScript, it may take fewer."""
    try:
        signature = signature_of(function)
    except ValueError:  # a builtin
        return None
    for count in (2, 1, 0):
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return PythonHandler(lambda *given: function(*given[:count]), is_async(function))  # noqa: B023
    return None


def follow_ups(modules: Modules, barred: Collection[object]) -> dict[str, Handler]:
    """The app's functions that an `on_action` may name: as `module.name`, and as `name` if no other has it."""
    own = {
        f"{home}.{name}": value
        for home, module in modules.loaded().items()
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and value.__name__ == name
    }
    uses = Counter(function.__name__ for function in own.values())
    own |= {function.__name__: function for function in own.values() if uses[function.__name__] == 1}
    # A decorator above `@app.tool` leaves its wrapper in the module, in the place of what was declared.
    allowed = {name: each for name, each in own.items() if inspect.unwrap(each, stop=barred.__contains__) not in barred}
    return {
        name: handler
        for name, each in allowed.items()
        if not generator_fault(each) and (handler := plain_handler(each))
    }


def may_show_surface(function: Callable[..., Any]) -> bool:
    """Whether the function, or anything of the app's that it names, mentions a surface."""
    seen: set[tuple[int, _Names]] = set()
    waiting: list[tuple[Any, _Names]] = [(function, ())]
    for value, names in waiting:
        if isinstance(value, str):
            if value in ("__surface", "toolpane.ui"):
                return True
        elif _home(value).startswith("toolpane.ui"):
            return True
        elif (id(value), names) not in seen:
            seen.add((id(value), names))
            waiting += _parts(value, names)
    return False


def _home(value: Any) -> str:
    """The name of the value's module. An instance's class is asked, since a lazy proxy works for any attribute."""
    if isinstance(value, ModuleType):
        return value.__name__
    return str((value if isinstance(value, FunctionType | type) else type(value)).__module__)


def _parts(value: Any, names: _Names) -> Iterator[tuple[Any, _Names]]:
    """The values that code can reach through this one. Of a module, only the `names` that the code uses."""
    is_own = _home(value).startswith(PREFIX)
    parts: list[Any] = []
    if isinstance(value, ModuleType):
        if is_own or value.__name__ == "toolpane":
            yield from ((vars(value).get(name), names) for name in names)
    elif isinstance(value, dict | list | tuple):
        parts = [*value, *value.values()] if isinstance(value, dict) else [*value]
    elif isinstance(value, partial | MethodType):
        parts = [value.func, value.args] if isinstance(value, partial) else [value.__func__, value.__self__]
    elif is_own and isinstance(value, FunctionType):
        yield from _named_by(value)
    elif is_own:
        parts = [*vars(value).values(), *value.__bases__] if isinstance(value, type) else [type(value)]
    if callable(value) or isinstance(value, classmethod):
        parts.append(value.__func__ if isinstance(value, staticmethod | classmethod) else _wrapped(value))
    yield from ((part, ()) for part in parts)


def _wrapped(value: Any) -> Any:
    return inspect.getattr_static(value, "__wrapped__", None)


def _named_by(function: FunctionType) -> Iterator[tuple[Any, _Names]]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        names = code.co_names
        yield from ((item, ()) for item in (*code.co_consts, *names))
        yield from ((function.__globals__.get(name), names) for name in names)
        if "toolpane" in names and "ui" in names:  # imported inside the function
            yield "toolpane.ui", ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            yield cell.cell_contents, function.__code__.co_names
