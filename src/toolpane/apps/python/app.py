"""The `App` of an `app.py`, and its loader."""

import inspect
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar, get_args, overload

from msgspec import Struct

from toolpane.approval import Declared, answerer_fault, rules_of
from toolpane.apps.model import HOST, AppModel, Tool, Verb, derived_id
from toolpane.apps.parameters import signature_of
from toolpane.apps.python.functions import follow_ups, generator_fault, may_show_surface
from toolpane.apps.python.modules import Modules
from toolpane.apps.python.sources import check_sources
from toolpane.problems import Place, Report, did_you_mean

F = TypeVar("F", bound=Callable[..., Any])


class Declaration(Struct, frozen=True):
    """A function, with the arguments that `@app.tool` got for it."""

    function: Callable[..., Any]
    name: str
    title: str | None
    description: str | None
    verb: Verb
    approval: Declared
    surface: bool | None


class App:
    """The tools of one `app.py`.

    Args:
        name: The app's name, as in `/mcp/<name>`. By default it is the folder's name.
        title: The name that people see.
        description: What the app is for. Clients pass it to the model.
        scopes: What the app may do, in words that the consent screen lists.
        image_hosts: Hosts whose images load without a click: `example.com` or `*.example.com`.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        title: str | None = None,
        description: str = "",
        scopes: Iterable[str] = (),
        image_hosts: Iterable[str] = (),
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError('an app\'s name is text, as in `App("orders")`')
        self.name = name
        self.title = title
        self.description = description
        self.scopes = _several(scopes)
        self.image_hosts = _several(image_hosts)
        self.declarations: list[Declaration] = []
        # Each function with its URI, or None for a prompt, and the keys that MCP lists for it.
        self.features: list[tuple[Callable[..., Any], str | None, dict[str, Any]]] = []

    @overload
    def tool(self, function: F, /) -> F: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        verb: Verb = "TRIGGER",
        approval: Declared = None,
        surface: bool | None = None,
    ) -> Callable[[F], F]: ...

    def tool(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        verb: Verb = "TRIGGER",
        approval: Declared = None,
        surface: bool | None = None,
    ) -> F | Callable[[F], F]:
        """Declare a function as a tool. Its type hints and docstring give the schema.

        Args:
            name: By default, the function's name.
            title: The name that people see.
            description: By default, the docstring.
            verb: `GET` for a tool that only reads. Any other verb says that it may change data.
            approval: Who must approve: `caller`, `admin`, `group:NAME`, an `Approval`, or a list of them.
            surface: Whether it may return a surface. By default this is inferred from its code.
        """

        def declare(function: F) -> F:
            declared = Declaration(function, name or function.__name__, title, description, verb, approval, surface)
            self.declarations.append(declared)
            return function

        if function is not None and not callable(function):
            raise TypeError(f"to name a tool, write `@app.tool(name={function!r})`")
        return declare if function is None else declare(function)

    def resource(
        self,
        uri: str,
        /,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        mime_type: str | None = None,
    ) -> Callable[[F], F]:
        """Declare a function as a resource. It returns text, bytes, JSON, or None if there is no such resource.

        Args:
            uri: Such as `notes://all`, or a template such as `notes://{id}`, whose variables are its parameters.
        """
        if not isinstance(uri, str):
            raise TypeError('a resource needs its URI, as in `@app.resource("notes://all")`')
        return self._offer(uri, name, {"title": title, "description": description, "mimeType": mime_type})

    @overload
    def prompt(self, function: F, /) -> F: ...

    @overload
    def prompt(
        self, /, *, name: str | None = None, title: str | None = None, description: str | None = None
    ) -> Callable[[F], F]: ...

    def prompt(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
    ) -> F | Callable[[F], F]:
        """Declare a function as a prompt. It returns text, or a list of texts, content blocks or messages."""
        declare: Callable[[F], F] = self._offer(None, name, {"title": title, "description": description})
        return declare if function is None else declare(function)

    def _offer(self, uri: str | None, name: str | None, keys: dict[str, Any]) -> Callable[[F], F]:
        def declare(function: F) -> F:
            self.features.append((function, uri, {"name": name or function.__name__, **keys}))
            return function

        return declare


def _several(values: Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def load(folder: Path, file: str, report: Report, *, default_name: str) -> AppModel | None:
    modules = Modules(folder, folder, report)
    if (module := modules.load("app", file)) is None:
        return None
    app = getattr(module, "app", None)
    if not isinstance(app, App):
        report.error(Place(file), 'no app here; add `app = App("name")`, with `from toolpane import App`')
        return None
    if others := [name for name, each in vars(module).items() if isinstance(each, App) and each is not app]:
        report.warning(
            Place(file), f"only `app` is served, so the tools of `{others[0]}` are not; declare them on `app`"
        )
    for host in app.image_hosts:
        if not HOST.fullmatch(host):
            report.error(Place(file), f"`{host}` in `image_hosts` is not a host; write `example.com`")
    if not app.declarations and not app.features:
        report.warning(Place(file), "the app has no tools; put `@app.tool` above a function")
    # A tool is no follow-up: it may need approval.
    functions = follow_ups(modules, [declared.function for declared in app.declarations])
    name, tools = app.name or default_name, _tools(app, modules, functions, report)
    check_sources(modules, functions, report)
    features, prompts = _features(app, modules, report)
    return AppModel(
        name=name,
        id=derived_id(name),
        format="python",
        title=app.title or name,
        description=app.description,
        tools=tools,
        functions=functions,
        features=features,
        prompts=prompts,
        modules=modules,
        scopes=app.scopes,
        image_hosts=tuple(host.lower() for host in app.image_hosts),
    )


def _place(function: Callable[..., Any], modules: Modules) -> Place:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return (code and modules.place(code.co_filename, code.co_firstlineno)) or Place("app.py")


def _features(app: App, modules: Modules, report: Report) -> tuple[dict[str, Tool], dict[str, dict[str, Any]]]:
    from toolpane.apps.python.features import Features  # it needs pydantic

    features = Features(report)
    for function, uri, keys in app.features:
        if uri is None:
            features.add_prompt(function, _place(function, modules), keys)
        else:
            features.add_resource(function, _place(function, modules), uri, keys)
    return features.targets(Place("app.py")), features.prompts


def _tools(app: App, modules: Modules, functions: Collection[str], report: Report) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for declared in app.declarations:
        place = _place(declared.function, modules)
        if declared.name in tools:
            report.error(place, f"a tool `{declared.name}` is already declared at {tools[declared.name].place}")
        elif tool := _tool(declared, place, functions, report):
            tools[tool.name] = tool
    return tools


def _tool(declared: Declaration, place: Place, functions: Collection[str], report: Report) -> Tool | None:
    # Imported here so that `import toolpane` pays neither for pydantic nor for the catalog of components.
    from toolpane.apps.python.signatures import output_schema, read_signature
    from toolpane.apps.rules import rule_faults

    if declared.verb not in (verbs := get_args(Verb)):
        fix = did_you_mean(str(declared.verb), verbs) or f"; use one of {', '.join(verbs)}"
        report.error(place, f"`{declared.verb}` is not a verb{fix}")
    rules = rules_of(declared.approval)
    if fault := declared.approval is not None and not rules and answerer_fault(declared.approval):
        report.error(place, f"`approval` {fault}")
    if fault := generator_fault(declared.function):
        report.error(place, f"`{declared.name}` {fault}")
    if (signature := read_signature(declared.function, place, report)) is None:
        return None
    for rule in rules:
        for key, fault in rule_faults(
            rule, signature.input.listed, functions, signature_of(declared.function).parameters
        ):
            report.error(place, f"`approval` {answerer_fault(rule.by)}" if key == "by" else fault)
    if not (description := declared.description or signature.description):
        report.warning(place, f"`{declared.name}` has no docstring, so a model cannot tell when to call it")
    surface = may_show_surface(declared.function) if declared.surface is None else declared.surface
    return Tool(
        name=declared.name,
        place=place,
        title=declared.title,
        description=description,
        input=signature.input,
        verb=declared.verb,
        handler=signature.handler,
        output_schema=None if surface else output_schema(declared.function),
        surface=surface,
        approval=rules,
    )
