"""The author's pages under `dev`: try a tool, and see every component."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import surfaces
from toolpane.access import Caller, local
from toolpane.access.local import LocalAccess
from toolpane.apps.model import Tool
from toolpane.asks.views import shown_result
from toolpane.calls.call import Call
from toolpane.calls.results import Result
from toolpane.mcp.messages import MODERN
from toolpane.mcp.peers import Client
from toolpane.mcp.results import wire_result
from toolpane.runners.automation import describe_step
from toolpane.sites.authority import ACCESS_CHANGED
from toolpane.web.forms import ToolForm
from toolpane.web.inputs import json_body
from toolpane.web.pages import core_of, json_reply, page

if TYPE_CHECKING:
    from toolpane.automations import Step


class Run(Struct):
    app: str
    tool: str
    values: dict[str, Any]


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
    installation = _access(request).installations.get(wanted.app)
    tool = installation.app.tools.get(wanted.tool) if installation else None
    arguments = ToolForm(tool.input.listed).arguments(wanted.values) if tool else wanted.values
    steps: list[Step] = []
    caller = Caller(local.USER, local.SITE, "workbench")
    result = await core.calls.perform(Call(caller, wanted.app, wanted.tool, arguments, trace=steps))
    raw = wire_result(result, Client(MODERN), core.public_url)
    return json_reply(
        {
            "arguments": arguments,
            "shown": shown_result(result),
            "imageHosts": result.image_hosts,
            "ask": result.ask and result.ask.id,
            "text": Result(raw["content"]).text,
            "warnings": [flaw.message for flaw in surfaces.flaws(result.surface)] if result.surface else [],
            "steps": list(map(describe_step, steps)),
            "raw": raw,
        }
    )


async def changes(request: Request) -> Response:
    with core_of(request).watches.open(local.USER.id, ACCESS_CHANGED) as watch:
        async for _ in watch:
            if request.query_params.get("seen") != _revision(request):
                break
    return json_reply({"revision": _revision(request)})


async def gallery(request: Request) -> Response:
    return page(request, "gallery.html")


def _form_data(tool: Tool) -> dict[str, Any]:
    form = ToolForm(tool.input.listed)
    return {
        "form": form.surface(description=None if form.fields else "This tool takes none."),
        "fields": list(form.fields),
        "examples": form.examples(),
        "readOnly": tool.verb == "GET" and not tool.approval,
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
    Route("/workbench/changes", changes),
    Route("/workbench/{app}/{tool}", show),
    Route("/gallery", gallery),
]
