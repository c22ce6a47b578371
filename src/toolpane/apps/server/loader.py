"""Loads `server.yml`, with the definitions that a version has pinned beside it. Nothing here reaches the server."""

import re
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from toolpane import jsontext
from toolpane.approval import Approval
from toolpane.apps.fields import Fields
from toolpane.apps.model import (
    PROMPTS,
    RESOURCES,
    VIEWS,
    AppModel,
    Override,
    ServerFile,
    Tool,
    UpstreamHandler,
    Verb,
    derived_id,
    feature,
)
from toolpane.apps.rules import editable, rule_faults
from toolpane.apps.server.definitions import is_servable, tool_of, verb_of, view_of
from toolpane.apps.upstream import LEGACY, MODERN, SECRET, Definitions, OAuthClient, Pairs, Server
from toolpane.documents import read_mapping
from toolpane.egress.origins import origin_of
from toolpane.problems import Place, Report, did_you_mean

PINS_FILE = "server.lock.json"
# The function that takes the answer to a question that the server asked.
RESUME = "server/resume"

_KEYS = ("name", "title", "description", "type", "protocol", "shared", "approval", "tools")
_COMMAND_KEYS = ("command", "args", "env", "cwd")
_URL_KEYS = ("url", "headers", "auth", "oauth")
_TRANSPORTS: dict[str, Any] = {"stdio": "stdio", "http": "http", "streamable-http": "http", "sse": "sse"}
_NAMES = {"env": re.compile(r"[^=\0]+"), "headers": re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")}
_FOREIGN_VARIABLE = re.compile(r"\$\{(?!secret\.)[^}]*\}")


def load(folder: Path, file: str, report: Report, *, default_name: str) -> AppModel | None:
    if (source := read_mapping(folder, file, report)) is None:
        return None
    fields = Fields(source, report)
    name = fields.text("name") or default_name
    title = fields.text("title") or name
    server = _server(fields, folder, title)
    tools = fields.section("tools")
    overrides = {each: _override(tools.section(each), tools.at(each)) for each in tools.source}
    description = fields.text("description") or ""
    declared = ServerFile(Place(file), description, _approval(fields), fields.at("approval"), overrides)
    app = AppModel(
        name=name,
        id=derived_id(name),
        format="server",
        title=title,
        description=declared.description,
        tools={},
        functions={RESUME: UpstreamHandler(server, "resume")},
        server=server,
        server_file=declared,
    )
    pins = _pins(folder, report)
    if not pins:
        return app
    # A server may rename an argument. If that kept a version from loading, neither pins nor rules could change first.
    app = with_definitions(app, pins, misfits := Report())
    for problem in misfits.problems:
        report.warning(problem.place, problem.message)
    return app


def with_definitions(app: AppModel, definitions: Definitions, report: Report) -> AppModel:
    """Give a server's app the tools, prompts and resources of these definitions."""
    server, declared = app.server, app.server_file
    assert server and declared
    tools = {
        name: _tool(server, declared, each, report) for name, each in definitions.tools.items() if is_servable(name)
    }
    for name in definitions.tools.keys() - tools.keys():
        report.warning(declared.place, f"the tool {name[:130]!a} is left out: its name is not valid, or is Toolpane's")
    for name in declared.overrides.keys() - tools.keys():
        report.warning(declared.overrides[name].place, f"the server has no tool `{name}`{did_you_mean(name, tools)}")
    _check_shared_rules(declared, tools, report)
    views = frozenset(filter(None, map(view_of, definitions.tools.values())))
    offered = {RESOURCES: "resources" in definitions.capabilities, PROMPTS: definitions.prompts, VIEWS: views}
    handler = UpstreamHandler(server, "feature")
    return replace(
        app,
        description=declared.description or definitions.instructions,
        tools=tools,
        features={name: feature(name, handler, declared.place) for name, has in offered.items() if has},
        prompts=definitions.prompts,
        views=views,
        pins=definitions,
    )


def with_stand_in(app: AppModel) -> AppModel:
    """Give a server that lists nothing until its user has connected one tool, whose call says how to do that."""
    assert app.server and app.server_file
    about = f"Get the link at which the user connects their account at {app.title}. Its tools appear once they have."
    tool = tool_of(app.server, {"name": "connect_account", "description": about}, "GET", app.server_file.place)
    return replace(app, tools={tool.name: replace(tool, handler=UpstreamHandler(app.server, "connect"))}, pins=None)


def _tool(server: Server, declared: ServerFile, listed: dict[str, Any], report: Report) -> Tool:
    override = declared.overrides.get(listed["name"]) or Override(declared.place, None, None)
    tool = tool_of(server, listed, override.verb or verb_of(listed), override.place)
    schema: dict[str, Any] = {"properties": {}} | tool.input.listed
    rules = [] if tool.verb == "GET" or override.approval is not None else list(declared.approval)
    for rule in override.approval or ():
        faults = list(rule_faults(rule, schema, ()))
        for _, message in faults:
            report.error(override.place, f"in the rule for `{tool.name}`, {message}")
        # Otherwise a condition with `has` would let every call through.
        rules.append(replace(rule, when=None) if "when" in dict(faults) else rule)
    return replace(tool, approval=tuple(replace(rule, edit=editable(rule, schema)) for rule in rules))


def _check_shared_rules(declared: ServerFile, tools: dict[str, Tool], report: Report) -> None:
    """Warn of a name in the file's own rules that is an argument of no tool, and so is likely misspelt."""
    arguments: dict[str, Any] = {name: {} for tool in tools.values() for name in tool.input.listed["properties"]}
    for rule in declared.approval:
        for _, message in rule_faults(rule, {"properties": arguments}, ()):
            report.warning(declared.approval_place, message)


def _pins(folder: Path, report: Report) -> Definitions | None:
    if not (path := folder / PINS_FILE).is_file():
        return None
    try:
        return msgspec.convert(jsontext.decode(path.read_bytes(), exact=True), Definitions)
    except msgspec.DecodeError as error:
        report.error(Place(PINS_FILE), f"cannot be read ({error}); delete it, since Toolpane writes its own")
        return None


def _server(fields: Fields, folder: Path, label: str) -> Server:
    report, is_command = fields.report, "command" in fields.source
    if is_command == ("url" in fields.source):
        report.error(fields.place, "give either `command`, to start a server, or `url`, to reach one that runs")
        return Server(label=label)
    _refuse_unknown(fields, (*_KEYS, *(_COMMAND_KEYS if is_command else _URL_KEYS)))
    kinds = ["stdio"] if is_command else ["http", "streamable-http", "sse"]
    server = Server(
        label=label,
        transport=_TRANSPORTS[_choice(fields, "type", kinds) or kinds[0]],
        protocol=_choice(fields, "protocol", [MODERN, *LEGACY]),
        shared=fields.flag("shared") or False,
    )
    return _with_command(server, fields, folder) if is_command else _with_url(server, fields)


def _with_command(server: Server, fields: Fields, folder: Path) -> Server:
    command, cwd = fields.text("command", required=True) or "", fields.text("cwd") or ""
    for key, text in (("command", command), ("cwd", cwd)):
        if SECRET.search(text):
            fields.report.error(fields.at(key), f"`{key}` cannot hold a secret: a site's admins set those")
    items = fields.sequence("args")
    args = tuple(_text(item, place, fields.report) for item, place in zip(items, items.places, strict=True))
    return replace(server, command=command, args=args, env=_pairs(fields, "env"), cwd=str(folder / cwd))


def _with_url(server: Server, fields: Fields) -> Server:
    report, url, headers = fields.report, fields.text("url", required=True) or "", _pairs(fields, "headers")
    if not SECRET.match(url) and origin_of(SECRET.sub("1", url)) is None:
        report.error(fields.at("url"), "`url` must be a whole URL, starting with https:// or http://")
    has_accounts = _choice(fields, "auth", ["user"]) is not None
    if has_accounts and (server.shared or any(name.lower() == "authorization" for name, _ in headers)):
        report.error(fields.at("auth"), "with `auth: user`, remove `shared` and any `Authorization` header")
    oauth = fields.section("oauth")
    _refuse_unknown(oauth, ("issuer", "client_id", "client_secret", "scopes"))
    if oauth.source and not has_accounts:
        report.error(fields.at("oauth"), "`oauth` needs `auth: user`")
    client = None
    if oauth.source.keys() - {"scopes"}:
        issuer, client_id = (oauth.text(key, required=True) or "" for key in ("issuer", "client_id"))
        client = OAuthClient(issuer, client_id, oauth.text("client_secret") or "")
    scopes = tuple(map(str, oauth.sequence("scopes")))
    return replace(server, url=url, headers=headers, has_accounts=has_accounts, client=client, scopes=scopes)


def _override(fields: Fields, place: Place) -> Override:
    _refuse_unknown(fields, ("approval", "verb"))
    verb = _choice(fields, "verb", list(get_args(Verb)))
    return Override(place, verb, _approval(fields) if "approval" in fields.source else None)


class _AnyArgument(dict[str, Any]):
    """Stands for a tool's arguments until the server has listed them."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> dict[str, Any]:
        return {}


def _approval(fields: Fields) -> tuple[Approval, ...]:
    return () if fields.source.get("approval") == "none" else fields.approval({"properties": _AnyArgument()})


def _pairs(fields: Fields, key: str) -> Pairs:
    source = fields.section(key).source
    for name in source:
        if not _NAMES[key].fullmatch(name):
            fields.report.error(source.at(name), f"`{name}` cannot be a name in `{key}`")
    return tuple((name, _text(value, source.at(name), fields.report)) for name, value in source.items())


def _text(value: Any, place: Place, report: Report) -> str:
    if not isinstance(value, str | int):
        report.error(place, "this must be text; put it in quotes")
    elif isinstance(value, str) and (found := _FOREIGN_VARIABLE.search(value)):
        report.warning(place, f"`{found[0]}` is passed on as it is; only `${{secret.NAME}}` is filled in")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _choice(fields: Fields, key: str, options: list[str]) -> Any:
    if (value := fields.text(key)) is None or value in options:
        return value
    fields.report.error(fields.at(key), f"here `{key}` must be {' or '.join(f'`{each}`' for each in options)}")
    return None


def _refuse_unknown(fields: Fields, known: tuple[str, ...]) -> None:
    """Report each other key as an error. A misspelled `approval` would leave a tool unguarded."""
    for key in fields.source.keys() - known:
        hint = did_you_mean(key, known) or f"; the keys here are {', '.join(known)}"
        fields.report.error(fields.at(key), f"`{key}` has no meaning here{hint}")
