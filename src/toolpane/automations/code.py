"""The functions of the Custom Code app, and `Custom Code.run`."""

import ast
from collections.abc import Mapping
from types import CodeType
from typing import Any

from msgspec import Struct

from toolpane.automations.errors import Fatal, Fault
from toolpane.automations.frames import Frame
from toolpane.automations.terms import TERMS
from toolpane.automations.values import absent, kind, size_of, to_text
from toolpane.problems import Place, Report, did_you_mean

JAVASCRIPT = ("nodejs", "javascript")


class Function(Struct):
    name: str
    place: Place
    language: str
    source: str
    # Each parameter, with its default.
    parameters: dict[str, Any]
    # For Python: a module that defines `function`, which takes the parameters by name.
    compiled: CodeType | None = None

    @property
    def refusal(self) -> str | None:
        if self.language in ("python", *JAVASCRIPT):
            return None
        return f"`{self.name}` is in `{self.language}`, which is not supported; Custom Code is `nodejs` or `python`"


def read_function(function: Function, report: Report) -> Function:
    """The function, compiled if it is Python."""
    if function.language != "python":
        return function
    names = dict.fromkeys([*function.parameters, "payload"])
    module = ast.parse("def function(): pass")
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args.args = [ast.arg(name) for name in names]
    try:
        # The body is set as a tree, since indenting its text would change its strings.
        definition.body = ast.parse(function.source).body or definition.body
        function.compiled = compile(ast.fix_missing_locations(module), f"<{function.name}>", "exec")
    except (SyntaxError, ValueError) as error:
        where = f", on line {error.lineno} of its code" if isinstance(error, SyntaxError) else ""
        report.error(function.place, f"`{function.name}` is not valid Python{where}: {getattr(error, 'msg', error)}")
    return function


async def run_code(functions: Mapping[str, Function], frame: Frame, settings: dict[str, Any]) -> Any:
    name, given, step = to_text(settings.get("function")), settings.get("parameters"), frame.step
    if (function := functions.get(name)) is None:
        raise Fault(f"no function `{name[:100]}`{did_you_mean(name, functions)}", "ObjectNotFoundError")
    if function.refusal:
        raise Fatal(function.refusal)
    if type(given) is not dict and not absent(given):
        raise Fault(f"the parameters must be a mapping, not {kind(given)}")
    given, printed = given or {}, list[str]()
    parameters = {"payload": given} | {key: given.get(key, default) for key, default in function.parameters.items()}
    try:
        value = await frame.run.host.run_code(function, parameters, printed)
    finally:
        if step and printed:
            step.set["print"] = "".join(printed)
    size_of(value)
    frame.run.secrets.follow(list(given.values()), value)
    frame.run.terms += [(term, None, value) for term in TERMS if value and term in function.source]
    return value
