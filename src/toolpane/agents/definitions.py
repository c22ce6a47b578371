"""What an agent is made of."""

import hashlib
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from toolpane.errors import Refused

# What model providers allow in a tool's name.
MAX_NAME = 64

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,100}")
_HEADER_VALUE = re.compile(r"[!-~]([ -~]{0,8000}[!-~])?")
_OWN_HEADERS = {"host", "content-length", "content-type", "transfer-encoding", "connection", "accept-encoding"}
# Line breaks, control characters, and those that turn the direction of the text after them.
_NOT_IN_A_NAME = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_Label = Annotated[str, Meta(max_length=100)]
_Tools = Annotated[tuple[Annotated[str, Meta(max_length=128)], ...], Meta(max_length=1000)]


class ModelFault(Refused):
    """A model cannot be used. The message speaks of the server's set-up, so it is not for a widget's visitors."""


class Capability(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """An installed app's tools, named by `app`, or a remote MCP server's, named by `url`."""

    app: _Label = ""
    url: Annotated[str, Meta(max_length=2000)] = ""
    # A remote server's display name. By default it is its host.
    name: _Label = ""
    # Values are secrets, and are never read back. None stands for the value that is stored for this URL.
    headers: Annotated[dict[str, str | None], Meta(max_length=20)] = {}
    # Whether a tool that changes data asks the user first.
    confirm: bool = True
    # The tools to offer, by their own names. By default, all.
    tools: _Tools | None = None
    # Those that the model gets only for a message for which the user picks them.
    user_first: _Tools = ()

    @property
    def label(self) -> str:
        return self.name or self.app or urlsplit(self.url).hostname or ""

    def app_in(self, agent_id: str) -> str:
        """Its name on the call path. A new URL gives a new name, so no secret or approval follows it elsewhere."""
        if self.app:
            return self.app
        host = re.sub(r"[^a-z0-9.-]", "-", urlsplit(self.url).hostname or "")[:60]
        return f"remote:{host}:{hashlib.sha256(self.url.encode()).hexdigest()[:24]}:{agent_id}"


class Definition(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What an author writes. The name is unique in its site."""

    name: _Label
    description: Annotated[str, Meta(max_length=1000)] = ""
    # One of the operator's models. By default it is `TOOLPANE_MODEL`.
    model: str = ""
    instructions: Annotated[str, Meta(max_length=100_000)] = ""
    starters: Annotated[tuple[Annotated[str, Meta(max_length=500)], ...], Meta(max_length=20)] = ()
    capabilities: Annotated[tuple[Capability, ...], Meta(max_length=50)] = ()


class Agent(Struct, frozen=True, kw_only=True):
    # Unique across sites, and fit for a URL.
    id: str
    site_id: str
    definition: Definition
    author_id: str = ""
    updated_at: float = 0
    # An app's agent, and the default one of `dev`, can be copied but not changed.
    built_in: bool = False
    # The app that declares it.
    app: str = ""
    has_widget: bool = False
    # Whether the caller who got it may change and delete it.
    can_edit: bool = False

    @property
    def name(self) -> str:
        return self.definition.name

    def capability(self, app: str) -> Capability | None:
        return next((each for each in self.definition.capabilities if each.app_in(self.id) == app), None)


class AgentTool(Struct, frozen=True, kw_only=True):
    # `APP/TOOL`, which never changes. `send`, `run_tool` and a widget's list take this.
    id: str
    # What the model calls it: its own name, or where that is taken, with its capability's in front.
    name: str
    title: str
    description: str
    # JSON Schema, which `toolpane.ui.form` can make a form from.
    schema: dict[str, Any]
    # The label of its capability.
    source: str
    app: str
    # Its own name, as a capability's `tools` and `user_first` have it.
    tool: str
    writes: bool = False
    user_first: bool = False
    is_remote: bool = False


def fit_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:MAX_NAME]


def is_name(text: str) -> bool:
    """Whether text is one line with something to see. It may hold any kind of space, and any emoji."""
    return not _NOT_IN_A_NAME.search(text) and any(each.isprintable() for each in text.replace(" ", ""))


def checked(given: Definition | dict[str, Any]) -> Definition:
    """Validate a definition. A struct's limits hold only for what is decoded, so one made by hand is decoded again."""
    try:
        definition = msgspec.convert(msgspec.to_builtins(given), Definition)
    except msgspec.ValidationError as error:
        raise Refused(f"The agent is not valid. {str(error).replace('`$.', '`')}.") from None
    if not is_name(definition.name):
        raise Refused("An agent needs a name, on one line.")
    seen = set()
    for capability in definition.capabilities:
        _check_capability(capability)
        if (name := capability.app_in("")) in seen:
            raise Refused(f"`{capability.label}` is attached twice. Keep one of them.")
        seen.add(name)
    return msgspec.structs.replace(definition, name=definition.name.strip())


def _check_capability(capability: Capability) -> None:
    if bool(capability.app) == bool(capability.url) or (capability.app and capability.headers):
        raise Refused("A capability has either `app`, or `url` with any `headers`.")
    if capability.url and not _is_url(capability.url):
        raise Refused("A remote server's URL starts with `https://` or `http://`, and has no password or spaces.")
    for name, value in capability.headers.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _OWN_HEADERS:
            raise Refused(f"`{name[:100]}` cannot be the name of a header.")
        if value is not None and not _HEADER_VALUE.fullmatch(value):
            raise Refused(f"The header `{name}` needs a value: one line of ASCII, with no space at either end.")


def _is_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_plain = url.isprintable() and " " not in url and "@" not in parts.netloc
        return is_plain and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
