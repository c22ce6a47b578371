"""Reads the `mcpServers` files of Claude, Cursor and VS Code, and writes a `server.yml` for each of their servers."""

import io
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from ruamel.yaml import YAML

from toolpane import jsontext
from toolpane.apps.model import name_of_folder
from toolpane.errors import Refused

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])", re.DOTALL)
# `${NAME}`, `${NAME:-default}`, `${env:NAME}` and `${input:ID}`.
_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([^{}:]+)(?::-([^{}]*))?\}")
# These decide which code a command runs. As secrets, a site's admins could change them.
_RUNS_CODE = re.compile(r"PATH|HOME|SHELL|ENV|(NODE|PYTHON|LD|DYLD|UV|PIP|BASH|RUBY|PERL|JAVA_TOOL|npm_config).*", re.I)


class Entry(Struct):
    """One server of such a file."""

    name: str
    # The keys of its `server.yml`.
    keys: dict[str, Any] = {}
    secrets: dict[str, str] = {}
    # Why it is not to be installed, if it is not.
    skipped: str = ""
    is_off: bool = False


def read_entries(path: Path) -> list[Entry]:
    try:
        text = path.read_text("utf-8-sig")
        for noise in (_COMMENT, _LAST_COMMA):
            text = noise.sub(lambda found: found[1] or "", text)
        document = jsontext.decode(text)
    except OSError as error:
        raise Refused(f"Cannot read {path}: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refused(f"{path} is not JSON in UTF-8: {error}.") from None
    match document:
        case {"mcpServers": dict(servers)} | {"servers": dict(servers)} | {"mcp": {"servers": dict(servers)}} if (
            servers
        ):
            folder = path.resolve().parent
            workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
        case _:
            raise Refused(f"{path} lists no server under `mcpServers` or `servers`.")
    entries: list[Entry] = []
    for name, given in servers.items():
        entries.append(entry := Entry(name_of_folder(name)))
        if any(each.name == entry.name for each in entries[:-1]):
            entry.skipped = f"`{name}` would get the name of an earlier server"
        else:
            _read(entry, given, workspace)
    return entries


def write_server(folder: Path, keys: dict[str, Any]) -> Path:
    """Write a `server.yml` into a folder, which is made if need be."""
    yaml, text = YAML(), io.StringIO()
    yaml.dump(keys, text)
    folder.mkdir(parents=True, exist_ok=True)
    # Another process may be reading it.
    (draft := folder / f".{os.getpid()}").write_text(text.getvalue(), "utf-8")
    draft.replace(folder / "server.yml")
    return folder


def _read(entry: Entry, given: Any, workspace: Path) -> None:
    def filled(value: Any) -> str:
        return _VARIABLE.sub(lambda found: _variable(entry, found, workspace), _text(value))

    def moved(pairs: Any) -> dict[str, str]:
        return {name: _as_secret(entry, name, filled(value)) for name, value in pairs.items() if value is not None}

    match given:
        case {"disabled": True} | {"enabled": False}:
            entry.skipped, entry.is_off = "it is turned off", True
        case {"envFile": _}:
            entry.skipped = "it has an `envFile`; put those variables under `env`"
        case {"command": str(command)} if isinstance(given.get("args", []), list) and _is_mapping(given, "env"):
            entry.keys = {
                "name": entry.name,
                "command": os.path.expanduser(filled(command)),  # noqa: PTH111  # a Path would drop a leading `./`
                "args": list(map(filled, given.get("args", []))),
                "env": moved(given.get("env") or {}),
                "cwd": str(workspace / filled(given.get("cwd", ""))),
            }
        case {"url": str(url)} | {"serverUrl": str(url)} | {"httpUrl": str(url)} if _is_mapping(given, "headers"):
            url, headers = filled(url), moved(given.get("headers") or {})
            # A query or a user's name in a URL is nearly always a credential.
            url = _as_secret(entry, "url", url) if "?" in url or "@" in urlsplit(url).netloc else url
            entry.keys = {"name": entry.name, "url": url, "headers": headers}
            entry.keys |= {"type": "sse"} if given.get("type") == "sse" else {}
            # A desktop client would sign its user in if the server asked for that.
            entry.keys |= {} if headers else {"auth": "user"}
        case _:
            entry.skipped = "it has no `command` or `url`, or a key of the wrong kind"


def _variable(entry: Entry, found: re.Match[str], workspace: Path) -> str:
    source, name, default = found.groups()
    known = {"workspaceFolder": str(workspace), "userHome": str(Path.home()), "pathSeparator": os.sep}
    if not source and name in known:
        return known[name]
    if value := source != "input" and os.environ.get(name):
        entry.secrets[name] = value
    return default if default is not None and not value else f"${{secret.{name}}}"


def _as_secret(entry: Entry, name: str, value: str) -> str:
    if not value or "${secret." in value or _RUNS_CODE.fullmatch(name):
        return value
    entry.secrets[name] = value
    return f"${{secret.{name}}}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)


def _is_mapping(given: dict[str, Any], key: str) -> bool:
    return isinstance(given.get(key) or {}, dict)
