"""What every app format loads into."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, field

from toolpane.approval import Approval
from toolpane.apps.upstream import Definitions, Server
from toolpane.problems import Place

if TYPE_CHECKING:
    from toolpane.apps.context import Context
    from toolpane.apps.javascript import Bundle
    from toolpane.apps.schemas import InputSchema
    from toolpane.automations import Program
    from toolpane.egress.origins import EgressList

Verb = Literal["GET", "CREATE", "UPDATE", "DELETE", "TRIGGER"]

APP_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
HOST = re.compile(r"(\*\.)?[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")

WAIT_TOOL = "wait_for_answer"
VIEW_TOOL = "toolpane_view"

# What an app may offer besides tools. Each is switched, called and audited as one is, by a name that none can have.
RESOURCES, PROMPTS, VIEWS = "mcp/resources", "mcp/prompts", "mcp/views"
_FEATURES = {
    RESOURCES: ("Resources", "All of its resources and templates, with their completions."),
    PROMPTS: ("Prompts", "All of its prompts, with their completions."),
    VIEWS: ("Views", "The server's own pages for its tools, which MCP Apps hosts show."),
}

_ID_NAMESPACE = uuid.UUID("6f1d0a52-6c0b-4c59-9f0e-70616e650001")


class PythonHandler(Struct, frozen=True):
    function: Callable[[dict[str, Any], Context], Any]
    is_async: bool


class NodeHandler(Struct, frozen=True):
    bundle: Bundle
    key: str
    # Turns a tool's arguments into the payload.
    prepare: Callable[[dict[str, Any], Context], dict[str, Any]] | None = None


class RemoteHandler(Struct, frozen=True):
    """Posts the payload to a path of one of a Forge app's remotes."""

    remote: str
    path: str
    key: str
    prepare: Callable[[dict[str, Any], Context], dict[str, Any]] | None = None


class AutomationHandler(Struct, frozen=True):
    program: Program
    slug: str
    # How the automation gets its payload: as the variable `arguments`, as a `tools/call` request in
    # `body` (the workspace's MCP entry), or with each of the payload's keys as a variable.
    takes: Literal["arguments", "request", "variables"]


class UpstreamHandler(Struct, frozen=True):
    """Passes a call on to another MCP server."""

    server: Server
    kind: Literal["tool", "feature", "resume", "poll", "connect"]
    # The tool as the server listed it.
    tool: dict[str, Any] | None = None


OwnHandler = PythonHandler | NodeHandler | RemoteHandler | AutomationHandler
Handler = OwnHandler | UpstreamHandler


class Tool(Struct, frozen=True, kw_only=True):
    name: str
    place: Place
    description: str
    input: InputSchema
    verb: Verb
    handler: Handler
    title: str | None = None
    # MCP annotations that the author wrote. They win over those that follow from the verb.
    annotations: dict[str, Any] = field(default_factory=dict)
    output_schema: dict[str, Any] | None = None
    # Whether a result may hold a surface.
    surface: bool = False
    approval: tuple[Approval, ...] = ()
    # A workspace's endpoint is switched, called and audited as a tool is.
    is_endpoint: bool = False
    # Of another server's tool: the entry that clients are listed, in that server's own words.
    definition: dict[str, Any] | None = None


class Endpoint(Struct, frozen=True, kw_only=True):
    """A workspace automation with a URL, other than the MCP entry."""

    # As declared, without a leading slash: `status`, `jobs/:id` or `files/*path`.
    path: str
    place: Place
    handler: Handler
    # Whether anything that it can reach has an effect.
    writes: bool

    @property
    def name(self) -> str:
        """Its name in switches and the audit. No tool's name starts with a slash."""
        return "/" + self.path


class AppAgent(Struct, frozen=True, kw_only=True):
    """An agent that an app declares."""

    key: str
    name: str
    description: str
    instructions: str
    starters: tuple[str, ...]
    # Some may not be among the app's own, which are all that MCP clients and other agents reach.
    tools: dict[str, Tool]


