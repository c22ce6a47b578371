"""Loads a Forge manifest: its `rovo:mcp` module, its agents and its permissions."""

import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolpane.apps.fields import Fields
from toolpane.apps.forge.actions import Functions, read_action
from toolpane.apps.forge.remotes import read_remotes
from toolpane.apps.model import HOST, AppAgent, AppModel, Tool, derived_id
from toolpane.apps.snapshots import is_left_out
from toolpane.documents import Mapping, Sequence, read_mapping
from toolpane.egress.origins import EgressList, origin_of
from toolpane.problems import Place, Report, did_you_mean

_KEY = re.compile(r"[a-zA-Z0-9_-]+")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SERVED = ("rovo:mcp", "rovo:agent", "action", "function", "endpoint")

MAX_PROMPT_BYTES = 400_000

Resources = dict[str | None, str | None]


def load(folder: Path, file: str, report: Report, *, default_name: str) -> AppModel | None:
    if (document := read_mapping(folder, file, report)) is None:
        return None
    manifest = Fields(document, report)
    _substitute(document, variables := _variables(manifest))
    declared = manifest.section("modules", required=True)
    modules = _modules(declared)
    others = [each for kind in _SERVED if kind != "action" for each in modules[kind].values()]
    for fields in (manifest, declared, manifest.section("app"), manifest.section("permissions"), *others):
        fields.refuse_approval("each action that needs it, under `modules.action`")
    remotes, resources = read_remotes(manifest), _resources(manifest)
    used = [_in_use(kind, modules[kind], declared.source) for kind in ("function", "endpoint")]
    functions = Functions(folder, used[0], used[1], remotes, report)
    approved = [action for action in modules["action"].values() if "approval" in action.source]
    guarded = [action.text("function") or action.text("endpoint") for action in approved]
    handlers = functions.handlers(guarded)
    serving = [action.text("function") or action.text("endpoint") for action in modules["action"].values()]
    actions = {key: read_action(key, action, functions, handlers) for key, action in modules["action"].items()}
    name, mcp = next(iter(modules["rovo:mcp"].items()), (default_name, None))
    for extra in list(modules["rovo:mcp"].values())[1:]:
        report.error(extra.place, f"an app has at most one `rovo:mcp` module; list these tools under `{name}`")
    if mcp is None:
        report.warning(manifest.at("modules"), "no `rovo:mcp` module, so MCP clients see no tools; add one")
    permissions = manifest.section("permissions")
    return AppModel(
        name=name,
        id=_app_id(manifest.section("app")) or derived_id(name),
        format="forge",
        title=(mcp and _title(mcp)) or name,
        description=(mcp and mcp.text("description")) or "",
        tools=_listed_tools(mcp, actions) if mcp else {},
        functions=handlers,
        tool_functions=frozenset(handlers.keys() - functions.apart_from(serving).keys()),
        scopes=_scopes(permissions),
        image_hosts=_image_hosts(permissions.section("external")),
        compatibility=tuple(manifest.section("app").section("compatibility").source),
        remotes=remotes,
        bundle=functions.bundle,
        modules=functions.modules,
        variables=variables,
        agents={key: _agent(key, each, actions, resources, folder) for key, each in modules["rovo:agent"].items()},
        egress=_egress(permissions.section("external"), remotes),
    )


def _variables(manifest: Fields) -> dict[str, str]:
    declared = manifest.section("environment").sequence("variables")
    values = {}
    for entry, place in zip(declared, declared.places, strict=True):
        fields = Fields(entry, manifest.report) if isinstance(entry, Mapping) else None
        name = (fields.text("key", required=True) or "") if fields else str(entry)
        value = os.environ.get(name, fields.text("default") if fields else None)
        if value is None:
            manifest.report.warning(place, f"`{name}` has no value; set it in the environment, or add a `default`")
        else:
            values[name] = value
    return values


def _substitute(node: Any, values: dict[str, str]) -> None:
    for key, item in node.items() if isinstance(node, Mapping) else enumerate(node):
        if isinstance(item, str):
            node[key] = _VARIABLE.sub(lambda found: values.get(found[1], found[0]), item)
        elif isinstance(item, Mapping | Sequence):
            _substitute(item, values)


def _modules(modules: Fields) -> dict[str, dict[str, Fields]]:
    """The modules that are served, by type and key."""
    report = modules.report
    taken: dict[str, Place] = {}
    found: dict[str, dict[str, Fields]] = {kind: {} for kind in _SERVED}
    for kind in filter(found.__contains__, modules.source):
        for module in modules.sections(kind):
            if (key := module.text("key", required=True)) is None:
                continue
            if not _KEY.fullmatch(key):
                report.error(module.at("key"), f"the key `{key}` may hold only letters, digits, `_` and `-`")
            if key in taken:
                report.error(module.at("key"), f"the key `{key}` is already used on line {taken[key].line}")
            taken.setdefault(key, module.at("key"))
            found[kind].setdefault(key, module)
    if skipped := [kind for kind in modules.source if kind not in found]:
        for kind in skipped:
            _warn_of_taken_keys(modules.source[kind], taken, report)
        missing = [kind for kind in _SERVED if kind not in modules.source]
        hint = "".join(did_you_mean(kind, missing) for kind in skipped)
        names = ", ".join(f"`{kind}`" for kind in skipped)
        report.notice(modules.at(skipped[0]), f"skipped modules that Toolpane does not serve: {names}{hint}")
    return found


