"""`toolpane wrap`: someone else's MCP server behind approvals, with no file to write."""

import hashlib
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec.structs import replace

from toolpane import jsontext
from toolpane.errors import Refused
from toolpane.server.process import run
from toolpane.settings import from_environment


def wrap(*server: str, approval: Literal["caller", "none"] = "caller") -> None:
    """Serve another MCP server over standard input and output. Each tool that does not only read waits for you.

    Args:
        server: Its URL, or `--` and then its command and arguments.
        approval: With `none`, calls run at once, and are only audited.
    """
    from toolpane.apps.model import name_of_folder
    from toolpane.apps.server.imports import write_server
    from toolpane.server.stdio import run_stdio

    if not server:
        raise Refused("Say which server: `toolpane wrap -- COMMAND ARGS...`, or `toolpane wrap URL`.")
    keys: dict[str, Any]
    if not server[0].startswith(("http://", "https://")):
        name, keys = _program_of(server), {"command": server[0], "args": list(server[1:]), "cwd": str(Path.cwd())}
    elif len(server) == 1:
        name, keys = urlsplit(server[0]).hostname or "", {"url": server[0], "auth": "user"}
    else:
        raise Refused("A URL takes no arguments. To send headers, write a `server.yml`, and use `toolpane stdio`.")
    keys = {"name": name_of_folder(name), **keys, "approval": approval}
    settings = from_environment()
    # Data of its own, so that no other local process, which lacks this one's environment, runs its approved calls.
    data = settings.folder / "wrapped" / f"{keys['name']}-{hashlib.sha256(jsontext.encode(keys)).hexdigest()[:12]}"
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    run(run_stdio(replace(settings, data=str(data)), write_server(data / "app", keys), is_wrapping=True))


def _program_of(command: tuple[str, ...]) -> str:
    """Guess the server's name. After a launcher such as `npx`, it is the first word that is no option."""
    program = Path(command[0]).name
    if program.rstrip("0123456789.") in ("npx", "uvx", "bunx", "node", "python"):
        return next((Path(each).name.partition("@")[0] for each in command[1:] if not each.startswith("-")), program)
    return program
