"""The author's page under `dev` that shows every component, with the Python and the YAML that make it."""

import io
import json
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

from msgspec import Struct
from ruamel.yaml import YAML
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import browser, surfaces
from toolpane.surfaces.props import CATALOG
from toolpane.web.pages import page

_WIDTH = 64
_INDENT = "    "
_POLL_DESCRIPTION = "Tell a Loader whether its work is done."

_PYTHON = '''from toolpane import App, ui

app = App("example")


@app.tool(verb="GET")
def {name}() -> ui.Result:
    """{description}"""
    return {result}
'''
_PYTHON_POLL = '''

@app.tool(verb="GET")
def {name}():
    """{description}"""
    return {{"done": True}}
'''


class Source(Struct):
    """A whole app that shows an example."""

    language: Literal["Python", "YAML"]
    # The text of each, by its path in the app's folder.
    files: dict[str, str]


class Example(Struct):
    title: str
    surface: dict[str, Any]
    sources: list[Source]


class _Call(Struct):
    """A call of one of the builders in `toolpane.ui`."""

    builder: str
    arguments: Sequence[Any] = ()
    keywords: dict[str, Any] = {}


async def show(request: Request) -> Response:
    return page(request, "gallery.html", data=examples())


@cache
def examples() -> list[Example]:
    listed = json.loads((browser.FOLDER / "gallery.json").read_bytes())
    return [Example(each["title"], each["surface"], _sources(each["title"], each["surface"])) for each in listed]


def _sources(title: str, surface: dict[str, Any]) -> list[Source]:
    name, description = f"show_{title.lower().replace(' ', '_')}", f"Show the {title.lower()} example."
    polls = sorted({each.poll.removeprefix("/tools/") for each in surfaces.loaders(surface) if each.poll})
    python = _PYTHON.format(name=name, description=description, result=_python(_show_call(surface), _INDENT, 7))
    python += "".join(_PYTHON_POLL.format(name=poll, description=_POLL_DESCRIPTION) for poll in polls)
    tools = [{"name": name, "description": description}]
    tools += [{"name": poll, "description": _POLL_DESCRIPTION} for poll in polls]
    outputs = {name: {"__surface": surface}} | {poll: {"done": True} for poll in polls}
    workspace = {f"automations/{slug}.yml": _yaml({"slug": slug, "output": each}) for slug, each in outputs.items()}
    workspace["index.yml"] = _yaml({"slug": "example", "config": {"value": {"mcpTools": tools}}})
    return [Source("Python", {"app.py": python}), Source("YAML", workspace)]


def _yaml(value: Any) -> str:
    yaml, output = YAML(pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 1000
    yaml.indent(sequence=4, offset=2)
    yaml.dump(value, output)
    return output.getvalue()


def _show_call(surface: dict[str, Any]) -> _Call:
    """Turn a surface's flat list of components into nested builders."""
    unplaced = {each["id"]: each for each in surface["components"]}

    def build(id: str) -> _Call:
        return _builder_call(unplaced.pop(id), build)

    roots = [build(id) for id in list(unplaced) if id in unplaced]
    return _Call("show", roots, {"data": surface["data_model"]} if "data_model" in surface else {})


def _builder_call(component: dict[str, Any], build: Callable[[str], _Call]) -> _Call:
    props = {name: value for name, value in component.items() if name not in ("id", "component")}
    children = [build(id) for id in props.pop("children", ())]
    children += [
        _Call("Tab", [tab["label"], *map(build, tab["children"])], {"id": tab["id"]}) for tab in props.pop("tabs", ())
    ]
    for name, value in props.items():
        if isinstance(value, dict) and value.keys() == {"path"}:
            props[name] = _Call("bind", [value["path"]])
    kind = CATALOG[component["component"]]
    first = next(iter(kind.props))
    if not kind.is_container and first in props and first in ("content", "label", "message"):
        children = [props.pop(first)]
    return _Call(kind.__name__, children, props)


def _python(value: Any, indent: str, taken: int) -> str:
    """Write a value as Python, on one line if it fits beside the `taken` columns that precede it."""
    if isinstance(value, _Call):
        start, end = f"ui.{value.builder}(", ")"
        items = [("", each) for each in value.arguments] + [(f"{key}=", each) for key, each in value.keywords.items()]
    elif isinstance(value, dict):
        start, end, items = "{", "}", [(f"{json.dumps(key)}: ", each) for key, each in value.items()]
    elif isinstance(value, list):
        start, end, items = "[", "]", [("", each) for each in value]
    else:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    inner = indent + _INDENT
    parts = [prefix + _python(each, inner, len(prefix)) for prefix, each in items]
    line = start + ", ".join(parts) + end
    if "\n" not in line and len(indent) + taken + len(line) <= _WIDTH:
        return line
    return "".join([start, "\n", *(f"{inner}{part},\n" for part in parts), indent, end])


routes = [Route("/gallery", show)]
