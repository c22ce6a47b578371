"""The studio, where agents are made and tried."""

import re
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolpane import agents
from toolpane.access import Caller
from toolpane.agents.directory import require_author
from toolpane.errors import Forbidden
from toolpane.web.chat import chosen, member_route, memberships
from toolpane.web.chat_api import shown_tool
from toolpane.web.inputs import body_of, json_body
from toolpane.web.pages import HEADERS, core_of, page


class Saved(Struct):
    definition: dict[str, Any]
    id: str | None = None
    # The `updated_at` of what was edited.
    seen: float | None = None
    key: str | None = None


class SavedWidget(agents.Widget, frozen=True):
    seen: agents.Widget | UnsetType | None = UNSET


class Probed(Struct):
    capability: agents.Capability
    id: str | None = None


async def show(request: Request) -> Response:
    if not (callers := await memberships(request)):
        return page(request, "no_site.html", title="Studio")
    caller = chosen(request, callers)
    found = await agents.list_agents(core_of(request), caller)
    sites: dict[str, Any] = {"site": caller.site.slug, "sites": [each.site.slug for each in callers]}
    return page(request, "studio.html", agents=found, may_create=agents.may_create(caller), **sites, data=sites)


async def new(request: Request, caller: Caller) -> Response:
    require_author(caller)
    definition = agents.Definition(name="")
    if copied := request.query_params.get("copy"):
        definition = (await _readable(request, caller, copied)).definition
        definition = replace(definition, name=f"{definition.name[:90]} (copy)")
    return await _editor(request, caller, agents.Agent(id="", site_id="", definition=definition, can_edit=True))


async def edit(request: Request, caller: Caller) -> Response:
    return await _editor(request, caller, await _readable(request, caller, request.path_params["agent"]))


async def save(request: Request, caller: Caller) -> object:
    saved = await json_body(request, Saved)
    agent = await agents.save_agent(
        core_of(request), caller, saved.definition, saved.id, seen=saved.seen, key=saved.key
    )
    return {"id": agent.id, "seen": agent.updated_at}


async def surplus(request: Request, caller: Caller) -> object:
    """Name the tools that the agent's model has no room for."""
    core, agent = core_of(request), await _readable(request, caller, request.path_params["agent"])
    box = await agents.tools_of(core, caller, agent.id)
    _, left_out = agents.within_limit(agents.model_of(core.settings, agent), box.tools)
    return {"limit": agents.MAX_TOOLS, "tools": [tool.name for tool in left_out]}


async def probe(request: Request, caller: Caller) -> object:
    require_author(caller)
    probed = await json_body(request, Probed)
    box = await agents.probe(core_of(request), caller, probed.capability, probed.id)
    tools = list(map(shown_tool, box.tools))
    return {"tools": tools, "problems": box.problems, "unusable": box.unusable, "toConnect": box.to_connect}


async def import_file(request: Request, caller: Caller) -> object:
    source, replacing = await body_of(request), "replace" in request.query_params
    return {"id": (await agents.import_agent(core_of(request), caller, source, replace=replacing)).id}


async def export(request: Request, caller: Caller) -> Response:
    agent = await _readable(request, caller, request.path_params["agent"])
    name = "-".join(re.findall(r"[a-z0-9]+", agent.name.lower())) or "agent"
    headers = HEADERS | {"content-disposition": f'attachment; filename="{name}.yml"'}
    return Response(await agents.export_agent(core_of(request), caller, agent.id), 200, headers, "application/yaml")


async def delete(request: Request, caller: Caller) -> None:
    await agents.delete_agent(core_of(request), caller, request.path_params["agent"])


async def set_widget(request: Request, caller: Caller) -> object:
    core, agent_id, saved = core_of(request), request.path_params["agent"], await json_body(request, SavedWidget)
    key = await agents.set_widget(core, caller, agent_id, saved, seen=saved.seen)
    return {"key": key, "widget": await agents.get_widget(core, caller, agent_id)}


async def new_key(request: Request, caller: Caller) -> object:
    return {"key": await agents.new_widget_key(core_of(request), caller, request.path_params["agent"])}


async def remove_widget(request: Request, caller: Caller) -> None:
    await agents.remove_widget(core_of(request), caller, request.path_params["agent"])


async def _readable(request: Request, caller: Caller, agent_id: str) -> agents.Agent:
    require_author(caller)
    agent = await agents.get_agent(core_of(request), caller, agent_id)
    if not (agent.can_edit or agent.built_in):
        raise Forbidden(f"Only an admin of the site can open {agent.name}, or its author while its widget is off.")
    return agent


async def _editor(request: Request, caller: Caller, agent: agents.Agent) -> Response:
    core = core_of(request)
    may_embed = bool(agent.id) and caller.user.role == "admin" and not core.access.author
    widget = await agents.get_widget(core, caller, agent.id) if may_embed else None
    data = {
        "site": caller.site.slug,
        "id": agent.id or None,
        "seen": agent.updated_at,
        "capabilities": agent.definition.capabilities,
        "apps": {app.name: app.title for app in await agents.installed_apps(core.access, caller)},
        "widget": widget,
    }
    models = {"default_model": core.settings.model, "models": core.settings.models}
    return page(request, "studio_agent.html", 200, agent=agent, may_embed=may_embed, **models, data=data)


_SITE = "/studio/{site}"
_AGENT = _SITE + "/agents/{agent}"

routes = [
    Route("/studio", show),
    member_route("GET", f"{_SITE}/new", new),
    member_route("POST", f"{_SITE}/save", save),
    member_route("POST", f"{_SITE}/probe", probe),
    member_route("POST", f"{_SITE}/import", import_file),
    member_route("GET", _AGENT, edit),
    member_route("GET", f"{_AGENT}/export", export),
    member_route("GET", f"{_AGENT}/surplus", surplus),
    member_route("POST", f"{_AGENT}/delete", delete),
    member_route("POST", f"{_AGENT}/widget", set_widget),
    member_route("POST", f"{_AGENT}/widget/key", new_key),
    member_route("POST", f"{_AGENT}/widget/remove", remove_widget),
]