def _warn_of_taken_keys(skipped: Any, taken: dict[str, Place], report: Report) -> None:
    for module in skipped if isinstance(skipped, Sequence) else ():
        if isinstance(module, Mapping) and (first := taken.get(str(module.get("key")))):
            report.warning(module.at("key"), f"this key is also used on line {first.line}, which Atlassian refuses")


def _in_use(kind: str, declared: dict[str, Fields], modules: Mapping) -> dict[str, Fields]:
    """The functions or the endpoints, less those that only skipped modules use."""
    skipped = [each for name, each in modules.items() if name not in _SERVED]
    unserved = set(_named_in(skipped, kind)) - set(_named_in(modules.get("action"), kind))
    return {key: each for key, each in declared.items() if key not in unserved}


def _named_in(node: Any, kind: str) -> Iterator[str]:
    if isinstance(node, dict) and kind in node:
        yield str(node[kind])
    if isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _named_in(item, kind)


def _title(mcp: Fields) -> str | None:
    title = mcp.text("name", required=True)
    mcp.warn_over("name", len(title or ""), 30, "characters")
    return title


def _listed_tools(mcp: Fields, actions: dict[str, Tool | None]) -> dict[str, Tool]:
    entries = mcp.sequence("tools", required=True)
    mcp.warn_over("tools", len(entries), 50, "tools")
    tools = {}
    for entry, place in zip(entries, entries.places, strict=True):
        name = str(entry.get("action") if isinstance(entry, Mapping) else entry)
        if isinstance(entry, Mapping):
            Fields(entry, mcp.report).refuse_approval(f"the action `{name}`")
        if name not in actions:
            fix = did_you_mean(name, actions) or "; declare it under `modules.action`"
            mcp.report.error(place, f"no action `{name}`{fix}")
        elif tool := actions[name]:
            tools[name] = tool
    return tools


def _app_id(app: Fields) -> str | None:
    declared = app.text("id")
    try:
        return declared and str(uuid.UUID(declared.rpartition("/")[2]))
    except ValueError:
        app.report.warning(app.at("id"), "`id` does not end in a UUID, so one is derived from the app's name")
        return None


def _scopes(permissions: Fields) -> tuple[str, ...]:
    scopes = permissions.source.get("scopes")
    return tuple(map(str, scopes if isinstance(scopes, Mapping) else permissions.sequence("scopes")))


def _image_hosts(external: Fields) -> tuple[str, ...]:
    addresses = (each.get("address") if isinstance(each, Mapping) else each for each in external.sequence("images"))
    hosts = (str(address).split("://")[-1].partition("/")[0].lower() for address in addresses)
    return tuple(filter(HOST.fullmatch, hosts))


def _egress(external: Fields, remotes: dict[str, str]) -> EgressList | None:
    """Return the origins that the app may fetch from, or None where the manifest allows every address."""
    entries, origins = external.section("fetch").sequence("backend"), []
    for entry, place in zip(entries, entries.places, strict=True):
        listed = entry.get("address") or remotes.get(str(entry.get("remote"))) if isinstance(entry, Mapping) else entry
        if listed == "*":
            return None
        if origin := listed and origin_of(str(listed) if "://" in str(listed) else f"https://{listed}"):
            origins.append(origin)
        else:
            external.report.warning(place, "this is neither an address nor a declared remote, so it allows nothing")
    return EgressList(tuple(origins))


def _resources(manifest: Fields) -> Resources:
    """Each path by its key. One that is missing has been reported."""
    entries = manifest.sections("resources")
    return {each.text("key", required=True): each.text("path", required=True) for each in entries}


def _agent(key: str, agent: Fields, actions: dict[str, Tool | None], paths: Resources, folder: Path) -> AppAgent:
    listed = agent.sequence("actions")
    for name, place in zip(map(str, listed), listed.places, strict=True):
        if name not in actions:
            agent.report.warning(place, f"no action `{name}`, so the agent lacks it{did_you_mean(name, actions)}")
    prompt = agent.text("prompt", required=True) or ""
    return AppAgent(
        key=key,
        name=agent.text("name") or key,
        description=(agent.text("description") or "").strip(),
        instructions=_prompt_file(prompt.strip(), agent, paths, folder) if prompt.startswith("resource:") else prompt,
        starters=tuple(map(str, agent.sequence("conversationStarters"))),
        tools={name: tool for name in map(str, listed) if (tool := actions.get(name))},
    )


def _prompt_file(prompt: str, agent: Fields, paths: Resources, folder: Path) -> str:
    key, _, name = prompt.removeprefix("resource:").partition(";")
    try:
        return "" if (path := paths[key]) is None else _read_resource(folder.resolve(), path, name)
    except KeyError:
        fault = f"there is no resource `{key}`; declare it under `resources`"
    except OSError as error:
        fault = f"`{name}` cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        fault = f"`{name}` is not readable text; save it as UTF-8"
    except ValueError as error:
        fault = f"`{name}` {error}"
    agent.report.error(agent.at("prompt"), fault)
    return ""


def _read_resource(root: Path, *parts: str) -> str:
    path = root.joinpath(*parts).resolve()
    if not path.is_relative_to(root) or is_left_out(path, root):
        raise ValueError("must be inside the app, and not hidden")
    if path.stat().st_size > MAX_PROMPT_BYTES:
        raise ValueError(f"is over the limit of {MAX_PROMPT_BYTES:,} bytes")
    return path.read_text("utf-8-sig")
