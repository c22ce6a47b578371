"""The author's page under `dev` on which a tool is tried."""

from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import surfaces
from toolpane.access import Caller, local
from toolpane.access.local import LocalAccess
from toolpane.apps.model import Tool
from toolpane.asks.views import shown_result
from toolpane.calls.call import Call, Preview
from toolpane.calls.results import Result
from toolpane.errors import Refused
from toolpane.mcp.messages import MODERN
from toolpane.mcp.peers import Client
from toolpane.mcp.tools import wire_result
from toolpane.runners.automation import describe_step
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.surfaces.bindings import pointer
from toolpane.surfaces.passwords import without_passwords
from toolpane.surfaces.values import flag
from toolpane.web.forms import ToolForm
from toolpane.web.inputs import json_body
from toolpane.web.pages import core_of, json_reply, page

if TYPE_CHECKING:
    from toolpane.automations import Step


class Run(Struct):
    app: str
    tool: str
    values: dict[str, Any]
    # Whether the page runs it by itself, and not on a press of Run.
    preview: bool = False


async def show(request: Request) -> Response:
    access = _access(request)
    apps = [installation.app for installation in access.installations.values()]
    every = [(app, tool) for app in apps for tool in app.tools.values()]
    wanted = request.path_params.get("app"), request.path_params.get("tool")
    # A save may have renamed the tool that was open, so an unknown one falls back to the first.
    app, tool = next(
        (pair for pair in every if (pair[0].name, pair[1].name) == wanted),
        every[0] if every else (None, None),
    )
    data: dict[str, Any] = {"revision": _revision(request)}
    if app and tool:
        data |= {"app": app.name, "tool": tool.name, **_form_data(tool)}
    problems = [each for found in access.problems.values() for each in found if each.severity != "notice"]
    return page(request, "workbench.html", apps=apps, app=app, tool=tool, problems=problems, data=data)


async def run(request: Request) -> Response:
    core, wanted = core_of(request), await json_body(request, Run)
    tool = _tool(request, wanted)
    # A save may have changed the tool since the page was drawn.
    if wanted.preview and not (tool and _only_reads(tool)):
        raise Refused("This tool runs only when you press Run.")
    form = ToolForm(tool.input.listed) if tool else None
    arguments = form.arguments(wanted.values) if form else wanted.values
    steps: list[Step] = []
    caller, kind = Caller(local.USER, local.SITE, "workbench"), Preview if wanted.preview else Call
    shown_arguments = without_passwords(form.surface(), arguments) if form else arguments
    result = await core.perform(kind(caller, wanted.app, wanted.tool, arguments, trace=steps))
    raw = wire_result(result, Client(MODERN), core.public_url)
    return json_reply(
        {
            "arguments": shown_arguments,
            "shown": shown_result(result),
            "imageHosts": result.image_hosts,
            "ask": result.ask and result.ask.id,
            "wouldAsk": wanted.preview and bool(result.surface and flag(result.surface.get("wait_for_action"))),
            "text": Result(raw["content"]).text,
            "warnings": [flaw.message for flaw in surfaces.flaws(result.surface)] if result.surface else [],
            "steps": list(map(describe_step, steps)),
            "raw": raw,
        }
    )


async def misfits(request: Request) -> Response:
    """Name those of the values, typed before a save, that the tool's form can no longer hold."""
    wanted = await json_body(request, Run)
    tool = _tool(request, wanted)
    form = ToolForm(tool.input.listed if tool else {}).surface()
    return json_reply([name for name, value in wanted.values.items() if not _fits(form, name, value)])


async def changes(request: Request) -> Response:
    with core_of(request).watches.open(local.USER.id, ACCESS_CHANGED) as watch:
        async for _ in watch:
            if request.query_params.get("seen") != _revision(request):
                break
    return json_reply({"revision": _revision(request)})


def _tool(request: Request, wanted: Run) -> Tool | None:
    installation = _access(request).installations.get(wanted.app)
    return installation.app.tools.get(wanted.tool) if installation else None


def _only_reads(tool: Tool) -> bool:
    return tool.verb == "GET" and not tool.approval


def _fits(form: dict[str, Any], name: str, value: Any) -> bool:
    try:
        surfaces.check_answer(form, "submit", {name: value})
    except surfaces.InvalidAnswer as error:
        errors = cast(dict[str, str], error.details["errors"])
        if any(f"{at}/".startswith(f"{pointer([name])}/") for at in errors):
            return False
    except Refused:
        return False
    # What has become a password must not stay in the tab's storage.
    return without_passwords(form, {name: value}) == {name: value}


def _form_data(tool: Tool) -> dict[str, Any]:
    form = ToolForm(tool.input.listed)
    return {
        "form": form.surface(description=None if form.fields else "This tool takes none."),
        "fields": list(form.fields),
        "schema": tool.input.listed,
        "examples": {name: value for name, value in form.examples().items() if form.fields[name].get("examples")},
        "readOnly": _only_reads(tool),
        "needsArguments": bool(form.required),
    }


def _access(request: Request) -> LocalAccess:
    access = core_of(request).access
    assert isinstance(access, LocalAccess)
    return access


def _revision(request: Request) -> str:
    access = _access(request)
    return ".".join([str(access.loads), *(each.version for each in access.installations.values())])


routes = [
    Route("/workbench", show),
    Route("/workbench/call", run, methods=["POST"]),
    Route("/workbench/misfits", misfits, methods=["POST"]),
    Route("/workbench/changes", changes),
    Route("/workbench/{app}/{tool}", show),
]
