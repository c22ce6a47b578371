"""Loads a Prisme.ai workspace into the app model: its tools, endpoints and approvals."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from toolpane.approval import answerer_fault
from toolpane.apps.fields import Fields
from toolpane.apps.model import AppModel, AutomationHandler, Endpoint, Handler, Tool, Verb, derived_id
from toolpane.apps.schemas import compile_schema
from toolpane.apps.workspace.files import APPROVAL_HOME, YAML, read_automations, warn_of_typos
from toolpane.automations import Program
from toolpane.automations.language.syntax import Automation
from toolpane.automations.reachability import Known, Reachable, find_reachable
from toolpane.documents import Mapping, plain, read_mapping
from toolpane.problems import Place, Report, did_you_mean

_INDEX_KEYS = ["slug", "name", "description", "config", "id", "labels", "photo", "imports", "secrets"]
_TOOL_KEYS = ["name", "title", "description", "inputSchema", "outputSchema", "annotations", "approval", "surface"]
_HINTS = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
_NOT_PARTS = ("automations", "imports", "tests", "test", "__pycache__", "node_modules")


def load(folder: Path, index_file: str, report: Report, *, default_name: str) -> AppModel | None:
    document = read_mapping(folder, index_file, report)
    index = Fields(document or Mapping(Place(index_file)), report)
    settings = index.section("config").section("value")
    for fields in (index, index.section("config")):
        fields.refuse_approval(APPROVAL_HOME)
    # The settings are the workspace's own, so this may be one that its automations read.
    stray = settings.source.get("approval")
    if not answerer_fault(stray.get("by") if isinstance(stray, Mapping) else stray):
        report.warning(settings.at("approval"), f"this `approval` guards no tool; one that does is in {APPROVAL_HOME}")
    name = index.text("slug") or default_name
    title = _label(index, "name") or name
    workspace = _Workspace(folder, index, settings, name, title)
    if document is None:
        return None
    _note_skipped(folder, index)
    return AppModel(
        name=name,
        id=derived_id(name),
        format="workspace",
        title=title,
        description=_label(index, "description") or "",
        tools=workspace.tools(),
        functions=workspace.functions(),
        tool_functions=workspace.tool_functions(),
        endpoints=workspace.endpoints(),
        mcp_path=(workspace.entry and workspace.entry.endpoint) or "mcp",
        image_hosts=settings.hosts("imageHosts"),
    )


class _Workspace:
    def __init__(self, folder: Path, index: Fields, settings: Fields, name: str, title: str) -> None:
        self._report = index.report
        self._config: dict[str, Any] = plain(settings.source)
        self._slugs, self._automations = read_automations(folder, index, self._config)
        self._routes = self._read_routes()
        self.entry = self._find_entry()
        self._declared = _read_tools(settings)
        self._reachable = {name: self._from_tool(name) for name in self._declared}
        approved = [name for name, fields in self._declared.items() if fields.source.get("approval")]
        self._guards = _Guards(self._namesakes(), self._reachable, approved)
        built_in = self._globals(name, title)
        self._program = Program(self._automations.values(), self._config, built_in, self._guards.barred)
        for automation in self._automations.values():
            if automation.events:
                self._check_barred(automation.slug, self._from_slug(automation.slug, Known()), None, automation.place)

    def tools(self) -> dict[str, Tool]:
        return {name: self._tool(name, fields) for name, fields in self._declared.items()}

    def functions(self) -> dict[str, Handler]:
        return {slug: AutomationHandler(self._program, slug, "variables") for slug in self._automations}

    def tool_functions(self) -> frozenset[str]:
        return frozenset([*self._declared, *(each.slug for each in self._routes.values())])

    def endpoints(self) -> tuple[Endpoint, ...]:
        endpoints = []
        for path, automation in self._routes.items():
            if automation is not self.entry:
                found = self._from_slug(automation.slug, Known())
                self._check_barred(automation.slug, found, None, automation.place)
                handler = AutomationHandler(self._program.serving(f"/{path}"), automation.slug, "variables")
                endpoints.append(Endpoint(path=path, place=automation.place, handler=handler, writes=found.writes))
        return tuple(sorted(endpoints, key=lambda each: "/:" in f"/{each.path}" or "/*" in f"/{each.path}"))

    def _namesakes(self) -> dict[str, str]:
        tools = {name: name for name in self._declared if self._automations.get(name, self.entry) is not self.entry}
        return tools | {f"/{path}": automation.slug for path, automation in self._routes.items()}

    def _globals(self, name: str, title: str) -> dict[str, Any]:
        """Return the built-in keys of `global`. The URLs have no host, which is how a Loader takes them."""
        urls = {each.slug: f"/v2/workspaces/slug:{name}/webhooks/{path}" for path, each in self._routes.items()}
        return {"workspaceId": f"slug:{name}", "workspaceName": title, "apiUrl": "/v2", "endpoints": urls}

    def _read_routes(self) -> dict[str, Automation]:
        routes: dict[str, Automation] = {}
        for automation in self._automations.values():
            if not (path := automation.endpoint) or automation.disabled:
                continue
            if (first := routes.setdefault(path, automation)) is not automation:
                self._report.error(automation.place, f"the endpoint `{path}` is already that of {first.place}")
        return routes

    def _find_entry(self) -> Automation | None:
        paths = sorted((path for path in self._routes if f"/{path}".endswith("/mcp")), key=len)
        for path in paths[1:]:
            message = f"`{paths[0]}` is the MCP entry, so `{path}` is served as an ordinary endpoint"
            self._report.warning(self._routes[path].place, message)
        return self._routes[paths[0]] if paths else None

    def _from_slug(self, slug: str, known: Known) -> Reachable:
        return find_reachable(self._automations, self._config, slug, known)

    def _from_tool(self, name: str) -> Reachable:
        if self.entry is None:
            return self._from_slug(name, Known())
        return self._from_slug(self.entry.slug, Known(body=Known(method="tools/call", params=Known(name=name))))

    def _check_barred(self, slug: str, found: Reachable, tool: str | None, place: Place) -> None:
        barred = self._guards.barred(tool)
        for each in barred.keys() & {slug, *found.calls}:
            self._report.warning(place, f"{barred[each]}; a call that gets to it from here fails")

    def _tool(self, name: str, fields: Fields) -> Tool:
        found, place = self._reachable[name], fields.at("name")
        slug = self.entry.slug if self.entry else name
        self._check_served(name, place)
        self._check_barred(slug, found, name, place)
        annotations, declared = fields.section("annotations"), fields.flag("surface")
        warn_of_typos(annotations, _HINTS)
        schema = compile_schema(plain(fields.source.get("inputSchema") or {}), fields.at("inputSchema"), self._report)
        previews = self._automations.keys() - self._guards.barred(None).keys()
        return Tool(
            name=name,
            place=place,
            title=_label(fields, "title"),
            description=_label(fields, "description") or "",
            input=schema,
            output_schema=plain(fields.section("outputSchema").source) or None,
            annotations=plain(annotations.source),
            verb=_verb(annotations, may_write=found.writes or "approval" in fields.source),
            surface=any("__surface" in word for word in found.words) if declared is None else declared,
            approval=fields.approval(schema.listed, previews),
            handler=AutomationHandler(self._program.serving(name), slug, "request" if self.entry else "arguments"),
        )

    def _check_served(self, name: str, place: Place) -> None:
        found, hint = self._reachable[name], did_you_mean(name, self._slugs)
        if self.entry is None:
            if name not in self._slugs:
                self._report.error(place, f"no automation `{name}` for this tool{hint}")
            return
        for slug, call in found.missing.items():
            if slug and slug not in self._slugs and "." not in slug:
                hint = did_you_mean(slug, self._slugs)
                self._report.error(place, f"no automation `{slug}`, which {call} calls for this tool{hint}")
        # The entry treats the tool as it would any unknown name, though it tells other tools apart.
        is_unsure = found.missing or found.guessed or name in found.weighed
        is_ignored = not is_unsure and found.trail == self._from_tool("\0").trail
        if is_ignored and any(other.trail != found.trail for other in self._reachable.values()):
            message = f"{self.entry.place.file} has no branch for the tool `{name}`"
            if name in self._slugs or found.calls or "error" not in found.words:
                self._report.warning(place, message)
            else:
                self._report.error(place, f"{message}, and there is no automation `{name}`{hint}")


class _Guards:
    """Works out which automations stand behind an approval, and so may be run only by the tool that has it.

    `namesakes` has the slug of each tool or endpoint that has an automation of its own.
    """

    def __init__(self, namesakes: dict[str, str], reachable: dict[str, Reachable], approved: Collection[str]) -> None:
        self._namesakes = namesakes
        self._reachable = reachable
        self._approved = frozenset(approved)
        self.barred = lru_cache(1024)(self._barred)

    def _barred(
        self, runner: str | None, ordered: frozenset[str] = frozenset(), denied: frozenset[str] = frozenset()
    ) -> dict[str, str]:
        """Return the automations that `runner` may not enter, with reasons.

        `ordered` are an admin's approvals, and `denied` the tools that the user's groups may not use.
        """
        approved = self._approved | ordered
        # What the workspace's own approvals guard does not depend on what an admin adds.
        guarded = {
            name: self._own(name, approved if name not in self._approved else self._approved) for name in approved
        }
        return {
            slug: f"`{slug}` needs an approval, so only the tool `{owner}` may run it"
            for owner, slugs in sorted(guarded.items())
            for slug in slugs - guarded.get(runner or "", set())
        } | {
            slug: f"`{slug}` belongs to the tool `{owner}`, which is only for groups that this user is not in"
            for owner in sorted(denied)
            for slug in self._own(owner, denied)
        }

    def _own(self, name: str, approved: frozenset[str]) -> set[str]:
        """Return what only this tool may run: its namesake, or else what the entry calls only for it."""
        if name in self._namesakes:
            return {self._namesakes[name]}
        calls = self._reachable[name].calls if name in self._reachable else {}
        common = {slug for tool, found in self._reachable.items() if tool not in approved for slug in found.calls}
        own = calls.keys() - common
        return {slug for slug in own if calls[slug] - own}


def _read_tools(settings: Fields) -> dict[str, Fields]:
    tools: dict[str, Fields] = {}
    warn_of_typos(settings, ["mcpTools", "imageHosts"])
    for fields in settings.sections("mcpTools"):
        warn_of_typos(fields, [key for key in _TOOL_KEYS if key != "approval"])
        # A misspelt approval would leave the tool open, so that one stops the app.
        for key in fields.source.keys() - _TOOL_KEYS:
            if hint := did_you_mean(key, ["approval"]):
                fields.report.error(fields.at(key), f"`{key}` is not a key of a tool{hint}")
        for part in _parts_of_tool(fields.source):
            Fields(part, fields.report).refuse_approval(APPROVAL_HOME)
        name = fields.text("name", required=True)
        if name is not None and (first := tools.setdefault(name, fields)) is not fields:
            line = first.at("name").line
            fields.report.error(fields.at("name"), f"the tool `{name}` is already declared on line {line}")
    return tools


def _parts_of_tool(tool: Mapping) -> list[Mapping]:
    schema = tool.get("inputSchema")
    inputs = schema.get("properties") if isinstance(schema, Mapping) else None
    parts = [tool.get("annotations"), schema, *(inputs.values() if isinstance(inputs, Mapping) else ())]
    return [each for each in parts if isinstance(each, Mapping)]


def _verb(annotations: Fields, *, may_write: bool) -> Verb:
    read_only, destructive = annotations.flag("readOnlyHint"), annotations.flag("destructiveHint")
    if read_only or (read_only is None and not destructive and not may_write):
        return "GET"
    return "DELETE" if destructive else "TRIGGER"


def _label(fields: Fields, key: str) -> str | None:
    """Read a text that may be given once for each language."""
    if not isinstance(by_language := fields.source.get(key), Mapping):
        return fields.text(key)
    return fields.section(key).text("en" if "en" in by_language else next(iter(by_language), ""))


def _note_skipped(folder: Path, index: Fields) -> None:
    own = (*_NOT_PARTS, index.place.file)
    paths = [path for path in sorted(folder.iterdir()) if path.name not in own and path.name[0] != "."]
    skipped = [path.name + "/" * path.is_dir() for path in paths if path.is_dir() or path.suffix in YAML]
    skipped += [key for key, value in index.source.items() if value and key not in _INDEX_KEYS]
    skipped += [f"config.{key}" for key in index.section("config").source if key != "value"]
    if skipped:
        index.report.notice(index.place, "skipped: " + ", ".join(f"`{name}`" for name in skipped))
