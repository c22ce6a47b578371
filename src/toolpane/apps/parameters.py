"""Reads a Python function's parameters, and fills them by name."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """The function's signature, with its hints unevaluated, since some are imported for type checkers alone."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


@lru_cache(4096)
def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return signature_of(function).parameters


def call_by_name(function: Callable[..., Any], values: dict[str, Any], context: Callable[[], Any]) -> Any:
    """Call a function with those of a tool's parameters that it names. One that is no argument takes the context."""
    given: dict[str, Any] = {}
    for name, parameter in parameters_of(function).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= values
        elif name in values:
            given[name] = values[name]
        elif parameter.default is parameter.empty or name == "context":
            given[name] = context()
    return function(**given)