class Override(Struct, frozen=True):
    """What `tools` says of one tool."""

    place: Place
    verb: Verb | None
    # With None, the file's own rules hold.
    approval: tuple[Approval, ...] | None


class ServerFile(Struct, frozen=True):
    """What `server.yml` says of the tools that its server may list."""

    place: Place
    description: str
    approval: tuple[Approval, ...]
    approval_place: Place
    overrides: dict[str, Override]


class AppModel(Struct, frozen=True, kw_only=True, dict=True, weakref=True):
    name: str
    id: str
    format: Literal["forge", "workspace", "python", "server"]
    title: str
    description: str = ""
    tools: dict[str, Tool]
    # What an `on_action` may name.
    functions: dict[str, Handler] = field(default_factory=dict)
    # Those of them that are also a tool's own code, and so must not run as a site's preview of a call.
    tool_functions: frozenset[str] = frozenset()
    # In the order of matching: exact paths first.
    endpoints: tuple[Endpoint, ...] = ()
    # Where a workspace's URL has its MCP endpoint, after `/webhooks/`.
    mcp_path: str = "mcp"
    scopes: tuple[str, ...] = ()
    # Hosts whose images load without a click: `example.com` or `*.example.com`.
    image_hosts: tuple[str, ...] = ()
    # The products that a call may reach besides that of its own installation.
    compatibility: tuple[str, ...] = ()
    # Base URLs, by the remote's key.
    remotes: dict[str, str] = field(default_factory=dict)
    # For JavaScript: its code, its `process.env`, and where `fetch` may go if not everywhere.
    bundle: Bundle | None = None
    variables: dict[str, str] = field(default_factory=dict)
    egress: EgressList | None = None
    agents: dict[str, AppAgent] = field(default_factory=dict)
    # Those of `RESOURCES`, `PROMPTS` and `VIEWS` that it has, its prompts as MCP lists them, and its views' URIs.
    features: dict[str, Tool] = field(default_factory=dict)
    prompts: dict[str, dict[str, Any]] = field(default_factory=dict)
    views: frozenset[str] = frozenset()
    # For `server.yml`. Until a version has pinned the server's definitions, it has no tools.
    server: Server | None = None
    server_file: ServerFile | None = None
    pins: Definitions | None = None
    # For Python: its `Modules`, which stay importable for as long as the model is held.
    modules: Any = None
    # Why each tool that a server lists, and `tools` lacks, cannot be used.
    unusable: tuple[str, ...] = ()
    # For an agent's remote server: what the metrics call it, since its name would make a series for each agent and URL.
    metrics_label: str | None = None

    @cached_property
    def agent_tools(self) -> dict[str, Tool]:
        return {name: tool for agent in self.agents.values() for name, tool in agent.tools.items()}

    @property
    def previews(self) -> set[str]:
        """The functions that a site's rule may name as its `preview`."""
        return self.functions.keys() - self.tool_functions

    @cached_property
    def targets(self) -> dict[str, Tool]:
        """All that can be called: the tools, and each feature and endpoint in the guise of one."""
        from toolpane.apps.schemas import InputSchema

        return (
            self.tools
            | self.features
            | {
                each.name: Tool(
                    name=each.name,
                    place=each.place,
                    description="",
                    input=InputSchema({}),
                    verb="TRIGGER" if each.writes else "GET",
                    handler=each.handler,
                    is_endpoint=True,
                )
                for each in self.endpoints
            }
        )


def feature(name: str, handler: Handler, place: Place) -> Tool:
    """Make the target for an app's resources, prompts or views. Its handler takes `{method, params}`."""
    from toolpane.apps.schemas import InputSchema

    title, about = _FEATURES[name]
    return Tool(
        name=name, place=place, title=title, description=about, input=InputSchema({}), verb="GET", handler=handler
    )


def derived_id(name: str) -> str:
    """The id of an app that declares none."""
    return str(uuid.uuid5(_ID_NAMESPACE, name))


def name_of_folder(folder_name: str) -> str:
    """The name of an app that declares none, made fit for a URL."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", folder_name).strip(".-")[:100] or "app"
